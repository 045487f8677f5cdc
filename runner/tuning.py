"""Choosing the values of an implementation's tunables, and finding those chosen earlier.

Earlier values count if `--tune` chose them for the same source on the same device model.
"""

import hashlib
import itertools
import json
import math
import statistics
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from runner.measuring.process import Entrant, ImplementationProcess, Tunables
from runner.measuring.trial import Trial
from runner.measuring.workload import Inputs, Workload
from runner.plan import Loaded, Plan, TuningSweep, Watcher
from runner.reasons import SKIPS, Cancelled, CaseFailure, Reason
from runner.records import TUNED_FILE, ImplementationRecord, commit_of, with_tuning
from runner.upload.client import Client, ServerError
from runner.upload.delivery import Destination
from zoo.errors import InputError
from zoo.paths import data_dir
from zoo.results import Implementation
from zoo.sources import read_implementation
from zoo.stats import central_time

# By case name.
Values = Mapping[str, Tunables]

MAX_CHOICES = 1000

_SAMPLES = 15
_FEWEST_SAMPLES = 3
_BUDGET_S = 0.1
# Choices are timed one after another, so the machine's drift may favour one. Those that come
# this close to the best are timed again, several times and in alternation.
_CLOSE = 1.25
_FINALISTS = 4
_FINAL_ROUNDS = 3
# Of an entry's latest runs, on any branch: how many are listed, and how many versions are read.
_RUNS_LISTED, _VERSIONS_READ = 100, 8


def choice_count(process: ImplementationProcess) -> int:
    declared = process.declared_tunables
    return math.prod(len(set(values)) for values in declared.values()) if declared else 0


def sweep(
    process: ImplementationProcess, workload: Workload, fresh: Sequence[Inputs]
) -> TuningSweep:
    """Check and time every choice. The caller measures the best afresh, so luck is not recorded."""
    choices = _choices(process)
    times_s: dict[int, list[float]] = {index: [] for index in range(len(choices))}
    failed: list[tuple[Tunables, str]] = []

    def measure(index: int) -> None:
        trial = _try(process, workload, choices[index], fresh)
        if trial.failure is None:
            times_s[index].append(central_time(trial.samples or [math.nan], process.tick_s))
            return
        del times_s[index]
        if trial.failure.reason not in SKIPS:
            failed.append((choices[index], str(trial.failure)))

    for index in list(times_s):
        measure(index)
    name, case = process.entrant.name, workload.case.name
    if not (process.is_timed and times_s):
        return TuningSweep(name, case, None, len(choices), None, failed)
    ranked = sorted(times_s, key=lambda index: times_s[index][0])
    best_s, worst_s = times_s[ranked[0]][0], times_s[ranked[-1]][0]
    finalists = [index for index in ranked[:_FINALISTS] if times_s[index][0] <= _CLOSE * best_s]
    for index in finalists * _FINAL_ROUNDS if len(finalists) > 1 else ():
        if index in times_s:
            measure(index)
    best = min(
        times_s, key=lambda i: (i not in finalists, statistics.median(times_s[i])), default=None
    )
    chosen = None if best is None else choices[best]
    return TuningSweep(name, case, chosen, len(choices), worst_s / best_s, failed)


def _choices(process: ImplementationProcess) -> list[Tunables]:
    declared = {name: list(dict.fromkeys(v)) for name, v in process.declared_tunables.items()}
    return [dict(zip(declared, row, strict=True)) for row in itertools.product(*declared.values())]


def _try(
    process: ImplementationProcess, workload: Workload, choice: Tunables, fresh: Sequence[Inputs]
) -> Trial:
    trial = Trial(process, workload, choice)
    trial.begin(warm_ups=1)
    for turn in range(_SAMPLES if process.is_timed else 0):
        if trial.failure or (turn >= _FEWEST_SAMPLES and trial.elapsed_s > _BUDGET_S):
            break
        trial.take_turn()
    for contents in fresh:
        if trial.failure is None:
            trial.check_fresh(contents)
    if trial.failure is None:
        trial.finish()
    return trial


def remember(plan: Plan, source: Implementation, tuned: Values) -> None:
    """For later runs on this machine, which may have no server to ask."""
    with suppress(OSError):
        (path := _file(plan, source)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(tuned), "utf-8")


def _remembered(plan: Plan, source: Implementation) -> Values:
    with suppress(OSError):
        return read_values(_file(plan, source).read_bytes())
    return {}


def read_values(text: str | bytes) -> Values:
    """Another runner's file of the same name, or a damaged one, gives none."""
    with suppress(ValueError, AttributeError, RecursionError):
        return {case: dict(values.items()) for case, values in json.loads(text).items()}
    return {}


def _file(plan: Plan, source: Implementation) -> Path:
    key = json.dumps([plan.kernel.name, plan.device.model.name, source.source_hash])
    return data_dir() / "tuned" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


def reuse(
    plans: Sequence[Plan], to: Destination, watcher: Watcher, *, is_stale: bool
) -> list[Plan]:
    """The server is asked only if an implementation has tunables and the run needs it anyway."""
    with ExitStack() as stack:

        @cache
        def connect() -> Client | None:
            if not (to.has_server and (to.upload or is_stale)):
                return None
            return replace(stack.enter_context(to.connect())[0], backoff_s=())

        return [with_tuned_values(plan, connect, watcher) for plan in plans]


def with_tuned_values(plan: Plan, connect: Callable[[], Client | None], watcher: Watcher) -> Plan:
    """The board's come first, so that machines agree. Then this machine's, then any branch's."""
    if plan.kernel.program or plan.device.timing is None:
        return plan

    def tuned(entrant: Entrant) -> Entrant:
        source = read_implementation(entrant.name, entrant.path)
        if not any("TUNABLES" in text for text in source.source.values()):
            return entrant
        uploads = _Uploads(entrant, source, plan, connect, watcher)
        on_board, latest = uploads.values(uploads.on_board), uploads.values(uploads.latest)
        found = itertools.chain(on_board, [_remembered(plan, source)], latest)
        entrant = with_first_declared(entrant, found, plan, watcher.cancel)
        if uploads.was_tuned_before and not (entrant.tuned or plan.tune):
            watcher.on_note(
                f"{entrant.name} was tuned for an earlier source; --tune tunes this one."
            )
        return entrant

    baseline = tuned(plan.baseline) if isinstance(plan.baseline, Entrant) else plan.baseline
    return replace(plan, entrants=list(map(tuned, plan.entrants)), baseline=baseline)


def with_first_declared(
    entrant: Entrant, found: Iterable[Values], plan: Plan, cancel: threading.Event
) -> Entrant:
    """Any account may have uploaded the values, and they often end up in source code."""
    declared = None
    for values in filter(None, found):
        if declared is None:
            declared = loaded(entrant, plan, cancel).declared_tunables
        choices = (choice for each in values.values() for choice in each.items())
        if all(value in declared.get(name, ()) for name, value in choices):
            return replace(entrant, tuned=values)
    return entrant


def loaded(entrant: Entrant, plan: Plan, cancel: threading.Event) -> Loaded:
    if plan.host:
        return plan.host.load(entrant, plan, cancel)
    process = plan.process(entrant, cancel)
    with closing(process), suppress(CaseFailure, Cancelled):
        process.load()
    record = ImplementationRecord(process, Implementation(entrant.name))
    record.find_commit(plan)
    is_absent = process.unloadable is not None and process.unloadable.reason is Reason.UNAVAILABLE
    return Loaded(process.declared_tunables, record.environment, is_absent)


class _Uploads:
    """The values in a server's runs of this source. They are read only as far as needed."""

    def __init__(
        self,
        entrant: Entrant,
        source: Implementation,
        plan: Plan,
        connect: Callable[[], Client | None],
        watcher: Watcher,
    ) -> None:
        self._entrant, self._source, self._plan = entrant, source, plan
        self._connect, self._watcher = connect, watcher
        self._seen = {source.source_hash}
        self.was_tuned_before = False

    def on_board(self, client: Client) -> Iterator[tuple[str, int]]:
        plan = self._plan
        branch = commit_of(self._entrant, plan, uses_project=False).branch or ""
        names = plan.kernel.name, plan.device.model.name
        board = client.board(*names, timing=plan.device.timing or "", branch=branch)
        for entry in sorted(board["entries"], key=lambda e: e["ran_at"], reverse=True):
            if entry["implementation"] == self._entrant.name:
                yield entry["source_hash"], entry["submission"]

    def latest(self, client: Client) -> Iterator[tuple[str, int]]:
        listed = client.get(
            "submissions/",
            kernel=self._plan.kernel.name,
            device=self._plan.device.model.name,
            implementation=self._entrant.name,
            limit=str(_RUNS_LISTED),
        )
        return ((run["source_hash"], run["id"]) for run in listed["results"])

    def values(self, runs: Callable[[Client], Iterator[tuple[str, int]]]) -> Iterator[Values]:
        """`runs` lists source hashes, each with a submission's id."""
        try:
            if (client := self._connect()) is None:
                return
            for source_hash, submission_id in runs(client):
                if source_hash not in self._seen and len(self._seen) <= _VERSIONS_READ:
                    self._seen.add(source_hash)
                    files = client.submission(str(submission_id)).implementation.source
                    values = read_values(files.get(TUNED_FILE, "{}"))
                    if with_tuning(self._source, values).source_hash == source_hash:
                        yield values
                    elif values:
                        self.was_tuned_before = True
        except (OSError, InputError, LookupError, TypeError) as error:
            if not (isinstance(error, ServerError) and error.status == 404):
                self._connect = lambda: None
                name = self._entrant.name
                self._watcher.on_note(
                    f"warning: the server gave no tuned values for {name}: {error}"
                )
