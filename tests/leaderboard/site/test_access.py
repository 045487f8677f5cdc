import re

import pytest
from django.contrib.staticfiles import finders
from django.db import OperationalError

from leaderboard.models import Kernel

pytestmark = pytest.mark.django_db


@pytest.fixture
def private(settings):
    settings.ZOO_PRIVATE = True


@pytest.mark.parametrize("path", ["/", "/leaderboard/?kernel=saxpy", "/api/v1/docs/"])
def test_private_pages_need_a_login_or_a_token(private, upload, client, api, admin_client, path):
    upload()
    assert "login" in client.get(path)["Location"]
    assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 302
    assert api.get(path).status_code == admin_client.get(path).status_code == 200


def test_every_private_route_of_the_api_needs_one_too(private, client, api, admin_client):
    routes = [re.sub(r"\{\w+\}", "1", path) for path in api.get("/api/v1/schema/").json()["paths"]]
    for path in [*routes, "/api/v1/", "/api/v1/schema/"]:
        assert client.get(path).status_code in (401, 405), path
    assert admin_client.get("/api/v1/submissions/").status_code == 200


def test_a_private_site_still_shows_its_login_and_health(private, client):
    assert client.get("/", follow=True).status_code == 200
    assert client.get("/health/").json() == {"status": "ok"}


def test_health_reports_a_database_that_is_down(client, monkeypatch):
    def fail():
        raise OperationalError

    monkeypatch.setattr(Kernel.objects, "exists", fail)
    assert client.get("/health/").status_code == 503


@pytest.mark.parametrize("path", ["/", "/admin/login/", "/api/v1/kernels/", "/nowhere/"])
def test_every_answer_forbids_inline_and_outside_content(client, path):
    policy = client.get(path)["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy


def test_the_api_docs_load_only_our_own_files(client):
    sources = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', client.get("/api/v1/docs/").text)
    assert len(sources) == 3
    assert all(finders.find(source.removeprefix("/static/")) for source in sources)


@pytest.mark.parametrize("path", ["/", "/api/v1/kernels/"])
def test_another_host_name_is_told_what_to_set(client, path):
    answer = client.get(path, headers={"Host": "zoo.example.com"})
    assert (answer.status_code, "ZOO_ALLOWED_HOSTS" in answer.text) == (400, True)


def test_addresses_in_answers_are_the_public_ones(api, upload, settings):
    settings.ZOO_PUBLIC_URL = "https://zoo.example.com"
    upload()
    [listed] = api.get("/api/v1/submissions/").json()["results"]
    assert listed["url"].startswith("https://zoo.example.com/submissions/")
