import pytest
from django.contrib.auth.models import User

from leaderboard import moderation


def entries(client):
    answer = client.get("/api/v1/leaderboard/?kernel=saxpy&device=sm_90").json()
    return [entry["implementation"] for entry in answer["entries"]]


def test_a_withdrawn_submission_leaves_its_board_and_can_come_back(visitor, upload):
    upload(runner_id="other")
    own = upload(by="member", runner_id="own")

    visitor.post(f"/submissions/{own.pk}/withdraw/", {"reason": "wrong clocks"})
    own.refresh_from_db()
    assert (own.withdrawn_reason, entries(visitor)) == ("wrong clocks", ["other"])

    visitor.post(f"/submissions/{own.pk}/reinstate/")
    assert sorted(entries(visitor)) == ["other", "own"]


def test_only_the_uploader_s_post_withdraws(client, member, upload):
    own, other = upload(by="member"), upload()

    anonymous = client.post(f"/submissions/{own.pk}/withdraw/")
    client.force_login(member)

    assert anonymous.url.startswith("/login/")
    assert client.get(f"/submissions/{own.pk}/withdraw/").status_code == 405
    assert client.post(f"/submissions/{other.pk}/withdraw/").status_code == 403
    assert client.post(f"/submissions/{10**30}/withdraw/").status_code == 404
    assert len(entries(client)) == 2


@pytest.mark.parametrize("reason", ["x" * 501, "nul\0"])
def test_a_reason_that_cannot_be_stored_is_told(visitor, upload, reason):
    own = upload(by="member")

    answer = visitor.post(f"/submissions/{own.pk}/withdraw/", {"reason": reason}, follow=True)

    assert "Not withdrawn" in answer.text
    assert len(entries(visitor)) == 1


def test_what_an_admin_withdrew_its_uploader_cannot_reinstate(visitor, upload):
    own = upload(by="member")
    moderation.withdraw(own, User.objects.create_superuser("admin"))

    visitor.post(f"/submissions/{own.pk}/withdraw/")

    assert visitor.post(f"/submissions/{own.pk}/reinstate/").status_code == 403
