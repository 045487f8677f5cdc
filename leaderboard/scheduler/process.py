"""The process in which `serve` does its background work, away from requests and their memory."""

import django

from leaderboard.scheduler.periodic import keep_running_chores
from zoo.supervisor import SupervisedProcess, is_orphan


class ChoreProcess(SupervisedProcess):
    """It stops at once: a chore's unfinished transaction is rolled back, and it is done again."""

    def __init__(self) -> None:
        super().__init__(__name__)


if __name__ == "__main__":
    django.setup()
    keep_running_chores(should_stop=is_orphan)
