"""Judging one candidate after another, for `kernel_zoo.Evaluator`: here, or on a worker."""

from argparse import ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from runner import tuning
from runner.cli import run_benchmarks, selection, submit
from runner.cli.planning import Planner
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices, probe_gpus
from runner.measuring.sampling import CHECK_ONLY
from runner.measuring.warm import WarmPool
from runner.plan import Plan, RunOutcome, Watcher
from runner.reasons import Cancelled
from runner.report.model import Report, reports_of
from runner.sandbox.limits import Limits
from runner.suite import run_plan
from runner.upload import delivery
from runner.upload.client import ServerError
from runner.worker import self_test, submitted
from zoo.catalog import find_kernel
from zoo.errors import InputError, first_line
from zoo.submitted_code import SubmittedCode, accept


@dataclass(frozen=True, kw_only=True)
class Settings:
    kernel: str
    preset: str | None
    check: bool
    device: str
    upload: bool
    server: str | None
    sandbox: bool
    fail_fast: bool
    timeout_s: float | None
    build_timeout_s: float | None


class Judge:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        local_server: Callable[[], AbstractContextManager[delivery.LocalServerAddress]],
        watcher: Watcher,
        on_step: Callable[[int, int, str], None],
    ) -> None:
        """Raises InputError if no candidate could be judged so.

        `folder` is its own to write in. `on_step` gets the cases done, their total and a line.
        """
        self._on_step, self._warm = on_step, WarmPool()
        self._gpus: list[DeviceInfo] = []
        self._why_no_gpu = ""
        self._watcher = replace(watcher, on_progress=lambda p: on_step(p.done, p.total, p.case))
        self._settings, self._folder = settings, folder / "candidate"
        self._options = _options(settings)
        self._options.local_server, self._options.sandbox = local_server, settings.sandbox
        self._to = replace(delivery.destination(self._options, keep=False), preset=None)
        if settings.check and settings.upload:
            raise InputError("a check takes no times, so it has nothing to upload")
        if settings.server:
            return
        selection.choose(self._options)
        if settings.device != "auto" or settings.sandbox:
            device = find_devices(settings.device, find_gpus=self._find_gpus)[0]
        if settings.sandbox:
            self._limits = Limits.from_environment()
            if fault := self_test.sandbox_fault(device, self._limits):
                raise InputError(fault)
            self._clock_fault = cache(
                lambda kind: self_test.clock_fault(find_devices(kind)[0], self._limits)
            )

    def close(self) -> None:
        self._warm.close()

    def evaluate(self, name: str, source: str | None = None) -> Report:
        """`name` is as for --implementation, or the file's name for `source`."""
        settings = self._settings
        try:
            if source is not None:
                return self._judge_code(accept({name: source}))
            if settings.server or settings.sandbox:
                return self._judge_code(submit.read_code([Path(name)], ""))
            plan = self._plan(name)
            return self._report(plan, run_plan(plan, self._watcher))
        except ServerError:
            raise
        except (InputError, OSError) as error:
            why = str(error).replace(f"{self._folder}/", "")
            return Report(kernel=settings.kernel, implementation=Path(name).stem, gap=why)

    def _judge_code(self, code: SubmittedCode) -> Report:
        if self._settings.server:
            return self._ask_worker(code)
        with submitted.written(code, self._folder):
            plan = self._plan(str(self._folder / code.entry))
            if not self._settings.sandbox:
                return self._report(plan, run_plan(plan, self._watcher))
            if plan.device.traits.confirms_times and not self._settings.check:
                plan = replace(plan, confirms_times=not self._clock_fault(plan.device.kind))
            how = self._limits, self._folder, self._watcher
            return self._report(plan, submitted.run_sandboxed(plan, code, *how))

    def _find_gpus(self) -> list[DeviceInfo]:
        """A probe starts CUDA. Only a timed run must know anew whether a GPU is busy."""
        if self._why_no_gpu:
            raise InputError(self._why_no_gpu)
        if not (self._gpus and self._settings.check):
            try:
                self._gpus = probe_gpus()
            except InputError as error:
                self._why_no_gpu = "" if self._gpus else str(error)
                raise
        return self._gpus

    def _plan(self, name: str) -> Plan:
        own = find_kernel(self._settings.kernel).implementations
        if Path(name).is_dir() and name not in own("cpu") | own("cuda"):
            raise InputError(f"{name} is a folder; give its files to evaluate_many")
        options = Namespace(**vars(self._options) | {"implementation": [name]})
        planner = Planner(options, self._watcher.on_note, find_gpus=self._find_gpus)
        plans = planner.plans(planner.kernels[0])[:1]
        # Looking for tuned values loads the code.
        if not self._settings.sandbox:
            plans = tuning.reuse(plans, self._to, self._watcher, is_stale=False)
        plan = replace(plans[0], keep_failures=False, warm=self._warm)
        if self._settings.check:
            return replace(plan, entrants=plan.entrants[:1], baseline_name=None, rule=CHECK_ONLY)
        return plan

    def _report(self, plan: Plan, outcome: RunOutcome) -> Report:
        if outcome.cancelled:
            raise Cancelled
        reports = reports_of(plan.kernel, outcome)
        # A folder's own program names its implementations, and may have several.
        own = [each for each in reports if each.implementation == plan.entrants[0].name]
        report = min(own or reports, key=lambda each: each.status == "passed")
        report = report.without_folder(self._folder)
        if self._settings.check:
            return report.untimed()
        if not (self._settings.upload and outcome.submissions):
            return report
        sent = delivery.deliver(outcome.submissions, self._to, keep=False)
        news = "Uploaded." if sent.receipts else "Not uploaded, as it holds no time."
        return replace(report, remark=news if sent.ok else f"Upload: {first_line(sent.faults[0])}")

    def _ask_worker(self, code: SubmittedCode) -> Report:
        settings, watcher, on_step = self._settings, self._watcher, self._on_step
        order: dict[str, object] = {
            "kernel": settings.kernel,
            "preset": settings.preset or "",
            **vars(code),
        }
        order["device"] = "" if settings.device == "auto" else settings.device
        # Any job but a check is ranked, and its code published.
        order |= {"check": not settings.upload, "timed": not settings.check}
        with self._to.connect() as (client, _):
            try:
                job, is_new = submit.place(client, order, watcher.on_note)
            except InputError as error:
                is_setting = str(error).startswith(("kernel: ", "preset: "))
                raise (ServerError(str(error)) if is_setting else error) from None
            try:
                job = submit.follow(client, job["id"], on_step, watcher.cancel)
            except Cancelled:
                if is_new:
                    client.post(f"jobs/{job['id']}/cancel/", {})
                raise
        for line in submit.printed(job):
            watcher.on_note(line)
        return submit.report_of(job)


def _options(settings: Settings) -> Namespace:
    """As `run_benchmarks --json` would have them, so that the two choose alike."""
    parser = ArgumentParser(exit_on_error=False)
    run_benchmarks.add_arguments(parser)
    given = {name: vars(settings)[name] for name in ("kernel", "preset", "device", "server")}
    given |= {"timeout": settings.timeout_s, "build-timeout": settings.build_timeout_s}
    flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
    flags += ["--json", *["--no-upload"] * (not settings.upload)]
    try:
        return parser.parse_args([*flags, *["--fail-fast"] * settings.fail_fast])
    except ArgumentError as error:
        raise InputError(str(error)) from None
