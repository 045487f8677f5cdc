from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from leaderboard import moderation
from leaderboard.accounts.forms import WithdrawForm
from leaderboard.accounts.views.access import for_account
from leaderboard.web import links
from leaderboard.web.formats import counted


@require_POST
@for_account
def withdraw(request: HttpRequest, account: User, submission_id: int) -> HttpResponse:
    submission = moderation.find_changeable(submission_id, account)
    form = WithdrawForm(request.POST)
    if form.is_valid():
        reason, whole_file = form.cleaned_data["reason"], "whole_file" in request.POST
        ids = moderation.withdraw(submission, account, reason, whole_file=whole_file)
        messages.success(request, f"Withdrawn: {counted(len(ids), 'submission')}.")
    else:
        messages.error(request, f"Not withdrawn. The reason: {form.errors['reason'][0]}")
    return redirect(links.submission(submission_id))


@require_POST
@for_account
def reinstate(request: HttpRequest, account: User, submission_id: int) -> HttpResponse:
    submission = moderation.find_changeable(submission_id, account, to_reinstate=True)
    ids = moderation.reinstate(submission, whole_file="whole_file" in request.POST)
    messages.success(request, f"Reinstated: {counted(len(ids), 'submission')}.")
    return redirect(links.submission(submission_id))
