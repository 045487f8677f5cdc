from django.urls import path

from leaderboard.jobs.api import jobs, workers

urlpatterns = [
    path("jobs/", jobs.JobList.as_view(), name="api-jobs"),
    path("jobs/claim/", workers.NextJobClaim.as_view()),
    path("jobs/<int:id>/", jobs.JobDetail.as_view(), name="api-job"),
    path("jobs/<int:id>/cancel/", jobs.JobCancel.as_view()),
    path("jobs/<int:id>/claim/", workers.JobClaim.as_view()),
    path("jobs/<int:id>/heartbeat/", workers.JobHeartbeat.as_view()),
    path("jobs/<int:id>/results/", workers.JobResults.as_view()),
    path("jobs/<int:id>/finish/", workers.JobFinish.as_view()),
    path("workers/", workers.WorkerList.as_view(), name="api-workers"),
]
