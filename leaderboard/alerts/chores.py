from leaderboard.alerts.analysis import analyse_changes
from leaderboard.alerts.webhooks import send_due
from leaderboard.scheduler.periodic import chore

chore(every_s=1)(analyse_changes)
chore(every_s=1)(send_due)
