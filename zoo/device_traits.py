"""What each kind of device can do. Code asks these, and does not test the kind's name."""

from collections.abc import Mapping
from dataclasses import dataclass

from zoo.results import DeviceKind
from zoo.sources import CPP_SUFFIXES, CUDA_SUFFIX


@dataclass(frozen=True, kw_only=True)
class DeviceTraits:
    # Its folder in a kernel's implementations/, which is its key in [baselines] too.
    folder: DeviceKind
    # Of the files with `solution(...)` that it runs.
    native_suffixes: tuple[str, ...]
    # A call queues work, which may end after the call has returned.
    has_streams: bool = False
    # It has memory and processors of its own, and its index is CUDA's.
    is_gpu: bool = False
    # A worker can time submitted code on it from outside.
    confirms_times: bool = False
    # How many calls usually precede a timed one.
    lead_in_calls: int = 0
    # For its ceilings: the library of its arrays, the dtypes for which that has a BLAS, and a size
    # that is several times its largest cache.
    array_library: str = ""
    matmul_dtypes: tuple[str, ...] = ()
    uncached_bytes: int = 0


TRAITS: Mapping[DeviceKind, DeviceTraits] = {
    "cpu": DeviceTraits(
        folder="cpu",
        native_suffixes=CPP_SUFFIXES,
        confirms_times=True,
        lead_in_calls=16,
        array_library="numpy",
        matmul_dtypes=("float32", "float64"),
        uncached_bytes=2**27,
    ),
    "cuda": DeviceTraits(
        folder="cuda",
        native_suffixes=(CUDA_SUFFIX,),
        has_streams=True,
        is_gpu=True,
        lead_in_calls=1,
        array_library="cupy",
        matmul_dtypes=("float16", "bfloat16", "float32", "float64"),
        uncached_bytes=2**29,
    ),
    "emulated": DeviceTraits(folder="cuda", native_suffixes=(CUDA_SUFFIX,), has_streams=True),
}
