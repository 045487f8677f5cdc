"""The owner's settings. Every change shows first who would lose a rank."""

from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from leaderboard import moderation
from leaderboard.models import CaseState, Kernel
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.pages.kernel_settings.forms import FORMS, SettingForm
from leaderboard.pages.kernel_settings.preview import try_out
from leaderboard.scheduler import wakeup
from leaderboard.web import links, query
from leaderboard.web.responses import refusing
from zoo.errors import InputError

_ROWS_SHOWN = 100


@require_http_methods(["GET", "HEAD", "POST"])
@login_required
@refusing
def kernel_settings(request: HttpRequest) -> HttpResponse:
    scope, user = read_scope(request), cast(User, request.user)
    kernel = scope.kernel
    _check_owner(user, kernel)
    offered = [form for form in FORMS if form.suits(kernel)]
    run = query.integer(request, "run")
    forms = {f.action: f(kernel, user, initial={"run": run} if run else {}) for f in offered}
    if request.method == "POST":
        if (action := request.POST.get("action")) not in forms:
            raise InputError("This kernel has no such setting.")
        form = forms[action] = type(forms[action])(kernel, user, request.POST)
        try:
            if form.is_valid():
                return _preview_or_apply(scope, form)
        except InputError as error:
            form.add_error(None, str(error))
    context = {"scope": scope, "forms": forms.values(), **_cases(kernel)}
    status = 400 if request.method == "POST" else 200
    return render(request, "pages/kernel_settings.html", context, status=status)


def _check_owner(user: User, kernel: Kernel) -> None:
    if not moderation.may_promote(user, kernel):
        who = f"its owner, {kernel.owner}, or an admin" if kernel.owner else "an admin"
        raise PermissionDenied(f"Only {who} can change this kernel's settings.")


def _cases(kernel: Kernel) -> dict[str, Any]:
    by_state = [
        (state.label, found[:_ROWS_SHOWN], max(len(found) - _ROWS_SHOWN, 0))
        for state in (CaseState.WAITING, CaseState.RANKED, CaseState.OPTIONAL, CaseState.RETIRED)
        if (found := list(kernel.cases.filter(state=state).titles().values()))
    ]
    return {"cases": by_state, "aliases": kernel.aliases.values_list("name", flat=True)}


def _preview_or_apply(scope: Scope, form: SettingForm) -> HttpResponse:
    def change(locked: Kernel) -> str:
        _check_owner(form.user, locked)
        return form.apply(locked)

    confirmed = scope.request.POST.get("confirm")
    found = try_out(scope.kernel, change, confirmed)
    if found.key == confirmed:
        wakeup.after_upload()
        messages.success(scope.request, f"Done: {found.summary}.")
        remaining = Kernel.objects.public().filter(pk=scope.kernel.pk).first()
        return redirect(links.board(remaining.name) if remaining else links.page("home"))
    context = {
        "scope": scope,
        "form": form,
        "preview": found,
        "is_outdated": confirmed is not None,
        "moves": [(old or new, old, new) for old, new in found.moves[:_ROWS_SHOWN]],
    }
    return render(scope.request, "pages/kernel_settings_preview.html", context)
