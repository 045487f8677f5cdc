from django.urls import path

from leaderboard.alerts import api

urlpatterns = [
    path("alerts/", api.AlertList.as_view(), name="api-alerts"),
    path("alerts/<int:id>/", api.AlertDetail.as_view(), name="api-alert"),
]
