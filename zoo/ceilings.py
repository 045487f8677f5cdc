"""What a device can do at best, as the runner measured it. It goes in the device's properties."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from zoo.results import Scalar

_COPY, _LAUNCH = "measured_copy_bytes_per_s", "measured_launch_s"
_MATMUL = re.compile(r"measured_matmul_(\w{1,16})_flops_per_s")
# Whose matrix product stands in, for a dtype that the device's library has none for.
_NEXT_WIDER = {"float8_e4m3fn": "float16", "float8_e5m2": "float16", "bfloat16": "float16"}


@dataclass(frozen=True)
class Ceilings:
    # Bytes read and bytes written count alike.
    copy_bytes_per_s: float
    # The time of a call that does nothing.
    launch_s: float
    # By dtype.
    matmul_flops_per_s: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_properties(cls, properties: Mapping[str, Scalar]) -> Self | None:
        figures = {
            name: float(value)
            for name, value in properties.items()
            if isinstance(value, int | float) and 1e-12 < value < 1e24
        }
        if not {_COPY, _LAUNCH} <= figures.keys():
            return None
        products = {m[1]: rate for name, rate in figures.items() if (m := _MATMUL.fullmatch(name))}
        return cls(figures[_COPY], figures[_LAUNCH], products)

    def properties(self) -> dict[str, Scalar]:
        products = {
            f"measured_matmul_{d}_flops_per_s": r for d, r in self.matmul_flops_per_s.items()
        }
        return {_COPY: self.copy_bytes_per_s, _LAUNCH: self.launch_s, **products}


def dtypes_for(dtype: str) -> list[str]:
    """Those whose matrix product can be the ceiling for this one, the best first."""
    return list(dict.fromkeys([dtype, _NEXT_WIDER.get(dtype, "float32"), "float32"]))
