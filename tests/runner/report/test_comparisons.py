import io
import json
from xml.etree import ElementTree

import pytest

from runner.report import terminal
from runner.report.files import publish, to_github_outputs, to_json, to_junit, to_markdown
from tests.zoo.compare.sides import FAILS, run
from zoo.compare.comparing import compare

HOSTILE = "<img src=x>|[a](b) @team \x1b[2J\r\npass=True\n::error::x ]]>"


@pytest.fixture
def mixed():
    base = run({"slow": 1.0, "fine": 1.0, "gone": 1.0, "zero": 0.0})
    return compare([base], [run({"slow": 2.0, "fine": 1.0, "zero": 1.0})])


@pytest.fixture
def hostile():
    case = {**FAILS, "label": HOSTILE, "error": HOSTILE}
    overall = {"accept": False, "build_ok": True, "accept_reason": HOSTILE}
    new = run({"a": case}, environment={HOSTILE: HOSTILE}, overall=overall)
    return compare([run({"a": 1.0})], [new])


def test_json_has_the_documented_shape(mixed):
    assert json.loads(to_json(mixed)) == {
        "verdict": "regression",
        "cases": [
            {"case": "slow", "verdict": "slower", "ratio": 2.0},
            {"case": "gone", "verdict": "missing", "ratio": None},
            {"case": "zero", "verdict": "inconclusive", "ratio": None},
            {"case": "fine", "verdict": "same", "ratio": 1.0},
        ],
    }


def test_junit_fails_what_is_blamed_and_skips_what_is_in_doubt(mixed):
    [suite] = ElementTree.fromstring(to_junit(mixed))
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert [test.get("name") for test in suite.findall("testcase[failure]")] == ["slow", "gone"]


def test_the_terminal_has_the_worst_on_top_and_the_verdict_at_the_end(mixed):
    lines = terminal.comparison(mixed).splitlines()
    assert lines[1].split()[:7] == ["slower", "slow", "1.00", "s", "2.00", "s", "2.000×"]
    assert lines[-1].startswith("Regression: 1 slower, 1 missing, 1 inconclusive, 1 same")


def test_a_github_step_keeps_its_earlier_outputs(mixed, tmp_path, monkeypatch):
    for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"):
        (tmp_path / name).write_text("earlier=1\n")
        monkeypatch.setenv(name, str(tmp_path / name))
    publish(mixed, [], io.StringIO())
    lines = (tmp_path / "GITHUB_OUTPUT").read_text().splitlines()
    assert [*lines[:2], lines[3]] == ["earlier=1", "pass=False", "verdict=regression"]
    assert (tmp_path / "GITHUB_STEP_SUMMARY").read_text().startswith("earlier=1\n## Regression")


def test_a_summary_says_how_many_cases_it_leaves_out(mixed):
    assert "3 more cases are left out" in to_markdown(mixed, most_rows=1)


def test_users_text_stays_text(hostile):
    shown = terminal.comparison(hostile)
    assert "\x1b" not in shown
    assert not any(line.startswith(("::", "pass=")) for line in shown.splitlines())
    names = [line.partition("=")[0] for line in to_github_outputs(hostile).splitlines()]
    assert names == ["pass", "message", "verdict"]
    assert not any(raw in to_markdown(hostile) for raw in ("<img", "[a]", " @team", ">|"))
    test = ElementTree.fromstring(to_junit(hostile)).find(".//testcase")
    assert test.get("name").startswith("<img src=x>")
    assert json.loads(to_json(hostile))["cases"][0]["case"] == HOSTILE


def test_an_ascii_terminal_gets_the_report_too(mixed):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    publish(mixed, [], stream)
    assert b"Regression" in stream.buffer.getvalue()


@pytest.mark.parametrize(
    ("base", "new", "is_said"),
    [
        ({"environment": {"host": "a"}}, {"environment": {"host": "b"}}, True),
        ({"environment": {"host_name": "a"}}, {"environment": {"node": "b"}}, True),
        ({"device": {"name": "H100"}}, {"device": {"name": "A100"}}, True),
        ({"environment": {"host": "a"}}, {"environment": {"host_name": "a"}}, False),
        ({"environment": {"host": "a"}}, {}, False),
        ({"device": {"name": "H100"}}, {"device": {"name": "unknown"}}, False),
    ],
)
def test_the_verdicts_own_line_says_if_the_machines_differ(base, new, is_said):
    comparison = compare([run({"a": 1.0}, **base)], [run({"a": 2.0}, **new)])
    lines = [
        terminal.comparison(comparison).splitlines()[-1],
        to_markdown(comparison).splitlines()[0],
        to_github_outputs(comparison),
        to_junit(comparison),
    ]
    assert ["the sides ran on different machines" in line for line in lines] == [is_said] * 4
    assert json.loads(to_json(comparison)).get("different_machines", False) is is_said
