"""Case ids: readable, unique, and decided by the case alone."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from zoo.results import Scalar

_READABLE_LENGTH = 64
_HASH_LENGTH = 12
# A name that looks hashed is hashed too, or it could equal another name's id.
_USABLE = re.compile(rf"(?!\.\.?$)(?!.*-[0-9a-f]{{{_HASH_LENGTH}}}$)[A-Za-z0-9._-]+")


@dataclass(frozen=True, slots=True)
class CaseName:
    id: str
    label: str
    axes: Mapping[str, Scalar] = field(default_factory=dict)


def slug(text: str) -> str:
    """The text in the alphabet of ids. It may be empty."""
    return re.sub(r"[^A-Za-z0-9._-]+", "_", text).strip("._-")


def case_id(identity: str, readable: str | None = None) -> str:
    """The identity itself where it is a valid id; else a readable part and the identity's hash."""
    if len(identity) <= _READABLE_LENGTH and _USABLE.fullmatch(identity):
        return identity
    text = identity if readable is None else readable
    head = slug(text if len(text) < 2000 else text[:1000] + text[-1000:]) or "case"
    if len(head) > _READABLE_LENGTH:
        half = _READABLE_LENGTH // 2 - 1
        head = f"{head[:half]}..{head[-half:]}"
    digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()
    return f"{head}-{digest[:_HASH_LENGTH]}"


def name_with_axes(benchmark: str, axes: Mapping[str, Scalar]) -> CaseName:
    """The id ignores the order of the axes and the letter case of their names."""
    if not axes:
        return CaseName(case_id(benchmark or "case"), benchmark or "case")
    folded = {name.lower(): value for name, value in axes.items()}
    distinct = folded if len(folded) == len(axes) else axes
    pairs = sorted((name, str(value)) for name, value in distinct.items())
    readable = ".".join(
        [slug(benchmark), *(f"{slug(name)}-{slug(value)}" for name, value in pairs)]
    )
    label = " ".join([benchmark, *(f"{name}={value}" for name, value in axes.items())])
    return CaseName(case_id(json.dumps([benchmark, pairs]), readable), label.lstrip(), axes)


def part_name(axis: str, value: Scalar) -> str:
    """The name of an implementation or kernel that an axis stands for: "cub", or "Variant=0"."""
    return value if isinstance(value, str) else f"{axis}={value}"


def axis_value(text: str) -> Scalar:
    """A number where that loses nothing, so that 1.10 and 1.1, or 007 and 7, stay apart."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return float(text)
    if re.fullmatch(r"-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,2}", text):
        return plain_number(float(text))
    return text


def launch_size(text: str) -> str:
    """A grid's or block's size, which profilers write as "(128, 1, 1)" or "128    1    1"."""
    sizes = re.findall(r"[0-9]+", text)
    return "x".join(sizes) if len(sizes) == 3 and " " in text else "".join(sizes)


def plain_number(value: float) -> Scalar:
    """4096.0 is 4096. JSON cannot hold NaN or infinity, so they become text."""
    if not abs(value) < 1e308:
        return str(value)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def program_name(path: str) -> str | None:
    """What a benchmark's executable is called, unless that says nothing about it."""
    name = re.sub(r"(?i)\.(exe|out|py)$", "", re.split(r"[/\\]", path)[-1])
    is_generic = re.fullmatch(r"(?i)a|main|run|tests?|bench(marks?)?|python[\d.]*", name)
    return name if name.isprintable() and name and not is_generic else None
