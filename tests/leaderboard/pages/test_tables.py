import csv
import io
import json
import re
from datetime import UTC, datetime

import pytest
from django.http import Http404

from leaderboard.web import formats, tables
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.errors import InputError
from zoo.units import format_duration

COLUMNS = [
    Column("name", "Name", lambda row: row[0], css="name"),
    Column("time_s", "Time", lambda row: row[1], format_duration),
    Column("noise", "Noise", lambda row: row[2], formats.percent),
]


def table(*rows, columns=COLUMNS, **options):
    return Table("t", "Title", columns, rows, **options)


def read_csv(shown):
    return list(csv.reader(io.StringIO(tables.to_csv(shown), newline="")))


def names_on_page(rf, shown, **query):
    return re.findall(r'"clip">(\w+)<', tables.display(rf.get("/", query), shown)["body"])


def test_files_hold_base_units_and_people_see_human_ones(rf):
    shown = table(("a", 2.85873e-4, 0.005))
    assert read_csv(shown) == [["name", "time_s", "noise"], ["a", "0.000285873", "0.005"]]
    rows = json.loads(tables.to_json(shown))["rows"]
    assert rows == [{"name": "a", "time_s": 2.85873e-4, "noise": 0.005}]
    assert tables.to_markdown(shown).splitlines() == [
        "| Name | Time | Noise |",
        "| --- | ---: | ---: |",
        "| a | 285.873 µs | 0.50% |",
    ]
    assert "285.873 µs" in tables.display(rf.get("/"), shown)["body"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\n=1"])
def test_csv_text_is_never_a_formula(text):
    assert read_csv(table((text, -1.0, None)))[1] == [f"'{text}", "-1.0", ""]
    assert read_csv(table(columns=[Column(text, "", str)])) == [[f"'{text}"]]


def test_csv_spells_out_escape_codes_and_keeps_all_other_text():
    [_, [name, *_]] = read_csv(table(("a\x1b[2J\x07\x9b\nµ\u200c", None, None)))
    assert name == "a\\x1b[2J\\x07\\x9b\nµ\u200c"


def test_markdown_text_stays_in_its_cell_and_makes_no_markup():
    text = "a|b\n<img> [x](http://h) *b* `c` _d_ max_keep \\"
    assert tables.to_markdown(table((text, None, None))).splitlines()[2] == (
        r"| a\|b &lt;img&gt; \[x\](http\://h) \*b\* \`c\` \_d\_ max_keep \\ |  |  |"
    )


def test_every_text_of_a_cell_is_escaped_in_html(rf):
    text = '"><b>'
    cell = Cell(text, href=text, hint=text, note=text, marks=[Mark(text, "bad", text)])
    columns = [Column(text, text, lambda _: cell, hint=text)]
    shown = tables.display(rf.get("/"), table(1, columns=columns))
    assert "<b>" not in shown["header"] + shown["body"]
    assert shown["body"].count("&quot;&gt;&lt;b&gt;") == 6


def test_json_has_distinct_keys_iso_times_and_no_infinity():
    moment = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    columns = [Column("x", "", lambda _: moment), Column("x", "", lambda _: float("inf"))]
    rows = json.loads(tables.to_json(table(1, columns=columns)))["rows"]
    assert rows == [{"x": "2026-01-02T03:04:05Z", "x_": None}]


def test_rows_sort_by_value_with_gaps_last(rf):
    shown = table(("gap", None, None), ("slow", 1.0, None), ("fast", 9e-6, None))
    assert names_on_page(rf, shown, t_sort="time_s") == ["fast", "slow", "gap"]
    assert names_on_page(rf, shown, t_sort="-time_s") == ["slow", "fast", "gap"]
    with pytest.raises(InputError, match='no column "speed"'):
        names_on_page(rf, shown, t_sort="speed")


def test_a_page_shows_some_rows_and_an_export_all(rf):
    shown = table(*((f"r{n}", None, None) for n in range(5)), page_size=2)
    assert names_on_page(rf, shown, t_page="2") == ["r2", "r3"]
    response = tables.export(rf.get("/", {"export": "json", "t_page": "2"}), [shown])
    assert len(json.loads(response.content)["rows"]) == 5


def test_an_unknown_table_or_format_is_named(rf):
    with pytest.raises(Http404, match="Its tables: t"):
        tables.export(rf.get("/", {"export": "csv", "table": "other"}), [table()])
    with pytest.raises(InputError, match="csv, md, json"):
        tables.export(rf.get("/", {"export": "xls"}), [table()])
