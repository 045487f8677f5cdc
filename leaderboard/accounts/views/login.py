from typing import Any

from django.contrib import messages
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.http import HttpResponse
from django.urls import reverse_lazy

from leaderboard.accounts.forms import LoginForm, PasswordForm
from leaderboard.accounts.login_limit import LIMITED


class Login(LoginView):
    form_class = LoginForm
    template_name = "accounts/login.html"

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        for error in form.non_field_errors().as_data():
            if error.code == LIMITED and error.params:
                response.status_code = 429
                response["Retry-After"] = error.params["wait_s"]
        return response


class ChangePassword(PasswordChangeView):
    form_class = PasswordForm
    template_name = "accounts/password.html"
    success_url = reverse_lazy("tokens")

    def get_form_kwargs(self) -> dict[str, Any]:
        return {**super().get_form_kwargs(), "request": self.request}

    def form_valid(self, form: PasswordForm) -> HttpResponse:
        messages.success(self.request, "The password is changed. Other browsers are logged out.")
        return super().form_valid(form)
