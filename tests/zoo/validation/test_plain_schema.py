import json

from zoo.catalog import BUNDLED
from zoo.validation import plain_schema, schema

ODD = (None, True, -1, 2.0, 2.5, 2**60, "", "a b", "cycle", [], [0] * 9, {}, {"odd": 1})


def damaged(value):
    """Every copy of a value in which one part is replaced or removed."""
    yield from ODD
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: odd} for odd in damaged(item))
    elif isinstance(value, list) and value:
        yield from ([odd] for odd in damaged(value[0]))


def test_it_finds_fault_in_the_same_places_as_the_validator():
    rules, by_kinds = schema.load("cases"), {}
    for path in sorted(BUNDLED.glob("*/cases.json")):
        for case in json.loads(path.read_bytes())["cases"]:
            by_kinds |= {tensor["data"]["kind"]: case for tensor in case["inputs"].values()}
    assert len(by_kinds) > 5
    for case in by_kinds.values():
        for file in damaged({"cases": [case]}):
            found = {problem.path for problem in plain_schema.problems(rules, file)}
            assert found == {problem.path for problem in schema.problems("cases", file)}, file
