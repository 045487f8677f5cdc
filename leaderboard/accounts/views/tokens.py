from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import F, Max, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from leaderboard.accounts.forms import TokenForm
from leaderboard.accounts.views.access import for_account
from leaderboard.models import Token
from leaderboard.models.tokens import TokenRole
from leaderboard.web.links import absolute_url
from zoo.errors import InputError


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
