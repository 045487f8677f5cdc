"""A device's ceilings, for the roofline. They are measured in a child that runs nobody's code."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.devices.base import DeviceInfo
from runner.isolation import ONE_THREAD, Child
from runner.reasons import CaseFailure
from zoo.cases import CaseDefinition
from zoo.ceilings import Ceilings, dtypes_for

_LIMIT_S = 60.0
_KEPT_FOR_S = 3600.0

# A worker, or a run of many kernels, measures once in that time. By device and dtypes.
_kept: dict[tuple[object, ...], tuple[float, Ceilings | None]] = {}


def with_ceilings(
    device: DeviceInfo,
    cases: Sequence[CaseDefinition],
    cancel: threading.Event,
    note: Callable[[str], None],
) -> DeviceInfo:
    """As it is, if no case has a formula to hold against them or they cannot be measured."""
    if device.timing is None or not any(c.bytes_per_call or c.flops_per_call for c in cases):
        return device
    wanted = [dtypes_for(case.dtype) for case in cases if case.flops_per_call]
    dtypes = {next(d for d in each if d in device.traits.matmul_dtypes) for each in wanted}
    key = (device.kind, device.model.name, device.traits.is_gpu and device.index, *sorted(dtypes))
    if key not in _kept or time.monotonic() > _kept[key][0]:
        _kept[key] = time.monotonic() + _KEPT_FOR_S, _measure(device, sorted(dtypes), cancel, note)
    if (ceilings := _kept[key][1]) is None:
        return device
    properties = {**device.model.properties, **ceilings.properties()}
    return replace(device, model=replace(device.model, properties=properties))


def _measure(
    device: DeviceInfo, dtypes: Sequence[str], cancel: threading.Event, note: Callable[[str], None]
) -> Ceilings | None:
    ceilings = None
    with Child("ceilings", cancel, ONE_THREAD) as child:

        def ask(request: str, answer: str, **arguments: object) -> float:
            return float(f"{child.ask(request, _LIMIT_S, **arguments)[answer]:.4g}")

        try:
            launch_s = ask("open", "launch_s", kind=device.kind, index=device.index)
            ceilings = Ceilings(ask("copy", "rate"), launch_s)
            # bfloat16 comes last, as an old GPU or an old CuPy refuses it.
            for dtype in reversed(dtypes):
                rates = {**ceilings.matmul_flops_per_s, dtype: ask("matmul", "rate", dtype=dtype)}
                ceilings = replace(ceilings, matmul_flops_per_s=rates)
        except CaseFailure as failure:
            why = f"{failure.reason}: {failure.headline}"
            note(f"Not all of the device's ceilings are measured, for the roofline: {why}")
    return ceilings
