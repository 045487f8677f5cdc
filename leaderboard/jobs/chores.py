from leaderboard.background import chore
from leaderboard.jobs.attempts import expire_leases
from leaderboard.jobs.dispatch import send_owed
from leaderboard.jobs.workers import forget_old_workers

chore(every_s=1)(expire_leases)
chore(every_s=1)(send_owed)
chore(every_s=3600)(forget_old_workers)
