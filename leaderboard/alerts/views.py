"""What has got slower or started failing, and since when?"""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from leaderboard.alerts import alerts, bisecting, tables
from leaderboard.alerts.models import Alert, State
from leaderboard.models import Kernel
from leaderboard.web import query
from leaderboard.web.responses import page, respond
from zoo.errors import InputError

_ON_A_PAGE = 50
_IN_AN_EXPORT = 10_000


class AnswerForm(forms.Form):
    reason = forms.CharField(max_length=alerts.MAX_REASON_LENGTH, required=False)


@page
def alert_list(request: HttpRequest) -> HttpResponse:
    names = [query.text(request, name) for name in ("kernel", "device", "implementation")]
    state = query.choice(request, "state", State.values)
    matching = alerts.listed(*names)
    found = matching.filter(state=state) if state else matching
    if (before := query.integer(request, "before")) is not None:
        found = found.filter(pk__lt=before)
    limit = _IN_AN_EXPORT if "export" in request.GET else _ON_A_PAGE
    rows = list(found.order_by("-pk")[: limit + 1])
    is_filtered = state or any(names)
    empty = (
        "No alert matches."
        if is_filtered
        else "None yet. They come from the default branch's runs."
    )
    context = {
        "alerts": tables.alerts_table(rows[:limit], empty),
        "open_count": matching.filter(state=State.OPEN).count(),
        "states": State.values,
        "kernels": Kernel.objects.public().order_by("name").values_list("name", flat=True),
        "older": len(rows) > limit and query.changed(request, {"before": str(rows[-2].pk)}),
        "newest": before is not None and query.changed(request, {"before": None}),
    }
    return respond(request, "alerts/alerts.html", context)


@page
def alert_detail(request: HttpRequest, alert_id: int) -> HttpResponse:
    context = _context(request, alerts.find_alert(alert_id), AnswerForm())
    return respond(request, "alerts/alert.html", context)


@require_POST
def answer(request: HttpRequest, alert_id: int) -> HttpResponse:
    if not isinstance(user := request.user, User):
        return redirect_to_login(alerts.address(alert_id))
    alert, form = alerts.find_alert(alert_id), AnswerForm(request.POST)
    state = request.POST.get("state")
    if state not in State.values:
        form.add_error(None, "Choose Accept, Mute or Reopen.")
    elif form.is_valid():
        try:
            alerts.decide(alert, user, State(state), form.cleaned_data["reason"])
        except InputError as error:
            form.add_error("reason", f"{error.problems[0].message.capitalize()}.")
        else:
            messages.success(request, f"Alert #{alert.pk} is {state}.")
            return redirect(alerts.address(alert.pk))
    return render(request, "alerts/alert.html", _context(request, alert, form), status=400)


def _context(request: HttpRequest, alert: Alert, form: AnswerForm) -> dict[str, Any]:
    return {
        "alert": alert,
        "summary": alerts.summary(alert),
        "marks": tables.state_marks(alert),
        "cases": tables.cases_table(alert),
        "bisect": bisecting.command(alert, alerts.findings().filter(alert=alert).first()),
        "is_imported": not bisecting.can_run_again(alert.submission),
        "environment": tables.environment_table(alert),
        "may_decide": alerts.may_decide(request.user, alert),
        "form": form,
    }
