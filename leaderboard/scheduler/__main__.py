"""The process in which `serve` runs the chores, away from requests and their memory.

It stops at once: a chore's unfinished transaction is rolled back, and it is done again.
"""

import django

from leaderboard.scheduler.periodic import keep_running_chores
from zoo.supervisor import is_orphan

if __name__ == "__main__":
    django.setup()
    keep_running_chores(should_stop=is_orphan)
