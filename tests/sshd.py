"""A real sshd with its own keys and configuration, for tests and benchmarks of `--ssh`."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SSHD = "/usr/sbin/sshd"

_SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey {root}/host_key
AuthorizedKeysFile {root}/user_key.pub
PidFile none
StrictModes no
PermitUserRC no
PasswordAuthentication no
Banner {root}/banner
AcceptEnv *
SetEnv HOME={root}/home XDG_CACHE_HOME={root}/cache TMPDIR={root}/tmp CUDA_VISIBLE_DEVICES=-1
ForceCommand cd; printf 'Welcome!\\n[no newline'; eval "$SSH_ORIGINAL_COMMAND"
"""
_CLIENT = """\
Host *
HostName 127.0.0.1
Port {port}
IdentityFile {root}/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {root}/known_hosts
StrictHostKeyChecking accept-new
KexAlgorithms curve25519-sha256
BatchMode yes
RequestTTY force
SendEnv ZOO_TOKEN
"""


@dataclass(frozen=True)
class Box:
    """An sshd on loopback, with a banner and a chatty shell, and an `ssh` that knows only it."""

    root: Path

    @property
    def env(self) -> dict[str, str]:
        path = f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}"
        return {"PATH": path, "ZOO_SSH_PYTHON": shlex.quote(sys.executable)}

    @property
    def clients(self) -> list[int]:
        """The process id of each ssh that has been started."""
        return list(map(int, (self.root / "clients").read_text().split()))

    @property
    def cache(self) -> Path:
        return self.root / "cache" / "kernel-zoo" / "ssh"

    @property
    def leftovers(self) -> list[Path]:
        return [*self.cache.glob("session-*"), *(self.root / "tmp").iterdir()]


@contextmanager
def running_sshd(root: Path) -> Iterator[Box]:
    ssh = shutil.which("ssh")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # As its service does. Only root's sshd needs it.
    for name in ("bin", "home", "tmp"):
        (root / name).mkdir(parents=True)
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", root / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (root / "banner").write_text("Authorised users only\n")
    (root / "home" / "json.py").write_text("raise SystemExit('the wrong json')")
    (root / "sshd_config").write_text(_SERVER.format(root=root, port=port))
    (root / "ssh_config").write_text(_CLIENT.format(root=root, port=port))
    (root / "bin" / "ssh").write_text(
        f'#!/bin/sh\necho $$ >> {root}/clients\nexec {ssh} -F {root}/ssh_config "$@"\n'
    )
    (root / "bin" / "ssh").chmod(0o700)
    log = root / "log"
    with subprocess.Popen([SSHD, "-D", "-f", root / "sshd_config", "-E", log]) as server:
        while not (log.exists() and "listening" in log.read_text()):
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        try:
            yield Box(root)
        finally:
            server.terminate()
