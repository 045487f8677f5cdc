"""Runs an implementation's file on the emulated device, inside the test's own process."""

import numpy as np

from runner.devices.emulated.settings import Settings
from runner.devices.emulated.standin.package import installed
from zoo.loading import load_module


def run_emulated(path, signature, inputs, *, calls=1, **settings):
    """The outputs, as NumPy arrays, of the last of `calls` calls of one prepared `run`.

    `settings` are those of Settings: seed, arch, multiprocessors. Outputs start each call as
    garbage, and an access past the end of any array raises KernelError.
    """
    with installed(Settings(**settings)) as cupy:
        run = load_module(path).prepare(signature)
        on_device = {
            name: cupy.asarray(inputs[name], tensor.dtype)
            if tensor.shape
            else tensor.dtype.type(inputs[name])
            for name, tensor in signature.inputs.items()
        }
        outputs = {name: cupy.empty(t.shape, t.dtype) for name, t in signature.outputs.items()}
        for _ in range(calls):
            for output in outputs.values():
                output[...] = cupy.empty_like(output)
            run(on_device, outputs)
            cupy.cuda.Device().synchronize()
        for name, tensor in signature.inputs.items():
            if tensor.shape:
                given = np.asarray(inputs[name], tensor.dtype)
                assert on_device[name].get().tobytes() == given.tobytes(), f"{name} was changed"
        return {name: output.get() for name, output in outputs.items()}
