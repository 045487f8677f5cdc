"""What must hold on all pages: odd data and odd addresses, and a constant number of queries."""

import csv
import html
import io
import re
from urllib.parse import urlencode, urljoin

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.moderation import withdraw
from leaderboard.web import errors
from tests.leaderboard.pages.reading import HOSTILE, entry, failure, get, plain
from tests.payloads import case_payload


def pages_of(submission, case):
    board, name = submission.entry.board, submission.entry.implementation
    scope = urlencode({"kernel": submission.kernel.name, "device": board.device.name})
    return [
        "/?",
        "/submissions/?",
        "/compare/?",
        f"/submissions/{submission.pk}/?",
        f"/compare/?base={submission.pk}&new={submission.pk}",
        f"/compare/?base=e{submission.entry_id}&new=e{submission.entry_id}",
        f"/case/?{scope}&case={case}",
        f"/implementation/?{scope}&{urlencode({'name': name})}",
        *(f"/{page}/?{scope}" for page in ("leaderboard", "workload", "scaling", "cases")),
        *(f"/{page}/?{scope}" for page in ("problem", "standings", "roofline")),
        f"/commit/?{urlencode({'id': submission.commit_id})}",
        f"/compare/?new={submission.pk}",
        f"/badge.svg?{scope}",
    ]


def exports_of(path, page):
    found = re.findall(r'href="([^"]*export=[^"]*)"', page)
    return [urljoin(path, html.unescape(href)) for href in found]


def test_hostile_text_stays_text_on_every_page_and_in_every_export(client, upload):
    text = f"={HOSTILE}"
    metrics = [{"name": "time_s", "value": 1.0}, {"name": text, "value": 1, "short_name": text}]
    cases = {
        f"n{n}": case_payload(f"n{n}", metrics=metrics, label=text, axes={text: n, "t": text})
        for n in (1, 2)
    }
    code = {"name": text, "source_hash": text, "source": {text: text}}
    overrides = {"timing": text, "runner_id": text, "environment": {text: text}}
    overrides |= {"implementation": code, "commit": {"id": text, "url": text}}
    made = upload(**entry(text, cases, text, **overrides))
    upload(**entry("b", {"n1": failure("n1", text)}, text, timing=text))
    upload(**entry("b", cases, text, timing=text, commit={"branch": text}))
    for path in pages_of(made, "n1"):
        page = get(client, path)
        assert "<img src=x" not in page, path
        assert not re.search(r"<style|<[^>]* style=|<script>", page), path
        for address in exports_of(path, page):
            content = get(client, address)
            if address.endswith("csv"):
                cells = [
                    cell for row in csv.reader(io.StringIO(content, newline="")) for cell in row
                ]
                assert not [cell for cell in cells if cell.startswith("=")], address
            elif address.endswith("md"):
                assert "<img" not in content, address


@pytest.mark.parametrize(
    "times",
    [
        {"n1": 5e-324, "n2": 1.7e308},
        {"n1": 0.0, "n2": 0.0},
        {"n1": failure("n1")},
        {"n1": case_payload("n1", correctness="skipped", accept=False)},
        {"n1": case_payload("n1", metrics=[{"name": "latency", "value": 1}])},
        {"n1": case_payload("n1", metrics=[{"name": "items_per_s", "value": 1e308}])},
        {
            f"n{n}": case_payload(f"n{n}", samples=[5e-324, 1e308], axes={"n": -n, "m": 10**300})
            for n in (0, 1)
        },
    ],
)
def test_every_page_survives_odd_results(client, upload, times):
    made = upload(**entry("a", times))
    upload(**entry("b", dict.fromkeys(times, 1e-300), commit={"id": "b"}))
    for path in pages_of(made, "n1"):
        assert not re.search(r"\b(Infinity|NaN)\b", get(client, path)), path


def test_boards_without_entries_say_so(client, upload, account):
    upload(**entry("a", {"x": 1.0}, commit={"branch": "try"}))
    emptied = upload(**entry("a", {"x": 1.0}))
    withdraw(emptied, account)
    upload(**entry("a", {"x": 1.0}, kernel_id="tried", commit={"branch": "try"}))
    upload(**entry("a", {}, kernel_id="caseless"))
    for kernel in ("saxpy", "tried", "caseless"):
        for page in ("workload", "scaling", "cases"):
            get(client, f"/{page}/", kernel=kernel)
    assert "no entries" in get(client, "/leaderboard/", kernel="saxpy")
    assert "No entry is ranked" in get(client, "/leaderboard/", kernel="caseless")
    assert "branches alone" in get(client, "/implementation/", kernel="tried", name="a")
    assert "has not been measured" in get(client, "/case/", kernel="saxpy", case="x")


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("/?", "q set export leaders_sort leaders_page"),
        ("/submissions/?", "kernel device implementation account branch commit before show"),
        ("/leaderboard/?kernel=saxpy", "kernel device timing branch preset case cases_of"),
        ("/workload/?kernel=saxpy&export=csv", "shape weight table"),
        ("/scaling/?kernel=saxpy", "sweep implementation"),
        ("/case/?kernel=saxpy&case=n1", "case fingerprint branch"),
        ("/implementation/?kernel=saxpy&name=a", "name account version against file"),
        ("/problem/?kernel=saxpy", "kernel file"),
        ("/standings/?", "kernel set device timing preset cases speedups_sort"),
        ("/compare/?", "base new rule run q"),
        ("/commit/?", "id"),
        ("/alerts/?", "kernel device implementation state"),
        ("/leaderboard/?kernel=saxpy", "by runs"),
        ("/badge.svg?kernel=saxpy", "device implementation account"),
    ],
)
def test_a_bad_value_is_never_a_server_error(client, upload, path, names):
    upload(**entry("a", {"n1": 1.0, "n2": 2.0}))
    for name in names.split():
        for value in ("%00", "9" * 30, "%ED%A0%80[-"):
            status = client.get(f"{path}&{name}={value}").status_code
            assert status in ((400,) if value == "%00" else (200, 400, 404)), (name, value)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/leaderboard/", 400, "kernel: is missing"),
        ("/leaderboard/?kernel=gemm", 404, 'There is no kernel "gemm"'),
        ("/leaderboard/?kernel=saxpy&device=tpu", 404, "only on gpu"),
        ("/leaderboard/?kernel=saxpy&cases_page=two", 400, '"two" is not a whole number'),
        ("/case/?kernel=saxpy&case=y", 404, 'has no case "y"'),
        ("/compare/?base=e999999&new=1", 404, "There is no entry 999999"),
        (f"/submissions/{'9' * 30}/", 404, "There is no submission"),
        ("/nowhere/", 404, "There is no page at this address"),
    ],
)
def test_an_error_page_names_the_cause(client, upload, path, status, message):
    upload(**entry("a", {"x": 1.0}))
    assert message in plain(get(client, path, status))


def test_query_counts_do_not_grow_with_the_data(client, upload):
    def fill(size):
        times = {f"n{n + 1}": 1.0 + n for n in range(size)}
        for n in range(size):
            for place in ({}, {"device": f"gpu{n}"}, {"kernel_id": f"other{size}-{n}"}):
                document = {"kernel_id": f"k{size}", "commit": {"id": f"{n}"}} | place
                upload(by=f"user{n}", **entry(f"rival{n}", times, **document))
                made = upload(**entry("a", times, **document | {"kernel_id": f"k{size}"}))
        return made

    def counts(made):
        found = []
        for path in pages_of(made, "n1"):
            with CaptureQueriesContext(connection) as queries:
                get(client, path)
            found.append(len(queries))
        return found

    sync_catalogue()
    few = counts(fill(2))
    assert counts(fill(6)) == few
    assert max(few) <= 20


def test_refusals_before_a_view_and_failures_need_no_database(client, rf):
    refused = client.get("/?" + "q=1&" * 6000)
    assert refused.status_code == 400
    assert "too large or malformed" in refused.content.decode()
    assert "The server failed" in errors.server_error(rf.get("/")).content.decode()
