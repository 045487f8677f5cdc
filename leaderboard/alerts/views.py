"""What has got slower or started failing, and since when?"""

from collections.abc import Sequence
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

from leaderboard.alerts import alerts, bisecting, states
from leaderboard.alerts.alerts import drifts
from leaderboard.alerts.models import ANSWERS, Alert, Finding, State
from leaderboard.models import Case, Device, Entry, Kernel
from leaderboard.pages.common.measures import measure_of
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import newest_first, page, respond
from leaderboard.web.tables import Cell, Column, Mark, Table, Tone
from zoo.compare.model import Difference
from zoo.errors import InputError

_ON_A_PAGE = 50
_TONES: dict[str, Tone] = {
    State.OPEN: "bad",
    State.ACCEPTED: "good",
    State.MUTED: "plain",
    State.FIXED: "good",
}
_UNCONFIRMED = Mark("unconfirmed", "warn", "Too few runs show it so far")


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
    rows, paging = newest_first(request, found, _ON_A_PAGE)
    is_narrowed = bool(kernel or device or name)
    none_yet = "None yet. They come from the default branch's runs."
    context = {
        "alerts": alerts_table(rows, "No alert matches." if state or is_narrowed else none_yet),
        "open_count": matching.filter(state=State.OPEN).count(),
        "is_narrowed": is_narrowed,
        "open_in_all": is_narrowed and alerts.listed(state=State.OPEN).count(),
        "states": State.values,
        "kernels": Kernel.objects.public().order_by("name").values_list("name", flat=True),
        **paging,
    }
    return respond(request, "alerts/alerts.html", context)


@page
def alert_detail(request: HttpRequest, alert_id: int) -> HttpResponse:
    alert = alerts.find_alert(alert_id)
    is_answered = alert.decided_at and alert.state in (State.ACCEPTED, State.MUTED)
    form = AnswerForm(initial={"reason": alert.reason if is_answered else ""})
    return respond(request, "alerts/alert.html", _context(request, alert, form))


@require_POST
def answer(request: HttpRequest, alert_id: int) -> HttpResponse:
    if not isinstance(user := request.user, User):
        return redirect_to_login(links.alert(alert_id))
    alert, form = alerts.find_alert(alert_id), AnswerForm(request.POST)
    state = request.POST.get("state")
    if state not in ANSWERS:
        form.add_error(None, "Choose Accept, Mute or Reopen.")
    elif form.is_valid():
        try:
            states.decide(alert, user, State(str(state)), form.cleaned_data["reason"])
        except InputError as error:
            form.add_error("reason", f"{error.problems[0].message.capitalize()}.")
        else:
            messages.success(request, f"Alert #{alert.pk} is {state}.")
            return redirect(links.alert(alert.pk))
    return render(request, "alerts/alert.html", _context(request, alert, form), status=400)


def _context(request: HttpRequest, alert: Alert, form: AnswerForm) -> dict[str, Any]:
    return {
        "alert": alert,
        "summary": alerts.summary(alert),
        "marks": state_marks(alert),
        "cases": cases_table(alert),
        "bisect": bisecting.command(alert, alerts.findings().filter(alert=alert).first()),
        "is_imported": not bisecting.can_run_again(alert.submission),
        "environment": environment_table(alert),
        "may_decide": states.may_decide(request.user, alert),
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


def state_marks(alert: Alert) -> list[Mark]:
    if alert.retracted:
        return [Mark("retracted")]
    state = Mark(alert.state, _TONES[alert.state], alert.reason[:200])
    return [state] if alert.confirmed else [state, _UNCONFIRMED]


def alerts_table(rows: Sequence[Alert], empty: str) -> Table[Alert]:
    by_alert = drifts(rows)

    def what(alert: Alert) -> Cell:
        changed = [change.what[:30] for change in alerts.environment_changes(alert)]
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        note = f"also changed: {', '.join(changed[:3])}{more}" if changed else ""
        if drift := by_alert.get(alert.pk):
            note = "; ".join(filter(None, [f"a drift: {alerts.total(drift)}", note]))
        return Cell(alerts.summary(alert), href=links.alert(alert.pk), note=note)

    def state(alert: Alert) -> Cell:
        first, *rest = state_marks(alert)
        return Cell(alert.state, tone=first.tone, hint=first.hint, marks=rest)

    def kernel(alert: Alert) -> Cell:
        board, name = alert.submission.entry.board, alert.submission.kernel.name
        return Cell(name, href=links.board(name, board.device.name, board.timing))

    def commit(alert: Alert) -> Cell:
        run = alert.submission
        about = ", ".join(filter(None, (run.commit_subject[:60], run.commit_author[:40])))
        return cells.commit_link(run.commit_id)._replace(note=about)

    name = "name short"
    columns: list[Column[Alert]] = [
        Column("alert", "Alert", lambda a: Cell(a.pk, f"#{a.pk}"), css="tight minor"),
        Column("summary", "What happened", what, css="prose reason"),
        Column("state", "State", state),
        Column("kernel", "Kernel", kernel, css=name),
        Column(
            "implementation",
            "Implementation",
            lambda a: a.submission.entry.implementation,
            css=name,
        ),
        Column("device", "Device", lambda a: a.submission.entry.board.device.name, css=name),
        Column("commit", "First bad commit", commit, css="mono described"),
        Column("ran_at", "Ran (UTC)", lambda a: a.submission.ran_at, css="minor"),
        Column("submission", "Run", lambda a: a.submission_id, only="export"),
        Column("worst_ratio", "Worst", lambda a: a.worst_ratio, formats.factor, only="export"),
        Column("reason", "Reason", lambda a: a.reason, only="export"),
    ]
    return Table("alerts", "Newest first", columns, rows, empty=empty, sortable=False)


def cases_table(alert: Alert) -> Table[Finding]:
    kernel, board = alert.submission.kernel, alert.submission.entry.board
    show = measure_of(kernel).show

    def case(finding: Finding) -> Cell:
        href = links.case(kernel.name, finding.case.name, board.device.name, board.timing)
        return Cell(finding.case.name, finding.case.label or None, f"{href}#history-chart")

    def verdict(finding: Finding) -> Cell:
        return Cell(finding.kind, tone="bad", marks=[] if finding.confirmed else [_UNCONFIRMED])

    columns: list[Column[Finding]] = [
        Column("case", "Case", case, css="name"),
        Column("verdict", "Verdict", verdict),
        Column("ratio", "Ratio", lambda f: f.ratio, formats.factor, hint="Above 1 is slower"),
        Column("before", "Before", lambda f: f.before, show, hint="The level of the runs before"),
        Column("after", "After", lambda f: f.after, show, hint="The level from this run on"),
        Column("reason", "Reason", lambda f: alerts.reason_for(f, alert), css="prose"),
    ]
    rows = list(alerts.findings().filter(alert=alert))
    return Table("cases", "Cases", cells.hide_empty(columns, rows), rows, empty="None is left.")


def environment_table(alert: Alert) -> Table[Difference]:
    columns: list[Column[Difference]] = [
        Column("name", "Name", lambda change: change.what, css="name tight"),
        Column("before", "Before", lambda change: change.base, css="name short"),
        Column("after", "After", lambda change: change.new, css="name short"),
    ]
    rows = alerts.environment_changes(alert)
    empty = "Nothing that the two runs recorded."
    return Table("environment", "What changed in the environment", columns, rows, empty=empty)
