"""What has got slower or started failing, and since when?"""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.db.models import IntegerField
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from leaderboard.alerts import alerts, answering, bisecting, tables
from leaderboard.alerts.drift import drifts
from leaderboard.alerts.models import ANSWERS, Alert, State
from leaderboard.models import Case, Device, Entry, Kernel
from leaderboard.pages.common.measures import measure_of
from leaderboard.web import query
from leaderboard.web.responses import page, respond
from zoo.errors import InputError

_ON_A_PAGE = 50
_IN_AN_EXPORT = 10_000


class AnswerForm(forms.Form):
    reason = forms.CharField(max_length=alerts.MAX_REASON_LENGTH, required=False)


@page
def alert_list(request: HttpRequest) -> HttpResponse:
    kernel, device, name = (query.text(request, n) for n in ("kernel", "device", "implementation"))
    state = query.choice(request, "state", State.values)
    matching = alerts.listed(kernel)
    if device:
        devices = Device.objects.filter(query.naming(Device.objects.all(), "name", device))
        models = devices.values(model=Coalesce("alias_of", "pk", output_field=IntegerField()))
        matching = matching.filter(submission__entry__board__device__in=models)
    if name:
        entries = Entry.objects.filter(query.naming(Entry.objects.all(), "implementation", name))
        matching = matching.filter(submission__entry__in=entries)
    found = matching.filter(state=state) if state else matching
    if (before := query.integer(request, "before")) is not None:
        found = found.filter(pk__lt=before)
    limit = _IN_AN_EXPORT if "export" in request.GET else _ON_A_PAGE
    rows = list(found.order_by("-pk")[: limit + 1])
    is_narrowed = bool(kernel or device or name)
    is_filtered = state or is_narrowed
    empty = (
        "No alert matches."
        if is_filtered
        else "None yet. They come from the default branch's runs."
    )
    context = {
        "alerts": tables.alerts_table(rows[:limit], empty),
        "open_count": matching.filter(state=State.OPEN).count(),
        "is_narrowed": is_narrowed,
        "open_in_all": is_narrowed and alerts.listed(state=State.OPEN).count(),
        "states": State.values,
        "kernels": Kernel.objects.public().order_by("name").values_list("name", flat=True),
        "older": len(rows) > limit and query.changed(request, {"before": str(rows[-2].pk)}),
        "newest": before is not None and query.changed(request, {"before": None}),
    }
    return respond(request, "alerts/alerts.html", context)


@page
def alert_detail(request: HttpRequest, alert_id: int) -> HttpResponse:
    alert = alerts.find_alert(alert_id)
    is_answered = alert.decided_at and alert.state in (State.ACCEPTED, State.MUTED)
    context = _context(
        request, alert, AnswerForm(initial={"reason": alert.reason if is_answered else ""})
    )
    return respond(request, "alerts/alert.html", context)


@require_POST
def answer(request: HttpRequest, alert_id: int) -> HttpResponse:
    if not isinstance(user := request.user, User):
        return redirect_to_login(alerts.address(alert_id))
    alert, form = alerts.find_alert(alert_id), AnswerForm(request.POST)
    state = request.POST.get("state")
    if state not in ANSWERS:
        form.add_error(None, "Choose Accept, Mute or Reopen.")
    elif form.is_valid():
        try:
            answering.decide(alert, user, State(str(state)), form.cleaned_data["reason"])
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
        "may_decide": answering.may_decide(request.user, alert),
        **_drift(alert),
        "form": form,
    }


def _drift(alert: Alert) -> dict[str, Any]:
    if not (drift := drifts([alert]).get(alert.pk)):
        return {}
    show = measure_of(alert.submission.kernel).show
    return {
        "drift": drift,
        "drift_total": alerts.total(drift),
        "drift_case": Case.objects.get(pk=drift.case_id),
        "drift_levels": f"from {show(drift.before)} to {show(drift.after)}",
    }
