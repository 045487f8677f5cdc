"""What has been uploaded?"""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from leaderboard.models import Device, Kernel, key_of
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.submission_list import listed, submissions_table
from leaderboard.web import query
from leaderboard.web.responses import page, respond

_ON_A_PAGE = 50
_IN_AN_EXPORT = 5_000


@page
def submissions(request: HttpRequest) -> HttpResponse:
    found = listed().filter(*_filters(request))
    limit = _IN_AN_EXPORT if "export" in request.GET else _ON_A_PAGE
    rows = list(found[: limit + 1])
    shown = rows[:limit]
    colours = load_colours({submission.kernel_id for submission in shown})
    context = {
        "submissions": submissions_table("Newest first", shown, colours),
        "kernels": Kernel.objects.order_by("name").values_list("name", flat=True),
        "devices": Device.objects.filter(alias_of=None)
        .order_by("name")
        .values_list("name", flat=True),
        "older": len(rows) > limit and query.changed(request, {"before": str(shown[-1].pk)}),
        "newest": "before" in request.GET and query.changed(request, {"before": None}),
    }
    return respond(request, "pages/submissions.html", context)


def _filters(request: HttpRequest) -> list[Q]:
    keyed = {
        "kernel": "kernel__key",
        "device": "entry__board__device__key",
        "implementation": "entry__key",
    }
    plain = {"account": "account__username", "branch": "branch", "commit": "commit_id__startswith"}
    filters = [
        Q(**{field: key_of(value) if name in keyed else value})
        for name, field in (keyed | plain).items()
        if (value := query.text(request, name))
    ]
    # Paging by id costs the same on the last page as on the first.
    if (before := query.integer(request, "before")) is not None:
        filters.append(Q(pk__lt=before))
    if query.choice(request, "show", ["problems"]):
        filters.append(
            Q(failed_count__gt=0) | Q(held_count__gt=0) | Q(accept=False) | Q(build_ok=False)
        )
    return filters
