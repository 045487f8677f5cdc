from leaderboard.background import chore
from leaderboard.catalogue import sync_catalogue
from leaderboard.rankings.leaders import refresh_summaries
from leaderboard.stretches import pack_history

chore(every_s=2)(sync_catalogue)
chore(every_s=1)(refresh_summaries)
chore(every_s=1)(pack_history)
