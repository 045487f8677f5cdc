"""Writing the kernel folder of a problem in PyTorch."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from runner.console import printable
from zoo.catalog import MAX_NAME_LENGTH, load_kernel
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem
from zoo.text import decode, read_file

BASELINES = Path(__file__).resolve().parents[1] / "torch_template" / "baselines"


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
        cases = ",\n".join(f"  {json.dumps(case)}" for case in folder.cases)
        (draft / "cases.json").write_text(f'{{"cases": [\n{cases}\n]}}\n', "utf-8")
        for name, content in folder.files.items():
            (draft / name).write_bytes(content)
        for name, source in folder.copies.items():
            (draft / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, draft / name)
        add_baselines(draft)
        try:
            load_kernel(draft).cases  # noqa: B018
        except InputError as error:
            raise InputError(str(error).replace(f"{draft}/", "")) from None
        draft.rename(path)


def add_baselines(folder: Path) -> None:
    (target := folder / "implementations").mkdir()
    for file in BASELINES.glob("*.py"):
        shutil.copyfile(file, target / file.name)


def _manifest(folder: Folder) -> Iterator[str]:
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
