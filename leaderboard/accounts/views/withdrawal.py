from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from leaderboard import moderation
from leaderboard.accounts.forms import WithdrawForm
from leaderboard.accounts.views.access import for_account
from leaderboard.web import links


@require_POST
@for_account
def withdraw(request: HttpRequest, account: User, submission_id: int) -> HttpResponse:
    submission = moderation.find_changeable(submission_id, account)
    form = WithdrawForm(request.POST)
    if form.is_valid():
        owner = submission.kernel.owner
        moderation.withdraw(submission, account, form.cleaned_data["reason"])
        if submission.kernel.owner not in (None, owner):
            messages.warning(request, f"The kernel now belongs to {submission.kernel.owner}.")
        messages.success(request, "The submission is withdrawn, and its board is up to date.")
    else:
        messages.error(request, f"Not withdrawn. The reason: {form.errors['reason'][0]}")
    return redirect(links.submission(submission_id))


@require_POST
@for_account
def reinstate(request: HttpRequest, account: User, submission_id: int) -> HttpResponse:
    moderation.reinstate(moderation.find_changeable(submission_id, account, to_reinstate=True))
    messages.success(request, "The submission is back on its board.")
    return redirect(links.submission(submission_id))
