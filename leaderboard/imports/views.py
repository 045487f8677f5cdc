from contextlib import nullcontext
from dataclasses import dataclass

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from leaderboard.accounts.views import for_account
from leaderboard.imports.forms import UploadForm, as_sentence, kept_fields
from leaderboard.imports.storing import Stored, store
from leaderboard.ingest.warnings import free_name, name_clash
from leaderboard.models.rate_limits import RateLimited, count_upload
from leaderboard.web import links
from leaderboard.web.api import LARGE_BYTES, one_large_body
from leaderboard.web.links import absolute_url
from zoo.errors import InputError
from zoo.importers.converting import ImportSummary, converting
from zoo.importers.options import HELP
from zoo.importers.reading import known_formats
from zoo.text import MAX_INPUT_BYTES

_WARNINGS_SHOWN = 5


@dataclass(frozen=True)
class _Preview:
    contents: ImportSummary
    id: str
    # Whether Store was pressed for another file or other fields than had been shown.
    was_outdated: bool
    # Why the file would get no rank under its kernel's name, and a name under which it would.
    clash: str = ""
    free_name: str = ""


@require_http_methods(["GET", "HEAD", "POST"])
@for_account
def upload(request: HttpRequest, account: User) -> HttpResponse:
    fields = request.POST.copy()
    if offered := fields.get("rename"):
        fields["kernel"] = fields["again"] = offered
    form = UploadForm(fields, request.FILES) if request.method == "POST" else UploadForm()
    wait_s = _count(account) if form.is_bound else None
    if wait_s:
        form.add_error("file", f"Too many uploads in a minute. Try again in {wait_s} s.")
    # Reading may add errors to the form, and they take the file out of its cleaned data.
    file = form.cleaned_data["file"] if form.is_valid() else None
    outcome = _import(form, file, account) if file else None
    if isinstance(outcome, tuple):
        return _show(request, *outcome)
    flags = [form[name] for name in HELP]
    needs_flag = any("fill in the field" in str(error) for error in form["file"].errors)
    asks_again = outcome or needs_flag or form.data.get("kept")
    context = {
        "form": form,
        "flags": flags,
        "flags_are_used": needs_flag or any(field.value() for field in flags),
        "formats": known_formats(),
        "kept": kept_fields(file) if file and asks_again else None,
        "server": absolute_url(request, ""),
    }
    if outcome:
        notes = map(as_sentence, (*outcome.contents.warnings, *outcome.contents.hints))
        context |= {"preview": outcome, "contents": outcome.contents, "notes": list(notes)}
    response = render(request, f"imports/{'preview' if outcome else 'upload'}.html", context)
    if wait_s:
        response.status_code = 429
        response["Retry-After"] = wait_s
    return response


def _count(account: User) -> int | None:
    """The seconds to wait, if the account has spent this minute's share."""
    try:
        count_upload(account)
    except RateLimited as refusal:
        return refusal.wait_s
    return None


def _import(
    form: UploadForm, file: UploadedFile, account: User
) -> _Preview | tuple[ImportSummary, list[Stored]] | None:
    """A preview, or what was read and stored. Faults are added to the form."""
    try:
        options = form.options()
    except InputError as error:
        for problem in error.problems:
            form.add_error(problem.path, problem.message)
        return None
    name = file.name or ""
    try:
        with one_large_body if (file.size or 0) > LARGE_BYTES else nullcontext():
            data = file.read(MAX_INPUT_BYTES + 1)
            preview_id = form.preview_id(data, name)
            with converting(data, name, options) as (contents, bodies):
                del data  # up to 32 MiB that storing does not need
                preview = _preview(form, contents, preview_id, account)
                return preview or (contents, store(contents.found, bodies, account))
    except InputError as error:
        form.add_faults_of_file(error)
        return None


def _preview(
    form: UploadForm, contents: ImportSummary, preview_id: str, account: User
) -> _Preview | None:
    """None if the file may be stored: it was confirmed as it is, or it leaves nothing to check."""
    seen, reads_again = form.cleaned_data["seen"], "again" in form.data
    if seen == preview_id and not reads_again:
        return None
    was_outdated = bool(seen) and not reads_again
    for run in {run.kernel: run for run in contents.found if run.is_imported}.values():
        if clash := name_clash(run.kernel, run.case_ids, run.is_checked, account):
            name = free_name(run.kernel, run.case_ids, account)
            return _Preview(contents, preview_id, was_outdated, clash, name)
    is_due = contents.is_table or seen or reads_again
    return _Preview(contents, preview_id, was_outdated) if is_due else None


def _show(request: HttpRequest, contents: ImportSummary, stored: list[Stored]) -> HttpResponse:
    for warning in contents.warnings:
        messages.warning(request, as_sentence(warning))
    # A table's were shown in its preview.
    for hint in () if contents.is_table else contents.hints:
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
