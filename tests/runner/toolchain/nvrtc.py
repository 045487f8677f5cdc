"""The real CUDA compiler, from its wheel. It needs no GPU and no CUDA on the machine."""

import importlib.metadata
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from runner.devices.emulated.fake_cupy.kernels import Program
from runner.devices.emulated.fake_cupy.package import installed
from runner.devices.emulated.settings import Settings
from runner.toolchain.resources import read_resources
from runner.toolchain.toolkit import compile_program
from zoo.problems.loading import load_module

ARCHS = (75, 80, 90, 100)


def compile_with_nvrtc(program: Program, arch: int):
    return compile_program(program, f"sm_{arch}")


def spills_of(code):
    """The kernels that spill registers, with the bytes that each stores."""
    return {k.name: k.spill_bytes for k in read_resources(code) if k.spill_bytes}


def programs_of(path, signatures) -> list[Program]:
    """What an implementation launches on these cases."""
    launches = []
    with installed(Settings(dry_run=launches)) as cupy:
        module = load_module(path)
        for signature in signatures:
            inputs, outputs = (
                {name: cupy.empty(t.shape, t.dtype) for name, t in tensors.items()}
                for tensors in (signature.inputs, signature.outputs)
            )
            scalars = {name: t.dtype.type(1) for name, t in signature.inputs.items() if not t.shape}
            with suppress(NotImplementedError):
                module.prepare(signature)(inputs | scalars, outputs)
    return list(dict.fromkeys(launch.program for launch in launches))


@cache
def wheel_file(distribution, pattern):
    for name in (distribution, f"{distribution}-cu12"):
        for wheel in importlib.metadata.distributions(name=name):
            for file in wheel.files:
                if re.fullmatch(pattern, file.name):
                    return Path(file.locate())
    raise FileNotFoundError(f"install {distribution}")
