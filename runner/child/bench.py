"""One case's buffers on the device, and the calls made on them. Nothing here judges."""

import ctypes
import gc
import mmap
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from runner.child.returned import ReturnedOutputs, looks_returned
from runner.devices.base import Action, ComputeDevice, nothing
from runner.devices.layout import GUARD, HUGE_PAGE_BYTES, BatchLayout, BufferLayout, layouts
from runner.reasons import CaseFailure, Reason
from zoo.cases import Array, Signature, passes
from zoo.cases.nesting import listed

Views = dict[str, Any]
Run = Callable[[Views, Views], object]
Calls = Sequence[Callable[[], object]]

_MAP_FIXED, _MADV_COLLAPSE = 0x10, 25


class Bench:
    def __init__(
        self,
        device: ComputeDevice,
        signature: Signature,
        scalars: Mapping[str, Any],
        run: Run,
        transfer_fd: int,
        returned_as: Mapping[str, Sequence[int] | None],
    ) -> None:
        """`returned_as` is how the reference returned its outputs: see ReturnedOutputs."""
        self._device, self._run = device, run
        self._new_batch = partial(Batch, device, signature, scalars, transfer_fd)
        inputs, outputs = layouts(signature)
        # The parent puts inputs in the first part of this file, and reads outputs from the second.
        transfer = np.frombuffer(mmap.mmap(transfer_fd, inputs.nbytes + outputs.nbytes), np.uint8)
        self._host_inputs, self._host_outputs = np.split(transfer, [inputs.nbytes])
        self._inputs, self._pristine = (device.allocate(inputs.nbytes) for _ in range(2))
        self._outputs, self._snapshot, self._previous = (
            device.allocate(outputs.nbytes) for _ in range(3)
        )
        for block in (self._inputs, self._outputs, self._snapshot, self._previous):
            device.fill(block, GUARD)
        filled = {name: span for name, span in outputs.spans.items() if span.stop > span.start}
        in_place = signature.in_place
        self._poisoned = [self._outputs[s] for name, s in filled.items() if name not in in_place]
        # A tensor that is updated in place lies among the outputs, and starts as its input.
        self._restored = [
            (self._outputs[span], self._pristine[inputs.spans[name]])
            for name, span in filled.items()
            if name in in_place
        ]
        scratch = [s for n in signature.scratch if (s := inputs.spans[n]).stop > s.start]
        self._restored += [(self._inputs[span], self._pristine[span]) for span in scratch]
        edges = [0, *(edge for span in scratch for edge in (span.start, span.stop)), inputs.nbytes]
        self._kept = [
            (self._inputs[start:stop], self._pristine[start:stop])
            for start, stop in zip(edges[::2], edges[1::2], strict=True)
        ]
        self._output_views = self._views(outputs, self._outputs)
        arguments = {**scalars, **self._views(inputs, self._inputs)}
        arguments |= {name: self._output_views[name] for name in in_place}
        self._input_views = {name: arguments[name] for name in signature.inputs}
        self._written_spans = [span for name, span in filled.items() if name not in in_place]
        self._returned = ReturnedOutputs(
            device,
            {
                name: (tensor, self._outputs[outputs.spans[name]])
                for name, tensor in signature.outputs.items()
                if name not in in_place
            },
            [self._inputs, self._outputs],
            {type(view) for view in self._output_views.values()}
            | {type(arguments[name]) for name in inputs.tensors},
            [kept for kept, _ in self._kept],
            returned_as,
        )
        # Whether `run` returns its outputs. None until its first call has shown that.
        self._returns: bool | None = getattr(run, "returns_outputs", None)
        self._value: object = None
        # Of a backward case. Unless this has just been called, `run` makes a forward pass itself.
        self._forward: Run | None = getattr(run, "forward", None)
        self._above = passes.upstream(signature) if self._forward else []
        self._parts = {n: (self._inputs[s], self._pristine[s]) for n, s in inputs.spans.items()}

    def call(
        self,
        *,
        load: bool,
        poison: int,
        hold: bool,
        settle: bool,
        fetch: bool,
        within: Callable[[Action], Action] | None = None,
    ) -> dict[str, Any]:
        """Time one call and say what it left behind.

        With `settle`, the whole device is waited for on both sides of the call, which makes work
        on a side stream right.
        """
        device = self._device
        if load:
            device.upload(self._pristine, self._host_inputs)
        self._snapshot, self._previous = self._previous, self._snapshot
        self._returned.spoil(poison)
        self._run_forward(poison, within)

        def before() -> None:
            self._reset(load, poison)
            if settle:
                device.synchronize()

        def after() -> None:
            if settle:
                device.synchronize()
            if self._returns:
                self._returned.take(self._value)
            device.copy(self._snapshot, self._outputs)

        run = self._bound_run()
        sample = device.time_call(before, within(run) if within else run, after, hold=hold)
        self._collect(poison)
        if self._returned.pays_from_now():
            # It returned a view, whose copy was not timed. So this call does not count.
            self._snapshot, self._previous = self._previous, self._snapshot
            how = {"load": load, "hold": hold, "settle": settle, "fetch": fetch}
            return self.call(poison=poison, within=within, **how)
        late, new, *changed = device.differ(
            [(self._outputs, self._snapshot), (self._snapshot, self._previous), *self._kept]
        )
        inputs_changed = any(changed)
        if inputs_changed:
            device.download(self._host_inputs, self._inputs)
        if fetch or new:
            device.download(self._host_outputs, self._snapshot)
        return {**vars(sample), "inputs_changed": inputs_changed, "late": late, "new": new}

    def profile(self, label: str, poison: int) -> None:
        device = self._device
        device.upload(self._pristine, self._host_inputs)
        for recorded_as in (None, label):
            self._run_forward(poison)
            self._reset(True, poison)
            device.bare_call(self._bound_run(), recorded_as)
            if self._returns:
                self._returned.take(self._value)
            self._collect(poison)
        device.download(self._host_outputs, self._outputs)

    def rehearse(self, follow: Callable[[Run, Views, Views], None], poison: int) -> None:
        """An unchecked call through `follow`, on the inputs in the transfer file."""
        self._device.upload(self._pristine, self._host_inputs)
        self._reset(True, poison)
        views = dict(self._input_views), dict(self._output_views)
        self._device.bare_call(partial(follow, self._run, *views), None)

    def let_go(self, poison: int) -> list[range]:
        """Of what earlier calls returned. Returns the addresses of the runner's own buffers."""
        self._returned.spoil(poison)
        vars(self).pop("batch", None)
        copies = self._pristine, self._snapshot, self._previous
        return [*self._returned.buffers, *map(self._returned.addresses, copies)]

    def given_bytes(self) -> int:
        return self._returned.given_bytes()

    def lay_out_batch(self, count: int, *, copies: bool) -> None:
        """Its tensors take the place of all else in the transfer file."""
        self.batch = self._new_batch(count)
        usual = (self._input_views, self._output_views) if copies else None
        self.batch.bind(self._run, returns=bool(self._returns), usual=usual)

    def _run_forward(self, poison: int, within: Callable[[Action], Action] | None = None) -> None:
        """Anew for each backward pass, which may overwrite what this one saves.

        The gradient from above is garbage until `_reset`, so none of that work can be done here.
        """
        if not (forward := self._forward):
            return
        device = self._device
        parts = {name: pair for name, pair in self._parts.items() if pair[0].nbytes}
        device.copy(self._inputs, self._pristine)
        for name in parts.keys() & self._above:
            device.fill(parts.pop(name)[0], poison)

        def call() -> None:
            forward(self._input_views, self._output_views)

        device.bare_call(within(call) if within else call, None)
        for name, is_changed in zip(parts, device.differ([*parts.values()]), strict=True):
            if is_changed:
                raise CaseFailure(Reason.CHANGES_INPUTS, f"its forward pass changed {name}")

    def _collect(self, poison: int) -> None:
        """Once the device is idle, bring what the call returned among the outputs again."""
        value, self._value = self._value, None
        if self._returns is None:
            # Code that writes its outputs may return anything, which is then ignored.
            self._returns = looks_returned(value) and self._is_untouched(poison)
            if self._returns:
                self._returned.take(value)
                self._device.copy(self._snapshot, self._outputs)
        if self._returns:
            self._returned.copy()
            self._returned.check_plain()

    def _is_untouched(self, poison: int) -> bool:
        self._device.download(self._host_outputs, self._outputs)
        spans = self._written_spans
        return bool(spans) and all((self._host_outputs[span] == poison).all() for span in spans)

    def _reset(self, load: bool, poison: int) -> None:
        if load:
            self._device.copy(self._inputs, self._pristine)
        for output in self._poisoned:
            self._device.fill(output, poison)
        for output, original in self._restored:
            self._device.copy(output, original)

    def changes_later(self, wait_s: float) -> bool:
        """Whether something goes on writing to the outputs after the last call."""
        give_up = time.monotonic() + wait_s
        while True:
            self._device.synchronize()
            self._returned.copy()
            if self._device.differ([(self._outputs, self._snapshot)])[0]:
                return True
            if time.monotonic() >= give_up:
                return False
            time.sleep(0.01)

    def warm_time_s(self, estimate_s: float, hold: bool) -> float | None:
        if self._restored:
            # Calls back to back would each work on the result of the last.
            return None
        run, inputs, outputs = self._timed_run(), self._input_views, self._output_views

        def call() -> None:
            run(inputs.copy(), outputs.copy())

        return self._device.warm_time_s(call, estimate_s, hold=hold)

    def _timed_run(self) -> Run:
        if not self._returned.pays:
            return self._run
        return lambda inputs, outputs: self._returned.pay(self._run(inputs, outputs))

    def _bound_run(self) -> Action:
        # New dicts, so that one call's `outputs[name] = ...` does not misdirect the next.
        run, inputs, outputs = self._timed_run(), dict(self._input_views), dict(self._output_views)

        def call() -> None:
            self._value = run(inputs, outputs)

        return call

    def _views(self, layout: BufferLayout, block: Any) -> dict[str, Any]:
        return {
            name: self._device.view(block[layout.spans[name]], tensor, name)
            for name, tensor in layout.tensors.items()
        }


class Batch:
    """Many calls back to back, each on tensors of its own, for the worker to time from outside.

    The tensors lie in the transfer file, so that nothing is copied while the clock runs.
    """

    def __init__(
        self,
        device: ComputeDevice,
        signature: Signature,
        scalars: Mapping[str, Any],
        transfer_fd: int,
        count: int,
    ) -> None:
        layout = BatchLayout.of(signature)
        memory = self._memory = _map(transfer_fd, layout.file_bytes(count))
        self._written = [name for name in signature.outputs if name not in signature.in_place]
        self._sets: list[tuple[Views, Views]] = []
        self.calls: list[Callable[[], object]] = []
        self._forwards: list[Callable[[], object]] = []
        for number in range(count):
            inputs, outputs = (
                {n: device.view(block[side.spans[n]], t) for n, t in side.tensors.items()}
                for side, block in layout.sides(memory[layout.start(number) :])
            )
            given = {**scalars, **inputs, **{name: outputs[name] for name in signature.in_place}}
            self._sets.append(({name: given[name] for name in signature.inputs}, outputs))

    def bind(self, run: Run, *, returns: bool, usual: tuple[Views, Views] | None) -> None:
        """With `usual` buffers, each set is copied through those, for code that keeps addresses."""
        # The runner's own wrappers can look their arguments up before the clock starts.
        bind = getattr(run, "bind", None) or partial(partial, run)
        for inputs, outputs in self._sets:
            call = bind(*map(dict, usual or (inputs, outputs)))
            if hasattr(call, "forward"):
                # On the usual buffers, each backward pass has to make its own, within the clock.
                self._forwards.append(nothing if usual else call.forward)
            if returns:
                targets = usual[1] if usual else outputs
                call = _keeping(call, self._written, [targets[name] for name in self._written])
            self.calls.append(partial(_through, call, usual, inputs, outputs) if usual else call)

    def run(self, channel_fd: int) -> None:
        """The liars in benchmarks/ replace this, to test the worker's clock."""
        if self._forwards:
            # Backward passes that warm up may overwrite what the next forward passes need.
            given = self._memory.copy()
            for call in self.calls:
                call()
            self._memory[:] = given
        run_calls(self.calls, channel_fd, self._forwards)


def run_calls(calls: Calls, channel_fd: int, forwards: Calls = ()) -> None:
    """Once to warm up, on what the sets hold, and once between two marks, which is timed.

    The `forwards` of a backward case take the place of the first.
    """
    gc.disable()
    try:
        for each in (forwards or calls, calls):
            for call in each:
                call()
            os.write(channel_fd, b"\n")
            os.read(channel_fd, 1)
    finally:
        gc.enable()


def _map(fd: int, nbytes: int) -> Array:
    """In huge pages, where Linux grants them. Sets in small ones would each miss the TLB."""
    room = np.frombuffer(mmap.mmap(-1, nbytes + HUGE_PAGE_BYTES, mmap.MAP_PRIVATE), np.uint8)
    memory = room[-room.ctypes.data % HUGE_PAGE_BYTES :][:nbytes]
    libc = ctypes.CDLL(None, use_errno=True)
    place = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(nbytes)
    protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
    if libc.mmap(*place, protection, flags, fd, ctypes.c_long(0)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    libc.madvise(*place, _MADV_COLLAPSE)
    return memory


def _keeping(
    call: Callable[[], object], names: list[str], targets: list[Any]
) -> Callable[[], None]:
    """What a call returns lies in its own memory, which the worker cannot read."""
    torch = sys.modules.get("torch")
    tensors = [torch.from_dlpack(target) for target in targets] if torch else targets

    def keep() -> None:
        for value, array, tensor in zip(listed(call(), names), targets, tensors, strict=True):
            if torch and isinstance(value, torch.Tensor):
                tensor.copy_(value.detach() if value.requires_grad else value)
            else:
                array[...] = value

    return keep


def _through(
    call: Callable[[], object], usual: tuple[Views, Views], inputs: Views, outputs: Views
) -> None:
    for name, array in inputs.items():
        if array.ndim:
            usual[0][name][...] = array
    call()
    for name, array in outputs.items():
        array[...] = usual[1][name]
