from runner.exporting.choosing import _gain
from tests.runner.toy import case_entry
from zoo.catalog import load_kernel


def test_a_case_that_the_model_never_calls_must_pass_but_adds_no_time(toy):
    toy.set_cases(case_entry("usual", 8, calls=3), case_entry("outliers", 9))
    cases = load_kernel(toy.folder).cases
    results = [
        {"case": case.name, "fingerprint": case.fingerprint, "passed": True}
        | {"value": 1 / speedup, "speedup": speedup, "faster": speedup > 1}
        for case, speedup in zip(cases, (2, 0.1), strict=True)
    ]
    assert _gain({"results": results}, cases) == 2
    results[1]["passed"] = False
    assert _gain({"results": results}, cases) == 0
