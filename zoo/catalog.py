"""Kernel folders, read as data. Nothing here runs their code."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from zoo import problem_kinds
from zoo.cases import CaseDefinition, Tolerance
from zoo.cases.case_file import load_cases
from zoo.cases.dtypes import FLOAT_NAMES
from zoo.derived import with_derived
from zoo.device_traits import TRAITS
from zoo.errors import InputError, Problem, errors_in, excerpt, some_of
from zoo.problem_kinds import TIMED_KINDS, NumpyProblem, ProgramProblem, TorchProblem
from zoo.results import DeviceKind
from zoo.sources import entry_point, has_python_entry, reaches, source_files
from zoo.text import decode, read_file

BUNDLED = Path(__file__).resolve().parent / "kernels"
KERNEL_NAME = re.compile(r"(?!\.{1,2}$)[A-Za-z0-9._-]+")
MAX_NAME_LENGTH = 100
# An item of `forbidden`: an operation of PyTorch, or a module or function of another library.
OPERATION_NAME = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*", re.ASCII)
MANIFEST = "kernel.toml"
# The one implementation of a folder that has its own program.
PROGRAM = "benchmark"


@dataclass(frozen=True)
class KernelFolder:
    name: str
    path: Path
    title: str
    description: str
    # By the output's dtype name. A dtype without one must match exactly.
    tolerances: Mapping[str, Tolerance]
    # By kind of device, "cpu" or "cuda": the implementation that speed-ups are stated against.
    baselines: Mapping[str, str]
    # The arguments of a native implementation. See zoo.cases.arguments.
    signature: Sequence[str] = ()
    # The problem set that it belongs to, such as "KernelBench level 1".
    set_name: str = ""
    problem: problem_kinds.Problem = field(default_factory=NumpyProblem)
    # The inputs that an implementation may overwrite.
    scratch: Sequence[str] = ()
    # The library operations that a solution may not run, sorted.
    forbidden: Sequence[str] = ()
    # `[cannot_tell]`, which the import writes: `why`, and the `problem_hash` that it holds for.
    import_finding: Mapping[str, str] = field(default_factory=dict)
    # `[traced]`: the device on which its cases' shares of the model's time were measured.
    traced_device: str = ""

    @property
    def torch(self) -> TorchProblem | None:
        return self.problem if isinstance(self.problem, TorchProblem) else None

    @property
    def program(self) -> ProgramProblem | None:
        return self.problem if isinstance(self.problem, ProgramProblem) else None

    @property
    def reference_file(self) -> Path:
        if self.program:
            raise InputError(f"{self.name} runs its own program, so it has no reference")
        return self.file(self.problem.file_name)

    @cached_property
    def cases(self) -> list[CaseDefinition]:
        cases = [] if self.program else load_cases(self.file("cases.json"))
        arrays = {name for case in cases for name, t in case.signature.inputs.items() if t.shape}
        for name in (name for name in self.scratch if name not in arrays):
            known = some_of(sorted(arrays)) or "none"
            message = f'"{excerpt(name)}" is no array input of any case; there are: {known}'
            raise InputError(Problem("scratch", message)).within(self.path / MANIFEST)
        return cases

    @property
    def readable_cases(self) -> list[CaseDefinition]:
        """A run that brings its own cases needs none of the folder's."""
        with suppress(InputError):
            return self.cases
        return []

    @cached_property
    def code_hash(self) -> str | None:
        return self.problem.code_hash(self.path)

    def problem_hash(self, given: Sequence[CaseDefinition] = ()) -> str | None:
        """Of all that decides whether an answer is right, besides the cases' fingerprints.

        `given` are the cases of a run, which may come from another file with other tolerances.
        Documents store it, so the way it is computed may not change.
        """
        if self.code_hash is None:
            return None
        cases = [*self.readable_cases, *given]
        special = {case.fingerprint for case in cases if case.tolerances}
        own = {
            f"{case.fingerprint} {_terms(case.tolerances)}"
            for case in cases
            if special and case.fingerprint in special
        }
        content = [self.code_hash, _terms(self.tolerances), sorted(own), sorted(self.scratch)]
        content += self.forbidden
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    def problem_terms(self) -> dict[str, str]:
        """What the hash stands for, part by part: the code, and the tolerances that are in force.

        Two folders whose terms agree, wherever both have one, judge their common cases alike.
        The server stores them, so the way they are computed may not change.
        """
        terms = {"code": json.dumps([self.code_hash, sorted(self.scratch), *self.forbidden])}
        for case in self.cases:
            dtypes = {tensor.dtype_name for tensor in case.signature.outputs.values()}
            in_force = {**self.tolerances, **case.tolerances}
            own = _terms({dtype: in_force[dtype] for dtype in dtypes & in_force.keys()})
            # Cases may share their workload, and differ in their tolerance.
            if own not in (others := terms.get(case.fingerprint, "")):
                terms[case.fingerprint] = others + own
            # These hold too for a case that has left the file, and ranks on until it is replaced.
            for dtype in dtypes - case.tolerances.keys():
                terms[dtype] = _terms({dtype: in_force[dtype]} if dtype in in_force else {})
        return terms

    @property
    def why_it_cannot_tell(self) -> str:
        """Why the import found that it cannot tell right from wrong, unless it is edited since."""
        found = self.import_finding
        return found.get("why", "") if found.get("problem_hash") == self.problem_hash() else ""

    def file(self, name: str) -> Path:
        """One of the files that every kernel's folder must hold."""
        if not (path := self.path / name).exists():
            raise InputError(_lacks(path))
        return path

    def implementations(self, kind: DeviceKind) -> dict[str, Path]:
        """Name to file. The emulated device runs those written for CUDA."""
        if self.program:
            file = self.path / self.program.file_name
            return {PROGRAM: file} if kind in self.program.devices else {}
        own, shared = self.implementation_folders(kind)
        for_all = _for_all_devices(shared)
        native = _solutions_in(own, TRAITS[kind].native_suffixes, for_all.values())
        return dict(sorted((for_all | native | _modules_in(own)).items()))

    def implementation_folders(self, kind: DeviceKind) -> tuple[Path, Path]:
        """The device's own, whose names win, and that of all devices."""
        shared = self.path / "implementations"
        return shared / TRAITS[kind].folder, shared

    def baseline_warning(self, kind: DeviceKind) -> str:
        """No error, since the baseline may be an entry that is uploaded from elsewhere."""
        key = TRAITS[kind].folder
        name, known = self.baselines.get(key), self.implementations(kind)
        if not (name and known) or name in known or self.program:
            return ""
        close = near_miss(name, known)
        return (
            f'{self.path / MANIFEST}: baselines.{key}: the folder has no "{excerpt(name)}", so '
            "speed-ups need an upload of that name. "
            + (f'Did you mean "{close}"?' if close else f"It has {_listed(known)}.")
        )

    def mutants(self) -> dict[str, Path]:
        return _modules_in(self.path / "mutants")


def _terms(tolerances: Mapping[str, Tolerance]) -> str:
    terms = {d: {k: float(v) for k, v in vars(t).items() if v} for d, t in tolerances.items()}
    return json.dumps(terms, sort_keys=True)


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name that it may be a misspelling of."""
    by_lower = {each[:MAX_NAME_LENGTH].lower(): each for each in known}
    close = get_close_matches(name[:MAX_NAME_LENGTH].lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[close[0]] if close else None


def suits_a_new_kernel(name: str) -> bool:
    return (
        bool(KERNEL_NAME.fullmatch(name)) and name[0] not in ".-" and len(name) <= MAX_NAME_LENGTH
    )


def kernel_paths() -> dict[str, Path]:
    """Each kernel's folder. One on ZOO_KERNEL_PATH hides a bundled one of the same name."""
    found: dict[str, Path] = {}
    for root in [*_listed_roots(), BUNDLED]:
        for manifest in [*root.glob("kernel.toml"), *root.glob("*/kernel.toml")]:
            found.setdefault(manifest.parent.name, manifest.parent)
    return dict(sorted(found.items()))


def kernel_path(name: str) -> Path | None:
    """As `kernel_paths().get(name)`, in a time that does not grow with the number of kernels."""
    if not KERNEL_NAME.fullmatch(name):
        return None
    for root in [*_listed_roots(), BUNDLED]:
        for folder in (root, root / name):
            with suppress(OSError):  # such as a name too long for a file
                if folder.name == name and (folder / "kernel.toml").exists():
                    return folder
    return None


def find_kernel(name: str) -> KernelFolder:
    paths = kernel_paths()
    if name not in paths:
        raise InputError(
            f'there is no kernel "{name}"; known kernels: {_listed(paths)}. ' + _advice(name, paths)
        )
    return load_kernel(paths[name])


def _listed(names: Collection[str]) -> str:
    return ", ".join(names) if len(names) <= 20 else some_of(list(names))


def _listed_roots() -> list[Path]:
    listed = os.environ.get("ZOO_KERNEL_PATH", "").split(os.pathsep)
    return [Path(entry).expanduser().resolve() for entry in listed if entry]


def _advice(name: str, paths: Mapping[str, Path]) -> str:
    """What to do about a name that is no kernel's."""
    with suppress(OSError, ValueError):  # A name need not be fit for a path.
        if folder := _folder_meant(name):
            return ". ".join(_steps_to_use(folder, name))
    close = get_close_matches(name, paths, n=1, cutoff=0.8)
    if close := [known for known in paths if name and known.endswith(f"_{name}")] or close:
        return f"Did you mean {close[0]}?"
    if absent := [root for root in _listed_roots() if not root.is_dir()]:
        return f"ZOO_KERNEL_PATH names {absent[0]}, which is not a folder"
    return "For one of your own, add the folder that holds it to ZOO_KERNEL_PATH"


def _folder_meant(name: str) -> Path | None:
    """A folder of that name on the path, or the one that the name is a path to."""
    roots = _listed_roots()
    places = [*(root / name for root in roots), *(root for root in roots if root.name == name)]
    for place in [*places, Path(name)] if name else ():
        if place.is_dir():
            return place.resolve()
        if place.name == "kernel.toml" and place.is_file():
            return place.parent.resolve()
    return None


def _steps_to_use(folder: Path, name: str) -> Iterator[str]:
    if not (folder / "kernel.toml").exists():
        if inner := sorted(folder.glob("*/kernel.toml")):
            folder = inner[0].parent
            yield f"The nearest kernel's folder is {folder}"
        else:
            yield _lacks(folder / "kernel.toml")
    if not {folder, folder.parent} & {*_listed_roots(), BUNDLED}:
        yield f"Add {folder.parent} to ZOO_KERNEL_PATH"
    if name != folder.name:
        yield f"Give the folder's name alone: --kernel {folder.name}"


def _lacks(file: Path) -> str:
    """Says that a kernel's folder lacks the file, and which other may be meant for it."""
    others = {other.name.lower(): other.name for other in file.parent.glob("*") if other != file}
    close = get_close_matches(file.name, others, n=1, cutoff=0.7)
    remedy = f"rename {others[close[0]]}" if close else "new_kernel writes one to copy"
    if file.name == MANIFEST and f"{PROGRAM}.py" in others and not close:
        remedy = f"an empty one will do for its {PROGRAM}.py"
    return f"{file.parent} has no {file.name}; {remedy}"


def load_kernel(path: Path) -> KernelFolder:
    manifest = path / "kernel.toml"
    with errors_in(manifest):
        if not KERNEL_NAME.fullmatch(path.name):
            raise InputError("a kernel's folder is named with letters, digits and . _ - alone")
        try:
            stated = tomllib.loads(decode(read_file(manifest)))
            return _read_manifest(path, with_derived(stated, path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"not valid TOML: {error}") from None


def _read_manifest(path: Path, manifest: dict[str, Any]) -> KernelFolder:
    fields = {"title": str, "description": str, "tolerances": dict, "baselines": dict}
    signature = manifest.get("signature", [])
    if not (isinstance(signature, list) and all(isinstance(item, str) for item in signature)):
        raise InputError(
            Problem("signature", 'must be a list such as ["x", "n = numel(shapes.x)"]')
        )
    if isinstance(manifest.get("command"), str):
        example = '["./bench", "--json"] or, for a shell, ["sh", "-c", "make && ./bench"]'
        raise InputError(Problem("command", f"must be a list such as {example}"))
    fields |= {"signature": list, "set": str, "torch": dict, "scratch": list, "cannot_tell": dict}
    fields |= {"forbidden": list, "command": list, "devices": list, "traced": dict}
    _check_table("", manifest, fields | {"timeout": float})
    flags = dict.fromkeys(("is_model", "has_weights", "turns_dropout_off", "is_task"), bool)
    _check_table(
        "torch.", manifest.get("torch", {}), flags | {"scalar_tensors": list, "source": str}
    )
    _check_table("cannot_tell.", manifest.get("cannot_tell", {}), {"why": str, "problem_hash": str})
    _check_table("traced.", manifest.get("traced", {}), {"device": str})
    if not all(isinstance(name, str) for name in manifest.get("scratch", ())):
        raise InputError(Problem("scratch", 'must be a list of inputs, such as ["dy"]'))
    for name in manifest.get("forbidden", ()):
        if not (isinstance(name, str) and OPERATION_NAME.fullmatch(name)):
            message = f'"{excerpt(str(name))}" is no name such as "torch.topk" or "flash_attn"'
            raise InputError(Problem("forbidden", message))
    baselines = manifest.get("baselines", {})
    _check_table("baselines.", baselines, {"cpu": str, "cuda": str})
    tolerances = manifest.get("tolerances", {})
    _check_table("tolerances.", tolerances, dict.fromkeys(FLOAT_NAMES, dict))
    for dtype, terms in tolerances.items():
        allowed = dict.fromkeys(vars(Tolerance()), float)
        _check_table(f"tolerances.{dtype}.", terms, allowed)
    return KernelFolder(
        name=path.name,
        path=path,
        title=manifest.get("title", path.name),
        description=manifest.get("description", "").strip(),
        tolerances={dtype: Tolerance(**terms) for dtype, terms in tolerances.items()},
        baselines=baselines,
        signature=tuple(signature),
        set_name=manifest.get("set", "").strip(),
        problem=_read_problem(path, manifest),
        scratch=tuple(manifest.get("scratch", ())),
        forbidden=tuple(sorted(set(manifest.get("forbidden", ())))),
        import_finding=manifest.get("cannot_tell", {}),
        traced_device=manifest.get("traced", {}).get("device", ""),
    )


def _read_problem(path: Path, manifest: dict[str, Any]) -> problem_kinds.Problem:
    """A benchmark.py beside a reference is just one of the author's files."""
    command, devices = manifest.get("command", [PROGRAM]), manifest.get("devices", TIMED_KINDS)
    if not (command and all(isinstance(word, str) and "\0" not in word for word in command)):
        raise InputError(Problem("command", 'must be a list such as ["./bench", "--json"]'))
    if not (devices and all(kind in TIMED_KINDS for kind in devices)):
        raise InputError(Problem("devices", 'must be a list of "cpu", "cuda" or both'))
    if manifest.get("timeout") == 0:
        raise InputError(Problem("timeout", "must be a number of seconds above zero"))
    if "command" in manifest:
        return ProgramProblem(MANIFEST, tuple(command), tuple(devices), manifest.get("timeout"))
    script = path / f"{PROGRAM}.py"
    if script.is_file() and "torch" not in manifest and not (path / "reference.py").exists():
        return ProgramProblem(script.name, (), tuple(devices), manifest.get("timeout"))
    if key := next((key for key in ("devices", "timeout") if key in manifest), None):
        raise InputError(Problem(key, f"is for a command, or a {script.name} with no reference"))
    return TorchProblem(**manifest["torch"]) if "torch" in manifest else NumpyProblem()


def _check_table(prefix: str, table: dict[str, Any], types: Mapping[str, type]) -> None:
    for key, value in table.items():
        if key not in types:
            raise InputError(Problem(prefix + key, f"is not one of {', '.join(types)}"))
        if types[key] is float:
            if not (isinstance(value, int | float) and 0 <= value < float("inf")):
                raise InputError(Problem(prefix + key, "must be a number of at least 0"))
        elif not isinstance(value, types[key]):
            wanted = {str: "text", bool: "true or false", list: "a list"}.get(types[key], "a table")
            raise InputError(Problem(prefix + key, f"must be {wanted}"))


def _solutions_in(folder: Path, suffixes: Sequence[str], above: Iterable[Path]) -> dict[str, Path]:
    """The files that define `solution`, but for those that a Python file there or `above` uses."""
    files = [file for file in sorted(folder.glob("[!_.]*")) if file.suffix in suffixes]
    if not (files := [file for file in files if (e := entry_point(file)) and not e.is_device_code]):
        return {}
    used = {file for module in [*folder.glob("*.py"), *above] for file in source_files(module)}
    return {file.stem: file for file in files if file not in used}


def _for_all_devices(folder: Path) -> dict[str, Path]:
    """The files that can be called, but for those that a device's own files share."""
    found = {name: file for name, file in _modules_in(folder).items() if has_python_entry(file)}
    users = list(folder.glob("*/*.py")) if found else []
    return {n: file for n, file in found.items() if not any(reaches(user, file) for user in users)}


def _modules_in(folder: Path) -> dict[str, Path]:
    """A file whose name starts with an underscore holds code that the others share."""
    return {file.stem: file for file in sorted(folder.glob("[!_.]*.py"))}
