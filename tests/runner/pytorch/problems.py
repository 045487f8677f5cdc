"""Small problems of our own, in each format."""

import json
import struct

import numpy as np

LAYER = '''import torch
import torch.nn as nn

class Model(nn.Module):
    """A layer with
    dropout, then softmax.

    More words."""
    def __init__(self, width, shift_shape):
        super(Model, self).__init__()
        self.linear = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)
        self.drop = nn.Dropout(0.5)
        self.shift = nn.Parameter(torch.randn(shift_shape))

    def forward(self, x, scale: float):
        return torch.softmax(self.drop(self.norm(self.linear(x))) * scale + self.shift, dim=1)

batch, width = 4096, 2 ** 15
rows = 1 << 16
shift_shape = (1, width)

def get_inputs():
    return [torch.rand(rows, width, device="cuda").cuda(), 0.5]

def get_init_inputs():
    return [width, shift_shape]
'''


def model(forward, size=64, init=""):
    return f"""import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        {init}

    def forward(self, x):
        {forward}

size = {size}

def get_inputs():
    return [torch.rand(4, size)]

def get_init_inputs():
    return []
"""


DEFINITION = {
    "name": "scaled rows",
    "description": 'Picks rows, and "scales" them.',
    "axes": {
        "rows": {"type": "var"},
        "width": {"type": "const", "value": 32},
        "half": {"type": "expr", "expression": "width // 2"},
        "picks": {"type": "const", "value": 3},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "bias": {"shape": ["half"], "dtype": "float32"},
        "index": {"shape": ["picks"], "dtype": "int64"},
        "scale": {"shape": None, "dtype": "float32"},
        "shift": {"shape": [], "dtype": "float32"},
    },
    "outputs": {
        "y": {"shape": ["picks", "width"], "dtype": "bfloat16"},
        "total": {"shape": ["half"], "dtype": "float32"},
    },
    "custom_inputs_entrypoint": "make",
    "reference": """import torch

def make(known, device):
    return {"index": torch.randint(0, known["rows"], (known["picks"],), device=device)}

def run(x, bias, index, scale, shift):
    assert type(scale) is float and shift.ndim == 0
    return x[index] * scale, bias + shift
""",
}


def workload(rows, **more):
    inputs = {
        "x": {"type": "random"},
        "bias": {"type": "safetensors", "path": "blob/bias.safetensors", "tensor_key": "b"},
        "index": {"type": "custom"},
        "scale": {"type": "scalar", "value": 0.5},
        "shift": {"type": "scalar", "value": 2},
    }
    return {"uuid": f"id-{rows}", "axes": {"rows": rows}, "inputs": inputs, **more}


def write_definition(root, definition_file, workload_file, records, definition=DEFINITION):
    header = json.dumps({"b": {"dtype": "F32", "shape": [16], "data_offsets": [0, 64]}}).encode()
    blob = struct.pack("<Q", len(header)) + header + np.arange(16, dtype="<f4").tobytes()
    for name, content in [
        ("blob/bias.safetensors", blob),
        (definition_file, json.dumps(definition).encode()),
        (workload_file, "".join(json.dumps(record) + "\r\n" for record in records).encode()),
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def solution(code, name="mine", **spec):
    sources = [
        {"path": "main.py", "content": f"from helper import torch\n{code}"},
        {"path": "helper.py", "content": "import torch"},
    ]
    spec = {"languages": ["pytorch"], "entry_point": "main.py::go", **spec}
    return json.dumps({"name": name, "definition": "scaled rows", "spec": spec, "sources": sources})
