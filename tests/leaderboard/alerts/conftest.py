import pytest


@pytest.fixture
def trunk(db):
    # Pytest may read this file before Django is set up.
    from tests.leaderboard.alerts.runs import Trunk

    return Trunk()
