"""A real Redis, server and workers round a toy kernel whose runs a test can hold up."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import redis

from tests.runner.toy import Toy, case_entry
from tests.servers import installation
from zoo.fleet import RUN_JOB, queue_of

PASSWORD = "correct-horse-battery"
LEASE_S = 6
WORKER = [sys.executable, "-m", "runner.worker"]
CELERY = [sys.executable, "-m", "celery", "-A", "leaderboard.site.celery"]

# Each run leaves a file named for its process, and waits for as long as `hold` exists.
_HELD = """
open(f"{root}/runs/{{os.getpid()}}", "w").close()
while os.path.exists("{root}/hold"):
    time.sleep(0.05)
"""


def wait_for(condition, limit_s=120):
    """The first true value. The limit is generous, as the machine may be busy."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.25)
    return value


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


class Process:
    """A program whose output goes to a file."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options
            )

    @property
    def output(self):
        return self.log.read_text()

    def until_it_says(self, text):
        wait_for(lambda: text in self.output or self.popen.poll() is not None)
        assert text in self.output
        return self

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(120)

    def kill(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Broker:
    """Redis with a password and no persistence, so that a restart loses every message."""

    def __init__(self, folder):
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if self._program is None:
            pytest.skip("install redis-server")
        self._folder, self._process = folder, None
        # Bound for good but never listening, so that no other test gets the port during a restart.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        address = ["--bind", "127.0.0.1", "--port", self.port]
        command = [self._program, *address, "--save", "", "--requirepass", PASSWORD]
        self._process = Process(command, self._folder / "redis.log", cwd=self._folder)
        self._process.until_it_says("Ready to accept")

    def kill(self):
        if self._process:
            self._process.kill()

    def close(self):
        self.kill()
        self.client.close()
        self._reserved.close()

    def send(self, device, *arguments):
        """A message for the workers of that device model."""
        from celery import Celery

        with Celery(broker=self.url, fixups=[], set_as_current=False) as app:
            app.send_task(RUN_JOB, arguments, queue=queue_of(device))


class Fleet:
    def __init__(self, folder, toy, broker, zoo, stack):
        self.folder, self.toy, self.broker, self.zoo = folder, toy, broker, zoo
        self.processes, self._stack = [], stack

    def spawn(self, command, env):
        process = Process(command, self.folder / f"{time.time_ns()}.log", env=env, cwd=self.folder)
        self._stack.callback(process.kill)
        self.processes.append(process)
        return process

    def worker_env(self, name):
        """As on another host: its own data folder, and no database."""
        env = {key: value for key, value in self.toy.env.items() if key != "DATABASE_URL"}
        return env | {
            "CELERY_BROKER_URL": self.broker.url,
            "ZOO_DATA_DIR": str(self.folder / name),
            "ZOO_SERVER": self.zoo.url,
            "ZOO_TOKEN": self.zoo.token,
        }

    def worker(self, name="one", *flags, command=WORKER, **env):
        arguments = [*command, "--name", name, *(flags or ("--device", "cpu"))]
        return self.spawn(arguments, self.worker_env(name) | env).until_it_says("Ready for jobs")

    def try_post(self, route, **content):
        headers = {"Authorization": f"Bearer {self.zoo.token}"}
        return self.zoo.request(f"/api/v1/{route}/", json.dumps(content).encode(), headers)

    def post(self, route, **content):
        status, answer = self.try_post(route, **content)
        assert status < 300, answer
        return answer

    def queue(self, **order):
        [job] = self.post("jobs", **{"kernel": "toy", "device": "cpu", **order})["jobs"]
        return job["id"]

    def job(self, job_id):
        return self.zoo.get(f"jobs/{job_id}")

    def ended(self, job_id):
        wait_for(lambda: self.job(job_id)["finished_at"])
        return self.job(job_id)

    def submissions(self):
        return self.zoo.get("submissions", kernel="toy")["results"]

    def runs(self):
        """The process of each run since the last `reset`."""
        return {int(path.name) for path in (self.toy.root / "runs").iterdir()}

    def hold(self):
        (self.toy.root / "hold").touch()

    def release(self):
        (self.toy.root / "hold").unlink(missing_ok=True)

    def held_job(self, **order):
        """A job that has reached the middle of its run, and the process that runs it."""
        before = self.runs()
        self.hold()
        job_id = self.queue(**order)
        [pid] = wait_for(lambda: self.runs() - before)
        return job_id, pid

    def reset(self):
        self.release()
        for path in (self.toy.root / "runs").iterdir():
            path.unlink()


@contextmanager
def running_fleet(folder, **env):
    """With the broker and the server up, and no worker yet."""
    toy = Toy.create(folder / "toy")
    toy.set_cases(case_entry("small", 64, preset="smoke"))
    (toy.root / "runs").mkdir()
    toy.write("kernels/toy/implementations/cpu/plain", prepare=_HELD.format(root=toy.root))
    with ExitStack() as stack:
        broker = Broker(folder)
        stack.callback(broker.close)
        broker.start()
        env = {"CELERY_BROKER_URL": broker.url, "ZOO_JOB_LEASE_S": str(LEASE_S), **env}
        env["ZOO_KERNEL_PATH"] = toy.env["ZOO_KERNEL_PATH"]
        zoo = stack.enter_context(installation(folder / "server", **env)).start()
        yield Fleet(folder, toy, broker, zoo, stack)
