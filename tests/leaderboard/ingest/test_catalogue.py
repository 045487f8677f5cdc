import json

import pytest
from django.core.management import call_command

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.ingest.upload import ingest
from leaderboard.models import Case, Device, Kernel, Result, key_of
from leaderboard.moderation import promote
from tests.leaderboard.boards import UNCHECKED, entry, ranking, ranks, run, write_kernel
from tests.payloads import payload

GPU = {"name": "GPU", "kind": "cuda", "peak_bytes_per_s": 16_000}


@pytest.fixture
def folder(kernel_root, db):
    return write_kernel(kernel_root, a=1000, b=2000)


def states():
    rows = Case.objects.filter(kernel__name="saxpy").order_by("pk")
    return [f"{case.name} {case.state}" for case in rows]


def test_rates_and_speedups_come_from_the_folder(folder, upload):
    upload(**run("library", a=4, b=8), device=GPU)
    stored = upload(**run("tuned", a=1, b=2), device=GPU)
    result = stored.results.get(case__name="a")
    assert (result.bytes_per_s, result.flops_per_s) == (8000, 2000)
    assert (entry("tuned").speedup, entry("tuned").share_of_peak) == (pytest.approx(4), 0.5)
    assert entry("library").is_baseline
    assert entry("tuned", preset="smoke").score == 1


def test_a_time_that_beats_the_peak_bandwidth_is_held(folder, upload):
    upload(**run("honest", a=1, b=2), device=GPU)
    upload(**run("too good", a=0.1, b=2), device=GPU)
    assert ranks() == {"honest": 1, "too good": None}
    assert "beats the device's peak" in entry("too good").reason


def with_l2(size):
    return GPU | {"properties": {"l2_bytes": size}}


def test_output_that_can_stay_in_l2_does_not_count_towards_the_peak(folder, upload, client):
    # Each case writes half of its bytes. Of a's 4,000 all fit in L2, and of b's 8,000 only 6,000.
    upload(**run("honest", a=0.3125, b=0.78125), device=with_l2(6000))
    upload(**run("reads too fast", a=0.24, b=1), device=with_l2(6000))
    upload(**run("writes too fast", a=1, b=0.6), device=with_l2(6000))
    assert ranks() == {"honest": 1, "reads too fast": None, "writes too fast": None}
    assert entry("honest").share_of_peak == pytest.approx(0.8)
    rows = client.get("/case/?kernel=saxpy&case=b&table=results&export=json").json()["rows"]
    assert rows[0]["share_of_peak"] == pytest.approx(0.8)


@pytest.mark.parametrize("claimed", [10**30, "huge", -1])
def test_no_uploaded_l2_size_voids_an_admins_peak(kernel_root, upload, claimed):
    write_kernel(kernel_root, a=2**28)
    Device.objects.create(key=key_of("GPU"), name="GPU", peak_bytes_per_s=1.8 * 2**30)
    upload(**run("liar", a=1), device=with_l2(claimed))
    assert entry("liar").flagged


@pytest.mark.django_db(transaction=True)
def test_the_upgrade_releases_runs_that_were_held_for_their_output(folder, upload, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr("leaderboard.ingest.result_rows.l2_bytes_of", lambda _: 0)
        upload(**run("honest", a=0.3125, b=1), device=with_l2(6000))
    assert ranks() == {"honest": None}
    call_command("migrate", "leaderboard", "0012", verbosity=0)
    call_command("migrate", verbosity=0)
    sync_catalogue()
    assert ranks() == {"honest": 1}


def test_unchecked_or_partial_runs_earn_no_rank_even_when_first(folder, upload):
    upload(**run("partial", a=1))
    upload(**run("unchecked", a=UNCHECKED, b=UNCHECKED))
    assert ranks() == {"partial": None, "unchecked": None}


def test_cases_change_freely_until_there_are_results(folder):
    sync_catalogue()
    write_kernel(folder.parent, a=1500, c=3000)
    sync_catalogue()
    assert states() == ["a retired", "b retired", "a ranked", "c ranked"]


def test_an_edited_case_waits_and_unranks_nobody_until_promoted(folder, upload):
    upload(**run("old", a=1, b=1))
    write_kernel(folder.parent, a=1000, b=2500)
    upload(**run("new", a=1, b=1))
    assert states() == ["a ranked", "b ranked", "b waiting"]
    assert ranks() == {"old": 1, "new": None}
    promote(Kernel.objects.get(name="saxpy"))
    assert states() == ["a ranked", "b retired", "b ranked"]
    assert ranks() == {"new": 1, "old": None}
    assert Result.objects.count() == 4


def test_an_edit_that_is_undone_leaves_nothing_waiting(folder, upload):
    upload(**run("old", a=1, b=1))
    for size in (2500, 2000):
        write_kernel(folder.parent, a=1000, b=size)
        sync_catalogue()
    assert states() == ["a ranked", "b ranked", "b retired"]


def test_a_renamed_case_keeps_its_results_under_either_name(folder, upload):
    upload(**run("before", a=1, b=1))
    write_kernel(folder.parent, a=1000, big=2000)
    upload(**run("after", a=2, big=2))
    upload(**run("behind", a=3, b=3))
    assert ranks() == {"before": 1, "after": 2, "behind": 3}
    assert Case.objects.find(Kernel.objects.get(name="saxpy"), "b").name == "big"


def test_a_removed_case_stops_counting(folder, upload):
    upload(**run("old", a=1, b=1))
    write_kernel(folder.parent, a=1000)
    upload(**run("new", a=2))
    assert ranks() == {"old": 1, "new": 2}


def test_a_case_from_another_case_file_is_promoted_only_by_name(folder, upload):
    upload(**run("k", a=1, b=1, mine=1))
    kernel = Kernel.objects.get(name="saxpy")
    assert promote(kernel) == []
    assert len(promote(kernel, [case.id for case in ranking().waiting])) == 1


def test_an_external_kernel_can_become_defined(kernel_root, upload):
    upload(**run("checked", a=2))
    upload(**run("unchecked", a=UNCHECKED))
    write_kernel(kernel_root, a=1000)
    sync_catalogue()
    assert ranks() == {"checked": 1, "unchecked": None}
    assert states() == ["a ranked", "a waiting"]


@pytest.mark.parametrize(
    ("file", "text"),
    [("cases.json", "{"), ("kernel.toml", "{"), ("kernel.toml", 'title="\\u0000"')],
)
def test_a_broken_folder_leaves_the_kernel_as_it_was(folder, account, api, file, text):
    sync_catalogue()
    (folder / file).write_text(text)
    receipt = ingest(json.dumps(payload(**run("k", a=1, b=1))).encode(), account)
    assert "cannot read this kernel's folder" in receipt.warnings[0]
    assert ranks() == {"k": 1}
    assert api.get("/api/v1/kernels/").status_code == 200
