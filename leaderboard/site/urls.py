from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from leaderboard.site import errors
from leaderboard.site.health import health
from leaderboard.web.error_pages import forbidden

urlpatterns = [
    path("api/v1/", include("leaderboard.api.urls")),
    path("health/", health, name="health"),
    # For the admin and for JSON in a browser, which name no icon.
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}icon.svg")),
    path("admin/", admin.site.urls),
    path("", include("leaderboard.accounts.urls")),
    path("", include("leaderboard.alerts.urls")),
    path("", include("leaderboard.jobs.urls")),
    path("", include("leaderboard.pages.urls")),
]

handler400 = errors.bad_request
handler403 = forbidden
handler404 = errors.not_found
handler500 = errors.server_error
