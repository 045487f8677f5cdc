"""Whatever is done to a file, it imports as valid documents or is refused with a message."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.payloads import payload
from tests.zoo.importers.reading import FILES, file_text, reading
from tests.zoo.importers.test_nvbench_json import with_lists, with_objects, with_side_file
from zoo import documents
from zoo.errors import InputError

TEXTS = {path.name: file_text(path.name) for path in sorted(FILES.iterdir())}
JSONS = {name: text for name, text in TEXTS.items() if name.endswith(".json")} | {
    "lists": json.dumps(with_lists()),
    "objects": json.dumps(with_objects(str)),
    "side file": json.dumps(with_side_file("0.bin")),
    "own": json.dumps(payload()),
    "trace": TEXTS["traces.jsonl"].splitlines()[0],
    "history": TEXTS["data.js"].partition("=")[2],
}
TOKENS = st.sampled_from(
    [
        *',;\t\n"%<(\0',
        "",
        "0",
        "-1",
        "nan",
        "inf",
        "1e308",
        "1e-320",
        "1e999",
        "9" * 5000,
        "1,5",
        "٣",
    ]
) | st.text(max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([0, -1, 10**400, "\ud800"]) | TOKENS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TOKENS, inner, max_size=2),
    max_leaves=3,
)


def imported(content):
    with suppress(InputError):
        return reading(content).submissions
    return ()


def assert_sound(content):
    for submission in imported(content):
        assert documents.read(documents.dumps(submission)) == submission


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", TEXTS)
@given(data=st.data())
def test_text_with_pieces_replaced(name, data):
    pieces = re.split(r"([,\t\n :])", TEXTS[name])
    for _ in range(data.draw(st.integers(1, 3))):
        pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(TOKENS)

    assert_sound("".join(pieces))


@pytest.mark.parametrize("name", JSONS)
@given(data=st.data())
def test_json_with_a_value_replaced(name, data):
    document = json.loads(JSONS[name])
    found = list(places(document))
    container, key = found[data.draw(st.integers(0, len(found) - 1))]
    container[key] = data.draw(VALUES)

    assert_sound(document)


@given(st.binary(max_size=200))
def test_any_bytes(content):
    assert_sound(content)
