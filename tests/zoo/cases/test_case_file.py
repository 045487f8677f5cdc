import copy
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import SAMPLES_DIR
from zoo.cases import select
from zoo.cases.case_data import make_array
from zoo.cases.case_file import load_cases, parse_cases
from zoo.errors import InputError


def tensor(dtype="float32", shape=(2, 3), **data):
    return {"dtype": dtype, "shape": list(shape), "data": data or {"kind": "constant", "value": 1}}


def entry(name="small", x=None, **overrides):
    return {
        "name": name,
        "inputs": {"x": x or tensor()},
        "outputs": {"y": {"dtype": "float32", "shape": [2]}},
        **overrides,
    }


def parse(*entries):
    return parse_cases(json.dumps({"cases": entries}))


def array_of(x):
    [case] = parse(entry(x=x))
    return make_array(case.signature.inputs["x"], case.data["x"])


FULL = entry(
    preset="smoke",
    attrs={"axis": 1},
    tunables={"WORKGROUP_SIZE": 128},
    provenance={"notes": "Two short rows."},
    bench={
        "primary": True,
        "metrics": [
            {"type": "gflops", "value": "2 * numel(shapes.x)"},
            {"type": "bandwidth", "value": "4 * (numel(shapes.x) + numel(shapes.y))"},
        ],
    },
)


def test_every_field_is_read():
    [case] = parse(FULL)
    assert (case.presets, case.notes, case.primary) == (("smoke",), "Two short rows.", True)
    assert (case.flops_per_call, case.bytes_per_call) == (12, 32)
    assert case.signature.attrs == {"axis": 1}
    assert case.signature.tunables == {"WORKGROUP_SIZE": 128}
    assert case.signature.inputs["x"].shape == (2, 3)
    assert case.signature.outputs["y"].dtype == np.float32


@pytest.mark.samples
def test_the_published_nms_workloads_are_read():
    cases = load_cases(SAMPLES_DIR / "spec" / "nms_cases.json")
    assert len(cases) == 43
    assert cases[0].flops_per_call == 7 * 64 * 64


@pytest.mark.parametrize(
    ("data", "flat"),
    [
        ({"kind": "constant", "value": 2.5}, [2.5] * 6),
        ({"kind": "values", "values": [6, 5, 4, 3, 2, 1]}, [6, 5, 4, 3, 2, 1]),
        ({"kind": "cycle", "values": [1, 2, 3, 4]}, [1, 2, 3, 4, 1, 2]),
        ({"kind": "linspace", "start": 1, "end": -1.5}, [1, 0.5, 0, -0.5, -1, -1.5]),
        (
            {"kind": "fillFloat32", "sinStep": 0.7, "cosStep": 0.2, "scale": 3},
            [3 * (np.sin(i * 0.7) + np.cos(i * 0.2)) for i in range(6)],
        ),
    ],
)
def test_data_runs_over_the_flattened_tensor(data, flat):
    np.testing.assert_array_equal(array_of(tensor(**data)), np.float32(flat).reshape(2, 3))


@pytest.mark.parametrize("size", [0, 1, 2, 2**20 + 3])
def test_linspace_equals_numpy_at_any_size(size):
    made = array_of(tensor("float64", [size], kind="linspace", start=-0.9, end=0.9))
    np.testing.assert_array_equal(made, np.linspace(-0.9, 0.9, size))


def test_seeded_data_never_changes():
    uniform = array_of(tensor("float64", [2], kind="uniform", seed=0))
    normal = array_of(tensor("float64", [2], kind="normal", seed=0, mean=1, std=2))
    integers = array_of(tensor("int32", [6], kind="integers", seed=0, low=0, high=3))
    assert uniform == pytest.approx([0.5488135039, 0.7151893664])
    assert normal == pytest.approx([4.5281046919, 1.8003144167])
    assert integers.tolist() == [0, 3, 1, 0, 3, 3]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (entry(x=tensor("float23")), "inputs.x.dtype: .*not one of"),
        (entry(x=tensor(shape=[2, -1])), r"inputs.x.shape\[1\]"),
        (entry(x=tensor(shape=[2**20, 2**20])), "inputs.x.shape: .*limit is 64 GiB"),
        (entry(x=tensor(shape=[0, 2**70])), "inputs.x.shape: .*limit is 64 GiB"),
        (entry(x=tensor(kind="ramp")), "inputs.x.data.kind"),
        (entry(x=tensor(kind="linspace", start=0)), "inputs.x.data.end: is required"),
        (entry(x=tensor(kind="values", values=[1])), "inputs.x.data.values: has 1 values for 6"),
        (entry(x=tensor("uint32", kind="constant", value=-1)), "inputs.x.data.value: .*not fit"),
        (entry(x=tensor(kind="constant", value=float("nan"))), "inputs.x.data.value: is NaN"),
        (entry(x=tensor(kind="uniform", seed=1, low=2)), "inputs.x.data.low: is above high"),
        (entry(presets="smoke"), "presets: is not a known field"),
        (
            entry(bench={"metrics": [{"type": "gflops", "value": "open('x')"}]}),
            r"bench.metrics\[0\].value: .*not allowed",
        ),
    ],
)
def test_a_fault_names_its_case_and_field(bad, message):
    with pytest.raises(InputError, match=f'case "small": {message}'):
        parse(entry("fine"), bad)


def test_a_repeated_name_is_refused():
    with pytest.raises(InputError, match='case "small": name: is a duplicate'):
        parse(entry(), entry())


@pytest.mark.parametrize(("content", "reason"), [(None, "cannot be read"), ("{\n,", "line 2")])
def test_an_unreadable_file_is_named(tmp_path, content, reason):
    path = tmp_path / "mine.json"
    if content:
        path.write_text(content)
    with pytest.raises(InputError, match=f"mine.json: .*{reason}"):
        load_cases(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_by_windows_reads_the_same(encoding):
    text = json.dumps({"cases": [FULL]}, indent=2).replace("\n", "\r\n")
    assert parse_cases(text.encode(encoding)) == parse(FULL)


def test_a_legacy_encoding_is_named_as_the_cause():
    text = json.dumps({"cases": [entry(provenance={"notes": "5 µs"})]}, ensure_ascii=False)
    with pytest.raises(InputError, match="save the file as UTF-8"):
        parse_cases(text.encode("cp1252"))


def test_the_fingerprint_follows_the_workload_alone():
    plain, renamed, respelt, other_data, other_attrs = parse(
        entry("plain", attrs={"axis": 1}),
        FULL,
        entry("respelt", tensor(kind="constant", value=1.0), attrs={"axis": 1}),
        entry("other_data", tensor(kind="constant", value=2), attrs={"axis": 1}),
        entry("other_attrs", attrs={"axis": 0}),
    )
    assert plain.fingerprint == renamed.fingerprint == respelt.fingerprint
    assert len({plain.fingerprint, other_data.fingerprint, other_attrs.fingerprint}) == 3


def test_fingerprints_never_change():
    """Stored results are matched to their cases by them."""
    assert parse(FULL)[0].fingerprint == "8c42831b5bb7755b"


def test_cases_are_chosen_by_preset_and_glob():
    cases = parse(entry("a1", preset=["smoke", "big"]), entry("a2"), entry("b1", preset="smoke"))
    assert [case.name for case in select(cases, ["b*", "a2"])] == ["a2", "b1"]
    assert [case.name for case in select(cases, ["a*"], "smoke")] == ["a1"]
    with pytest.raises(InputError, match="presets: big, smoke"):
        select(cases, preset="smok")
    with pytest.raises(InputError, match='matches "c"'):
        select(cases, ["a1", "c"])


def places(value, path=()):
    children = enumerate(value) if isinstance(value, list) else ()
    for key, child in value.items() if isinstance(value, dict) else children:
        yield (*path, key)
        yield from places(child, (*path, key))


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@given(st.sampled_from(list(places({"cases": [FULL]}))), ANY_JSON)
def test_any_damage_gives_cases_or_a_problem_with_a_place(path, value):
    content = parent = copy.deepcopy({"cases": [FULL]})
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    try:
        found = [case.fingerprint for case in parse_cases(json.dumps(content))]
    except InputError as error:
        found = [problem.path for problem in error.problems]
    assert found
    assert all(found)


def test_calls_and_share_are_no_part_of_the_workload():
    plain, traced = parse(entry(), entry("traced", calls=12, share=0.083))
    assert (plain.calls, plain.share, traced.calls, traced.share) == (None, None, 12, 0.083)
    assert plain.fingerprint == traced.fingerprint


@pytest.mark.parametrize(("field", "value"), [("calls", 0), ("calls", 1.5), ("share", 8.3)])
def test_calls_are_counted_and_a_share_is_no_percentage(field, value):
    with pytest.raises(InputError, match=f'case "small": {field}'):
        parse(entry(**{field: value}))
