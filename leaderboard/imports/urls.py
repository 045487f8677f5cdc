from django.urls import path

from leaderboard.imports import views

urlpatterns = [path("upload/", views.upload, name="upload")]
