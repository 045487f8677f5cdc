from django.urls import path
from drf_spectacular.renderers import OpenApiJsonRenderer2
from drf_spectacular.views import SpectacularAPIView

from leaderboard.api import history, kernels, leaderboard, openapi, standings, submissions
from leaderboard.web.access import TokenToWrite
from leaderboard.web.api import AlwaysJson

schema = SpectacularAPIView.as_view(
    renderer_classes=[OpenApiJsonRenderer2],
    permission_classes=[TokenToWrite],
    content_negotiation_class=AlwaysJson,
)

urlpatterns = [
    path("", openapi.Root.as_view()),
    path("submissions/", submissions.SubmissionList.as_view(), name="api-submissions"),
    path(
        "submissions/<int:submission_id>/",
        submissions.SubmissionDetail.as_view(),
        name="api-submission",
    ),
    path(
        "submissions/<int:submission_id>/document/",
        submissions.SubmissionDocument.as_view(),
        name="api-document",
    ),
    path("submissions/<int:submission_id>/withdraw/", submissions.Withdraw.as_view()),
    path("submissions/<int:submission_id>/reinstate/", submissions.Reinstate.as_view()),
    path("leaderboard/", leaderboard.Leaderboard.as_view(), name="api-leaderboard"),
    path("standings/", standings.Standings.as_view(), name="api-standings"),
    path("history/", history.History.as_view(), name="api-history"),
    path("kernels/", kernels.KernelList.as_view(), name="api-kernels"),
    path("kernels/<path:name>/", kernels.KernelDetail.as_view(), name="api-kernel"),
    path("devices/", kernels.DeviceList.as_view(), name="api-devices"),
    path("schema/", schema, name="api-schema"),
    path("docs/", openapi.docs, name="api-docs"),
]
