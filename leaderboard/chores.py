from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.rankings.leaders import refresh_summaries
from leaderboard.scheduler.periodic import chore

chore(every_s=2, share_of_core=0.008)(sync_catalogue)
chore(every_s=1)(refresh_summaries)
