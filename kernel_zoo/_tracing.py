"""`trace`: which of a model's modules become kernels, and what the user is told."""

import hashlib
import inspect
import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from kernel_zoo import _modules
from kernel_zoo._evaluator import Error, File, python_command
from kernel_zoo._problems import Json, Problem, Seen, layout_of
from kernel_zoo._profiling import Call, Subject, profile
from kernel_zoo._recording import Untraceable, record, unique

_LEAST_SHARE = 0.001


def trace(
    model: Any,
    inputs: Sequence[Any],
    keywords: Mapping[str, Any],
    into: File,
    modules: Iterable[str | type] | None,
    name: str | None,
    backward: bool,
) -> list[str]:
    if not isinstance(model, torch.nn.Module):
        raise Error(f"the model must be a torch.nn.Module, not a {type(model).__name__}")
    model = getattr(model, "_orig_mod", model)
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        with suppress(TypeError):
            inspect.signature(model.forward).bind(**inputs[0], **keywords)
            keywords, inputs = {**inputs[0], **keywords}, []
    name = name or getattr(getattr(model, "config", None), "model_type", "") or _kind(model)
    subject, threads = Subject(model, inputs, keywords), torch.get_num_threads()
    try:
        # As the runner times code on the CPU.
        torch.set_num_threads(threads if subject.gpu else 1)
        calls, total_s = profile(subject)
        tracing = _Tracing(subject, calls, _choose(calls, modules))
        plain = torch.autocast("cuda" if subject.gpu else "cpu", enabled=False)
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad(), plain:
            torch.default_generator.manual_seed(0)
            kernels = tracing.kernels(_snake(name), backward)
    finally:
        torch.set_num_threads(threads)
    request = {"into": str(Path(into).expanduser().resolve()), "set": _snake(name)}
    request |= {"device": str(subject.gpu or "cpu"), "run": tracing.digest}
    told = _write({**request, "kernels": kernels})
    where = told["device"] + ", on one thread" * (not subject.gpu)
    lines = [f"{_kind(model)} takes {total_s * 1000:.3g} ms on {where}.", ""]
    print("\n".join([*lines, *tracing.table(told["notes"]), "", *told["next"]]))
    return [name for name in kernels if name not in told["refused"]]


def _kind(module: Any) -> str:
    return type(module).__name__


def _snake(name: str) -> str:
    """NewGELUActivation gives new_gelu_activation, Conv1D conv1d, and LeakyReLU leaky_relu."""
    name = re.sub(r"(PRe|[A-Z][a-z]?[A-Z]?)LU", lambda found: found[0].capitalize(), name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z])|(?<=\d)(?=[A-Z]{2})", "_", name)
    return re.sub(r"[^a-z\d]+", "_", name.lower()).strip("_") or "model"


def _choose(calls: Sequence[Call], modules: Iterable[str | type] | None) -> list[bool]:
    if modules is None:
        shares: dict[str, float] = defaultdict(float)
        for call in calls:
            shares[_kind(call.module)] += call.share * call.is_leaf
        return [call.is_leaf and shares[_kind(call.module)] >= _LEAST_SHARE for call in calls]
    chosen = [False] * len(calls)
    for wanted in [modules] if isinstance(modules, str | type) else modules:
        own = [
            isinstance(call.module, wanted)
            if isinstance(wanted, type)
            else _kind(call.module) == wanted
            for call in calls
        ]
        if not any(own):
            kinds = ", ".join(sorted({_kind(call.module) for call in calls}))
            raise Error(f"the model calls no {getattr(wanted, '__name__', wanted)}; it has {kinds}")
        chosen = [*map(max, chosen, own)]
    return chosen


class _Tracing:
    """It records the chosen calls, in one more run of the model."""

    def __init__(self, subject: Subject, calls: Sequence[Call], chosen: Sequence[bool]) -> None:
        self._calls, self._device = calls, subject.gpu or torch.device("cpu")
        self._paths = {module: path for path, module in subject.model.named_modules()}
        self._replaced = {
            m for m in self._paths if not _modules.is_patch(vars(m).get("forward", m.forward))
        }
        self._coming = zip(calls, chosen, strict=True)
        self._known: dict[object, Seen | None] = {}
        self._is_recording = False
        self._hash = hashlib.sha256()
        self._seen: dict[Call, Seen] = {}
        # By the kind of module: its kernels, and what else there is to say.
        self._kernels: dict[str, list[str]] = defaultdict(list)
        self._remarks: dict[str, dict[str, None]] = defaultdict(dict)
        with subject.ready(self._record) as run:
            run()
        # It tells a trace of the same model and shapes from any other.
        self.digest = self._hash.hexdigest()[:16]

    def _record(self, module: Any, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_recording:
            return forward(*args, **kwargs)
        call, is_chosen = next(self._coming)
        form = _modules.form_of((args, kwargs), tensors := list[Any]())
        layouts = [
            (t.dtype, t.shape, t.stride()) for t in tensors if not t.is_nested and not t.is_sparse
        ]
        self._hash.update(repr([self._paths[module], _kind(module), layouts]).encode())
        self._is_recording = True
        try:
            if is_chosen:
                if self._replaced & {*module.modules()}:
                    raise Untraceable("its forward was replaced by other code")
                autocast = [_modules.autocast_of(each) for each in tensors[:1]]
                key = module, repr([form, autocast]), *map(layout_of, tensors)
                if key not in self._known:
                    self._known[key] = None
                    self._known[key] = Seen(
                        self._paths[module] or "the model", record(module, args, kwargs)
                    )
                elif seen := self._known[key]:
                    seen.add(tensors)
                if seen := self._known[key]:
                    self._seen[call] = seen
        except Exception as error:
            self._refuse(module, error)
        self._is_recording = False
        return forward(*args, **kwargs)

    def _refuse(self, module: Any, error: Exception) -> None:
        why = str(error) if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}"
        self._remarks[_kind(module)][f"not traced: {why.strip().splitlines()[0][:200]}"] = None

    def _owner(self, call: Call) -> Call:
        """The call that its time counts for: the outermost traced one around it, or itself."""
        return next((each for each in reversed(call.outwards()) if each in self._seen), call)

    def _problems(self, backward: bool) -> Iterator[tuple[list[Call], Problem]]:
        groups: dict[object, list[Call]] = defaultdict(list)
        for call in self._calls:
            if seen := self._seen.get(call):
                code = seen.recording.lines, tuple(seen.layouts), tuple(seen.outputs)
                # Strides have a kernel of their own, so that the others' solutions need take none.
                ranks = tuple(len(each.shape) for each in seen.layouts.values() if seen.is_strided)
                groups[_kind(call.module), code, ranks].append(call)
        for calls in groups.values():
            own = list(dict.fromkeys(self._seen[call] for call in calls))
            try:
                yield calls, Problem(own, self._device, backward)
            except Exception as error:
                self._refuse(calls[0].module, error)
                for call in calls:
                    del self._seen[call]

    def kernels(self, prefix: str, backward: bool) -> dict[str, Json]:
        problems = list(self._problems(backward))
        for call in self._calls:
            if seen := self._seen.get(owner := self._owner(call)):
                seen.share = (seen.share or 0) + call.share
            if seen := self._seen.get(call):
                seen.calls += 1
                if owner is not call:
                    remark = f"its time inside {_kind(owner.module)} counts there"
                    self._remarks[_kind(call.module)][remark] = None
        plain = {_kind(call.module) for call, seen in self._seen.items() if not seen.is_strided}
        kernels: dict[str, Json] = {}
        for calls, problem in problems:
            kind = _kind(calls[0].module)
            own = re.sub(f"^{'_?'.join(prefix.replace('_', ''))}_", "", _snake(kind))
            own += "_strided" * (self._seen[calls[0]].is_strided and kind in plain)
            name = unique(f"{prefix}_{own}", kernels)
            paths = dict.fromkeys(self._paths[c.module] for c in calls if self._owner(c) is c)
            kernels[name] = problem.folder() | {"kind": kind, "paths": list(paths)}
            self._kernels[kind].append(name)
            self._remarks[kind] |= dict.fromkeys(filter(None, [problem.remark]))
        return kernels

    def table(self, notes: Mapping[str, str]) -> list[str]:
        counts = Counter(_kind(call.module) for call in self._calls)
        shares = dict.fromkeys(counts, 0.0)
        for call in self._calls:
            shares[_kind(self._owner(call).module)] += call.share
        outer = {_kind(call.module) for call in self._calls if not call.is_leaf}
        width = max(map(len, [*counts, "module"]))
        lines = [f"{'module':{width}}  calls   share  kernel"]
        for kind in sorted(counts, key=lambda kind: -shares[kind]):
            said = [
                name + f" ({notes.get(name)})" * (name in notes) for name in self._kernels[kind]
            ]
            said += self._remarks[kind]
            if said or shares[kind] >= _LEAST_SHARE:
                why = "its code between other modules" if kind in outer else "not chosen"
                text = "; ".join(said) or f"none: {why}"
                lines.append(f"{kind:{width}}  {counts[kind]:5}  {shares[kind]:6.1%}  {text}")
        return lines


def _write(request: Mapping[str, Any]) -> Json:
    command = python_command("kernel_zoo._writing")
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    if done.returncode:
        raise Error(done.stderr.strip()[-2000:])
    told: Json = json.loads(done.stdout)
    return told
