"""What cases compute on, and choosing them by conditions such as `cols != 4096 and rows >= 8`."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from leaderboard.models import Case, CaseState, Kernel
from zoo.errors import InputError, Problem, excerpt
from zoo.results import Scalar
from zoo.text import natural_key

MAX_CONDITIONS = 20
_MAX_LENGTH = 200
_LISTED = 20
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "×": "x"})
_CONDITION = re.compile(r"([^<>!=]*)(<=|>=|!=|<|>|=)=?(.*)", re.DOTALL)
_THOUSANDS = re.compile(r"([<>=] ?-?[1-9]\d{0,2})((?:,\d{3})+)(?![\w.*])")
_BRACKETED = re.compile(r"(?<![\w\]>])[(\[]\s*\d+(?:\s*,\s*\d+)*,?\s*[)\]]")
_LIST = re.compile(r"([^,=!<>]{1,200}?)( ?!?= ?)([\w.-]+(?:,[\w.-]+)+)(?![\w.\[-]*\s*[<>=!\[])")
_AND = re.compile(r"[,;]|&&?|\sand\s", re.IGNORECASE)

Values = Mapping[str, Sequence[Scalar]]


@dataclass(frozen=True)
class Shape:
    """A case's input tensors, and by name every value that can tell it from another case."""

    name: str
    label: str
    tensors: Mapping[str, Mapping[str, Any]]
    # `boxes[1]` for a tensor's length, and scalar inputs, attributes and axes by their names.
    values: Mapping[str, Scalar]


def load_shapes(kernel: Kernel) -> dict[int, Shape]:
    """By case id, for the cases that can rank."""
    cases = kernel.cases.filter(state__in=(CaseState.RANKED, CaseState.WAITING, CaseState.OPTIONAL))
    shown = cases.only("kernel_id", "name", "label", "axes", "definition", "dtype")
    return {case.pk: shape_of(case) for case in shown.order_by("position", "pk")}


def shape_of(case: Case) -> Shape:
    inputs = case.definition.get("inputs", {})
    tensors = {name: tensor for name, tensor in inputs.items() if tensor["shape"]}
    values: dict[str, Scalar] = {
        f"{name}[{axis}]": length
        for name, tensor in tensors.items()
        for axis, length in enumerate(tensor["shape"])
    }
    if tensors:
        values["dtype"] = case.dtype or next(iter(tensors.values()))["dtype"]
    scalars = {name: t["data"].get("value") for name, t in inputs.items() if not t["shape"]}
    for name, value in {**scalars, **case.definition.get("attrs", {}), **case.axes}.items():
        if value is not None:
            values[name] = value if isinstance(value, Scalar) else str(value)
    return Shape(case.name, case.label, tensors, values)


def describe(shape: Shape) -> str:
    """boxes [1×8400×4], scores [1×80×8400]; or the axes of a case that has no definition."""
    tensors = [f"{name} [{lengths(tensor['shape'])}]" for name, tensor in shape.tensors.items()]
    return ", ".join(tensors or [f"{name}={value}" for name, value in shape.values.items()])


def lengths(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def as_number(value: Scalar) -> float | None:
    """Tools write sizes as numbers or as text."""
    if isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < float("inf") else None


# Choosing cases by conditions such as `cols != 4096 and rows >= 8,192`.


def values_of(shapes: Iterable[Shape]) -> Values:
    """By name, the values that the cases have, smallest first."""
    found: dict[str, dict[Scalar, None]] = defaultdict(dict)
    for shape in shapes:
        for name, value in shape.values.items():
            found[name][value] = None
    return {
        name: sorted(values, key=lambda value: (as_number(value) or 0, natural_key(str(value))))
        for name, values in found.items()
    }


def matching(shapes: Iterable[Shape], conditions: Sequence[str]) -> list[str]:
    """The names of the cases that meet every condition. Matching none is an error."""
    left = list(shapes)
    known = values_of(left)
    for condition in _each(conditions, known):
        if not (rest := list(filter(_test(condition, known), left))):
            name = parts[1].strip() if (parts := _CONDITION.fullmatch(condition)) else ""
            offer = (
                _offer(name, values_of(left)) if name else f"you can compare {_listed([*known])}"
            )
            raise _refusal(f'no case is left by "{excerpt(condition)}"; {offer}')
        left = rest
    return [shape.name for shape in left]


def by_name(conditions: Sequence[str], known: Values) -> dict[str, list[str]]:
    """Each condition by itself, in plain spelling, under the name that it compares or under ""."""
    found = defaultdict(list)
    for condition in _each(conditions, known):
        name = ""
        if parts := _CONDITION.fullmatch(condition):
            name = _as_known(parts[1].strip(), known)
        found[name].append(f"{name}{parts[2]}{parts[3].strip()}" if parts else condition)
    return dict(found)


def _each(conditions: Sequence[str], known: Values) -> list[str]:
    if sum(map(len, conditions)) > MAX_CONDITIONS * _MAX_LENGTH:
        raise _too_many()
    single = [part for text in conditions for part in _split(text, known)]
    if len(single) > MAX_CONDITIONS or any(len(text) > _MAX_LENGTH for text in single):
        raise _too_many()
    return single


def _as_known(name: str, known: Values) -> str:
    alike = [each for each in known if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


def _split(text: str, known: Values) -> list[str]:
    """A space separates conditions too, where a known name and a sign follow it."""
    parts = _CONDITION.fullmatch(text)
    if parts and parts[3].strip() in known.get(parts[1].strip(), ()):
        return [text]  # a value with a comma in it
    text = _THOUSANDS.sub(lambda n: n[1] + n[2].replace(",", ""), text.translate(_SIGNS))
    text = _BRACKETED.sub(lambda lengths: "x".join(re.findall(r"\d+", lengths[0])), text)
    text = re.sub(r"(?<=[\d*]) ?x ?(?=[\d*])", "x", text)
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    opening = re.compile(rf"(?<!\S)(?:{names})\s*(?:[<>=]|!=)", re.IGNORECASE)
    found: list[str] = []
    for piece in _AND.split(_LIST.sub(lambda found: _as_list(found, known), text)):
        starts = [0, *(match.start() for match in opening.finditer(piece))]
        found += (piece[a:b].strip() for a, b in zip(starts, [*starts[1:], None], strict=True))
    return list(filter(None, found))


def _as_list(found: re.Match[str], known: Values) -> str:
    """In M=4096,8192 the comma means "or", if M has both values."""
    name, sign, listed = found.groups()
    whole = max((each for each in known if name.endswith(each)), key=len, default="")
    is_list = set(listed.split(",")) <= set(map(str, known.get(whole, ())))
    return f"{name}{sign}{listed.replace(',', '|')}" if is_list else found[0]


def _test(condition: str, known: Values) -> Callable[[Shape], bool]:
    if not (parts := _CONDITION.fullmatch(condition)):
        return lambda shape: any(fnmatchcase(text, condition) for text in _spellings(shape))
    name, sign, wanted = (part.strip() for part in parts.groups())
    name = _as_known(name, known)
    if name not in known:
        raise _refusal(f'no case has "{excerpt(name)}"; known: {_listed(list(known))}')
    limit = as_number(wanted)
    patterns = [wanted] if wanted in known[name] else [part.strip() for part in wanted.split("|")]
    are_values = all(any(_fits(value, pattern) for value in known[name]) for pattern in patterns)
    if limit is None and not (sign in ("=", "!=") and are_values):
        if re.search(r"(?i)\sor\b|\|\|", wanted):
            raise _refusal('there is no "or" between conditions; for either value, write NAME=A|B')
        fault = f'"{excerpt(wanted)}" is no value of {excerpt(name)}'
        if sign not in ("=", "!="):
            fault = f'{sign} needs a number, not "{excerpt(wanted)}"'
        raise _refusal(f"{fault}; {_offer(name, known)}")

    def test(shape: Shape) -> bool:
        if (value := shape.values.get(name)) is None:
            return False
        if limit is not None and (number := as_number(value)) is not None:
            return _COMPARISONS[sign](number, limit)
        return sign == ("=" if any(_fits(value, pattern) for pattern in patterns) else "!=")

    return test


def _fits(value: Scalar, pattern: str) -> bool:
    text = str(value).lower()
    return text == pattern.lower() or fnmatchcase(text, pattern.lower())


def _spellings(shape: Shape) -> list[str]:
    whole = ["x".join(map(str, tensor["shape"])) for tensor in shape.tensors.values()]
    sizes = [str(value) for value in shape.values.values() if as_number(value) is not None]
    return [*(whole or ["x".join(sizes)]), *map(str, shape.values.values())]


def _offer(name: str, known: Values) -> str:
    return f"the values of {excerpt(name)} are {_listed(known.get(name, ()))}"


def _listed(values: Sequence[Scalar]) -> str:
    shown = ", ".join(excerpt(str(value)) for value in values[:_LISTED]) or "none"
    return shown + " and more" * (len(values) > _LISTED)


def _too_many() -> InputError:
    return _refusal(f"takes up to {MAX_CONDITIONS} short conditions")


def _refusal(message: str) -> InputError:
    return InputError(Problem("shape", message))
