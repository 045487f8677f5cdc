"""On a shared server, code needs a login or a token, and results do not."""

import html
import re
from urllib.parse import urldefrag, urljoin

import pytest

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.jobs.models import Job, JobState
from leaderboard.models import Document
from tests.leaderboard.boards import FAILED, run, write_kernel

SECRET = "trade_secret"
LOG = f"did not build: expected ';'\n  3 | {SECRET}()"
CODE = "/implementation/?kernel=saxpy&name=mine&file=mine.py"


@pytest.fixture
def addresses(upload, account, kernel_root):
    """Where a site with the secret in each kind of code might show it."""
    (write_kernel(kernel_root, small=1000) / "reference.py").write_text(f"{SECRET} = 1\n")
    (kernel_root / "own").mkdir()
    (kernel_root / "own/kernel.toml").write_text(f'command = ["./bench", "{SECRET}"]\n')
    sync_catalogue()
    runs = []
    for day, small in enumerate([1e-3, FAILED | {"error": LOG}], start=1):
        code = {"name": "mine", "source_hash": f"v{day}", "source": {"mine.py": SECRET * day}}
        runs.append(upload(**run("mine", day, small=small) | {"implementation": code}).pk)
    Document.objects.update(submitted_files={"sent.py": SECRET})
    case = {"case": "small", "implementation": "mine", "status": "failed", "reason": "crashed"}
    case |= dict.fromkeys(["time_s", "baseline_time_s", "leader_time_s"]) | {"error": LOG}
    ended = {"kernel": "saxpy", "device": "cpu", "account": account, "log": LOG, "cases": [case]}
    code = {"entry": "mine.py", "source": {"mine.py": SECRET}, "submission_ids": runs[:1]}
    jobs = [
        Job.objects.create(**ended, **code, state=JobState.DONE, summary=LOG).pk,
        Job.objects.create(**ended, state=JobState.FAILED, summary=f"./bench {SECRET} hung").pk,
    ]
    pages = ["leaderboard/?", "problem/?", "problem/?file=reference.py&", "submit/?", "cases/?"]
    pages += ["case/?case=small&", f"implementation/?name=mine&against={runs[0]}&"]
    routes = ["submissions/", "jobs/", "kernels/", "alerts/", "leaderboard/?kernel=saxpy"]
    routes += ["history/?kernel=saxpy&case=small", "standings/", *(f"jobs/{pk}/" for pk in jobs)]
    routes += (f"submissions/{pk}/{part}" for pk in runs for part in ("", "document/"))
    return [
        *("/", "/jobs/", "/standings/", "/problem/?kernel=own", CODE),
        f"/compare/?base={runs[0]}&new={runs[1]}&show=source",
        *(f"/{page}kernel=saxpy" for page in pages),
        *(f"/jobs/{pk}/" for pk in jobs),
        *(f"/submissions/{pk}/" for pk in runs),
        *(f"/api/v1/{route}" for route in routes),
    ]


def leaks(client, addresses):
    """Those that show the secret, themselves or in their exports."""
    found = set()
    for address in addresses:
        answer = client.get(address)
        assert answer.status_code in (200, 403), address
        exports = re.findall(r'href="([^"]*export=json[^"]*)"', answer.text)
        more = (urldefrag(urljoin(address, html.unescape(href))).url for href in exports)
        if any(SECRET in each.text for each in [answer, *map(client.get, more)]):
            found.add(address)
    return found


def test_a_shared_server_shows_results_to_all_and_code_to_accounts(
    addresses, settings, client, api, admin_client
):
    at_a_desk = leaks(client, addresses)
    assert len(at_a_desk) >= 15
    settings.ZOO_ON_THE_NETWORK = True
    assert leaks(client, addresses) == set()
    assert leaks(api, addresses) == leaks(admin_client, addresses) == at_a_desk
    assert "did not build: expected" in client.get("/leaderboard/?kernel=saxpy").text
    assert "Log in</a> to read the reference" in client.get("/problem/?kernel=saxpy").text
    [case] = client.get(f"/api/v1/jobs/{Job.objects.first().pk}/").json()["cases"]
    assert case["error"] == "did not build: expected ';'"
    document = client.get(next(address for address in addresses if "document" in address))
    assert document.json()["cases"][0]["metrics"][0]["value"] == 1e-3
    assert document["Zoo-Withheld"] == "source, logs"
    assert "Bearer $ZOO_TOKEN" in admin_client.get("/implementation/?kernel=saxpy&name=mine").text


@pytest.mark.parametrize(
    ("given", "client_address", "status"),
    [
        ({"ZOO_NAMED_HOSTS": ["127.0.0.1", "localhost", "[::1]"]}, "127.0.0.1", 200),
        ({"ZOO_NAMED_HOSTS": ["localhost", "zoo.example.com"]}, "127.0.0.1", 403),
        ({"ZOO_NAMED_HOSTS": ["*"]}, "127.0.0.1", 403),
        ({}, "192.0.2.7", 403),
        ({"ZOO_ON_THE_NETWORK": True, "ZOO_PUBLIC_SOURCE": True}, "192.0.2.7", 200),
    ],
)
def test_a_server_is_shared_once_others_can_reach_it(
    addresses, settings, client, given, client_address, status
):
    for name, value in given.items():
        setattr(settings, name, value)
    assert client.get(CODE, REMOTE_ADDR=client_address).status_code == status
    assert (
        client.get(
            CODE, headers={"Authorization": "Bearer x"}, REMOTE_ADDR=client_address
        ).status_code
        == status
    )
