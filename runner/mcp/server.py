"""The tools. Their docstrings and their arguments' descriptions are what a model reads."""

import asyncio
import itertools
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from inspect import getdoc
from pathlib import Path
from typing import Annotated, TypeVar

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

import kernel_zoo
from runner.cli.inspect_implementation import resources_table
from runner.devices.discovery import find_devices
from runner.mcp import answers
from runner.reasons import CaseFailure
from runner.sandbox.limits import Limits
from runner.upload.delivery import Destination
from runner.worker import self_test, submitted
from zoo.catalog import find_kernel
from zoo.errors import InputError
from zoo.submitted_code import accept

_T = TypeVar("_T")
_Kernel = Annotated[str, Field(description="A name from list_kernels.")]
_Source = Annotated[str, Field(description="The whole text of the file.")]
_Name = Annotated[
    str, Field(description="A file name, such as mine.cu, mine.cpp or mine.py. The suffix counts.")
]
_Preset = Annotated[
    str, Field(description="One of the presets that get_problem lists. Empty is the ranked cases.")
]
_Check = Annotated[bool, Field(description="Only check the answers, and take no times.")]

_INSTRUCTIONS = (
    "Kernel Zoo checks a kernel's implementation against a reference, and times it against a "
    "baseline. Read get_problem, fill in one of its starter files, and evaluate it: with check "
    "until it passes, and then without. Calls take turns, so that none disturbs another's times."
)
# Each keeps a reference and its answers in memory.
_EVALUATORS_KEPT = 2


def serve(to: Destination, *, uses_workers: bool) -> None:
    server = MCPServer("kernel-zoo", instructions=_INSTRUCTIONS, log_level="WARNING")
    tools = _Tools(to, uses_workers)
    for name in ("list_kernels", "get_problem", "evaluate", "inspect", "leaderboard"):
        tool = getattr(tools, name)
        server.add_tool(tool, description=getdoc(tool), structured_output=False)
    try:
        server.run()
    finally:
        tools.close()


@dataclass
class _Call:
    cancel: threading.Event = field(default_factory=threading.Event)
    doing: str = "Waiting for an earlier call"


class _Tools:
    def __init__(self, to: Destination, uses_workers: bool) -> None:
        self._to, self._workers = to, to if uses_workers else None
        self._turns = ThreadPoolExecutor(1)
        self._evaluators: dict[tuple[str, str, bool], kernel_zoo.Evaluator] = {}
        self._has_sandbox = False

    def close(self) -> None:
        self._turns.shutdown(cancel_futures=True)
        for evaluator in self._evaluators.values():
            evaluator.close()

    async def list_kernels(self, context: Context) -> str:
        """List the problems that you can solve: each kernel's name and title."""
        return await self._in_turn(context, lambda _: answers.kernels(self._workers))

    async def get_problem(self, kernel: _Kernel, context: Context) -> str:
        """Read a problem: what to compute, its cases, presets, tolerances and reference, and a
        starter file in each language."""
        return await self._in_turn(context, lambda _: answers.problem(kernel, self._workers))

    async def evaluate(
        self,
        kernel: _Kernel,
        source: _Source,
        name: _Name,
        context: Context,
        preset: _Preset = "",
        check: _Check = False,
    ) -> list[str]:
        """Build a solution, check it against the reference, and time it beside the baseline.

        Begin with preset="smoke" and check=true, which takes seconds. All cases may take minutes.
        The answer is a JSON report. Its `status` is passed, failed, or unavailable if some case was
        not checked, as when a library is missing or the code refuses the case. `error` is the cause
        to mend. `time_s` and `speedup` are the board's score and speed-up; believe a gain only if
        `versus_baseline` is "faster". `cases` has the failed ones first, then those furthest
        behind the baseline. What the code printed follows the report.
        With no GPU, CUDA code is checked on an emulator and not timed; C++ and NumPy are timed.
        Nothing is put on the leaderboard.
        """

        def work(call: _Call) -> list[str]:
            def step(done: int, total: int, text: str) -> None:
                call.doing = f"{done}/{total} {text}" if total else text

            notes: list[str] = []
            report = self._evaluator(kernel, preset, check).evaluate(
                source=source, name=name, on_progress=step, on_note=notes.append, cancel=call.cancel
            )
            return [report.to_json(), *filter(None, [answers.cut("\n".join(notes), 2000)])]

        return await self._in_turn(context, work)

    async def inspect(self, kernel: _Kernel, source: _Source, name: _Name, context: Context) -> str:
        """Compile a CUDA or Triton solution, and show each GPU kernel's registers, spills, shared
        memory and occupancy. It needs no GPU, checks no answer and takes no time."""

        def work(call: _Call) -> str:
            self._require_sandbox("")
            folder, code = find_kernel(kernel), accept({name: source})
            how = find_devices("cpu")[0], Limits.from_environment()
            with tempfile.TemporaryDirectory(prefix="kernel-zoo-") as scratch:
                files = Path(scratch).resolve() / "candidate"
                sandbox = submitted.sandbox_for(code, folder, *how, files)
                with submitted.written(code, files):
                    on_case = partial(setattr, call, "doing")
                    table = resources_table(
                        folder, files / code.entry, call.cancel, sandbox, on_case
                    )
            return answers.cut(table, 6000)

        return await self._in_turn(context, work)

    async def leaderboard(self, kernel: _Kernel, context: Context) -> str:
        """Show a kernel's ranking: the times to beat, and the device that they were taken on."""
        return await self._in_turn(context, lambda _: answers.board(kernel, self._to))

    def _evaluator(self, kernel: str, preset: str, check: bool) -> kernel_zoo.Evaluator:
        server, key = self._workers.server if self._workers else None, (kernel, preset, check)
        if not server:
            self._require_sandbox(" Or start `kernel-zoo mcp` with --server, to use a worker.")
        evaluator = self._evaluators.pop(key, None) or kernel_zoo.Evaluator(
            kernel, preset=preset or None, check=check, server=server, sandbox=not server
        )
        self._evaluators[key] = evaluator
        for oldest in list(self._evaluators)[:-_EVALUATORS_KEPT]:
            self._evaluators.pop(oldest).close()
        return evaluator

    def _require_sandbox(self, otherwise: str) -> None:
        if not self._has_sandbox:
            if fault := self_test.sandbox_fault(find_devices("cpu")[0], Limits.from_environment()):
                raise InputError(f"a model's code runs only in a sandbox, but {fault}.{otherwise}")
            self._has_sandbox = True

    async def _in_turn(self, context: Context, work: Callable[[_Call], _T]) -> _T:
        """One thread does all the work, so a call starts only once a cancelled one has ended."""
        call = _Call()

        def begin() -> _T:
            call.doing = "Starting"
            with redirect_stdout(sys.stderr):
                return work(call)

        result = asyncio.wrap_future(self._turns.submit(begin))
        try:
            # The protocol wants a number that rises, and clients wait longer while it does.
            seconds = itertools.count(1)
            while not (await asyncio.wait([result], timeout=1))[0]:
                await context.report_progress(next(seconds), message=call.doing)
            return result.result()
        except (InputError, OSError, CaseFailure, kernel_zoo.Error) as error:
            raise ToolError(answers.cut(str(error), 4000)) from None
        finally:
            call.cancel.set()
            result.cancel()
