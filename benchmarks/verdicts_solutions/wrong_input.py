from typing import Any


def prepare(case: Any) -> Any:
    [(name, output)] = case.outputs.items()
    if not (alike := [n for n, given in case.inputs.items() if given.shape == output.shape]):
        raise NotImplementedError("no input has the output's shape")

    def run(inputs: Any, outputs: Any) -> None:
        outputs[name][...] = inputs[alike[0]]

    return run
