"""Exported packages with winners of a test's choice, and scripts that use them."""

import json
import subprocess
import sys
from datetime import UTC, datetime

from runner.devices.cpu_name import cpu_name
from runner.exporting import calls
from runner.exporting.choosing import FORWARD, TRAINING, Choice
from runner.exporting.package import Exported, write_package
from runner.isolation import Child
from runner.measuring.torch_reference import TorchReference
from zoo import submitted_code
from zoo.problems.reference import Reference
from zoo.results import DeviceModel, Implementation, RunResult


def export(into, winners, device=None, arch="x86_64"):
    """`winners` pairs each kernel with a map from a case's name to a file's name and text.

    Its tuned values may follow. A winner trains if the case has a backward one.
    """
    exported, device = [], device or DeviceModel(cpu_name(), "cpu")
    run = RunResult(
        kernel_id="",
        ran_at=datetime.now(UTC),
        runner_id="test",
        arch=arch,
        implementation=Implementation("mine"),
        device=device,
        cases=(),
    )
    with Child("reference") as child:
        for kernel, by_case in winners:
            reference = TorchReference(kernel, child, 300) if kernel.torch else Reference(kernel)
            table, found = calls.describe(kernel, reference, True)
            choices = []
            for number, (case, (name, text, *tuned)) in enumerate(by_case.items()):
                [call] = [each for each in found if each.table["name"] == case]
                code = submitted_code.accept({name: text})
                for mode in [FORWARD, *[TRAINING] * bool(call.backward)]:
                    values = {case: dict(*tuned)}
                    choices.append(Choice(call, mode, {}, 2, number, run, code, values))
            exported.append(Exported(kernel, table, choices))
    write_package(into, exported, "")


def case(name, inputs, outputs, **more):
    """A tensor is given as its shape, and a scalar as its value."""

    def tensor(shape):
        return {"dtype": "float32", "shape": shape if isinstance(shape, list) else []}

    def data(shape, seed):
        is_array = isinstance(shape, list)
        return (
            {"kind": "normal", "seed": seed} if is_array else {"kind": "constant", "value": shape}
        )

    given = {n: tensor(s) | {"data": data(s, seed)} for seed, (n, s) in enumerate(inputs.items())}
    return {
        "name": name,
        "inputs": given,
        "outputs": {n: tensor(s) for n, s in outputs.items()},
    } | more


def cases_json(*cases):
    return json.dumps({"cases": cases})


def use(folder, script, hidden=()):
    """What the script prints, in a process that can import nothing of ours."""
    hide = f"import sys; sys.modules |= dict.fromkeys({['zoo', 'runner', 'kernel_zoo', *hidden]})\n"
    done = subprocess.run(
        [sys.executable, "-c", hide + script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
