"""Finding the values that `--tune` chose for the same source on the same device model."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache
from itertools import chain

from runner import tuning
from runner.measuring.process import Entrant, ImplementationProcess, Tunables
from runner.plan import Plan, Watcher
from runner.reasons import Cancelled, CaseFailure
from runner.records import commit_of, tuned_values, with_tuning
from runner.upload.client import Client, ServerError
from runner.upload.delivery import Destination
from zoo.errors import InputError
from zoo.results import Implementation
from zoo.sources import read_implementation

Values = Mapping[str, Tunables]

# Of an entry's latest runs, on any branch: how many are listed, and how many versions are read.
_RUNS_LISTED, _VERSIONS_READ = 100, 8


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
        found = chain(uploads.on_board(), [tuning.remembered(plan, source)], uploads.latest())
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


def loaded(entrant: Entrant, plan: Plan, cancel: threading.Event) -> ImplementationProcess:
    """Only its own process can tell an implementation's tunables, libraries and other code."""
    process = plan.process(entrant, cancel)
    with closing(process), suppress(CaseFailure, Cancelled):
        process.load()
    return process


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

    def on_board(self) -> Iterator[Values]:
        def runs(client: Client) -> Iterator[tuple[str, int]]:
            plan = self._plan
            branch = commit_of(self._entrant, plan, uses_project=False).branch or ""
            names = plan.kernel.name, plan.device.model.name
            board = client.board(*names, timing=plan.device.timing or "", branch=branch)
            for entry in sorted(board["entries"], key=lambda e: e["ran_at"], reverse=True):
                if entry["implementation"] == self._entrant.name:
                    yield entry["source_hash"], entry["submission"]

        return self._read(runs)

    def latest(self) -> Iterator[Values]:
        def runs(client: Client) -> Iterator[tuple[str, int]]:
            listed = client.get(
                "submissions/",
                kernel=self._plan.kernel.name,
                device=self._plan.device.model.name,
                implementation=self._entrant.name,
                limit=str(_RUNS_LISTED),
            )
            return ((run["source_hash"], run["id"]) for run in listed["results"])

        return self._read(runs)

    def _read(self, runs: Callable[[Client], Iterator[tuple[str, int]]]) -> Iterator[Values]:
        try:
            if (client := self._connect()) is None:
                return
            for source_hash, submission_id in runs(client):
                if source_hash not in self._seen and len(self._seen) <= _VERSIONS_READ:
                    self._seen.add(source_hash)
                    values = tuned_values(client.submission(str(submission_id)).implementation)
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
