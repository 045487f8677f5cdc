from django.contrib.auth.views import LogoutView
from django.urls import include, path

from leaderboard.accounts.views import login, tokens, withdrawal

urlpatterns = [
    path("login/", login.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(http_method_names=["post"]), name="logout"),
    path("account/", tokens.tokens, name="tokens"),
    path("account/tokens/<int:token_id>/revoke/", tokens.revoke, name="revoke-token"),
    path("account/password/", login.ChangePassword.as_view(), name="password"),
    path("submissions/<int:submission_id>/withdraw/", withdrawal.withdraw, name="withdraw"),
    path("submissions/<int:submission_id>/reinstate/", withdrawal.reinstate, name="reinstate"),
    # A URLconf that includes this one has always had the Upload page.
    path("", include("leaderboard.imports.urls")),
]
