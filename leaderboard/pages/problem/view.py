"""What does this kernel compute, what counts as right, and how do I start on it?"""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from leaderboard.ingest.kernel_folders import read_definition
from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.models import Kernel
from leaderboard.pages.cases import cases_table
from leaderboard.pages.common import commands, source
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.pages.problem.tensors import tensors_table
from leaderboard.pages.problem.tolerances import tolerances_table
from leaderboard.web import query
from leaderboard.web.code_access import may_read_code, require_code_access
from leaderboard.web.responses import page, respond
from zoo.catalog import KernelFolder, kernel_path
from zoo.errors import InputError, some_of
from zoo.problem_kinds import ProgramProblem
from zoo.problems.starters import Starter, starters
from zoo.text import decode, read_file

_CASES_ON_A_PAGE = 25
_QUICK_PRESET = "smoke"
_NEEDS = {
    "Triton": "Needs a GPU.",
    "CUDA": "With no GPU, the emulator checks it.",
    "C++": "Runs on the CPU.",
}


@dataclass(frozen=True)
class StarterListing:
    language: str
    listing: source.Listing
    command: str
    needs: str


@page
def problem(request: HttpRequest) -> HttpResponse:
    name = query.required(request, "kernel")
    sync_for_reader(name)
    if (path := kernel_path(name)) and not read_definition(path) and not _is_known(name):
        raise Http404(f"The folder of {name} cannot be read. This says why: {_check(name)}")
    scope = read_scope(request)
    folder = _folder_of(scope.kernel)
    if folder and folder.program:
        return _own_program(scope, folder, folder.program)
    with_code = may_read_code(request)
    if file_name := query.text(request, "file"):
        require_code_access(request)
        reference, found = (_reference(folder), _starters(folder)) if folder else ({}, [])
        files = reference | {starter.file_name: starter.text for starter in found}
        return source.download(files, file_name, "This problem")
    context = {
        "scope": scope,
        "cases": replace(cases_table(scope), page_size=_CASES_ON_A_PAGE),
        "check_command": _check(scope.kernel.name),
        "new_command": commands.new_kernel(scope.kernel.name),
        **(_describe(folder, with_code) if folder else {}),
    }
    return respond(request, "pages/problem.html", context)


def _own_program(scope: Scope, folder: KernelFolder, program: ProgramProblem) -> HttpResponse:
    command = shlex.join(program.command) or program.file_name
    context = {
        "scope": scope,
        "folder": folder,
        "program": may_read_code(scope.request) and command,
        "command": commands.run_kernel(folder.name),
        "cases": replace(cases_table(scope), page_size=_CASES_ON_A_PAGE),
    }
    return respond(scope.request, "pages/problem_program.html", context)


def _is_known(name: str) -> bool:
    return (Kernel.objects.public() & Kernel.objects.named(name)).exists()


def _check(name: str) -> str:
    return f"{commands.run_kernel(name)} --list"


def _folder_of(kernel: Kernel) -> KernelFolder | None:
    stored = Path(kernel.folder) if kernel.defined and kernel.folder else None
    path = kernel_path(kernel.name) or stored
    definition = read_definition(path) if path else None
    return definition.folder if definition else None


def _reference(folder: KernelFolder) -> dict[str, str]:
    with suppress(InputError):
        return {folder.reference_file.name: decode(read_file(folder.reference_file))}
    return {}


def _starters(folder: KernelFolder) -> list[Starter]:
    with suppress(InputError):
        return starters(folder)
    return []


def _describe(folder: KernelFolder, with_code: bool) -> dict[str, Any]:
    reference, found = _reference(folder), _starters(folder) if with_code else []
    cases = folder.cases
    ranked = [case for case in cases if case.ranked]
    # The sizes that a solution is for are the ranked ones.
    typical = ranked or cases
    preset = _QUICK_PRESET * any(_QUICK_PRESET in case.presets for case in cases)
    functions = set(re.findall(r"^def (\w+)\(", "".join(reference.values()), re.MULTILINE))
    inputs = dict.fromkeys(name for case in typical for name in case.signature.inputs)
    outputs = dict.fromkeys(name for case in typical for name in case.signature.outputs)
    return {
        "folder": folder,
        "inputs": some_of(list(inputs)),
        "outputs": some_of(list(outputs)),
        "ranked_count": len(ranked),
        "quick_preset": preset,
        "hides_code": not with_code,
        "reference": with_code and next(iter(source.listings(reference)), None),
        "starters": [_listed(folder, starter, preset) for starter in found],
        "tensors": tensors_table(typical, folder.scratch),
        "tolerances": tolerances_table(folder, functions),
    }


def _listed(folder: KernelFolder, starter: Starter, preset: str) -> StarterListing:
    name = starter.file_name
    device = "cpu" if name.endswith(".cpp") else ""
    command = commands.run_implementation(folder.name, name, device, preset)
    [listing] = source.listings({name: starter.text})
    needs = _NEEDS.get(starter.language, "")
    return StarterListing(starter.language, listing, f"{command} --no-upload", needs)
