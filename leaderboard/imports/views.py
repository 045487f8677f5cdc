from contextlib import nullcontext

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from leaderboard.accounts.models import BrowserUploads
from leaderboard.accounts.views.access import for_account
from leaderboard.imports.forms import UploadForm, as_sentence, kept_fields, reading_id
from leaderboard.imports.storing import Stored, store
from leaderboard.models.tokens import TooManyUploads
from leaderboard.web import links
from leaderboard.web.api_views import LARGE_BYTES, one_large_body
from leaderboard.web.links import absolute_url
from zoo.errors import InputError
from zoo.importers.converting import ImportSummary, converting
from zoo.importers.options import HELP
from zoo.importers.recognising import known_formats
from zoo.text import MAX_INPUT_BYTES

_WARNINGS_SHOWN = 5


@require_http_methods(["GET", "HEAD", "POST"])
@for_account
def upload(request: HttpRequest, account: User) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    wait_s = _count(account) if form.is_bound else None
    if wait_s:
        form.add_error("file", f"Too many uploads in a minute. Try again in {wait_s} s.")
    # Reading may add errors to the form, and they take the file out of its cleaned data.
    file = form.cleaned_data["file"] if form.is_valid() else None
    contents, stored = _import(form, file, account) if file else (None, [])
    if contents and stored:
        return _show(request, contents, stored)
    flags = [form[name] for name in HELP]
    needs_flag = any("fill in the field" in str(error) for error in form["file"].errors)
    asks_again = contents or needs_flag or form.data.get("kept")
    context = {
        "form": form,
        "flags": flags,
        "flags_are_used": needs_flag or any(field.value() for field in flags),
        "formats": known_formats(),
        "kept": kept_fields(file) if file and asks_again else None,
        "server": absolute_url(request, ""),
    }
    if contents:
        notes = [as_sentence(note) for note in (*contents.warnings, *contents.hints)]
        context |= {"contents": contents, "notes": notes, "seen": reading_id(contents)}
    response = render(request, f"imports/{'preview' if contents else 'upload'}.html", context)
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


def _import(
    form: UploadForm, file: UploadedFile, account: User
) -> tuple[ImportSummary | None, list[Stored]]:
    """What was read and what was stored. Faults are added to the form.

    A table whose columns were given roles is stored only once the user has seen those.
    """
    try:
        options = form.options()
    except InputError as error:
        for problem in error.problems:
            form.add_error(problem.path, problem.message)
        return None, []
    name = file.name or ""
    try:
        with (
            one_large_body if (file.size or 0) > LARGE_BYTES else nullcontext(),
            converting(file.read(MAX_INPUT_BYTES + 1), name, options) as (contents, bodies),
        ):
            if contents.columns and not form.has_seen(contents):
                return contents, []
            return contents, store(contents.found, bodies, account)
    except InputError as error:
        form.add_faults_of_file(error)
        return None, []


def _show(request: HttpRequest, contents: ImportSummary, stored: list[Stored]) -> HttpResponse:
    for warning in contents.warnings:
        messages.warning(request, as_sentence(warning))
    # A table's were shown with its columns.
    for hint in () if contents.columns else contents.hints:
        messages.info(request, as_sentence(hint))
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
