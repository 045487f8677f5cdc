"""A reference in PyTorch, in a child of its own that no implementation ever enters."""

import mmap
import random
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.devices.layout import BufferLayout
from runner.pytorch import problem as problems
from zoo.cases import Array, Signature, Tensor
from zoo.problem_kinds import TorchProblem


class ReferenceServer:
    """Arrays come and go through the transfer file: the inputs, and after them the outputs."""

    def __init__(self, path: Path, problem: TorchProblem, device: str, transfer_fd: int) -> None:
        problems.set_up()
        self._path, self._problem, self._transfer_fd = path, problem, transfer_fd
        self._device = torch.device(device)
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
        self._module = problems.load_problem(path)
        self._constants: Mapping[str, Any] = {}

    def generate(
        self, case: Signature, generator: str, seed: int, params: Mapping[str, Any]
    ) -> list[str]:
        """Put what the file's function makes among the inputs, and say which those are."""
        self._load(case)
        if not hasattr(self._module, generator):
            raise ValueError(f'defines no generator "{generator}"')
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        generate = getattr(self._module, generator)
        # On the CPU, so that a case holds the same numbers on every machine.
        with problems.WithoutCuda("cpu"):
            made = generate(dict(params), torch.device("cpu")) if params else generate()
        made = made if isinstance(made, dict) else dict(zip(case.inputs, made, strict=True))
        inputs, _ = self._arrays(case)
        for name in (names := [name for name in case.inputs if name in made]):
            _store(name, made[name], inputs[name], case.inputs[name])
        return names

    def solve(self, case: Signature) -> None:
        """A model is built anew each time, so that it holds no memory while others are timed."""
        self._load(case)
        inputs, outputs = self._arrays(case)
        arguments = {
            name: _tensor(array).to(self._device, copy=True)
            if array.ndim
            else problems.as_argument(name, array[()], self._problem, self._device)
            for name, array in inputs.items()
        }
        returned = problems.reference_of(self._module, self._problem, self._device)(
            *arguments.values()
        )
        names = [name for name in case.outputs if name not in case.in_place]
        values = problems.listed(returned, names) if names else []
        if len(values) != len(names):
            raise ValueError(f"returned {len(values)} outputs, but the case has {len(names)}")
        results = arguments | dict(zip(names, values, strict=True))
        for name, tensor in case.outputs.items():
            _store(name, results[name], outputs[name], tensor)

    def release(self) -> None:
        if self._device.type == "cuda":
            with suppress(RuntimeError):
                torch.cuda.empty_cache()

    def _load(self, case: Signature) -> None:
        if (constants := case.attrs.get(problems.CONSTANTS, {})) != self._constants:
            self._module, self._constants = problems.load_problem(self._path, constants), constants

    def _arrays(self, case: Signature) -> tuple[dict[str, Array], dict[str, Array]]:
        inputs, outputs = BufferLayout.of(case.inputs), BufferLayout.of(case.outputs)
        block = np.frombuffer(
            mmap.mmap(self._transfer_fd, inputs.nbytes + outputs.nbytes), np.uint8
        )
        return inputs.unpack(block), outputs.unpack(block[inputs.nbytes :])


def _tensor(array: Array) -> Any:
    """Over the same memory. PyTorch takes no array of bfloat16 or float8 as such."""
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _store(name: str, value: Any, array: Array, declared: Tensor) -> None:
    tensor = torch.as_tensor(value, dtype=None if torch.is_tensor(value) else _tensor(array).dtype)
    if tuple(tensor.shape) != declared.shape:
        shapes = f"the shape {list(tensor.shape)}, not {list(declared.shape)}"
        raise ValueError(f"gave {name} {shapes} as the case says")
    _tensor(array).copy_(tensor)
