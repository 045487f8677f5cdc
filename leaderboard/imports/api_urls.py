from django.urls import path

from leaderboard.imports.api import Imports

urlpatterns = [path("imports/", Imports.as_view(), name="api-imports")]
