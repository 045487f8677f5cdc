"""What a logged-in account does: keeping its tokens, and withdrawing its runs."""

from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.db.models import F, Max, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from leaderboard import moderation
from leaderboard.models import Token
from leaderboard.models.tokens import TokenRole
from leaderboard.moderation import MAX_REASON_LENGTH
from leaderboard.web import links
from leaderboard.web.formats import counted
from leaderboard.web.links import absolute_url
from leaderboard.web.responses import View
from zoo.errors import InputError


class TokenForm(forms.Form):
    name = forms.CharField(
        label="New token",
        widget=forms.TextInput({"placeholder": "What it is for, such as nightly CI"}),
    )
    # The id of the account's newest token when the form was shown. A reload sends the same again.
    after = forms.IntegerField(required=False, widget=forms.HiddenInput, max_value=2**62)


class WithdrawForm(forms.Form):
    reason = forms.CharField(required=False, max_length=MAX_REASON_LENGTH)


def for_account(view: View) -> View:
    """Passes the logged-in account after the request, or sends the visitor to log in."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if isinstance(request.user, User):
            return view(request, request.user, **arguments)
        # After the login the browser comes back with a GET, which an action would refuse.
        return redirect_to_login(reverse("home") if arguments else request.get_full_path())

    return guarded


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
@for_account
def tokens(request: HttpRequest, account: User) -> HttpResponse:
    """A new secret is in this one answer alone: a redirect would have to store it."""
    form = TokenForm(request.POST if request.method == "POST" else None)
    secret, own = None, Token.objects.filter(account=account)
    if form.is_valid():
        if _is_repeat(form, own):
            message = (
                "That token is made already. If you did not copy it, revoke it and make another."
            )
            messages.info(request, message)
            return redirect("tokens")
        try:
            secret = Token.objects.issue(account, form.cleaned_data["name"], TokenRole.OWN)[1]
            form = TokenForm()
        except InputError as error:
            form.add_error("name", str(error))
    context = {
        "form": form,
        "newest_id": own.aggregate(newest=Max("pk", default=0))["newest"],
        "secret": secret,
        "server": absolute_url(request, ""),
        "tokens": own.order_by(F("revoked_at").desc(nulls_first=True), "-pk"),
    }
    return render(request, "accounts/tokens.html", context)


def _is_repeat(form: TokenForm, own: QuerySet[Token]) -> bool:
    after = form.cleaned_data["after"]
    return after is not None and own.filter(pk__gt=after, name=form.cleaned_data["name"]).exists()


@require_POST
@for_account
def revoke(request: HttpRequest, account: User, token_id: int) -> HttpResponse:
    token = Token.objects.filter(account=account, pk=token_id).first()
    if token is None:
        raise Http404("You have no such token.")
    token.revoke()
    messages.success(request, f"The token {token} is revoked.")
    return redirect("tokens")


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
