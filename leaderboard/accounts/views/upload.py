from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from leaderboard.accounts.forms import UploadForm, as_sentence
from leaderboard.accounts.imports import Stored, store
from leaderboard.accounts.views.access import for_account
from leaderboard.api.base import absolute_url
from leaderboard.pages import links
from zoo.errors import InputError
from zoo.importers.reading import Reading, read
from zoo.importers.summary import describe
from zoo.text import MAX_INPUT_BYTES


@require_http_methods(["GET", "HEAD", "POST"])
@for_account
def upload(request: HttpRequest, account: User) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid() and (outcome := _import(form, account)):
        return _show(request, *outcome)
    flags = [field for field in form if field.name != "file"]
    context = {
        "form": form,
        "flags": flags,
        "flags_are_used": any(field.value() for field in flags),
        "server": absolute_url(request, ""),
    }
    return render(request, "accounts/upload.html", context)


def _import(form: UploadForm, account: User) -> tuple[Reading, list[Stored]] | None:
    """What was read and stored, or None with the faults added to the form."""
    try:
        options = form.options()
    except InputError as error:
        for problem in error.problems:
            form.add_error(problem.path, problem.message)
        return None
    file = form.cleaned_data["file"]
    try:
        reading = read(file.read(MAX_INPUT_BYTES + 1), file.name, options)
        return reading, store(reading, account)
    except InputError as error:
        form.add_faults_of_file(error)
        return None


def _show(request: HttpRequest, reading: Reading, stored: list[Stored]) -> HttpResponse:
    for warning in reading.warnings:
        messages.warning(request, as_sentence(warning))
    if len(stored) > 1:
        context = {"format": reading.format, "stored": stored}
        return render(request, "accounts/uploaded.html", context)
    [only] = stored
    verb = "Stored" if only.receipt.created else "Already stored"
    messages.success(request, f"{verb} from {reading.format}: {describe(only.submission)}.")
    return redirect(links.submission(only.receipt.submission_id))
