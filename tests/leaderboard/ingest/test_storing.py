import json
import random
import string

import pytest

from leaderboard.ingest import upload as ingest_module
from leaderboard.ingest.upload import ingest
from leaderboard.models import Case, Device, Document, Entry, Kernel, Result, Submission
from leaderboard.models.overrides import Overrides
from leaderboard.series import quantiles
from tests.leaderboard.boards import SKIPPED, entry, metrics, ranking, run
from tests.payloads import case_payload, payload
from zoo.errors import InputError


def send(account, overrides=None, **fields):
    return ingest(json.dumps(payload(**fields)).encode(), account, Overrides(**overrides or {}))


def test_the_same_document_however_written_is_stored_once(account):
    document = payload(cases=[case_payload("a", 1), case_payload("b", 2, axes={"n": 8})])
    first = ingest(json.dumps(document).encode(), account)
    document["cases"] = [case_payload("b", 2.0, axes={"n": 8.0}), case_payload("a", 1.0)]
    again = ingest(json.dumps(document, indent=2, sort_keys=True).encode("utf-16"), account)
    assert (again.submission_id, again.created) == (first.submission_id, False)


def test_the_same_document_from_another_account_or_with_another_query_is_new(account, upload):
    first = send(account)
    assert upload("bob").pk != first.submission_id
    assert send(account, {"implementation": "other"}).created


def test_the_query_fills_only_what_the_document_lacks(account):
    query = {"implementation": "mine", "device": "H100", "commit": "abc", "timing": "events"}
    receipt = send(account, query, device={"name": "H200"}, commit={"branch": "main"})
    stored = Document.objects.read(receipt.submission_id)
    assert (stored.implementation.name, stored.device.name) == ("mine", "H200")
    assert (stored.commit.id, stored.commit.branch, stored.timing) == ("abc", "main", "events")
    assert receipt.warnings == ('?device=H100 was ignored, as the document says "H200".',)


def test_a_fault_while_storing_leaves_nothing(account, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    monkeypatch.setattr(ingest_module, "add_submission", fail)
    with pytest.raises(OSError, match="disk full"):
        send(account)
    assert not any(m.objects.exists() for m in (Kernel, Case, Device, Entry, Submission, Result))


def test_an_emulated_run_is_refused(account):
    with pytest.raises(InputError, match=r"device\.kind"):
        send(account, device={"name": "emulator", "kind": "emulated"})


def test_an_upload_marks_its_series_as_changed(upload):
    marked = Entry.objects.get(pk=upload().entry_id)
    assert marked.revision > marked.analysed_revision


def test_text_of_any_length_is_stored_and_found(upload):
    # Random, as PostgreSQL would compress a repeated letter into its index.
    long = "".join(random.Random(0).choices(string.ascii_letters, k=20_000))
    upload(
        **run(long, 1, long, **{long: {"fingerprint": long}}),
        kernel_id=long,
        timing=long,
        device={"name": long},
        commit={"id": long, "branch": long},
    )
    assert entry(long, kernel=long, device=long, branch=long).rank == 1


def test_samples_are_summarised_and_axes_keep_their_order(upload):
    axes = {"rows": 2, "b": "x\ty\\", "aa": True}
    stored = upload(cases=[case_payload(samples=list(range(101, 0, -1)), axes=axes)])
    result = stored.results.get()
    assert quantiles.unpack(result.quantiles) == tuple(range(1, 102, 5))
    assert (result.sample_count, list(result.case.axes.items())) == (101, list(axes.items()))


def test_a_time_without_a_unit_is_stored_not_guessed(account):
    [warning] = send(account, **run("k", x=metrics(latency=3))).warnings
    assert '"latency_ms"' in warning
    assert Result.objects.get().time_s is None


def test_a_time_of_zero_is_held_and_flagged(account):
    [warning] = send(account, **run("k", a=0, b=1)).warnings
    assert warning == "Held off the board for a time of zero: a."
    assert (entry("k").rank, entry("k").flagged) == (None, True)


def test_the_first_upload_fixes_an_external_kernels_cases(account):
    send(account, **run("first", a=1, b=SKIPPED))
    assert not ranking().waiting
    [warning] = send(account, **run("second", a=2, b=2, c=2)).warnings
    assert "waiting" in warning
    assert [case.name for case in ranking().cases] == ["a"]
    assert [case.name for case in ranking().waiting] == ["b", "c"]
    assert entry("first").rank == 1
    assert [each.implementation for each in ranking(globs=["c"]).ranked] == ["second"]


def test_devices_and_timings_have_boards_of_their_own(upload):
    upload(device={"name": "H100"})
    upload(device={"name": "H200"})
    for name in ("a", "b"):
        upload(**run(name, small=1), device={"name": "H200"}, timing="events")
    assert ranking(device="H100").board.timing == "unspecified"
    assert ranking(device="H200").board.timing == "events"


def test_an_uploads_queries_do_not_grow_with_its_cases(upload, django_assert_max_num_queries):
    cases = [case_payload(f"c{index}") for index in range(500)]
    upload(cases=cases)
    with django_assert_max_num_queries(22):
        upload(cases=cases, ran_at="2026-02-02T00:00:00Z")


@pytest.mark.parametrize(
    ("time_s", "floor_s", "rank"),
    [(1e-9, 170e-9, None), (60e-9, 170e-9, 1), (1.024e-6, 5.12e-6, 1), (1e-9, 2.048e-6, None)],
)
def test_a_time_far_below_its_own_floor_is_held(upload, time_s, floor_s, rank):
    upload(**run("k", x=metrics(time_s=time_s, floor_s=floor_s)))

    assert (entry("k").rank, entry("k").flagged) == (rank, not rank)
    assert ("1.00 ns, where an empty call took" in entry("k").reason) == (not rank)
