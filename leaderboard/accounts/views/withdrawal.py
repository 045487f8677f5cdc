from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from leaderboard import moderation
from leaderboard.accounts.forms import WithdrawForm
from leaderboard.accounts.views.access import for_account
from leaderboard.models import Submission
from leaderboard.web import links


@require_POST
@for_account
def withdraw(request: HttpRequest, account: User, submission_id: int) -> HttpResponse:
    submission = _own(account, submission_id)
    form = WithdrawForm(request.POST)
    if form.is_valid():
        moderation.withdraw(submission, account, form.cleaned_data["reason"])
        messages.success(request, "The submission is withdrawn, and its board is up to date.")
    else:
        messages.error(request, f"Not withdrawn. The reason: {form.errors['reason'][0]}")
    return redirect(links.submission(submission_id))


@require_POST
@for_account
def reinstate(request: HttpRequest, account: User, submission_id: int) -> HttpResponse:
    submission = _own(account, submission_id)
    is_moderator = account.has_perm("leaderboard.change_submission")
    if submission.withdrawn_at and submission.withdrawn_by_id != account.pk and not is_moderator:
        raise PermissionDenied("An admin withdrew this submission, so only an admin can undo that.")
    moderation.reinstate(submission)
    messages.success(request, "The submission is back on its board.")
    return redirect(links.submission(submission_id))


def _own(account: User, submission_id: int) -> Submission:
    submission = Submission.objects.filter(pk=submission_id).first()
    if submission is None:
        raise Http404(f"There is no submission {submission_id}.")
    if not moderation.may_withdraw(account, submission):
        raise PermissionDenied("Only its uploader or an admin can change a submission.")
    return submission
