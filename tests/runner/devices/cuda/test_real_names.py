"""What we call exists in the real CuPy, NVML package and driver. No GPU is needed to see that."""

import ast
import inspect
import re
from functools import reduce

import cupy as real
import pynvml
import pytest

from runner.devices.emulated.fake_cupy import device, package
from tests.repository import files, short
from tests.runner.toolchain.nvrtc import wheel_file

# Set on instances, which cannot be made without a GPU.
INSTANCE_ATTRIBUTES = {"ptr"}
ALIASES = {"cupy": "cupy", "_cupy": "cupy", "cp": "cupy"}


def dotted(node, aliases):
    """`self._cupy.cuda.Event` gives cupy.cuda.Event, and what is not CuPy's gives None."""
    if isinstance(node, ast.Name):
        return aliases.get(node.id)
    if not isinstance(node, ast.Attribute):
        return None
    owner = dotted(node.value, aliases)
    return f"{owner}.{node.attr}" if owner else ALIASES.get(node.attr)


def cupy_uses(source):
    """Each dotted name, with the call if it is called."""
    nodes, aliases = list(ast.walk(ast.parse(source))), dict(ALIASES)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "cupy":
            aliases |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
        elif isinstance(node, ast.Assign) and (name := dotted(node.value, aliases)):
            aliases |= {target.id: name for target in node.targets if isinstance(target, ast.Name)}
    for node in nodes:
        call = node if isinstance(node, ast.Call) else None
        if name := dotted(call.func if call else node, aliases):
            yield name, call


def resolve(name):
    return reduce(getattr, name.split(".")[1:], real)


def check_call(function, call):
    keywords = {keyword.arg: None for keyword in call.keywords}
    if None in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return
    try:
        signature = inspect.signature(function)
    except ValueError:
        return
    signature.bind(*call.args, **keywords)


def check_source(source):
    for name, call in cupy_uses(source):
        found = resolve(name)
        if call:
            check_call(found, call)
    for key in re.findall(r'attributes(?:\[|\.get\()"(\w+)"', source):
        assert hasattr(real.cuda.runtime, f"cudaDevAttr{key}")


@pytest.mark.parametrize(
    "path",
    [
        path
        for path in files("*.py")
        if "cupy" in path.read_text() and path.name != "test_real_names.py"
    ],
    ids=short,
)
def test_the_cupy_names_we_use_exist_and_take_those_arguments(path):
    check_source(path.read_text())


@pytest.mark.parametrize(
    "source",
    [
        "cupy.cuda.get_elapsed_tme",
        "runtime = self._cupy.cuda.runtime; runtime.hostAloc(1, 0)",
        "from cupy.cuda import Strem; Strem()",
        "cp.zeros(3, type=float)",
        'device.attributes["L2Size"]',
    ],
)
def test_a_wrong_name_would_be_seen(source):
    with pytest.raises((AttributeError, TypeError, AssertionError)):
        check_source(source)


def public(owner):
    return [name for name in vars(owner) if not name.startswith("_")]


def parameters_of(function):
    """Compiled functions state theirs only in the first line of their documentation."""
    try:
        names = set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = set()
    return names | set(re.findall(r"\w+", (function.__doc__ or "").strip().partition("\n")[0]))


def standin_members():
    for module_name, module in package.modules().items():
        for name in public(module):
            value = getattr(module, name)
            yield f"{module_name}.{name}", value
            if inspect.isclass(value) and value.__module__.startswith("runner."):
                for member in public(value):
                    yield f"{module_name}.{name}.{member}", getattr(value, member)


def test_the_standin_offers_nothing_that_cupy_lacks():
    for name, ours in standin_members():
        theirs = resolve(name)
        if callable(ours) and getattr(ours, "__module__", "").startswith("runner."):
            if inspect.isclass(ours) and issubclass(ours, BaseException):
                continue
            named = {
                parameter.name
                for parameter in inspect.signature(ours).parameters.values()
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            }
            assert named - {"self"} <= parameters_of(theirs), name


def test_the_standins_instances_have_no_attributes_of_their_own(cupy):
    made = [cupy.RawKernel("", "k"), cupy.RawModule(code=""), cupy.empty(1), cupy.cuda.Stream()]
    for instance in [*made, cupy.cuda.Event(), cupy.cuda.Device(), cupy.cuda.alloc(1)]:
        name = type(instance).__name__.removeprefix("Fake")
        theirs = getattr(real, name, None) or getattr(real.cuda, name)
        assert set(public(instance)) - INSTANCE_ATTRIBUTES <= set(dir(theirs)), name
    assert cupy.cuda.runtime.hostAllocMapped == real.cuda.runtime.hostAllocMapped


def header(name):
    return wheel_file("nvidia-cuda-runtime", re.escape(name)).read_text()


def test_the_standins_device_has_only_real_attributes_and_properties():
    for key in device.FakeDevice().attributes:
        assert hasattr(real.cuda.runtime, f"cudaDevAttr{key}")
    structure = header("driver_types.h").partition("__device_builtin__ cudaDeviceProp")[2]
    fields = re.findall(r"(\w+)(?:\[\d+\])?;", structure.partition("};")[0])
    assert set(device.get_device_properties(0)) <= set(fields)


def names_in_the_cuda_device(pattern):
    paths = [*files("devices/cuda/*.py"), *files("toolchain/driver.py")]
    sources = [path.read_text() for path in paths]
    names = {name for source in sources for name in re.findall(pattern, source)}
    assert names
    return names


def test_the_nvml_names_we_use_exist():
    assert names_in_the_cuda_device(r"\.(nvml[A-Z]\w+|NVML\w+)") <= set(dir(pynvml))


def test_the_driver_functions_we_call_exist():
    declared = re.findall(r"CUDAAPI (\w+)\(", header("cuda.h"))
    assert names_in_the_cuda_device(r"\bcu[A-Z][a-z]\w+") <= set(declared)
