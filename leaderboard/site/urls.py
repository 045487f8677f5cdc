from django.conf import settings
from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import RedirectView

from leaderboard.accounts import login
from leaderboard.accounts import views as accounts
from leaderboard.alerts import api as alerts_api
from leaderboard.alerts import views as alerts
from leaderboard.imports import views as imports
from leaderboard.imports.api import Imports
from leaderboard.jobs import api as jobs_api
from leaderboard.jobs import submit_page
from leaderboard.jobs import views as jobs
from leaderboard.site.health import health
from leaderboard.web import errors

admin.autodiscover()
admin.site.login_form = login.AdminLoginForm

api: list[URLPattern | URLResolver] = [
    path("", include("leaderboard.api.urls")),
    path("imports/", Imports.as_view(), name="api-imports"),
    path("alerts/", alerts_api.AlertList.as_view(), name="api-alerts"),
    path("alerts/<int:id>/", alerts_api.AlertDetail.as_view(), name="api-alert"),
    path("jobs/", jobs_api.JobList.as_view(), name="api-jobs"),
    path("jobs/claim/", jobs_api.JobClaim.as_view()),
    path("jobs/<int:id>/", jobs_api.JobDetail.as_view(), name="api-job"),
    path("jobs/<int:id>/cancel/", jobs_api.JobCancel.as_view()),
    path("jobs/<int:id>/heartbeat/", jobs_api.JobHeartbeat.as_view()),
    path("jobs/<int:id>/results/", jobs_api.JobResults.as_view()),
    path("jobs/<int:id>/finish/", jobs_api.JobFinish.as_view()),
    path("workers/", jobs_api.WorkerList.as_view(), name="api-workers"),
]

urlpatterns = [
    path("api/v1/", include(api)),
    path("health/", health, name="health"),
    # For the admin and for JSON in a browser, which name no icon.
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}icon.svg")),
    path("admin/", admin.site.urls),
    path("login/", login.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(http_method_names=["post"]), name="logout"),
    path("account/", accounts.tokens, name="tokens"),
    path("account/tokens/<int:token_id>/revoke/", accounts.revoke, name="revoke-token"),
    path("account/password/", login.ChangePassword.as_view(), name="password"),
    path("submissions/<int:submission_id>/withdraw/", accounts.withdraw, name="withdraw"),
    path("submissions/<int:submission_id>/reinstate/", accounts.reinstate, name="reinstate"),
    path("upload/", imports.upload, name="upload"),
    path("alerts/", alerts.alert_list, name="alerts"),
    path("alerts/<int:alert_id>/", alerts.alert_detail, name="alert"),
    path("alerts/<int:alert_id>/answer/", alerts.answer, name="alert-answer"),
    path("submit/", submit_page.submit_page, name="submit"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/queue/", jobs.queue, name="job-queue"),
    path("jobs/<int:job_id>/", jobs.job_detail, name="job"),
    path("jobs/<int:job_id>/cancel/", jobs.cancel, name="job-cancel"),
    path("", include("leaderboard.pages.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
