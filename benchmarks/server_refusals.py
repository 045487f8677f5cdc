"""Bodies that break a limit of the server, each in the way that costs it most."""

import json
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.server_data import document
from zoo.documents import MAX_CASES
from zoo.text import MAX_INPUT_BYTES

_ROOM = MAX_INPUT_BYTES - 1000
_ROWS = 100_000
_PAST_THE_CHILD = "more than the server could read"
_HEAD = json.loads(document("synthetic/refused", cases=1, samples=1))
_CASE = json.dumps(_HEAD["cases"][0] | {"samples": "@"})

Maker = Callable[[Sequence[int]], str]
# By name: what makes the body, and words that the refusal must hold.
Bodies = dict[str, tuple[Callable[[], str], str]]


def _with_cases(cases: str) -> str:
    return json.dumps(_HEAD | {"cases": "@"}).replace('"@"', f"[{cases}]")


def _samples(sample: str, count: int) -> str:
    return _CASE.replace('"@"', f"[{f'{sample},' * (count - 1)}{sample}]")


def _rows(head: str, form: str, between: str = "\n", tail: str = "\n") -> Maker:
    """@ stands for a row's number."""
    return lambda numbers: head + between.join(form.replace("@", str(n)) for n in numbers) + tail


def _listed(head: str, form: object, tail: str = "]}") -> Maker:
    return _rows(head, json.dumps(form), ",", tail)


def _new_ones_last(make: Maker) -> str:
    """The worst order: the case too many comes at the end of a long file."""
    rows = min(_ROWS, _ROOM // (len(make([MAX_CASES] * 2)) - len(make([MAX_CASES]))))
    return make([1] * (rows - MAX_CASES - 20) + list(range(1, MAX_CASES + 10)))


_TIME = {"name": "value", "type": "float64", "value": "1e-5"}
_STATE = {
    "device": 0,
    "axis_values": [{"name": "N", "type": "int64", "value": "@"}],
    "summaries": [{"tag": "nv/cold/time/gpu/mean", "hint": "duration", "data": [_TIME]}],
}
# By format: what makes a file with a row for each of the numbers.
FILES = {
    "benchdnn": _rows("", "--mode=P --matmul --dt=f32 @x64:64x64,1.5"),
    "Google Benchmark's CSV": _rows(
        "name,iterations,real_time,cpu_time,time_unit\n", "BM/@,9,1.5,1.5,ns"
    ),
    "Google Benchmark's JSON": _listed(
        '{"benchmarks": [', {"name": "BM/@", "iterations": 9, "real_time": 1.5, "cpu_time": 1.5}
    ),
    "nvbench's CSV": _rows(
        "Benchmark,Device,Device Name,N,Skipped,Samples,CPU Time (sec),Noise,GPU Time (sec)\n",
        "copy,0,GPU,@,No,100,2e-05,0.01,1e-05",
    ),
    "nvbench's JSON": _listed(
        '{"devices": [], "benchmarks": [{"name": "copy", "states": [', _STATE, "]}]}"
    ),
    "pytest-benchmark": _listed(
        '{"benchmarks": [', {"name": "test[@]", "stats": {"median": 1.5, "data": [1.5] * 20}}
    ),
    "Triton": _rows("N,A (ms)\n", "@,1.5"),
    "TVM": _rows("n\trow_status\ttimings_median_usecs\n", "@\tSUCCESS\t1.5"),
}
_EITHER_ROUTE: Bodies = {
    "a body over 32 MiB": (lambda: " " * (MAX_INPUT_BYTES + 1), "32 MiB"),
    "too many cases": (lambda: _with_cases("{}," * (_ROOM // 3) + "{}"), "more than"),
    "too many samples": (lambda: _with_cases(_samples("1.5", _ROOM // 4)), "10,000"),
    "deep nesting": (lambda: "[" * _ROOM, "more than"),
}
# These two are known before anything is parsed.
AT_ONCE = ("a body over 32 MiB", "deep nesting")
_SUBMISSIONS: Bodies = {
    "millions of lists": (lambda: _with_cases("[[]]," * (_ROOM // 5) + "[]"), "objects and lists"),
    "millions of objects": (lambda: _with_cases('{"":0},' * 1_490_000 + "{}"), "20,000"),
    "millions of texts": (lambda: _with_cases('"ab",' * (_ROOM // 5) + '"\U0001f600"'), "20,000"),
    "a million faults": (lambda: _with_cases(",".join([_samples("0", 10_000)] * 1500)), "samples"),
}
_IMPORTS: Bodies = {
    "too many runs": (lambda: f"{_with_cases(_samples('1', 1))}\n" * 20_000, "5,000"),
    "millions of lines": (lambda: "N,A (ms)\n" + "1,2\n" * (_ROOM // 4), "250,000 lines"),
    "millions of lists": (lambda: "[" + "[[]]," * (_ROOM // 5) + "[]]", _PAST_THE_CHILD),
    "one long line": (lambda: "N,A (ms)\n1,2\n" + "1," * (_ROOM // 2), _PAST_THE_CHILD),
    "millions of numbers": (lambda: '{"benchmarks": [' + "1.5," * (_ROOM // 4) + "1]}", "format"),
    **{f"cases of {n}": (partial(_new_ones_last, make), "20,000") for n, make in FILES.items()},
}
BY_ROUTE = {"submissions": _EITHER_ROUTE | _SUBMISSIONS, "imports": _EITHER_ROUTE | _IMPORTS}
