from django.urls import path
from django.views.generic import TemplateView

_soon = TemplateView.as_view(template_name="base.html")

urlpatterns = [
    path("", _soon, name="home"),
    path("leaderboard/", _soon, name="board"),
    path("workload/", _soon, name="workload"),
    path("scaling/", _soon, name="scaling"),
    path("case/", _soon, name="case"),
    path("implementation/", _soon, name="implementation"),
    path("submissions/", _soon, name="submissions"),
    path("submissions/<int:submission_id>/", _soon, name="submission"),
    path("compare/", _soon, name="compare"),
    path("badge.svg", _soon, name="badge"),
]
