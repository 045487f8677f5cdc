"""Backward cases: right gradients pass, and each way to get one wrong fails by its name.

To share children, one problem and one solution hold all the variants, and each case picks one.
"""

import pytest

from runner.reasons import Reason
from tests.runner.pytorch.test_verdicts import judge

pytestmark = pytest.mark.usefixtures("pytorch")


def tensor(*shape, seed=None):
    data = {} if seed is None else {"data": {"kind": "normal", "seed": seed}}
    return {"dtype": "float32", "shape": shape, **data}


SCALING = """
def run(x, w, fault):
    return x.sin() * w
"""
FAULTY = """
class Scaling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, fault):
        ctx.save_for_backward(x, w)
        ctx.fault = fault
        y = x.sin() * w + (fault == "wrong_forward")
        if fault == "forward_changes_x":
            x.data.add_(1)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        dx, dw = dy * w * x.cos(), (dy * x.sin()).flip(0).sum(0)
        match ctx.fault:
            case "overwrites":
                dx, dw = x.copy_(dx), w.copy_(dw)
                dy.zero_()
            case "wrong_dx":
                dx = dy * w
            case "wrong_dw":
                dw = (dy * x.sin())[1:].sum(0)
            case "no_dw":
                dw = None
            case "remembers":
                dx = vars(torch).setdefault("first_dx", dx).clone()
        return dx, dw, None

def run(x, w, fault):
    y = Scaling.apply(x, w, fault)
    return y.detach() if fault == "detached" else y
"""
FAULTS = {
    "none": None,
    "overwrites": None,
    "wrong_dx": (Reason.WRONG, "grad_x["),
    "wrong_dw": (Reason.WRONG, "grad_w["),
    "no_dw": (Reason.WRONG, "grad_w is missing"),
    "detached": (Reason.WRONG, "grad_x is missing: its output is detached"),
    "wrong_forward": (Reason.WRONG, "forward output["),
    "remembers": (Reason.WRONG_WHEN_FRESH, "grad_x["),
    "forward_changes_x": (Reason.CHANGES_INPUTS, "x["),
}


def scaling_case(name):
    return {
        "name": name,
        "attrs": {"fault": name, "pass": "backward"},
        "inputs": {
            "x": tensor(64, 32, seed=1),
            "w": tensor(32, seed=2),
            "dy": tensor(64, 32, seed=3),
        },
        "outputs": {"grad_x": tensor(64, 32), "grad_w": tensor(32)},
    }


def check(results, expected):
    for name, failure in expected.items():
        result = results[name]
        assert result.accept_reason == (failure[0] if failure else "ok"), (name, result.error)
        assert result.accept if failure is None else failure[1] in result.error, (
            name,
            result.error,
        )


def test_a_functions_gradients_are_checked(tmp_path):
    check(judge(tmp_path, SCALING, FAULTY, [*map(scaling_case, FAULTS)]), FAULTS)
