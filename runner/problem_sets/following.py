"""Keeping the cases and settings of a folder in step with its `Model`."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from runner.measuring.torch_reference import require_pytorch
from runner.problem_sets.examining import Describer
from runner.problem_sets.folders import cases_text, record_text
from runner.problem_sets.kernelbench import ModelFile
from zoo.cases.case_file import parse_cases
from zoo.catalog import KernelFolder, load_kernel
from zoo.derived import DERIVED, cases_digest, problem_digest, read_record
from zoo.errors import InputError, errors_in
from zoo.text import read_file

_SAMPLE_CASES = Path(__file__).resolve().parents[1] / "kernel_template" / "cases.json"
_LIMIT_S = 600


def follow(kernel: KernelFolder, note: Callable[[str], None], *, may_write: bool) -> KernelFolder:
    """The folder as its problem.py now says. One that lags and may not be written is refused."""
    if not (kernel.torch and (kernel.path / DERIVED).exists()):
        return kernel
    record, file = read_record(kernel.path), kernel.path / "cases.json"
    problem, held = kernel.reference_file, _digest_of(file)
    if not kernel.torch.is_model:
        # A function's cases are written by hand, and a model's are no good start for them.
        if held and held == record.get("written"):
            advice = f"{problem} has a function run, so put its shapes in {file}"
            if not may_write:
                raise InputError(advice)
            _replace(file, _SAMPLE_CASES.read_text())
            note(f"{advice}, which now holds samples.")
        return kernel
    code, is_ours = problem_digest(kernel.path), _is_ours(held, record)
    if code != record.get("problem") or (is_ours and held != record.get("latest")):
        if not may_write:
            raise InputError(
                f"the cases of {kernel.name} are not those of its problem.py, and a sandboxed or "
                f"remote run writes nothing. To update {kernel.path}, run this where it lies: "
                f"kernel-zoo run_benchmarks --kernel {kernel.name} --list"
            )
        _derive(problem, file, code, note)
        record, kernel = read_record(kernel.path), load_kernel(kernel.path)
    if record.get("latest") not in (record.get("written"), _digest_of(file)):
        advice = "delete it to have it written anew"
        note(f"warning: {file} was edited by hand, so it has not followed problem.py; {advice}")
    return kernel


def _derive(problem: Path, file: Path, code: str | None, note: Callable[[str], None]) -> None:
    require_pytorch(f"{problem} must be run for its cases")
    with errors_in(problem), Describer(_LIMIT_S, threading.Event()) as describer:
        folder, _ = ModelFile(problem).folder(describer)
        parse_cases(text := cases_text(folder))
    held, latest = _digest_of(file), cases_digest(text)
    if (is_ours := _is_ours(held, record := read_record(file.parent))) and held != latest:
        _replace(file, text)
        note(f"Wrote {file} anew, from {problem.name}.")
    written = latest if is_ours or held == latest else record.get("written", "")
    _replace(file.with_name(DERIVED), record_text(folder, code, written))
    if record and record["settings"] != read_record(file.parent)["settings"]:
        note(f"Replaced the settings in {file.with_name(DERIVED)}; keep your own in kernel.toml.")


def _is_ours(held: str | None, record: Mapping[str, Any]) -> bool:
    return held in (None, record.get("written"), _digest_of(_SAMPLE_CASES))


def _digest_of(file: Path) -> str | None:
    return cases_digest(read_file(file)) if file.exists() else None


def _replace(file: Path, text: str) -> None:
    """In one step, as the server or another run may be reading it."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    draft.write_text(text, "utf-8")
    draft.replace(file)
