"""Tables in Markdown are read as the same table in CSV would be."""

import pytest

from tests.zoo.importers.reading import cases, reading
from zoo.errors import InputError

TABLE = """\
| Kernel | N | Time (ms) | notes |
|:-------|--:|----------:|-------|
| naive  | 8 | 1,250.5   | slow, a \\| b |
| `tiled` | 8 | **0.5**  | |
"""


def times(text, **options):
    found = reading(text, **options).submissions
    return {(s.implementation.name, c.label): c.time_s for s in found for c in s.cases}


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.rstrip(),
        "# Results\n\nOn one GPU, 3 runs, time in ms.\n" * 60 + f"\n{TABLE}\nSo 1, 2; done.\n",
        "Kernel | N | ms\n--- | --- | ---\nnaive | 8 | 1250.5\ntiled | 8 | 0.5\n",
        "| Kernel | N | Time |\n|-|-|-|\n| naive | 8 | 1.2505 s |\n| tiled | 8 | 500 µs |\n",
        "| N | naive | tiled |\n|-|-|-|\n| 8 | 1250.5 ms | 500 µs |\n",
    ],
)
def test_a_table_is_read_with_or_without_a_page_round_it(text):
    assert times(text) == pytest.approx({("naive", "N=8"): 1.2505, ("tiled", "N=8"): 5e-4})
    assert reading(text).columns


def test_a_flag_names_its_columns():
    found = cases("| N | Took |\n|-|-|\n| 8 | 2 |\n", columns="time=Took:us")

    assert found["N=8"].time_s == 2e-6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"## A100\n{TABLE}\n## H100\n{TABLE}", "tables on the lines 2, 8"),
        ("| N | ms |\n|-|-|\n| 8 | 12.5 |\n| 16 | 2", "line 4: has no | at its end"),
        (f"{TABLE}| 8 | 2 | |\n", "line 5: has 3 cells, but the header has 4"),
        ("\n" * 150 + TABLE.replace("**0.5**", "fast"), 'line 154, column "Time (ms)"'),
        (f"# Benchmark Results\n\n{TABLE}", "nvbench's Markdown"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_line(text, message):
    with pytest.raises(InputError) as raised:
        reading(text)

    assert message in str(raised.value)
