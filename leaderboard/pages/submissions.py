"""What has been uploaded?"""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from leaderboard.models import Device, Kernel, key_of
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.submission_list import listed, submissions_table, with_names
from leaderboard.web import query
from leaderboard.web.responses import page, respond

_ON_A_PAGE = 50
_IN_AN_EXPORT = 5_000
_HAS_PROBLEMS = Q(failed_count__gt=0) | Q(held_count__gt=0) | Q(accept=False) | Q(build_ok=False)


@page
def submissions(request: HttpRequest) -> HttpResponse:
    show = query.choice(request, "show", ["problems", "withdrawn"])
    runs = listed()
    if show == "withdrawn":
        visible = with_names().visible_to(request.user)
        runs = visible.filter(withdrawn_at__isnull=False).order_by("-pk")
    found = runs.filter(*_filters(request), *([_HAS_PROBLEMS] if show == "problems" else []))
    limit = _IN_AN_EXPORT if "export" in request.GET else _ON_A_PAGE
    rows = list(found[: limit + 1])
    shown = rows[:limit]
    colours = load_colours({submission.kernel_id for submission in shown})
    context = {
        "submissions": submissions_table("Newest first", shown, colours),
        "show": show,
        "kernels": Kernel.objects.public().order_by("name").values_list("name", flat=True),
        "devices": Device.objects.public()
        .filter(alias_of=None)
        .order_by("name")
        .values_list("name", flat=True),
        "older": len(rows) > limit and query.changed(request, {"before": str(shown[-1].pk)}),
        "newest": "before" in request.GET and query.changed(request, {"before": None}),
    }
    return respond(request, "pages/submissions.html", context)


def _filters(request: HttpRequest) -> list[Q]:
    keyed = {
        "device": "entry__board__device__key",
        "implementation": "entry__key",
    }
    plain = {"account": "account__username", "branch": "branch", "commit": "commit_id__startswith"}
    filters = [
        Q(**{field: key_of(value) if name in keyed else value})
        for name, field in (keyed | plain).items()
        if (value := query.text(request, name))
    ]
    if kernel := query.text(request, "kernel"):
        filters.append(Q(kernel__in=Kernel.objects.named(kernel)))
    # Paging by id costs the same on the last page as on the first.
    if (before := query.integer(request, "before")) is not None:
        filters.append(Q(pk__lt=before))
    return filters
