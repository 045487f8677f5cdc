"""Kernel folders as `import_kernels` writes them, with a small problem of our own."""

import json
from pathlib import Path
from typing import Any

PROBLEM = '''import torch


class Model(torch.nn.Module):
    """Halves its input."""

    def forward(self, x):
        return x / 2


def get_inputs():
    return [torch.rand(4096, 1024)]


def get_init_inputs():
    return []
'''
_MANIFEST = """title = {title}
description = "Halves its input."
set = {set_name}

[torch]
is_model = true
source = "level1/half.py"

[baselines]
cpu = "eager"
cuda = "eager"

[tolerances]
float32 = {{ relative = 1e-4, scaled = 1e-4 }}
"""


def write_problem(root: Path, name: str, set_name: str = "Level 1", **published: Any) -> Path:
    def case(name: str, shape: list[int], **more: Any) -> dict[str, Any]:
        tensor = {"dtype": "float32", "shape": shape}
        inputs = {"x": tensor | {"data": {"kind": "constant", "value": 1}}}
        return {"name": name, "inputs": inputs, "outputs": {"output": tensor}, **more}

    cases = [
        case("published", [4096, 1024], **published),
        case("smoke", [16, 8], preset="smoke", ranked=False),
    ]
    title = " ".join(name.split("_")[2:]) or name
    (folder := root / name).mkdir(parents=True)
    manifest = _MANIFEST.format(title=json.dumps(title), set_name=json.dumps(set_name))
    (folder / "kernel.toml").write_text(manifest)
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    (folder / "problem.py").write_text(PROBLEM)
    return folder
