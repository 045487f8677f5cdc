"""A real browser against a real HTTP server.

`page.goto("/")` opens the test's own database. A test fails if the browser logs an error (a breach
of the Content-Security-Policy is one) or asks any other server for anything.
"""

import shutil

import pytest
from playwright.sync_api import sync_playwright

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser(django_db_setup):
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        pytest.skip("install chromium")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django takes for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def browser_errors():
    """What went wrong so far. A test that provokes an error page clears this."""
    return []


@pytest.fixture
def screen():
    return {"viewport": {"width": 1280, "height": 900}}


@pytest.fixture
def page(browser, live_server, transactional_db, browser_errors, screen):
    context = browser.new_context(base_url=live_server.url, **screen)
    context.set_default_timeout(20_000)

    def refuse(route):
        browser_errors.append(f"outside request: {route.request.url}")
        route.abort()

    def note(message):
        if message.type == "error":
            browser_errors.append(f"console: {message.text} at {message.location['url']}")

    context.route(lambda url: not url.startswith(f"{live_server.url}/"), refuse)
    context.on("console", note)
    context.on("weberror", lambda error: browser_errors.append(f"script: {error.error}"))
    yield context.new_page()
    context.close()
    assert browser_errors == []


@pytest.fixture
def log_in_as(page, client, live_server):
    """log_in_as("ada") gives the page a session of that account, without the form."""
    from leaderboard.models.tokens import account_named

    def log_in(name):
        client.force_login(account_named(name))
        cookie = {"name": "sessionid", "value": client.cookies["sessionid"].value}
        page.context.add_cookies([cookie | {"url": live_server.url}])

    return log_in
