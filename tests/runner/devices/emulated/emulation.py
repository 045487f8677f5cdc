"""Runs an implementation's file on the emulated device, inside the test's own process."""

import numpy as np

from runner.devices.emulated.fake_cupy.package import installed
from runner.devices.emulated.settings import Settings
from zoo.problems.loading import load_module

# NaN as a half, huge as a float or an index, and not the padding of an NMS output.
GARBAGE = 0x7F


def run_emulated(path, signature, inputs, *, calls=1, **settings):
    """The outputs, as NumPy arrays, of the last of `calls` calls of one prepared `run`.

    `settings` are those of Settings: seed, arch, multiprocessors. Outputs start each call as
    garbage, and an access past the end of any array raises KernelError.
    """
    with installed(Settings(**settings)) as cupy:
        return run_on(cupy, load_module(path), signature, inputs, calls=calls)


def run_on(cupy, implementation, signature, inputs, *, calls=1):
    run = implementation.prepare(signature)
    given = {name: np.asarray(inputs[name], t.dtype) for name, t in signature.inputs.items()}
    on_device = {name: cupy.asarray(a) if a.ndim else a[()] for name, a in given.items()}
    outputs = {name: cupy.empty(t.shape, t.dtype) for name, t in signature.outputs.items()}
    for _ in range(calls):
        for output in outputs.values():
            output.data.memset_async(GARBAGE, output.nbytes)
        run(on_device, outputs)
        cupy.cuda.Device().synchronize()
    for name, array in given.items():
        assert cupy.asnumpy(on_device[name]).tobytes() == array.tobytes(), f"{name} was changed"
    return {name: output.get() for name, output in outputs.items()}
