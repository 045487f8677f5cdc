"""What has been uploaded?"""

from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from leaderboard.models import Device, Entry, Kernel, Submission
from leaderboard.pages.common.submission_list import listed, submissions_table
from leaderboard.web import query
from leaderboard.web.responses import newest_first, page, respond
from leaderboard.web.tables import Cell, Column

_ON_A_PAGE = 50
_IN_AN_EXPORT = 5_000
_HAS_PROBLEMS = (
    Q(failed_count__gt=0)
    | Q(held_count__gt=0)
    | Q(accept=False)
    | Q(build_ok=False)
    | Q(alert__retracted=False)
)
_TICKS: Column[Submission] = Column(
    "tick", "", lambda s: Cell(s.pk, f"Compare run {s.pk}", tick="run"), css="tight", only="page"
)


@page
def submissions(request: HttpRequest) -> HttpResponse:
    show = query.choice(request, "show", ["problems", "withdrawn"])
    runs = listed()
    if show == "withdrawn":
        visible = Submission.objects.with_names().visible_to(request.user)
        runs = visible.filter(withdrawn_at__isnull=False)
    found = runs.filter(*_filters(request), *([_HAS_PROBLEMS] if show == "problems" else []))
    shown, paging = newest_first(request, found, _ON_A_PAGE, _IN_AN_EXPORT)
    devices = Device.objects.public().filter(alias_of=None)
    context = {
        "submissions": submissions_table("Newest first", shown, [_TICKS]),
        "is_filtered": any(query.text(request, name) for name in request.GET),
        "show": show,
        "kernels": Kernel.objects.public().order_by("name").values_list("name", flat=True),
        "devices": devices.order_by("name").values_list("name", flat=True),
        **paging,
    }
    return respond(request, "pages/submissions.html", context)


def _filters(request: HttpRequest) -> list[Q]:
    filters = []
    if device := query.text(request, "device"):
        devices = Device.objects.filter(query.naming(Device.objects.all(), "name", device))
        filters.append(Q(entry__board__device__in=devices))
    if name := query.text(request, "implementation"):
        entries = Entry.objects.filter(query.naming(Entry.objects.all(), "implementation", name))
        filters.append(Q(entry__in=entries))
    if account := query.text(request, "account"):
        accounts = User.objects.filter(query.naming(User.objects.all(), "username", account))
        filters.append(Q(account__in=accounts))
    if branch := query.text(request, "branch"):
        filters.append(query.naming(Submission.objects.all(), "branch", branch))
    if commit := (query.text(request, "commit") or "").strip():
        about = Q(commit_subject__icontains=commit) | Q(commit_author__icontains=commit)
        filters.append(Q(commit_id__istartswith=commit) | about)
    if kernel := query.text(request, "kernel"):
        filters.append(Q(kernel__in=Kernel.objects.named(kernel)))
    return filters
