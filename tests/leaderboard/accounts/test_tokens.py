import re

import pytest
from django.test import Client

from leaderboard.models import Token


def test_a_token_is_shown_once_and_works_until_it_is_revoked(visitor, member):
    made = visitor.post("/account/", {"name": "<b>nightly</b>"})
    secret = re.search(r"zoo_\w{48}", made.text)[0]
    later = visitor.get("/account/").text

    assert "no-store" in made["Cache-Control"]
    assert secret not in later
    assert "&lt;b&gt;nightly" in later
    assert Token.objects.find(secret).account == member
    visitor.post(f"/account/tokens/{Token.objects.get().pk}/revoke/")
    assert Token.objects.find(secret) is None


@pytest.mark.parametrize("name", ["", "x" * 201, "two\nlines", "nul\0"])
def test_a_bad_name_makes_no_token(visitor, name):
    assert "errorlist" in visitor.post("/account/", {"name": name}).text
    assert not Token.objects.exists()


def test_another_account_s_token_is_neither_listed_nor_revoked(visitor, token):
    assert token[:12] not in visitor.get("/account/").text
    assert visitor.post(f"/account/tokens/{Token.objects.get().pk}/revoke/").status_code == 404
    assert Token.objects.find(token)


def test_a_token_cannot_make_tokens(api):
    assert api.post("/account/", {"name": "more"}).status_code == 302
    assert Token.objects.count() == 1


@pytest.mark.parametrize("path", ["/account/", "/upload/", "/submissions/1/withdraw/", "/logout/"])
def test_another_site_cannot_send_the_forms(member, path):
    client = Client(enforce_csrf_checks=True)
    client.force_login(member)

    assert "The form has expired" in client.post(path, {"name": "x"}).text
