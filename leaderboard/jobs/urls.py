from django.urls import path

from leaderboard.jobs import submit_page, views

urlpatterns = [
    path("submit/", submit_page.submit_page, name="submit"),
    path("jobs/", views.job_list, name="jobs"),
    path("jobs/queue/", views.queue, name="job-queue"),
    path("jobs/<int:job_id>/", views.job_detail, name="job"),
    path("jobs/<int:job_id>/cancel/", views.cancel, name="job-cancel"),
]
