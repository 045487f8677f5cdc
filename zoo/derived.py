"""derived.json: what running a folder's `Model` showed, kept for readers that run no code.

`settings` are those that kernel.toml may leave out, and `problem` says which code they are for.
`latest` is the digest of that code's cases, and `written` of those last written to cases.json. A
cases.json with another digest was edited by hand.
"""

import ast
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from zoo import validation
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem, hash_of, parse
from zoo.text import read_file

DERIVED = "derived.json"
_FUNCTIONS_TOLERANCES = {"float32": 1e-5, "float16": 1e-2, "bfloat16": 1e-2}


def read_record(folder: Path) -> dict[str, Any]:
    """Empty if it is damaged, as by a merge. The next run then writes it anew."""
    with suppress(InputError, LookupError, TypeError):
        record: dict[str, Any] = validation.parse(read_file(folder / DERIVED))
        if all(isinstance(record["settings"][key], dict) for key in ("torch", "tolerances")):
            return record
    return {}


def with_derived(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """What kernel.toml itself says wins."""
    own = {"torch": manifest.get("torch"), "tolerances": manifest.get("tolerances", {})}
    if not (all(isinstance(table, dict) for table in own.values()) and (folder / DERIVED).exists()):
        return manifest
    if own["torch"].get("is_model") or not _is_function(folder / "problem.py"):
        settings = read_record(folder).get("settings", {"torch": {"is_model": True}})
    else:
        terms = {d: {"relative": t, "scaled": t} for d, t in _FUNCTIONS_TOLERANCES.items()}
        settings = {"tolerances": terms}
    return dict(settings | manifest | {key: settings.get(key, {}) | own[key] for key in own})


def _is_function(file: Path) -> bool:
    """Whether it has no `Model`, or a `run` that is not there to serve one."""
    if not (file.is_file() and (tree := parse(file))):
        return False
    nodes = list(ast.walk(tree))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    named = used | {vars(node).get(key) for node in nodes for key in ("name", "asname")}
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    return "run" in (defined - used if "Model" in named else named)


def problem_digest(folder: Path) -> str | None:
    """Of all that a model's cases are worked out from. Comments play no part."""
    beside = filter(Path.is_file, (folder / "shapes.py", folder / "problem.yaml"))
    return hash_of([*TorchProblem().files(folder), *beside], folder)


def cases_digest(text: str | bytes) -> str:
    """A formatter does not change it."""
    with suppress(InputError):
        text = json.dumps(validation.parse(text), sort_keys=True)
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
