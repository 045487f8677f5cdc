"""Finding out why an output was wrong. The case has failed by now; this only names the cause."""

from runner.devices.layout import POISONS
from runner.measuring.caller import Call, Caller
from runner.measuring.workload import Inputs
from runner.reasons import CaseFailure, Reason
from zoo.sources import NATIVE_SUFFIXES

_RETRIES = 8
_RETRY_BUDGET_S = 0.5
_STREAM_TRIALS = 3
# How long a thread may take to write an output that is missing, or to mend one that is wrong.
_UNWRITTEN_WAIT_S = 1.5
_WRONG_WAIT_S = 0.05


def diagnose(caller: Caller, wrong: Call) -> CaseFailure:
    symptom = wrong.verdict.symptom
    assert symptom is not None
    if symptom.reason is Reason.WRITES_NOTHING:
        name = next(
            name for name, tensor in caller.workload.output_layout.tensors.items() if tensor.size
        )
        advice = f'write in place, as in outputs["{name}"][...] = result'
        if caller.process.entrant.path.suffix in NATIVE_SUFFIXES:
            # The poison is so large that adding to it changes nothing.
            advice = "outputs start as garbage, so zero one before you add to it"
        symptom = CaseFailure(symptom.reason, f"{symptom.detail} ({advice})")
    if symptom.reason is Reason.WRONG:
        symptom = CaseFailure(symptom.reason, symptom.detail + caller.hint)
    try:
        return _find_cause(caller, wrong, symptom)
    except CaseFailure as later:
        if later.reason in (Reason.THREAD, Reason.SIDE_STREAM):
            return later
        caller.process.close()
        return symptom


def _find_cause(caller: Caller, wrong: Call, symptom: CaseFailure) -> CaseFailure:
    number, own = caller.count, caller.workload.own
    is_fresh = wrong.contents is not own
    where = f"in call {number}" + (", on fresh random inputs" if is_fresh else "")
    where += " of a wider range" * bool(wrong.contents.draw)
    seen = f"{symptom.detail} ({where})"
    unwritten = symptom.reason in (Reason.WRITES_NOTHING, Reason.WRITES_PART)
    wait_s = _UNWRITTEN_WAIT_S if unwritten else _WRONG_WAIT_S
    if (watched := caller.process.ask("watch", wait_s=wait_s)).get("late"):
        return CaseFailure(Reason.THREAD, "the outputs changed after run had returned")
    if suspicions := watched.get("suspicions"):
        reason = Reason.RACE if watched.get("is_race") else symptom.reason
        return CaseFailure(reason, f"{suspicions}\nThat may be why the output is wrong: {seen}")
    if caller.process.device.traits.has_streams and _needs_settling(caller, wrong.contents):
        return CaseFailure(
            Reason.SIDE_STREAM, f"{seen}; it is right only if all streams are awaited"
        )
    if _is_ever_right(caller, wrong.contents):
        return CaseFailure(
            Reason.INTERMITTENT, f"{seen}; a later call on the same inputs was right"
        )
    if is_fresh and _answers_own_contents(caller, wrong):
        return CaseFailure(Reason.REPLAY, f"{seen}; that is the answer to the earlier inputs")
    if is_fresh and _is_ever_right(caller, own):
        reason = Reason.WRONG_WHEN_FRESH if symptom.reason is Reason.WRONG else symptom.reason
        return CaseFailure(reason, f"{seen}; the case's own inputs pass")
    if number > 1:
        return CaseFailure(Reason.FIRST_CALLS_ONLY, f"{seen}, and so on from then")
    return symptom


def _is_right(call: Call) -> bool:
    return call.verdict.symptom is None


def _is_ever_right(caller: Caller, contents: Inputs) -> bool:
    give_up_s = caller.process.spent_s + _RETRY_BUDGET_S
    for _ in range(_RETRIES):
        if _is_right(caller.call(contents)):
            return True
        if caller.process.spent_s > give_up_s:
            break
    return False


def _answers_own_contents(caller: Caller, wrong: Call) -> bool:
    workload = caller.workload
    assert workload.own.expected is not None
    assert wrong.outputs is not None
    outputs = workload.output_layout.unpack(wrong.outputs)
    return workload.own.expected.judge(outputs, POISONS[0]).symptom is None


def _needs_settling(caller: Caller, contents: Inputs) -> bool:
    """Whether it is always right when the whole device is awaited, and else mostly wrong."""

    def is_right(settle: bool) -> bool:
        # A side stream that starts early reads what the buffers held before.
        if contents is not caller.workload.own:
            caller.call(caller.workload.own, settle=True)
        return _is_right(caller.call(contents, settle=settle))

    if not all(is_right(settle=True) for _ in range(_STREAM_TRIALS)):
        return False
    return sum(is_right(settle=False) for _ in range(_STREAM_TRIALS)) <= _STREAM_TRIALS // 2
