"""What the server and its workers agree on.

A message holds a job's id and nothing else, and only wakes a worker, which then asks the server
for its next job. So a message may be lost or repeated. With no broker, a worker keeps asking.
"""

import hashlib
import os
import re
from enum import StrEnum
from urllib.parse import unquote, urlsplit

RUN_JOB = "zoo.run_job"
# Without time-outs, a broker that has gone silent blocks its clients for good.
TRANSPORT_OPTIONS = {"socket_connect_timeout": 3, "socket_timeout": 5, "socket_keepalive": True}

# Of a kernel, an implementation or a preset in a job. It can be neither a path nor a flag.
NAME = re.compile(r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}\Z")
MAX_LINES_A_REPORT = 500
MAX_LINE_LENGTH = 1000

# The device of a job that checks CUDA code without a GPU. Any worker that takes code can run it.
EMULATED = "emulated"

_SCHEMES = ("redis://", "rediss://", "redis+socket://")


class Ending(StrEnum):
    """How a worker ends an attempt."""

    DONE = "done"
    FAILED = "failed"
    # The worker is stopping. The job goes back to the queue, and the attempt is not counted.
    INTERRUPTED = "interrupted"


def queue_of(device_model: str, *, code: bool = False) -> str:
    """Each device model has one for named jobs and one for submitted code. None is the server's."""
    digest = hashlib.sha256(device_model.encode()).hexdigest()[:16]
    return f"zoo.{'code' if code else 'jobs'}.{digest}"


def broker_fault(url: str | None) -> str | None:
    """What is wrong with the broker's address, if there is one."""
    if url and not url.startswith(_SCHEMES):
        return (
            "CELERY_BROKER_URL must start with redis://, rediss:// or redis+socket://, "
            "for Valkey too."
        )
    if url and not _is_well_formed(url):
        return (
            "CELERY_BROKER_URL must look like redis://:PASSWORD@HOST:6379/0, "
            "with any / ? or # in the password percent-encoded."
        )
    return None


def _is_well_formed(url: str) -> bool:
    try:
        parts = urlsplit(url)
        names_database = parts.scheme == "redis+socket" or re.fullmatch(r"/*[0-9]*/?", parts.path)
        return bool(names_database) and parts.port != 0
    except ValueError:
        return False


def hide_secrets(text: str) -> str:
    """The text without this process's token and broker password."""
    url = os.environ.get("CELERY_BROKER_URL", "")
    # Not urlsplit, which takes the start of a password with a stray / or # for the host.
    passwords = re.findall(r"//[^:]*:(.+)@", url) + re.findall(r"password=([^&]+)", url)
    secrets = {os.environ.get("ZOO_TOKEN", "").strip(), *passwords, *map(unquote, passwords)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text
