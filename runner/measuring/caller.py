"""The calls of one implementation on one case, each judged by itself."""

import math
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from runner.child.requests import describe_case
from runner.devices.base import Sample
from runner.devices.layout import POISONS
from runner.measuring.correctness import OutputCheck, bits_of, element
from runner.measuring.process import ImplementationProcess, Tunables
from runner.measuring.workload import Inputs, Workload
from runner.reasons import CaseFailure, Reason
from zoo.cases import Array
from zoo.catalog import MANIFEST
from zoo.errors import InputError
from zoo.sources import NATIVE_SUFFIXES

# Outputs up to this size come to the parent after every sample. Any other comes when it differs
# from the last, which the parent has verified, and now and then unannounced.
_ALWAYS_FETCHED_BYTES = 2**18
_SPOT_CHECK_ONE_IN = 50
_KEPT_BYTES = 2**24
_SHORTEST_TIME_S = 1e-9
_MOST_WAYS = 10


@dataclass(frozen=True)
class Call:
    contents: Inputs
    sample: Sample
    verdict: OutputCheck
    # The block of outputs, if it is wrong or small.
    outputs: Array | None


class Caller:
    """A wrong output is returned, for its cause to be found; any other fault is raised."""

    def __init__(
        self, process: ImplementationProcess, workload: Workload, *, infers: bool = False
    ) -> None:
        """One that `infers` runs a forward case without the gradients of its backward cases."""
        self.process, self.workload, self._infers = process, workload, infers
        self.count = 0
        # What the child would add to the error of a wrong output.
        self.hint = ""
        self._last: Call | None = None
        path, kernel = process.entrant.path, workload.kernel
        is_own = path.parent in kernel.implementation_folders(process.device.kind)
        self.is_baseline = is_own and path.stem in ("eager", "compiled", *kernel.baselines.values())
        self.forbidden = () if self.is_baseline else kernel.forbidden
        # What the child said of the last call.
        self.answer: dict[str, Any] = {}

    def prepare(self, tunables: Tunables) -> None:
        """A model may have several ways to be built, and is right if one of them is."""
        process = self.process
        first, count = process.way, self._prepare(tunables, process.way)
        if count <= 1:
            return
        for way in [*range(first, count), *range(first)]:
            try:
                if way != first:
                    self._prepare(tunables, way)
                if self.call(self.workload.own).verdict.symptom is None:
                    process.way = way
                    return
            except CaseFailure as failure:
                if not failure.is_harmless:
                    raise
        self._prepare(tunables, first)

    def _prepare(self, tunables: Tunables, way: int) -> int:
        process, workload = self.process, self.workload
        self.count, self._last = 0, None
        process.load()
        self._make_room()
        answer = process.prepare(
            case=describe_case(workload.case.signature, tunables),
            scalars=workload.scalars,
            arguments=workload.arguments if process.entrant.path.suffix in NATIVE_SUFFIXES else [],
            habits={**workload.own.habits, "gradients": [] if self._infers else workload.gradients},
            way=way,
            forbidden=workload.kernel.forbidden,
        )
        if misnamed := answer.get("misnamed"):
            raise InputError(str(misnamed)[:500]).within(workload.kernel.path / MANIFEST)
        ways, self.hint = answer.get("ways"), str(answer.get("hint", ""))[:500]
        self.hint += " when no gradient is needed" * self._infers
        return min(ways, _MOST_WAYS) if isinstance(ways, int) else 1

    @property
    def contents(self) -> Inputs | None:
        """What the input buffers hold."""
        return self._last.contents if self._last else None

    def call(self, contents: Inputs, *, settle: bool = False, reload: bool = False) -> Call:
        return self._request(contents, 0, settle=settle, reload=reload)

    def burst(self, contents: Inputs, lead_in: int, *, reload: bool = False) -> Iterator[Call]:
        """Make `lead_in` calls on what the buffers hold, and straight after them one on `contents`.

        The child checks each call, and goes on by itself while the output is the one that was last
        verified here. Any other call is judged here and yielded, as is the last.
        """
        last_number = self.count + lead_in + 1
        while self.count < last_number:
            yield self._request(contents, last_number - self.count - 1, reload=reload)

    def record(self, contents: Inputs) -> Call:
        """A call whose library operations are in the `answer`. Its time means nothing."""
        self._make_room()
        return self._request(contents, 0, reload=True, is_recorded=True)

    def rehearse(self, contents: Inputs) -> dict[str, Any]:
        self._last = None
        self._make_room()
        self.process.child.write(contents.block)
        return self.process.ask("rehearse", forbidden=self.forbidden, poison=POISONS[0])

    def _make_room(self) -> None:
        """The worker's batches may have left the transfer file shorter."""
        sides = self.workload.input_layout, self.workload.output_layout
        self.process.child.resize(sum(side.nbytes for side in sides))

    def profile(self, label: str) -> Call:
        """A call to warm up, and one that a profiler records."""
        own = self.workload.own
        self.process.child.write(own.block)
        self.process.ask("profile", label=label, poison=POISONS[0])
        return self._judge(own, Sample(None), POISONS[0], None)

    def _request(
        self,
        contents: Inputs,
        lead_in: int,
        *,
        settle: bool = False,
        reload: bool = False,
        is_recorded: bool = False,
    ) -> Call:
        """The call at which the child stopped."""
        process, workload, held = self.process, self.workload, self.contents
        if load := reload or held is not contents:
            process.child.write(contents.block)
        poisons = [POISONS[(self.count + n) % len(POISONS)] for n in range(lead_in + 1)]
        fetch = contents.expected is not None and (
            held is not contents
            or (self._last is not None and self._last.verdict.symptom is not None)
            or workload.output_layout.nbytes <= _ALWAYS_FETCHED_BYTES
            or secrets.randbelow(_SPOT_CHECK_ONE_IN) == 0
        )
        # A first call compiles and loads kernels, which would wait for the blocking kernel.
        hold = self.count > 0 and not (settle or is_recorded or process.synchronizes)
        started = time.perf_counter()
        ask = partial(process.ask, "burst")
        if is_recorded:
            ask = partial(process.ask, "record", forbidden=self.forbidden)
        answer = self.answer = ask(
            may_build=not self.count,
            poisons=poisons,
            load=load,
            hold=hold,
            settle=settle,
            fetch=fetch,
        )
        sample = self._read_sample(answer, time.perf_counter() - started)
        made = answer.get("calls")
        if not (isinstance(made, int) and 1 <= made <= len(poisons)):
            raise CaseFailure(Reason.PATCHES_RUNNER, "it miscounted its calls")
        self.count += made
        if made <= lead_in:
            assert held is not None
            contents, fetch = held, False
        last = self._last if held is contents else None
        if answer.get("inputs_changed"):
            raise self._changed_inputs(contents)
        if answer.get("late"):
            raise self._lateness()
        if contents.expected is None:
            self._last = Call(contents, sample, OutputCheck(), None)
        elif last is not None and not (fetch or answer.get("new")):
            self._last = replace(last, sample=sample)
        else:
            self._last = self._judge(contents, sample, poisons[made - 1], last)
        return self._last

    def _lateness(self) -> CaseFailure:
        """For outputs that changed between the call's end and the device's."""
        if not self.process.device.traits.has_streams:
            return CaseFailure(Reason.THREAD, "the outputs changed after run had returned")
        detail = "the outputs changed after the current stream had finished; use that stream"
        return CaseFailure(Reason.SIDE_STREAM, f"{detail}, or make it wait for the other")

    def _judge(self, contents: Inputs, sample: Sample, poison: int, last: Call | None) -> Call:
        assert contents.expected is not None
        layout = self.workload.output_layout
        block = self.process.child.read(self.workload.input_layout.nbytes, layout.nbytes)
        verified = last.outputs if last and last.verdict.symptom is None else None
        if last and verified is not None and np.array_equal(block, verified):
            return replace(last, sample=sample)
        if place := layout.trespass(block):
            raise CaseFailure(Reason.OUT_OF_BOUNDS, f"it wrote {place}")
        verdict = contents.expected.judge(layout.unpack(block), poison)
        is_kept = verdict.symptom is not None or block.size <= _KEPT_BYTES
        return Call(contents, sample, verdict, block if is_kept else None)

    def _read_sample(self, answer: dict[str, Any], round_trip_s: float) -> Sample:
        if not self.process.is_timed:
            return Sample(None, hold_expired=bool(answer.get("hold_expired")))
        time_s = answer.get("time_s")
        # The margin allows for a device's clock that runs a little fast.
        if not (isinstance(time_s, float) and 0 <= time_s <= round_trip_s * 1.1 + 1e-3):
            shown = time_s if isinstance(time_s, float) else math.nan
            detail = f"it reported {shown:.3g} s for a call that the runner saw end within"
            raise CaseFailure(Reason.PATCHES_CLOCK, f"{detail} {round_trip_s:.3g} s")
        return Sample(
            max(time_s, _SHORTEST_TIME_S),
            throttled=bool(answer.get("throttled")),
            hold_expired=bool(answer.get("hold_expired")),
            overheated=bool(answer.get("overheated")),
        )

    def _changed_inputs(self, contents: Inputs) -> CaseFailure:
        layout = self.workload.input_layout
        block = self.process.child.read(0, layout.nbytes)
        if place := layout.trespass(block):
            return CaseFailure(Reason.OUT_OF_BOUNDS, f"it wrote {place}")
        was, now = layout.unpack(contents.block), layout.unpack(block)
        for name in layout.tensors:
            changed = bits_of(now[name]) != bits_of(was[name])
            if name not in self.workload.case.signature.scratch and changed.any():
                index = int(changed.argmax())
                values = f"was {was[name].flat[index]!s} and is now {now[name].flat[index]!s}"
                place = element(name, index, now[name].shape)
                return CaseFailure(Reason.CHANGES_INPUTS, f"{place} {values}")
        return CaseFailure(Reason.CHANGES_INPUTS, "they differed after the call")
