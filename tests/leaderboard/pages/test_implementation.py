import html
import re
import shlex

import pytest

from leaderboard.moderation import withdraw
from tests.leaderboard.pages.reading import answer, column, entry, get, link, plain, rows

PAGE = "/implementation/"


def version(name, text, day, time_s=1.0, case="x", **overrides):
    code = {"name": name, "source_hash": f"hash{day}", "source": {f"{name}.py": text}}
    document = entry(name, {case: time_s}, ran_at=f"2026-01-0{day}T00:00:00Z", **overrides)
    return document | {"implementation": code}


def test_versions_are_listed_with_their_scores_source_and_diff(client, upload):
    upload(**version("k", "tile = 64\n", 1, 2.0))
    upload(**version("k", "tile = 128\n", 2, 1.0))
    page = get(client, PAGE, kernel="saxpy", name="k")
    assert answer(page) == "Rank 1 of 1 on gpu at 1.000 s, winning 1 of 1 case."
    assert '<span class="mi">128</span>' in page
    assert column(rows(client, PAGE, "versions", kernel="saxpy", name="k"), "time_s") == [1, 2]
    assert get(client, PAGE + link(page, "Download")) == "tile = 128\n"
    diff = get(client, PAGE + link(page, "Diff").removesuffix("#source"))
    changed = re.findall(r'line (added|removed)"[^>]*>(.*)', diff)
    assert [(kind, plain(text)) for kind, text in changed] == [
        ("removed", "tile = 64"),
        ("added", "tile = 128"),
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sweep", ["--implementation", "sweep"]),
        ("my $(kernel); it's", ["--implementation", "my $(kernel); it's.py"]),
        ("-x", ["--implementation=-x.py"]),
    ],
)
def test_the_command_that_reproduces_is_quoted_for_a_shell(client, upload, name, words):
    document = version(
        name, "", 1, case="small_64_boxes", kernel_id="nms", commit={"id": "ab12cd34"}
    )
    upload(**document | {"device": {"name": "chip", "kind": "cpu"}})
    page = get(client, PAGE, kernel="nms", name=name)
    checkout, run = html.unescape(re.search(r"<pre>(.*?)</pre>", page, re.DOTALL)[1]).split("\n")
    assert checkout == "git checkout ab12cd34"
    assert shlex.split(run)[1:] == ["run_benchmarks", "--kernel", "nms", *words, "--device", "cpu"]


def test_source_that_was_withdrawn_or_is_anothers_is_not_served(client, upload, account):
    secret = upload(**version("k", "secret", 1))
    upload(**version("k", "public", 2))
    other = upload(by="ada", **version("k", "hers", 3))
    withdraw(secret, account)
    for hidden in (secret, other):
        get(client, PAGE, 404, kernel="saxpy", name="k", account="local", version=hidden.pk)
        get(client, PAGE, 404, kernel="saxpy", name="k", account="local", against=hidden.pk)
    assert "hers" in get(client, PAGE, kernel="saxpy", name="k", account="ada")
