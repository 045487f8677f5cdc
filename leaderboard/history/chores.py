from leaderboard.background import chore
from leaderboard.history.analysis import analyse_changes
from leaderboard.history.webhooks import send_due

chore(every_s=1, after_upload=True)(analyse_changes)
chore(every_s=1, after_upload=True)(send_due)
