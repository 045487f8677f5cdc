from django.urls import path

from leaderboard.pages import badge, cases, commit, implementation, roofline, submissions, workload
from leaderboard.pages.board import view as board
from leaderboard.pages.case import view as case
from leaderboard.pages.compare import view as compare
from leaderboard.pages.home import view as home
from leaderboard.pages.kernel_settings import view as kernel_settings
from leaderboard.pages.problem import view as problem
from leaderboard.pages.scaling import view as scaling
from leaderboard.pages.set_standings import view as standings
from leaderboard.pages.submission import view as submission

urlpatterns = [
    path("", home.home, name="home"),
    path("leaderboard/", board.board, name="board"),
    path("leaderboard/promote/", board.promote, name="promote"),
    path("problem/", problem.problem, name="problem"),
    path("standings/", standings.standings, name="standings"),
    path("kernel-settings/", kernel_settings.kernel_settings, name="kernel-settings"),
    path("workload/", workload.workload, name="workload"),
    path("scaling/", scaling.scaling, name="scaling"),
    path("cases/", cases.cases, name="cases"),
    path("case/", case.case, name="case"),
    path("implementation/", implementation.implementation, name="implementation"),
    path("submissions/", submissions.submissions, name="submissions"),
    path("submissions/<int:submission_id>/", submission.submission, name="submission"),
    path("compare/", compare.compare, name="compare"),
    path("commit/", commit.commit, name="commit"),
    path("roofline/", roofline.roofline, name="roofline"),
    path("badge.svg", badge.badge, name="badge"),
]
