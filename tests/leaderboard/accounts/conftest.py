import pytest

PASSWORD = "a long pass phrase"


@pytest.fixture
def member(django_user_model):
    """An account with the password PASSWORD."""
    return django_user_model.objects.create_user("member", password=PASSWORD)


@pytest.fixture
def visitor(client, member):
    """A client that is logged in as `member`."""
    client.force_login(member)
    return client
