"""Comparing an implementation's outputs with the reference's."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.reasons import CaseFailure, Reason
from zoo.cases import Array, Tolerance
from zoo.cases.dtypes import is_float
from zoo.problems.reference import Answer

# Elements at a time, so that the float64 temporaries stay in the cache.
_PIECE = 2**14
# An output's noise is the range of a few answers, or about three standard deviations. Of its size,
# this share leaves nothing; and this many tolerances are a jump, which no smooth function makes.
_TYPICAL_RANGES, _ALL_NOISE, _JUMP = 2, 0.5, 16
_UNSEEN_JUMPS = 0.01
# Of a 16-bit reference's own error: how far from it an output that shares that error lies, on the
# whole and at most.
_SHARED_ERROR, _MOST_SHARED_ERROR = 0.6, 3


@dataclass(frozen=True)
class OutputCheck:
    # What is wrong, judging by this one call.
    symptom: CaseFailure | None = None
    max_abs_err: float = 0.0
    max_rel_err: float = 0.0


@dataclass(frozen=True)
class _Difference:
    max_abs_err: float = 0.0
    max_rel_err: float = 0.0
    # Which elements are wrong, in a row, if the output fails; and how far the first may be off.
    wrong: Array | None = None
    allowed: float = 0.0


class Expected:
    """The reference's outputs, and how far from them each element may lie."""

    def __init__(
        self,
        outputs: Mapping[str, Array],
        tolerances: Mapping[str, Tolerance],
        scales: Mapping[str, Array | float],
        compare: Callable[[Mapping[str, Array]], str | None] | None = None,
        answer: Answer | None = None,
    ) -> None:
        """`compare` has the last word, where several answers are right.

        `tolerances` are by dtype. `answer` has all else that is known.
        """
        self.outputs, self.compare, answer = outputs, compare, answer or Answer({})
        self._ties, self._hint, self._truths = answer.ties, answer.hint, dict[str, Array]()
        self._tolerances = {
            n: tolerances.get(a.dtype.name, Tolerance()) for n, a in outputs.items()
        }
        self._scales = {
            name: np.asarray(scales[name] if name in scales else root_mean_square(array), float)
            for name, array in outputs.items()
            if self._tolerances[name].scaled
        }
        # The part of each element's bound that its own value does not give.
        self._slack = {
            name: np.broadcast_to(each.scaled * self._scales.get(name, 0.0), outputs[name].shape)
            for name, each in self._tolerances.items()
        }
        for name, noise in answer.noise.items():
            if is_float(noise.dtype) and self._tolerances[name] != Tolerance():
                self._allow(name, noise.astype("f"))
                self._truths |= {name: answer.truths[name]} if answer.truths else {}

    def _allow(self, name: str, noise: Array) -> None:
        """Beyond the tolerance, an element may be off by its own noise and twice the typical noise.

        Where a ReLU's input rounds to the other sign, a whole term of a gradient comes or goes. If
        the noise shows such jumps, a few more elements may make one.
        """
        given, slack = self._tolerances[name], self._slack[name]
        bound = given.absolute + given.relative * np.abs(self.outputs[name]) + slack
        if (jumps := noise[noise > _JUMP * bound]).size and not given.outliers:
            limit = 2 * float(jumps.max())
            self._tolerances[name] = replace(given, outliers=_UNSEEN_JUMPS, outlier_limit=limit)
        self._slack[name] = np.add(
            slack, noise + _TYPICAL_RANGES * root_mean_square(noise), dtype="f"
        )

    def _bands(self, name: str, got: Array) -> Iterator[tuple[Array, Array]]:
        """Right answers, each with its slack. An output must lie near one of them as a whole."""
        own, slack = self.outputs[name], self._slack[name]
        yield own, slack
        if (truth := self._truths.get(name)) is not None:
            with np.errstate(all="ignore"):
                astray, apart = (root_mean_square(each - own) for each in (truth, got))
            # The reference's own long sum in 16 bits, of numbers that were rounded otherwise.
            if apart < _SHARED_ERROR * astray:
                yield own, slack + _MOST_SHARED_ERROR * astray
            yield truth, slack

    def scale_of(self, name: str) -> float:
        return float(self._scales[name].max(initial=0))

    def accepts(self, name: str, got: Array, margin: float = 1) -> bool:
        """Whether it would pass as that output, were the tolerance `margin` times as wide.

        Unlike `judge`, this stops as soon as it knows.
        """
        expected, tolerance = self.outputs[name], self._tolerances[name]
        if self.compare:
            return self.compare({**self.outputs, name: got}) is None
        if not is_float(expected.dtype):
            return np.array_equal(self._untied(name, got), expected)
        return any(_is_near(got, band, tolerance, margin) for band in self._bands(name, got))

    def judge(self, outputs: Mapping[str, Array], poison: int) -> OutputCheck:
        outputs = {name: self._untied(name, outputs[name]) for name in self.outputs}
        found = {name: self._compare(name, outputs[name], poison) for name in self.outputs}
        symptoms = (
            self._symptom(name, each.wrong, each.allowed, outputs, poison)
            for name, each in found.items()
            if each.wrong is not None
        )
        symptom = next(symptoms, None)
        if self.compare:
            if (fault := self.compare(outputs)) is None and symptom:
                # Its distance from one right answer of several is no error.
                return OutputCheck()
            if fault is not None and not (symptom and symptom.reason is Reason.WRITES_NOTHING):
                symptom = CaseFailure(Reason.WRONG, fault)
        return OutputCheck(
            symptom,
            max((each.max_abs_err for each in found.values()), default=0.0),
            max((each.max_rel_err for each in found.values()), default=0.0),
        )

    def _untied(self, name: str, got: Array) -> Array:
        """With the reference's index in place of each that points at an equal key."""
        if name not in self._ties:
            return got
        (keys, axis), expected = self._ties[name], self.outputs[name]
        is_inside = ((got >= 0) & (got < keys.shape[axis])).all()
        if not is_inside or (np.diff(np.sort(got, axis), axis=axis) == 0).any():
            return got
        ours, theirs = (np.take_along_axis(keys, a.astype(np.intp), axis) for a in (got, expected))
        return np.where(ours == theirs, expected, got)

    def _compare(self, name: str, got: Array, poison: int) -> _Difference:
        for band in self._bands(name, got):
            if (found := self._difference(name, got, poison, *band)).wrong is None:
                break
        return found

    def _difference(
        self, name: str, got: Array, poison: int, expected: Array, slack: Array
    ) -> _Difference:
        tolerance = self._tolerances[name]
        bits, expected_bits = bits_of(got), bits_of(expected)
        if np.array_equal(bits, expected_bits):
            return _Difference()
        wrong = bits != expected_bits
        max_abs_err = max_rel_err = allowed = 0.0
        if is_float(expected.dtype):
            start = 0
            for piece in _pieces(got, expected, slack):
                stop = start + piece[0].size
                outside, bound, abs_err, rel_err = _compare_floats(piece, tolerance)
                wrong[start:stop] = outside
                if not allowed and outside.any():
                    allowed = float(bound[outside.argmax()])
                max_abs_err, max_rel_err = max(max_abs_err, abs_err), max(max_rel_err, rel_err)
                start = stop
        if not wrong.any() or _are_outliers(got, expected, wrong, tolerance, poison):
            return _Difference(max_abs_err, max_rel_err)
        return _Difference(max_abs_err, max_rel_err, wrong, allowed)

    def _symptom(
        self, name: str, wrong: Array, allowed: float, outputs: Mapping[str, Array], poison: int
    ) -> CaseFailure:
        got, expected = outputs[name], self._truths.get(name, self.outputs[name])

        def quote(at: int) -> str:
            place = element(name, at, got.shape)
            return f"{place} is {got.flat[at]!s}, expected {expected.flat[at]!s}"

        values, unwritten = quote(int(wrong.argmax())), wrong & _is_poison(got, poison)
        if all(_is_poison(array, poison).all() for array in outputs.values()):
            return CaseFailure(Reason.WRITES_NOTHING, f"{values}; every output is untouched")
        # Among one-byte elements, a wrong value may be the poison by chance.
        by_chance = wrong.sum() // 16 if got.itemsize == 1 else 0
        if unwritten.sum() > by_chance:
            first = element(name, int(unwritten.argmax()), got.shape)
            count = f"{unwritten.sum()} of {got.size} elements were never written, from {first}"
            return CaseFailure(Reason.WRITES_PART, f"{values}; {count}")
        count = f"{wrong.sum()} of {got.size} elements differ"
        if is_float(got.dtype) and (nans := np.isnan(got) & ~np.isnan(expected)).any():
            return CaseFailure(Reason.NAN, f"{quote(int(nans.argmax()))}; {count}")
        within = f" within {allowed:.3g}" if 0 < allowed < math.inf else ""
        return CaseFailure(Reason.WRONG, f"{values}{within}; {count}{self._hint}")


def expected_gradients(answer: Answer, by_dtype: Mapping[str, Tolerance]) -> Expected:
    """A gradient that is all noise, as a bias's is before a norm, takes the size of the largest."""
    sizes = {name: root_mean_square(a) for name, a in (answer.truths or answer.outputs).items()}
    tolerances = {name: replace(t, scaled=t.scaled or t.relative) for name, t in by_dtype.items()}
    scales = {
        name: max(sizes.values()) if root_mean_square(noise) >= _ALL_NOISE * size else size
        for (name, size), noise in zip(sizes.items(), answer.noise.values(), strict=True)
    }
    return Expected(answer.outputs, tolerances, scales, answer=answer)


def _is_near(got: Array, band: tuple[Array, Array], tolerance: Tolerance, margin: float) -> bool:
    spare = margin * tolerance.outliers * got.size
    for piece in _pieces(got, *band):
        wrong, bound, _, _ = _compare_floats(piece, tolerance)
        with np.errstate(all="ignore"):
            error = np.abs(piece[0] - piece[1])
            is_near = np.isfinite(error) & (error <= margin * bound)
        if (spare := spare - np.count_nonzero(wrong & ~is_near)) < 0:
            return False
    return True


def _are_outliers(
    got: Array, expected: Array, wrong: Array, tolerance: Tolerance, poison: int
) -> bool:
    if wrong.sum() > tolerance.outliers * wrong.size or _is_poison(got, poison)[wrong].any():
        return False
    ours, theirs = (array.reshape(-1)[wrong].astype(np.float64) for array in (got, expected))
    with np.errstate(invalid="ignore"):
        return bool((np.abs(ours - theirs) < (tolerance.outlier_limit or math.inf)).all())


def element(name: str, flat_index: int, shape: tuple[int, ...]) -> str:
    """boxes[0, 17, 3]"""
    index = ", ".join(map(str, np.unravel_index(flat_index, shape)))
    return f"{name}[{index}]" if shape else name


def _compare_floats(
    piece: tuple[Array, Array, Array], tolerance: Tolerance
) -> tuple[Array, Array, float, float]:
    """Which elements are wrong, each one's bound, and the largest finite errors."""
    got, expected, slack = piece
    with np.errstate(all="ignore"):
        size, error = np.abs(expected), np.abs(got - expected)
        bound = tolerance.absolute + tolerance.relative * size + slack
        wrong = ~(error <= bound)
        if not math.isfinite(error.max()) or wrong.any():
            # NaN and infinity are right where the reference has the same, and nowhere else.
            special = ~np.isfinite(error)
            same = (got == expected) | (np.isnan(got) & np.isnan(expected))
            wrong = (wrong | special) & ~same
            error[special] = 0
        relative = error / size
        largest = relative.max()
        if not math.isfinite(largest):
            largest = relative.max(initial=0, where=np.isfinite(relative))
    return wrong, bound, float(error.max()), float(largest)


def _pieces(*arrays: Array) -> Iterator[Any]:
    return np.nditer(
        arrays,
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[np.float64] * len(arrays),
        order="C",
        casting="unsafe",
        buffersize=_PIECE,
    )


def root_mean_square(array: Array) -> float:
    """Over the finite elements. Norms are combined piece by piece, so that none overflows."""
    norm, count = 0.0, 0
    for piece in _pieces(array):
        finite = piece[np.isfinite(piece)]
        if largest := float(np.abs(finite).max(initial=0)):
            norm = math.hypot(norm, largest * math.sqrt(np.square(finite / largest).sum()))
        count += finite.size
    return norm / math.sqrt(count) if count else 0.0


def bits_of(array: Array) -> Array:
    return array.reshape(-1).view(f"u{array.itemsize}")


def _is_poison(array: Array, poison: int) -> Any:
    return bits_of(array) == int.from_bytes([poison] * array.itemsize)
