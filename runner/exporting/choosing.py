"""Which entry of a board an exported package uses for each call."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from runner.exporting.calls import Call
from runner.records import TUNED_FILE
from runner.tuning import Values, read_values
from runner.upload.client import Client, ServerError
from zoo import submitted_code
from zoo.cases import CaseDefinition
from zoo.catalog import KernelFolder
from zoo.errors import InputError, excerpt, some_of
from zoo.results import RunResult
from zoo.software import HEADERS, IMPORTED_CODE, SOURCE_FILE
from zoo.submitted_code import SubmittedCode

FORWARD, TRAINING = "forward", "training"

# As the REST API has them.
Board = Mapping[str, Any]
Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Choice:
    call: Call
    # FORWARD, or TRAINING for calls under autograd.
    mode: str
    entry: Entry
    speedup: float
    submission_id: int
    run: RunResult
    code: SubmittedCode
    tuned: Values

    @property
    def cases(self) -> list[CaseDefinition]:
        return self.call.forward + self.call.backward * (self.mode == TRAINING)


def device_names(client: Client, wanted: str | None) -> list[str]:
    """`wanted` is a model's name, or a kind such as cpu. None is every model."""
    devices = list(client.listed("devices/"))
    names = [
        each["alias_of"] or each["name"]
        for each in devices
        if wanted is None or wanted.casefold() in (each["name"].casefold(), each["kind"])
    ]
    if wanted and not names:
        known = some_of([each["name"] for each in devices]) or "none"
        raise InputError(f'no result is from a device "{excerpt(wanted)}"; there are: {known}')
    return list(dict.fromkeys(names))


def read_boards(
    client: Client, kernel: KernelFolder, devices: Sequence[str], branch: str
) -> Iterator[Board]:
    for device in devices:
        try:
            board = client.board(kernel.name, device, results="1", case="*", branch=branch)
        except ServerError as error:
            if error.status != 404:
                raise
            continue
        if board["problem_hashes"] and kernel.problem_hash() not in board["problem_hashes"]:
            raise InputError("its reference or tolerances here are not those on the server")
        yield board


def has_gains(board: Board) -> bool:
    return any(result["faster"] for entry in board["entries"] for result in entry["results"])


def why_no_gain(boards: Sequence[Board]) -> str:
    entries = [entry for board in boards for entry in board["entries"]]
    if not entries:
        return "it has no results"
    passed = [
        e for e in entries if not e["failed_cases"] and any(r["passed"] for r in e["results"])
    ]
    if not any(entry["is_baseline"] for entry in passed):
        return "its baseline has no time; run the two together, with --implementation for each"
    if all(entry["is_baseline"] for entry in passed):
        return "no entry but the baseline passes"
    return "no entry is faster than the baseline beyond noise"


class Chooser:
    def __init__(self, client: Client, kernel: KernelFolder, any_account: bool) -> None:
        self._client, self._kernel, self._any_account = client, kernel, any_account
        self._fetch = cache(self._fetch_once)
        # Each entry that would have won a call, with why it may not.
        self.passed_over: dict[str, str] = {}

    def choose(self, board: Board, call: Call) -> Iterator[Choice]:
        names = {case.name for case in call.forward}
        for entry in board["entries"]:
            ran = {each["case"]: each["faster"] for each in entry["results"]}
            if entry["mismatch"]:
                self._pass_over(entry, "it was checked against another reference; run it again")
            elif any(map(ran.get, names)) and (lacking := sorted(names - ran.keys())):
                why = f"it must pass all cases of a shape, and has not run {some_of(lacking)}"
                self._pass_over(entry, why)
        modes = {FORWARD: call.forward, TRAINING: call.backward and call.forward + call.backward}
        for mode, cases in modes.items():
            gains = [(_gain(entry, cases), entry) for entry in board["entries"] if cases]
            for speedup, entry in sorted(gains, key=lambda pair: -pair[0]):
                if speedup <= 1:
                    break
                number = next(
                    r["submission"] for r in entry["results"] if r["case"] == cases[0].name
                )
                try:
                    run, code = self._usable(entry, number, board)
                except InputError as error:
                    self._pass_over(entry, str(error))
                    continue
                tuned = read_values(run.implementation.source.get(TUNED_FILE, "{}"))
                yield Choice(call, mode, entry, speedup, number, run, code, tuned)
                break

    def _pass_over(self, entry: Entry, why: str) -> None:
        self.passed_over[f"{entry['implementation']} by {entry['account']}"] = why

    def _usable(self, entry: Entry, number: int, board: Board) -> tuple[RunResult, SubmittedCode]:
        if not (entry["is_own"] or entry["trust"] == "verified" or self._any_account):
            raise InputError("it is neither yours nor verified; --any-account takes it")
        run, detail = self._fetch(number)
        if run.problem_hash not in (None, self._kernel.problem_hash(), *board["problem_hashes"]):
            raise InputError("it was checked against another reference")
        if run.environment.keys() & {IMPORTED_CODE, HEADERS}:
            raise InputError("it uses code outside its folder, which was not uploaded")
        files = detail["source"] or dict(run.implementation.source)
        files.pop(TUNED_FILE, None)
        if not files:
            raise InputError("the server gave no source for it; a private one needs ZOO_TOKEN")
        stated = run.environment.get(SOURCE_FILE, "")
        main = detail["entry"] or submitted_code.main_file(files, entry["implementation"], stated)
        if not main or main.endswith(".json"):
            raise InputError("only .py, .cu and .cpp files can be exported")
        if main.endswith(".cu") and not re.fullmatch(r"sm_[0-9]+", run.arch):
            raise InputError(f'"{excerpt(run.arch)}" is no architecture to build it for')
        return run, submitted_code.accept(files, main)

    def _fetch_once(self, number: int) -> tuple[RunResult, Any]:
        return self._client.submission(str(number)), self._client.get(f"submissions/{number}/")


def _gain(entry: Entry, cases: Sequence[CaseDefinition]) -> float:
    """Over the baseline, on these cases together. It is 0 unless some gain is beyond noise."""
    by_case = {(each["case"], each["fingerprint"]): each for each in entry["results"]}
    results = [by_case.get((case.name, case.fingerprint), {}) for case in cases]
    if not all(each.get("passed") and each["speedup"] for each in results):
        return 0
    # Beside a case that the model calls, one that it does not must only pass.
    results = [each for each, case in zip(results, cases, strict=True) if case.calls] or results
    baseline_s = sum(each["value"] * each["speedup"] for each in results)
    is_faster = any(each["faster"] for each in results)
    return float(is_faster * baseline_s / sum(each["value"] for each in results))
