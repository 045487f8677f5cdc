"""Which entries of a document's `environment` tell what software was measured.

Runs that differ in these are of different versions, whatever their source. The other entries, such
as clocks and host names, may change from run to run.
"""

from collections.abc import Mapping

# The libraries that have an entry of their own. The runner lists any others under OTHER_LIBRARIES.
LIBRARIES = ("numpy", "scipy", "onnxruntime", "numba", "cupy", "torch", "torchvision", "triton")
OTHER_LIBRARIES = "libraries"
# Code of the user's own that an implementation imports from outside its hashed files.
IMPORTED_CODE = "imported_code"
# The hash of the headers that a C++ or CUDA file includes from outside its folder.
HEADERS = "headers_version"
# These two are no part of a version: the machine's name, and the path within the git repository.
HOST = "host"
SOURCE_FILE = "source_file"

_TOOLS = ("python", "compiler", "nvcc", "nvrtc", "cuda", "cuda_runtime", "cublas", "cudnn")
_NAMES = frozenset({*LIBRARIES, OTHER_LIBRARIES, IMPORTED_CODE, *_TOOLS})
_ENDINGS = ("driver", "version")


def software_of(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: environment[name]
        for name in sorted(environment)
        if name.lower() in _NAMES or name.lower().endswith(_ENDINGS)
    }


def software_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Between two environments, in words: "cupy 14.2.0 (was 13.6.0)"."""
    old, new = software_of(before), software_of(after)
    return [
        "imported code"
        if name == IMPORTED_CODE
        else f"{name} {new.get(name, 'unknown')} (was {old.get(name, 'unknown')})"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
