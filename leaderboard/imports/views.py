from contextlib import nullcontext

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from leaderboard.accounts.models import BrowserUploads
from leaderboard.accounts.views.access import for_account
from leaderboard.imports.forms import UploadForm, as_sentence
from leaderboard.imports.storing import Stored, store
from leaderboard.models.tokens import TooManyUploads
from leaderboard.web import links
from leaderboard.web.api_views import LARGE_BYTES, one_large_body
from leaderboard.web.links import absolute_url
from zoo.errors import InputError
from zoo.importers.converting import ImportSummary, converting
from zoo.text import MAX_INPUT_BYTES

_WARNINGS_SHOWN = 5


@require_http_methods(["GET", "HEAD", "POST"])
@for_account
def upload(request: HttpRequest, account: User) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    wait_s = _count(account) if form.is_bound else None
    if wait_s:
        form.add_error("file", f"Too many uploads in a minute. Try again in {wait_s} s.")
    if form.is_valid() and (outcome := _import(form, account)):
        return _show(request, *outcome)
    flags = [field for field in form if field.name != "file"]
    context = {
        "form": form,
        "flags": flags,
        "flags_are_used": any(field.value() for field in flags),
        "server": absolute_url(request, ""),
    }
    response = render(request, "imports/upload.html", context)
    if wait_s:
        response.status_code = 429
        response["Retry-After"] = wait_s
    return response


def _count(account: User) -> int | None:
    """The seconds to wait, if the account has spent this minute's share."""
    try:
        BrowserUploads.objects.get_or_create(account=account)[0].count_upload()
    except TooManyUploads as refusal:
        return refusal.wait_s
    return None


def _import(form: UploadForm, account: User) -> tuple[ImportSummary, list[Stored]] | None:
    """What was read and stored, or None with the faults added to the form."""
    try:
        options = form.options()
    except InputError as error:
        for problem in error.problems:
            form.add_error(problem.path, problem.message)
        return None
    file = form.cleaned_data["file"]
    try:
        with (
            one_large_body if file.size > LARGE_BYTES else nullcontext(),
            converting(file.read(MAX_INPUT_BYTES + 1), file.name, options) as (contents, bodies),
        ):
            return contents, store(contents.found, bodies, account)
    except InputError as error:
        form.add_faults_of_file(error)
        return None


def _show(request: HttpRequest, contents: ImportSummary, stored: list[Stored]) -> HttpResponse:
    for warning in contents.warnings:
        messages.warning(request, as_sentence(warning))
    told = (warning for each in stored for warning in each.receipt.warnings)
    for warning in list(dict.fromkeys(told))[:_WARNINGS_SHOWN]:
        messages.warning(request, warning)
    if len(stored) > 1:
        context = {"format": contents.format, "stored": stored}
        return render(request, "imports/uploaded.html", context)
    [only] = stored
    verb = "Stored" if only.receipt.created else "Already stored"
    messages.success(request, f"{verb} from {contents.format}: {only.found.description}.")
    return redirect(links.submission(only.receipt.submission_id))
