"""The GPU benchmark's targets, each judged from result documents alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import geometric_mean

from runner.console import columns
from runner.devices.base import DeviceInfo
from zoo.cases import CaseDefinition
from zoo.results import CaseResult, RunResult, Status
from zoo.stats.ties import score_noise, within_noise
from zoo.units import format_duration

NMS_SPEED_UP, SUPPRESSING_SPEED_UP = 10, 5
TIMER_SHARE, TIMER_S = 0.02, 1e-6
TWIN_GAP = 0.01
SUITE_S, WHOLE_RUN_S = 30, 480
SHARE_OF_COPY = 0.85


class Verdict(StrEnum):
    MET = "met"
    MISSED = "missed"
    NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Target:
    goal: str
    found: str
    verdict: Verdict


def judged(goal: str, found: str, met: bool) -> Target:
    return Target(goal, found, Verdict.MET if met else Verdict.MISSED)


def table(device: DeviceInfo, targets: Sequence[Target]) -> str:
    rows = [("Verdict", "Target", "Measured"), *((t.verdict, t.goal, t.found) for t in targets)]
    return "\n".join([f"== Targets on {device.model.name} ==", *columns(rows, "<<<")])


def passed(submission: RunResult | None) -> dict[str, CaseResult]:
    """The cases that were right and whose time the runner stands behind."""
    cases = submission.cases if submission else ()
    return {case.id: case for case in cases if case.status is Status.PASSED and case.time_s}


def times_s(submission: RunResult | None, names: Collection[str]) -> list[float] | None:
    """None unless every one of these cases has a time, so that none can be left out of a mean."""
    cases = passed(submission)
    if not names or not cases.keys() >= set(names):
        return None
    return [cases[name].time_s or 0.0 for name in names]


def speed_ups(
    ours: RunResult | None, theirs: RunResult | None, names: Collection[str]
) -> list[float] | None:
    our_times, their_times = times_s(ours, names), times_s(theirs, names)
    if our_times is None or their_times is None:
        return None
    return [slow / fast for fast, slow in zip(our_times, their_times, strict=True)]


def unmeasured(goal: str, sides: Mapping[str, RunResult | None], names: Collection[str]) -> Target:
    gaps = (
        f"{side} has no time for {min(set(names) - passed(submission).keys(), default='')}"
        if submission
        else f"{side} did not run"
        for side, submission in sides.items()
        if times_s(submission, names) is None
    )
    return Target(goal, "; ".join(gaps), Verdict.NOT_MEASURED)


def correctness(submissions: Sequence[RunResult]) -> Target:
    failed = {
        f"{submission.kernel_id} {submission.implementation.name}": None
        for submission in submissions
        if any(case.status is Status.FAILED for case in submission.cases)
    }
    found = f"failed: {', '.join(failed)}" if failed else f"{len(submissions)} implementations"
    return judged("no case fails", found, not failed)


def timer(spin: RunResult | None, cases: Sequence[CaseDefinition]) -> list[Target]:
    targets = []
    for case in cases:
        known_s = case.signature.attrs["duration_s"]
        goal = f"a spin of {format_duration(known_s)} is timed within 2% or 1 µs"
        if (result := passed(spin).get(case.name)) is None:
            targets.append(unmeasured(goal, {"spin": spin}, [case.name]))
            continue
        floor_s = next(metric.value for metric in result.metrics if metric.name == "floor_s")
        beyond_s = (result.time_s or 0.0) - floor_s
        found = f"{format_duration(beyond_s)} beyond a floor of {format_duration(floor_s)}"
        met = abs(beyond_s - known_s) <= max(TIMER_SHARE * known_s, TIMER_S)
        targets.append(judged(goal, found, met))
    return targets


def default_stream(default: RunResult | None, own: RunResult | None, name: str) -> Target:
    goal = "a kernel on the default stream is timed within 2% or 1 µs of one on the runner's"
    default_s, own_s = times_s(default, [name]), times_s(own, [name])
    if default_s is None or own_s is None:
        return unmeasured(goal, {"the default stream": default, "the runner's": own}, [name])
    found = f"{format_duration(default_s[0])} against {format_duration(own_s[0])}"
    return judged(goal, found, abs(default_s[0] - own_s[0]) <= max(TIMER_SHARE * own_s[0], TIMER_S))


def best_of(entries: Sequence[RunResult], names: Collection[str]) -> RunResult | None:
    scores = [(times, entry) for entry in entries if (times := times_s(entry, names))]
    return min(scores, key=lambda score: geometric_mean(score[0]))[1] if scores else None


def nms_speed(
    entries: Sequence[RunResult],
    baseline: RunResult | None,
    cases: Sequence[CaseDefinition],
    baseline_name: str = "torchvision",
    speed_up: int = NMS_SPEED_UP,
    suppressing_speed_up: int = SUPPRESSING_SPEED_UP,
) -> list[Target]:
    goals = (
        f"nms is {speed_up}x faster than {baseline_name}",
        f"nms is {suppressing_speed_up}x faster on the suppressing cases",
        f"nms is slower than {baseline_name} on no case",
    )
    names = [case.name for case in cases]
    best = best_of(entries, names)
    ratios = speed_ups(best, baseline, names)
    if best is None or ratios is None:
        sides = {"a complete entry of ours": best, baseline_name: baseline}
        return [unmeasured(goal, sides, names) for goal in goals]
    overall = geometric_mean(ratios)
    suppressing = geometric_mean(
        ratio for ratio, case in zip(ratios, cases, strict=True) if "suppressing" in case.presets
    )
    least, closest = min(zip(ratios, names, strict=True))
    return [
        judged(goals[0], f"{overall:.2f}x ({best.implementation.name})", overall >= speed_up),
        judged(goals[1], f"{suppressing:.2f}x", suppressing >= suppressing_speed_up),
        judged(goals[2], f"at least {least:.2f}x ({closest})", least >= 1),
    ]


def twins(first: RunResult | None, second: RunResult | None, names: Collection[str]) -> Target:
    goal = "one implementation entered twice agrees within 1% and shares a rank"
    ratios = speed_ups(first, second, names)
    if ratios is None:
        return unmeasured(goal, {"the first": first, "the second": second}, names)
    ratio = geometric_mean(ratios)
    gap = max(ratio, 1 / ratio) - 1
    first_noise, second_noise = (
        score_noise((1 / len(names), cases[name].noise) for name in names)
        for cases in (passed(first), passed(second))
    )
    tied = within_noise(1.0, first_noise, ratio, second_noise)
    found = f"{gap:.2%} apart, {'one rank' if tied else 'two ranks'}"
    return judged(goal, found, gap <= TWIN_GAP and tied)


def duration(what: str, took_s: float, limit_s: float) -> Target:
    return judged(f"{what} takes under {limit_s:g} s", f"{took_s:.1f} s", took_s < limit_s)


def copy_name(case: CaseDefinition) -> str:
    """The copy that moves as many bytes as this case, counting its reads and its writes."""
    return f"{case.bytes_per_call:.0f}-bytes"


def bandwidth(
    kernel: str,
    tuned: RunResult | None,
    copy: RunResult | None,
    large: Sequence[CaseDefinition],
    bound: str = "copy",
) -> Target:
    goal = f"{kernel} reaches {SHARE_OF_COPY:.0%} of a {bound}'s bandwidth on its large cases"
    names, copies = [case.name for case in large], [copy_name(case) for case in large]
    ours_s, copy_s = times_s(tuned, names), times_s(copy, copies)
    if ours_s is None:
        return unmeasured(goal, {"tuned": tuned}, names)
    if copy_s is None:
        return unmeasured(goal, {f"the {bound}": copy}, copies)
    shares = [theirs / ours for ours, theirs in zip(ours_s, copy_s, strict=True)]
    found = ", ".join(f"{share:.1%} ({name})" for share, name in zip(shares, names, strict=True))
    return judged(goal, found, min(shares) >= SHARE_OF_COPY)


def topk(tuned: RunResult | None, torch: RunResult | None, names: Collection[str]) -> Target:
    goal = "topk beats torch.topk"
    if (ratios := speed_ups(tuned, torch, names)) is None:
        return unmeasured(goal, {"tuned": tuned, "torch": torch}, names)
    ratio = geometric_mean(ratios)
    return judged(goal, f"{ratio:.2f}x on {len(names)} cases without ties", ratio > 1)


def matmul(tuned: RunResult | None, cublas: RunResult | None, names: Collection[str]) -> Target:
    goal = "matmul states its ratio to cuBLAS"
    if (ratios := speed_ups(tuned, cublas, names)) is None:
        return unmeasured(goal, {"tuned": tuned, "cupy": cublas}, names)
    spread = f"{min(ratios):.2f}x to {max(ratios):.2f}x"
    return Target(goal, f"{geometric_mean(ratios):.2f}x its speed ({spread})", Verdict.MET)
