import pytest

from leaderboard.tokens import account_named

PASSWORD = "a long pass phrase"


@pytest.fixture
def member(db):
    """An account with the password PASSWORD."""
    user = account_named("member")
    user.set_password(PASSWORD)
    user.save()
    return user


@pytest.fixture
def visitor(client, member):
    """A client that is logged in as `member`."""
    client.force_login(member)
    return client
