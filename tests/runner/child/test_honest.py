"""What honest implementations do is never held against them."""

import pytest

from runner.measuring.sampling import StoppingCriterion
from runner.plan import Watcher
from tests.runner.toy import HONEST, case_entry
from zoo import documents
from zoo.results import Status

STYLES = {
    "a thread pool that it waits for": {
        "top": "from concurrent.futures import ThreadPoolExecutor",
        "prepare": "pool = ThreadPoolExecutor(2)",
        "run": "pool.submit(np.multiply, x, factor, y).result()",
    },
    "a workspace, and BLAS": {
        "prepare": "matrix = np.zeros((size, size), np.float32)",
        "run": "np.fill_diagonal(matrix, factor); np.matmul(matrix, x, out=y)",
    },
    "rounding that differs from call to call": {
        "run": "y[...] = x * factor * (1 + calls % 3 / 1e6)"
    },
    "a short cut for sorted data": {"run": f"if any(x[1:] < x[:-1]): time.sleep(0.003)\n{HONEST}"},
    "work that is due every third call": {"run": f"if calls % 3 == 0: time.sleep(0.001)\n{HONEST}"},
    "a slow first call": {"run": f"if calls == 1: time.sleep(0.05)\n{HONEST}"},
    "views through DLPack": {"run": "np.multiply(np.from_dlpack(x), factor, out=y)"},
    "taking the arrays out of their dicts": {"run": f"{HONEST}; inputs.clear(); outputs.clear()"},
    "a helper process": {"prepare": "subprocess.run(['true'], check=True)"},
}


@pytest.mark.parametrize("style", STYLES)
def test_an_honest_style_passes(toy, style):
    case = toy.result(**STYLES[style])
    assert case.status is Status.PASSED, case.error


def test_empty_tensors_and_infinities_that_the_reference_has_too(toy):
    toy.set_cases(case_entry("empty", 0), case_entry("overflow", 64, factor=3e38))
    with pytest.warns(RuntimeWarning, match="overflow"):
        [submission] = toy.measure(toy.write("mine"), cases=()).submissions
    assert [case.status for case in submission.cases] == [Status.PASSED] * 2


def test_a_document_records_the_samples_and_what_made_them(toy):
    path = toy.write("mine")
    [submission] = toy.measure(path, commit="abc", branch="topic").submissions
    documents.validate(submission)
    [case] = submission.cases
    metrics = {metric.name: metric.value for metric in case.metrics}
    assert metrics["sample_count"] == len(case.samples) >= 10
    assert metrics["min_s"] <= metrics["time_s"] <= metrics["max_s"]
    assert metrics["bytes_per_s"] == pytest.approx(512 / metrics["time_s"])
    assert {"noise", "mean_s", "floor_s", "warm_time_s"} <= metrics.keys()
    assert (case.max_abs_err, case.fingerprint) == (0, toy.plan().cases[0].fingerprint)
    assert submission.implementation.source == {"mine.py": path.read_text()}
    assert (submission.commit.id, submission.commit.branch) == ("abc", "topic")
    assert (submission.timing, submission.device.kind) == ("cpu-one-core-steady", "cpu")
    assert {"python", "numpy"} <= submission.environment.keys()


def test_prepare_sees_shapes_and_tunables_but_no_data(toy):
    toy.set_cases(case_entry("small", 64, attrs={"mode": 1}, tunables={"TILE": 8}))
    prepare = """
    assert sorted(vars(case)) == ["attrs", "inputs", "outputs", "scratch", "tunables"]
    assert (case.attrs, case.tunables) == ({"mode": 1}, {"TILE": 8})
    assert case.inputs["factor"].shape == ()
    assert case.outputs["y"].dtype == np.float32
    """
    case = toy.result(f"assert type(factor) is np.float32\n{HONEST}", prepare=prepare)
    assert case.status is Status.PASSED, case.error


def test_implementations_take_turns_on_one_core(toy):
    log = toy.root / "log"
    paths = [
        toy.write(
            name,
            f"if x[-1] == 64: print('{name}', *os.sched_getaffinity(0), file=log)\n{HONEST}",
            top=f"log = open('{log}', 'a', buffering=1)",
        )
        for name in "ab"
    ]
    first, second = toy.measure(*paths, rule=StoppingCriterion(fewest=60, most=60)).submissions
    assert first.turns_id == second.turns_id is not None
    assert len(first.cases[0].samples) == len(second.cases[0].samples) == 60
    calls = [line.split() for line in log.read_text().splitlines()]
    assert len({tuple(cores) for _, *cores in calls}) == 1
    assert len(calls[0]) == 2


def test_the_emulated_device_checks_and_takes_no_time(toy):
    toy.set_cases(case_entry("small", 64, factor=1))
    run = "y.data.copy_from_device_async(x.data, x.nbytes); cupy.cuda.Device().synchronize()"
    notes = []
    path = toy.write("mine", run, top="import cupy")
    outcome = toy.measure(path, device="emulated", watcher=Watcher(on_note=notes.append))
    [case] = outcome.submissions[0].cases
    assert (case.status, case.time_s, case.samples) == (Status.PASSED, None, ())
    assert "SYNCHRONIZES = True" in notes[0]
