"""From a winner's file, in whichever form it is written, to a function of the kernel's inputs."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.exporting.runtime import arrays, native
from runner.exporting.runtime.arrays import torch
from runner.exporting.runtime.cases import Table, signature_of, tensor_of
from zoo.cases.dtypes import dtype_named
from zoo.cases.nesting import listed
from zoo.problems.loading import load_module

Call = Callable[..., Any]

_UNWRITTEN = 0xA5
_loaded = cache(load_module)


def load(
    folder: Path, winner: Table, case: Table, kernel: Table, reference: Any, like: Any
) -> Call:
    """`like` is one of the arrays that it will be given."""
    gpu, path = arrays.gpu_of(like), folder / winner["file"]
    if "unit" in winner:
        return _on_gpu(_writing(native.load(folder, winner, gpu), case), like, for_both=False)
    if torch:
        from runner.exporting.runtime import torch_winners
    with arrays.on_gpu_of(like, for_both=False) if gpu is not None else nullcontext():
        is_model = kernel["form"] == "model"
        module = torch_winners.beside_problem(path, reference) if is_model else _loaded(path)
        has_model = kernel["form"] != "numpy" and hasattr(module, "ModelNew")
        if hasattr(module, "prepare") and not has_model:
            return _on_gpu(_prepared(module, case, winner["tunables"]), like, for_both=True)
        device = arrays.as_tensor(like).device
        function, writes = torch_winners.function_of(module, case, kernel, reference, device)
    call = function
    if writes:
        call = _writing(lambda inputs, outputs: function(*{**inputs, **outputs}.values()), case)
    if arrays.is_tensor(like):
        return _on_gpu(call, like, for_both=False)

    def converting(*inputs: Any) -> Any:
        with torch.no_grad():
            returned = listed(call(*map(arrays.as_tensor, inputs)))
        return [arrays.as_plain(each) for each in returned]

    return _on_gpu(converting, like, for_both=True)


def _writing(run: native.Run, case: Table) -> Call:
    """For code that writes into the outputs that it is given."""
    names = [spec and spec["name"] for spec in case["inputs"]]
    first = next(i for i, spec in enumerate(case["inputs"]) if spec and spec["shape"])

    def call(*given: Any) -> list[Any]:
        inputs = {name: each for name, each in zip(names, given, strict=False) if name}
        outputs = {
            each["name"]: inputs[each["name"]]
            if each["name"] in inputs
            else arrays.empty(each["shape"], each["dtype"], given[first])
            for each in case["outputs"]
        }
        run(inputs, outputs)
        return list(outputs.values())

    return call


def _prepared(module: ModuleType, case: Table, tuned: Table) -> Call:
    class Tunables(dict[str, Any]):
        def __missing__(self, name: str) -> Any:
            return next(iter(getattr(module, "TUNABLES", {})[name]))

    specs = [each for each in case["inputs"] if each]
    inputs = {s["name"]: tensor_of(s["dtype"], s["shape"], s.get("strides")) for s in specs}
    outputs = {s["name"]: tensor_of(s["dtype"], s["shape"]) for s in case["outputs"]}
    scalars = {s["name"]: dtype_named(s["dtype"]).type(s["value"]) for s in specs if "value" in s}
    written = [name for name in outputs if name not in inputs]
    run = module.prepare(signature_of(inputs, outputs, case["attrs"], Tunables(tuned)))
    # Its first call shows that. Code that writes its outputs may return anything.
    returns_outputs: bool | None = None

    def plainly(given: Table, wanted: Table) -> None:
        nonlocal returns_outputs
        plain = {n: scalars[n] if n in scalars else arrays.as_plain(a) for n, a in given.items()}
        targets = {name: arrays.as_plain(array) for name, array in wanted.items()}
        marks = [targets[n].reshape(-1).view("u1") for n in written if returns_outputs is None]
        for each in marks:
            each.fill(_UNWRITTEN)
        returned = run(plain, targets)
        if returns_outputs is None:
            returns_outputs = all((each == _UNWRITTEN).all() for each in marks)
        values = listed(returned, written) if returns_outputs else ()
        for name, value in zip(written, values, strict=False):
            targets[name][...] = arrays.as_plain(value) if arrays.is_tensor(value) else value

    return _writing(plainly, case)


def _on_gpu(call: Call, like: Any, *, for_both: bool) -> Call:
    is_tensor, gpu = arrays.is_tensor(like), arrays.gpu_of(like)

    def on_gpu(*inputs: Any) -> Any:
        if is_tensor and not for_both and torch.cuda.current_device() == gpu:
            return call(*inputs)
        with arrays.on_gpu_of(next(filter(arrays.is_array, inputs)), for_both=for_both):
            return call(*inputs)

    return call if gpu is None else on_gpu
