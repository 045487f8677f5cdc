"""Files that passed through Windows or a spreadsheet."""

import csv
import io
import re
import zipfile
from xml.sax.saxutils import escape

import pytest

from tests.zoo.importers.reading import FILES, file_text, only_case, reading, warnings
from zoo import documents
from zoo.errors import InputError
from zoo.importers.converting import converting
from zoo.importers.options import Options

ALL = sorted(path.name for path in FILES.iterdir())
TABLES = [name for name in ALL if name.endswith(".csv")]


def results(content):
    return [
        (case.id, case.status, case.time_s, case.rate, case.samples)
        for submission in reading(content).submissions
        for case in submission.cases
    ]


def rows_of(name):
    rows = list(csv.reader(io.StringIO(file_text(name)), delimiter="\t" if "tvm" in name else ","))
    return rows[{"gbench.csv": 4, "ncu_details.csv": 2}.get(name, 0) :]


def saved(rows, delimiter=",", **dialect):
    width, text = max(map(len, rows)), io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(
        r + [""] * (width - len(r)) for r in rows
    )
    return text.getvalue()


def with_commas(rows):
    return [[re.sub(r"^(\d+)\.(\d+(e.\d+)?)$", r"\1,\2", cell) for cell in row] for row in rows]


RESAVED = {
    "semicolons and decimal commas": lambda rows: saved(with_commas(rows), ";"),
    "semicolons and points": lambda rows: saved(rows, ";"),
    "tabs and decimal commas": lambda rows: saved(with_commas(rows), "\t"),
    "quoted decimal commas": lambda rows: saved(with_commas(rows)),
    "all quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "separator line": lambda rows: "sep=;\r\n" + saved(rows, ";"),
    "title": lambda rows: 'Nightly 5" run,,\n\n' + saved(rows),
    "blank rows": lambda rows: saved([row for kept in rows for row in (kept, [])]),
    "repeated header": lambda rows: saved([*rows[:2], rows[0], *rows[2:]]),
    "capital header": lambda rows: saved([[cell.upper() for cell in rows[0]], *rows[1:]]),
    "padded cells": lambda rows: saved([[f" {cell} " for cell in row] for row in rows]),
    "empty last columns": lambda rows: saved([[*row, "", ""] for row in rows]),
    "note below": lambda rows: saved([*rows, ["Saved on Monday"]]),
}


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encoding_and_line_ends_do_not_even_make_a_new_submission(name, encoding):
    def digests(content):
        return list(map(documents.digest, reading(content).submissions))

    text = file_text(name)

    assert digests(text.replace("\n", "\r\n").encode(encoding)) == digests(text)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("change", RESAVED)
def test_a_table_saved_by_a_spreadsheet_gives_the_same_results(name, change):
    assert results(RESAVED[change](rows_of(name))) == results(file_text(name))


@pytest.mark.parametrize(
    "text",
    [
        'N,A (s)\n"2,048","1,204.25"\n',
        "N;A (s)\n2.048;1.204,25\n",
        "N\tA (s)\n2\xa0048\t1\xa0204,250\n",
        "N;A (s)\n2048,0;1,20425E+03\n",
    ],
)
def test_thousands_separators_are_not_decimal_marks(text):
    case = only_case(text)

    assert (case.axes, case.time_s) == ({"N": 2048}, 1204.25)


def test_formatted_axes_and_percentages_are_read_back():
    text = "Benchmark;N;Skipped;GPU Time (sec);Noise\na;1.024;No;0,5;1,5%\n"

    assert (only_case(text).axes, only_case(text).noise) == ({"N": 1024}, 0.015)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("N\tA (ms)\n8\t1,250\n", "decimal mark or a thousands separator"),
        ("N;A (ms)\n8;0.5\n16;4.639.086\n", "lost its decimal point"),
        ("N,A (ms)\n8,1,25\n", "line 2: has 3 cells, but the header has 2"),
        ("N,A (ms),B (ms)\n8,1.25,2.5\n16,1.2", "seems cut off"),
        ('N,A (ms),B (ms)\n8,1,2\n16,"1,2\n32,1,2\n', "never closed"),
        (b"N,ms\n\x81\x00\x01,2\n", "save the file as UTF-8"),
        (b"PK\x03\x04\xff", "save it as CSV"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        reading(content)


def test_a_row_that_is_passed_over_is_told():
    assert "line 3 is not a result" in warnings("N,A (ms)\n8,1\nSaved on Monday\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("rows", [1, 30_000])
def test_a_few_letters_beyond_ascii_are_read_wherever_they_stand(encoding, rows):
    text = "name;time\n" + "a;1,5 ms\n" * rows + "Größe ±;30,5 µs\n"

    last = reading(text.encode(encoding)).submissions[0].cases[-1]

    assert (last.label, last.time_s) == ("Größe ±", pytest.approx(30.5e-6))


def workbook(*sheets, padding=0):
    """An .xlsx file. A sheet is its rows, or its XML."""

    def cell(value):
        if re.fullmatch(r"-?\d+(\.\d+)?", value):
            return f"<c><v>{value}</v></c>"
        if value.startswith("#"):
            return f'<c t="e"><v>{value}</v></c>'
        return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'

    def xml(rows):
        return "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)

    numbers, content = range(len(sheets)), io.BytesIO()
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="S{n}" r:id="r{n}"/>' for n in numbers)
    link = f'<Relationship Id="r{{0}}" Type="{kind}/{{1}}" Target="{{2}}"/>'.format
    links = "".join(link(n, "worksheet", f"worksheets/s{n}.xml") for n in numbers)
    root = link(0, "officeDocument", "xl/workbook.xml")
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for n, sheet in enumerate(sheets):
            data = (sheet if isinstance(sheet, str) else xml(sheet)) + " " * padding
            book.writestr(
                f"xl/worksheets/s{n}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
    return content.getvalue()


@pytest.mark.parametrize("name", ["table.csv", "triton.csv", "nsys.csv"])
def test_a_workbook_gives_the_results_of_its_sheet(name):
    assert results(workbook([], rows_of(name))) == results(file_text(name))


def corners(cell):
    return f'<row><c r="A1"><v>1</v></c><c r="{cell}"><v>1</v></c></row>'


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[["N", "ms"], ["8", "1"]]] * 2, "holds the sheets S0, S1"),
        ([[["N", "ms"], ["8", "1"], ["16", "#DIV/0!"]]], "#DIV/0!"),
        ([corners("AZ1000000").replace("A1", "A1000000")], "32 MiB as CSV"),
        ([corners("XFD1048576")], "limit"),
        ([[]], "is empty"),
    ],
)
def test_a_workbook_that_cannot_be_read_says_why(sheets, message):
    with pytest.raises(InputError, match=message):
        reading(workbook(*sheets))


def test_a_workbook_is_limited_by_its_unpacked_size(monkeypatch):
    monkeypatch.setattr("zoo.importers.files.MAX_UNPACKED_BYTES", 2**20)

    with pytest.raises(InputError, match="1 MiB when unpacked"):
        reading(workbook([], padding=2**20))


def test_a_server_reads_a_workbook_within_its_limit_on_memory():
    with (
        pytest.raises(InputError, match="more than the server could read"),
        converting(workbook(corners("CA1000000")), "a.xlsx", Options()),
    ):
        pass
