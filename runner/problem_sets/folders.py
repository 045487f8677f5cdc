"""Writing the kernel folder of a problem in PyTorch."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.console import printable
from zoo.catalog import MAX_NAME_LENGTH, load_kernel
from zoo.derived import DERIVED, cases_digest, problem_digest
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem
from zoo.text import decode, read_file

BASELINES = Path(__file__).resolve().parents[1] / "torch_template" / "implementations"


@dataclass(frozen=True, kw_only=True)
class Folder:
    title: str
    description: str
    set_name: str
    torch: TorchProblem
    signature: Sequence[str]
    tolerances: Mapping[str, Mapping[str, float]]
    cases: Sequence[Mapping[str, Any]]
    # By their names in the folder: the problem's own files, and those to copy.
    files: Mapping[str, bytes]
    copies: Mapping[str, Path] = field(default_factory=dict)
    scratch: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    traced_device: str = ""


def kernel_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", text).lstrip(".-")[:MAX_NAME_LENGTH] or "problem"


def read_yaml(path: Path) -> dict[str, Any]:
    import yaml  # late, as a run needs none

    try:
        content = yaml.safe_load(decode(read_file(path)))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        why = re.sub(r'\s*in "<unicode string>",|\n.*\n *\^', "", str(error))
        raise InputError(f"not valid YAML: {' '.join(why.split())}") from None
    if not isinstance(content, dict):
        raise InputError("it must be a map of keys to their values")
    return content


def write_folder(folder: Folder, path: Path) -> None:
    """It appears whole or not at all, and only if a run could read it."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".importing-") as staging:
        (draft := Path(staging, path.name)).mkdir()
        (draft / "kernel.toml").write_text("\n".join(_manifest(folder)) + "\n", "utf-8")
        (draft / "cases.json").write_text(cases := cases_text(folder), "utf-8")
        for name, content in folder.files.items():
            (draft / name).write_bytes(content)
        baselines = {f"implementations/{file.name}": file for file in BASELINES.glob("*.py")}
        for name, source in {**baselines, **folder.copies}.items():
            (draft / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, draft / name)
        if folder.torch.is_model:
            record = record_text(folder, problem_digest(draft), cases_digest(cases))
            (draft / DERIVED).write_text(record, "utf-8")
        try:
            load_kernel(draft).cases  # noqa: B018
        except InputError as error:
            raise InputError(str(error).replace(f"{draft}/", "")) from None
        draft.rename(path)


def cases_text(folder: Folder) -> str:
    cases = ",\n".join(f"  {json.dumps(case)}" for case in folder.cases)
    return f'{{"cases": [\n{cases}\n]}}\n'


def record_text(folder: Folder, problem: str | None, written: str) -> str:
    """Of derived.json."""
    flags = {key: value for key, value in asdict(folder.torch).items() if value and key != "source"}
    settings = {"signature": folder.signature, "torch": flags, "tolerances": folder.tolerances}
    digests = {"problem": problem, "latest": cases_digest(cases_text(folder)), "written": written}
    return json.dumps(digests | {"settings": settings}, indent=1) + "\n"


def _manifest(folder: Folder) -> Iterator[str]:
    if folder.torch.is_model:
        # derived.json holds the rest, which follows an edit of the model.
        stated = TorchProblem(is_model=True, source=folder.torch.source)
        folder = replace(folder, signature=(), torch=stated)
    head = {"title": folder.title, "description": folder.description, "set": folder.set_name}
    lists = {key: getattr(folder, key) for key in ("signature", "scratch", "forbidden")}
    yield from _lines(head | lists)
    yield from ("", "[torch]", *_lines(asdict(folder.torch)))
    if folder.traced_device:
        yield from ("", "[traced]", *_lines({"device": folder.traced_device}))
    yield from ("", "[baselines]", *_lines({"cpu": "eager", "cuda": "eager"}))
    yield from ("", "[tolerances]")
    for dtype, terms in folder.tolerances.items():
        yield f"{dtype} = {{ {', '.join(_lines(terms))} }}"


def _lines(table: Mapping[str, Any]) -> Iterator[str]:
    """JSON spells these values as TOML does."""
    for key, value in table.items():
        if value:
            value = printable(value) if isinstance(value, str) else value
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}"
