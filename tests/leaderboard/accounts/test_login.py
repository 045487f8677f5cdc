from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from leaderboard.accounts import login
from leaderboard.chores import forget_rate_windows
from leaderboard.models import RateWindow
from tests.leaderboard.conftest import PASSWORD

pytestmark = pytest.mark.usefixtures("member")


def log_in(password=PASSWORD, name="member", path="/login/", **environ):
    return Client().post(path, {"username": name, "password": password}, **environ)


def fail(times=login.FOR_NAME_AT_ADDRESS, **options):
    return [log_in("wrong", **options).status_code for _ in range(times)]


def test_the_page_says_how_to_get_a_first_account(client):
    text = client.get("/login/").text

    assert "createsuperuser" in text
    assert "changepassword local" in text


@pytest.mark.parametrize(("wanted", "given"), [("/upload/", "/upload/"), ("//other.invalid/", "/")])
def test_a_login_leads_back_to_this_site_alone(wanted, given):
    assert log_in(path=f"/login/?next={wanted}").url == given


def test_an_account_without_a_password_cannot_log_in(account):
    assert log_in(account.password, "local").status_code == 200


def test_logging_out_takes_a_post(visitor):
    assert visitor.get("/logout/").status_code == 405
    visitor.post("/logout/")
    assert visitor.get("/account/").url == "/login/?next=/account/"


def test_after_too_many_failures_even_the_right_password_waits():
    assert set(fail()) == {200}

    refused = log_in()

    assert refused.status_code == 429
    assert 0 < int(refused["Retry-After"]) <= 15 * 60
    assert "Try again in 15 min" in refused.text


def test_an_unknown_name_is_limited_like_a_known_one():
    assert fail(11, name="nobody")[-1] == 429


def test_the_lock_ends_with_time_and_old_counts_go():
    fail()
    fail(1, name="nobody")
    RateWindow.objects.update(ends_at=F("ends_at") - timedelta(minutes=15))

    assert log_in().status_code == 302
    forget_rate_windows()
    assert not RateWindow.objects.filter(count__gt=0).exists()


def test_the_lock_ends_with_a_new_password(member):
    fail()
    member.set_password("another phrase")
    member.save()

    assert log_in("another phrase").status_code == 302


def test_a_stranger_s_failures_do_not_lock_the_owner_out():
    fail(REMOTE_ADDR="192.0.2.1")

    assert log_in().status_code == 302


def test_right_passwords_never_add_up_to_a_lock(monkeypatch):
    monkeypatch.setattr(login, "FOR_NAME", 2)
    monkeypatch.setattr(login, "FOR_ADDRESS", 2)

    assert {log_in().status_code for _ in range(11)} == {302}


def test_one_name_is_limited_across_addresses_and_one_address_across_names(monkeypatch):
    monkeypatch.setattr(login, "FOR_NAME", 2)
    monkeypatch.setattr(login, "FOR_ADDRESS", 2)

    by_address = [log_in("wrong", REMOTE_ADDR=f"192.0.2.{n}").status_code for n in range(3)]
    by_name = [log_in("wrong", f"name{n}").status_code for n in range(3)]

    assert by_address == by_name == [200, 200, 429]


@pytest.mark.parametrize(("is_proxied", "status"), [(False, 429), (True, 302)])
def test_a_forwarded_address_counts_only_behind_the_proxy(settings, is_proxied, status):
    if is_proxied:
        settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    fail(HTTP_X_FORWARDED_FOR="192.0.2.2, 192.0.2.1")

    assert log_in(HTTP_X_FORWARDED_FOR="192.0.2.2").status_code == status
    assert log_in(HTTP_X_FORWARDED_FOR="192.0.2.1").status_code == 429


def test_the_admin_s_login_shares_the_limit(member):
    member.is_staff = True
    member.save()
    assert log_in(path="/admin/login/").status_code == 302

    fail(5)
    fail(5, path="/admin/login/")

    assert "Too many wrong passwords" in log_in(path="/admin/login/").text
    assert log_in().status_code == 429


def test_the_admin_s_login_still_wants_staff():
    assert "staff account" in log_in(path="/admin/login/").text


def change_password(client, old, new):
    fields = {"old_password": old, "new_password1": new, "new_password2": new}
    return client.post("/account/password/", fields)


def test_a_changed_password_logs_other_browsers_out(visitor, member):
    other = Client()
    other.force_login(member)

    assert "too short" in change_password(visitor, PASSWORD, "short").text
    assert change_password(visitor, PASSWORD, "another phrase").status_code == 302

    assert [each.get("/account/").status_code for each in (visitor, other)] == [200, 302]
    assert log_in("another phrase").status_code == 302


def test_the_old_password_cannot_be_guessed_without_limit(visitor):
    for _ in range(login.FOR_NAME_AT_ADDRESS):
        change_password(visitor, "wrong", "another phrase")

    assert "Too many" in change_password(visitor, PASSWORD, "another phrase").text


def test_a_private_site_still_shows_its_login(settings, client):
    settings.ZOO_PRIVATE = True

    assert client.get("/login/").status_code == 200
