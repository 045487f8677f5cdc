"""Ctrl-C while a command starts. The entry points import this first, so it imports little."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

INTERRUPTED = 130


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """A Ctrl-C that the command does not handle ends it with status 130 and no traceback."""
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if is_default:
            signal.signal(signal.SIGINT, _interrupt)
        yield
    except KeyboardInterrupt:
        _say_interrupted()
        sys.exit(INTERRUPTED)
    finally:
        if is_default:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """An import is no place for KeyboardInterrupt, so there the process exits at once.

    C extensions turn the exception into an ImportError, class creation turns it into a
    RuntimeError, and importlib's own callbacks print it and carry on.
    """
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            _say_interrupted()
            os._exit(INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt


def _say_interrupted() -> None:
    with suppress(OSError):
        os.write(2, b"Interrupted.\n")
