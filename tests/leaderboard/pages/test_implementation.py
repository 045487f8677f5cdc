import html
import re
import shlex

import pytest

from leaderboard.moderation import withdraw
from tests.leaderboard.pages.reading import answer, column, entry, get, link, plain, rows
from zoo.catalog import find_kernel
from zoo.sources import read_implementation

PAGE = "/implementation/"


def version(name, text, day, time_s=1.0, case="x", **overrides):
    code = {"name": name, "source_hash": f"hash{day}", "source": {f"{name}.py": text}}
    document = entry(name, {case: time_s}, ran_at=f"2026-01-0{day}T00:00:00Z", **overrides)
    return document | {"implementation": code}


def test_versions_are_listed_with_their_scores_source_and_diff(client, upload):
    upload(**version("k", "tile = 64\n", 1, 2.0))
    upload(**version("k", "tile = 128\n", 2, 1.0))
    page = get(client, PAGE, kernel="saxpy", name="k")
    assert answer(page) == "Rank 1 of 1 on gpu at 1.00 s, winning 1 of 1 case. It is self-reported."
    assert '<span class="mi">128</span>' in page
    assert column(rows(client, PAGE, "versions", kernel="saxpy", name="k"), "time_s") == [1, 2]
    assert get(client, PAGE + link(page, "Download")) == "tile = 128\n"
    diff = get(client, PAGE + link(page, "Diff").removesuffix("#source"))
    changed = re.findall(r'line (added|removed)"[^>]*>(.*)', diff)
    assert [(kind, plain(text)) for kind, text in changed] == [
        ("removed", "tile = 64"),
        ("added", "tile = 128"),
    ]


def reproduction(client, upload, name, **implementation):
    document = version(name, "mine = 1\n", 1, case="small_64_boxes", kernel_id="nms")
    document["implementation"] |= implementation
    upload(**document | {"device": {"name": "chip", "kind": "cpu"}})
    page = get(client, PAGE, kernel="nms", name=name)
    found = re.search(r'id="reproduce".*?(?:<pre>(.*?)</pre>|</section>)', page, re.DOTALL)[1]
    return found and [shlex.split(step) for step in html.unescape(found).split(" &&\n")]


@pytest.mark.parametrize("name", ["sweep", "my $(kernel); it's", "-x"])
def test_reproducing_fetches_the_very_file_even_if_a_bundled_one_has_its_name(client, upload, name):
    fetch, run = reproduction(client, upload, name)
    assert get(client, fetch[-1]) == "mine = 1\n"
    assert fetch[-2].endswith(f"/{name}.py")
    flags = ["--kernel", "nms", "--implementation", fetch[-2], "--device", "cpu"]
    assert run[1:] == ["run_benchmarks", *flags, "--case", "small_64_boxes", "--no-upload"]


def test_the_bundled_code_itself_is_reproduced_by_its_name(client, upload):
    bundled = read_implementation("sweep", find_kernel("nms").implementations("cpu")["sweep"])
    [run] = reproduction(client, upload, "sweep", source=bundled.source)
    assert run[1:] == [
        "run_benchmarks",
        "--kernel",
        "nms",
        "--implementation",
        "sweep",
        "--device",
        "cpu",
        "--case",
        "small_64_boxes",
    ]


@pytest.mark.parametrize("file", ["../.bashrc", "/etc/k.py", "a\nb.py"])
def test_no_command_writes_outside_its_folder(client, upload, file):
    assert reproduction(client, upload, "k", source={"k.py": "", file: ""}) is None


def test_the_picker_offers_every_version(client, upload):
    for number in range(53):
        code = {"name": "k", "source_hash": f"{number:08}", "source": {"k.py": f"n = {number}"}}
        upload(**entry("k", {"x": 1.0}) | {"implementation": code})
    page = get(client, PAGE, kernel="saxpy", name="k")
    assert len(re.findall("<option", page.partition("Changes since")[0])) == 53
    assert "of 53" in get(client, PAGE + link(page, "List them all").partition("#")[0])


def test_source_that_was_withdrawn_or_is_anothers_is_not_served(client, upload, account):
    secret = upload(**version("k", "secret", 1))
    upload(**version("k", "public", 2))
    other = upload(by="ada", **version("k", "hers", 3))
    withdraw(secret, account)
    for hidden in (secret, other):
        get(client, PAGE, 404, kernel="saxpy", name="k", account="local", version=hidden.pk)
        get(client, PAGE, 404, kernel="saxpy", name="k", account="local", against=hidden.pk)
    assert "hers" in get(client, PAGE, kernel="saxpy", name="k", account="ada")
