"""Starting a kernel folder's own program, below a child so that nothing it starts outlives it."""

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

_POLL_S = 0.1


def run(command: list[str], folder: str, output: str, most_bytes: int) -> dict[str, Any]:
    """Its stdout goes to a file, since a daemon that it leaves would hold a pipe open."""
    with Path(output).open("ab") as stdout:
        try:
            process = subprocess.Popen(command, cwd=folder, stdout=stdout)
        except OSError as error:
            return {"error": f"cannot be started: {command[0]}: {error.strerror}"}
    while Path(output).stat().st_size <= most_bytes:
        with suppress(subprocess.TimeoutExpired):
            return {"status": process.wait(_POLL_S)}
    return {"error": f"printed more than {most_bytes // 2**20} MiB, and was stopped"}
