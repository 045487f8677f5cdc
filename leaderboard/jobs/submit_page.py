"""Is my code right, and where does it rank?"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.files.uploadedfile import UploadedFile
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.text import capfirst
from django.views.decorators.http import require_http_methods

from leaderboard.jobs import queueing, workers
from leaderboard.jobs.models import Job, Worker
from leaderboard.jobs.submitting import (
    CodeOrder,
    clock_faults,
    device_asked_for,
    no_reference,
    submit,
    why_no_code,
)
from leaderboard.pages.common import commands
from leaderboard.web import query
from leaderboard.web.access import may_read_code
from leaderboard.web.links import absolute_url
from leaderboard.web.responses import refusing
from zoo import submitted_code
from zoo.catalog import KernelFolder
from zoo.errors import InputError, Problem, excerpt
from zoo.problems.starters import Starter, starters
from zoo.submitted_code import MAX_SOURCE_BYTES, SubmittedCode
from zoo.text import decode

_LABELS = {"source": "The code", "entry": "File name", "name": "Name"}


class _Files(forms.FileInput):
    allow_multiple_selected = True


class SubmitForm(forms.Form):
    """Pasted code, files beside it or in its place, and the flags of `submit`."""

    text = forms.CharField(
        label="Code",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 22, "spellcheck": "false", "wrap": "off"}),
    )
    entry = forms.CharField(label="File name", required=False)
    uploads = forms.Field(label="Upload files", required=False, widget=_Files)
    without = forms.Field(required=False, widget=forms.CheckboxSelectMultiple)
    main = forms.CharField(required=False, strip=False)
    name = forms.CharField(
        label="Name on the board",
        required=False,
        widget=forms.TextInput({"placeholder": "The file's name"}),
    )
    device = forms.CharField(required=False)
    preset = forms.CharField(required=False)

    def code(self, beside: Mapping[str, str], starters: Collection[str]) -> SubmittedCode:
        """Every file is sent. static/jobs/forms.js shows which, by the same rules.

        `beside` are the other files of the submission that is being edited.
        """
        given: dict[str, Any] = self.cleaned_data
        entry, text, main = given["entry"], given["text"].replace("\r\n", "\n"), given["main"]
        uploads = {upload.name: _text_of(upload) for upload in given["uploads"] or ()}
        files = {name: beside[name] for name in beside.keys() - set(given["without"] or ())}
        # An untouched starter is nobody's work, so it gives way to uploads unless it is to run.
        is_unused = not text.strip() or (text in starters and uploads and main != entry)
        if not is_unused or not (files or uploads):
            if not entry:
                raise InputError(Problem("entry", "give the file a name, such as mine.cu"))
            files[entry], main = text, main or entry
        return submitted_code.accept(files | uploads, main, given["name"])


def _text_of(upload: UploadedFile) -> str:
    try:
        if (upload.size or 0) > MAX_SOURCE_BYTES:
            raise InputError("is larger than the limit of 1 MiB")
        return decode(upload.read())
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None


@require_http_methods(["GET", "HEAD", "POST"])
@refusing
def submit_page(request: HttpRequest) -> HttpResponse:
    known = workers.expected(request.user)
    kernels, kernel = workers.kernel_names(known), query.text(request, "kernel")
    context: dict[str, Any] = {"kernels": kernels, "missing": why_no_code(known)}
    context["clock_faults"] = sorted(clock_faults(known).items())
    if kernel is None:
        return render(request, "jobs/submit.html", context)
    if kernel not in kernels:
        raise Http404(
            f'Neither this server nor a worker has a folder for "{excerpt(kernel)}", so there is '
            "no reference to check code against."
        )
    is_private = "job" in request.GET or ("starter" in request.GET and not may_read_code(request))
    if is_private and not request.user.is_authenticated:
        return redirect_to_login(request.get_full_path())
    folder, earlier = queueing.folder_of(kernel), _earlier_job(request)
    if folder and folder.program:
        raise Http404(no_reference(folder))
    found = _starters(folder) if may_read_code(request) else []
    untouched = [starter.text for starter in found]
    chosen = None if earlier else _chosen_starter(request, found, known)
    form = SubmitForm(initial=_initial(request, earlier, chosen, known))
    if request.method == "POST":
        form = SubmitForm(request.POST, request.FILES)
        if form.is_valid() and (job := _submit(request, form, kernel, earlier, untouched)):
            return redirect(queueing.address(job.pk))
    context |= {
        "kernel": kernel,
        "folder": folder,
        "form": form,
        "starters": found,
        "chosen": chosen,
        "is_starter": (form["text"].value() or "").replace("\r\n", "\n") in untouched,
        "earlier": earlier,
        "beside": list(_beside(earlier)),
        "devices": sorted({worker.device for worker in known if worker.accepts_code}),
        "presets": queueing.presets_of(folder),
        "command": commands.submit(kernel, form.initial.get("entry", "mine.cu")),
        "server": absolute_url(request, ""),
    }
    return render(request, "jobs/submit.html", context, status=400 if form.errors else 200)


def _submit(
    request: HttpRequest, form: SubmitForm, kernel: str, earlier: Job | None, untouched: list[str]
) -> Job | None:
    if not isinstance(account := request.user, User):
        form.add_error(None, "Your log-in has expired.")
        return None
    device, preset = form.cleaned_data["device"], form.cleaned_data["preset"]
    try:
        code = form.code(_beside(earlier), untouched)
        queued = submit(CodeOrder(kernel, code, device, preset, "check" in request.POST), account)
    except InputError as error:
        for problem in error.problems:
            form.add_error(None, _sentence(problem))
        return None
    [(job, is_new)] = queued.jobs
    if not is_new:
        messages.info(request, "You have submitted the same code before. This is that job.")
    for warning in queued.warnings:
        messages.warning(request, warning)
    return job


def _sentence(problem: Problem) -> str:
    lead = f"{_LABELS.get(problem.path, capfirst(problem.path))}: " if problem.path else ""
    return f"{lead}{problem.message.rstrip('.')}."


def _earlier_job(request: HttpRequest) -> Job | None:
    if (job_id := query.integer(request, "job")) is None:
        return None
    own = Job.objects.filter(pk=job_id, account=request.user.pk or 0).exclude(entry="")
    if not (job := own.first()):
        raise Http404(f"Job {job_id} holds no code of yours.")
    return job


def _beside(earlier: Job | None) -> dict[str, str]:
    return {n: text for n, text in earlier.source.items() if n != earlier.entry} if earlier else {}


def _starters(folder: KernelFolder | None) -> list[Starter]:
    with suppress(InputError):
        return starters(folder) if folder else []
    return []


def _chosen_starter(
    request: HttpRequest, found: Sequence[Starter], known: Sequence[Worker]
) -> Starter | None:
    """Unless one is named, the first that a worker could rank."""
    by_name = {starter.file_name: starter for starter in found}
    if name := query.choice(request, "starter", list(by_name)):
        return by_name[name]
    has_cpus_alone = {worker.kind for worker in known if worker.accepts_code} == {"cpu"}
    return next((s for s in found if not (has_cpus_alone and s.file_name.endswith(".cu"))), None)


def _initial(
    request: HttpRequest, earlier: Job | None, starter: Starter | None, known: Sequence[Worker]
) -> dict[str, str]:
    if earlier:
        initial = {"text": earlier.source[earlier.entry], "entry": earlier.entry}
        device = device_asked_for(earlier, known)
        return initial | {"name": earlier.name, "device": device, "preset": earlier.preset}
    initial = {name: query.text(request, name) or "" for name in ("device", "preset")}
    return initial | ({"text": starter.text, "entry": starter.file_name} if starter else {})
