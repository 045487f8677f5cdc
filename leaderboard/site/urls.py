from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("leaderboard.accounts.api_urls")),
    path("api/v1/", include("leaderboard.history.api_urls")),
    path("api/v1/", include("leaderboard.jobs.api_urls")),
    path("admin/", admin.site.urls),
    path("", include("leaderboard.accounts.urls")),
    path("", include("leaderboard.history.urls")),
    path("", include("leaderboard.jobs.urls")),
    path("", include("leaderboard.pages.urls")),
]
