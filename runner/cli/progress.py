"""Showing a run's progress on stderr, and letting Ctrl-C end it in good order."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec

from runner.console import printable, say
from runner.devices.base import DeviceInfo
from runner.plan import RunProgress, Watcher

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def device_label(device: DeviceInfo) -> str:
    return f"cuda:{device.index}" if device.traits.is_gpu else device.kind


def showing_progress(cancel: threading.Event) -> AbstractContextManager[Watcher]:
    """A bar on a terminal that has rich; else a line for each case, which suits a CI's log."""
    if sys.stderr.isatty() and find_spec("rich"):
        return _bars(cancel)
    return nullcontext(Watcher(on_progress=_print_line, on_note=say, cancel=cancel))


def counter(number: int, total: int) -> str:
    """Padded, so that the lines of a log are aligned."""
    return f"{number:>{len(str(total))}}/{total}"


def _print_line(progress: RunProgress) -> None:
    if progress.case:
        count = counter(progress.done + 1, progress.total)
        say(f"[{device_label(progress.device)} {count}] {progress.stage} {progress.case}")


@contextmanager
def _bars(cancel: threading.Event) -> Iterator[Watcher]:
    from rich import progress as bars
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(bar_width=16),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[case]}", table_column=Column(no_wrap=True, ratio=1)),
    )
    # Drawing competes with the measurement for the CPU, so it is done seldom.
    display = bars.Progress(
        *columns, console=console, transient=True, expand=True, refresh_per_second=1
    )
    tasks: dict[str, bars.TaskID] = {}

    def show(progress: RunProgress) -> None:
        label = device_label(progress.device)
        if label not in tasks:
            tasks[label] = display.add_task("", visible=False, case="")
        display.update(
            tasks[label],
            description=f"{progress.stage} on {label}",
            completed=progress.done,
            total=progress.total,
            case=progress.case,
            visible=True,
            refresh=True,
        )

    with display:
        yield Watcher(
            on_progress=show, on_note=lambda t: console.print(printable(t)), cancel=cancel
        )


@contextmanager
def stopping_on_signals() -> Iterator[threading.Event]:
    """The first signal asks the run to stop; a second breaks into whatever it is doing."""
    cancel = threading.Event()

    def stop(*_: object) -> None:
        if cancel.is_set():
            raise KeyboardInterrupt
        cancel.set()

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            # Under nohup a hang-up stays ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, stop)
    try:
        yield cancel
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
