"""The flags that choose a kernel and its cases, which several commands share."""

import math
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from runner.cli.command import number
from runner.console import say
from runner.measuring.process import DEFAULT_BUILD_TIMEOUT_S
from runner.measuring.torch_reference import NO_PYTORCH, lacks_pytorch
from runner.plan import DEFAULT_TIMEOUT_S
from runner.problem_sets.following import follow
from zoo.cases import CaseDefinition, select
from zoo.cases.case_file import load_cases
from zoo.catalog import KernelFolder, find_kernel, kernel_paths, load_kernel
from zoo.errors import InputError, some_of
from zoo.text import natural_key

_seconds = number(lambda s: 0 < s < math.inf, "a number of seconds above zero")


def add_arguments(
    parser: ArgumentParser,
    *,
    needs_kernel: bool = True,
    has_timeout: bool = True,
    takes_glob: bool = True,
) -> None:
    add = parser.add_argument
    add(
        "--kernel",
        metavar="K",
        required=needs_kernel,
        help="a bundled kernel, or one on ZOO_KERNEL_PATH" + "; or a quoted glob" * takes_glob,
    )
    add("--case", metavar="GLOB", action="append", help="only the cases that match; repeatable")
    add("--preset", metavar="P", help="only the cases in this preset, such as smoke")
    add("--cases", metavar="FILE", help="a case file to use instead of the kernel's")
    if has_timeout:
        add_timeout(parser, "one implementation's deadline on one case")


def add_timeout(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_seconds,
        default=DEFAULT_TIMEOUT_S,
        help=f"{meaning} (default: {DEFAULT_TIMEOUT_S:g})",
    )


def add_build_timeout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--build-timeout",
        metavar="SECONDS",
        type=_seconds,
        default=os.environ.get("ZOO_BUILD_TIMEOUT_S") or DEFAULT_BUILD_TIMEOUT_S,
        help=f"a build's deadline (default: ZOO_BUILD_TIMEOUT_S, or {DEFAULT_BUILD_TIMEOUT_S:g})",
    )


def choose(options: Namespace) -> tuple[KernelFolder, list[CaseDefinition]]:
    kernel = _up_to_date(find_kernel(options.kernel), options, say)
    return kernel, cases(kernel, options)


def cases(kernel: KernelFolder, options: Namespace) -> list[CaseDefinition]:
    if kernel.program and (options.cases or options.preset):
        raise InputError(f"{kernel.name} runs its own program, so only --case can choose its cases")
    every = kernel.cases if options.cases is None else load_cases(Path(options.cases))
    return select(every, options.case or (), options.preset)


def is_glob(text: str) -> bool:
    """No kernel's name has these."""
    return not set("*?[").isdisjoint(text)


def kernels(options: Namespace, note: Callable[[str], None] = say) -> list[KernelFolder]:
    return [_up_to_date(kernel, options, note) for kernel in _matching(options.kernel)]


def _up_to_date(
    kernel: KernelFolder, options: Namespace, note: Callable[[str], None]
) -> KernelFolder:
    return follow(kernel, note, may_write=not any(map(vars(options).get, ("ssh", "sandbox"))))


def _matching(glob: str) -> list[KernelFolder]:
    if not is_glob(glob):
        return [find_kernel(glob)]
    paths = kernel_paths()
    if not (names := sorted((n for n in paths if fnmatchcase(n, glob)), key=natural_key)):
        raise InputError(
            f'no kernel matches "{glob}"; there are {some_of(list(paths))}. For your own, add the '
            "folder that holds them to ZOO_KERNEL_PATH"
        )
    found = [load_kernel(paths[name]) for name in names]
    usable = [kernel for kernel in found if not lacks_pytorch(kernel)] or found
    if left_out := [kernel.name for kernel in found if kernel not in usable]:
        say(f"Left out: {some_of(left_out)}. {NO_PYTORCH}")
    return usable
