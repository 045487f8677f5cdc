"""Logging in and changing a password, with the limit on wrong ones."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.urls import reverse_lazy
from django.utils.crypto import salted_hmac

from leaderboard.models.rate_limits import RateLimited, RateWindow, spend

WINDOW = timedelta(minutes=15)
# The tightest limit is on the pair, so one stranger cannot lock an account's owner out.
FOR_NAME_AT_ADDRESS = 10
FOR_NAME = 50
FOR_ADDRESS = 100

LIMITED = "too_many_failures"


@contextmanager
def limited_attempt(request: HttpRequest | None, name: str) -> Iterator[None]:
    """Surrounds the check of a password, which raises if it is wrong.

    The attempt counts as failed before it is made, so that guesses sent at once cannot all pass.
    """
    address = _address(request) if request else ""
    # With the stored hash in the key, setting a new password ends a lock.
    stored = User.objects.filter(username=name).values_list("password", flat=True).first()
    pair, account, origin = _key(name, stored, address), _key(name, stored), _key(address)
    try:
        # A refused attempt counts for none of the three.
        with transaction.atomic():
            spend(pair, FOR_NAME_AT_ADDRESS, WINDOW)
            spend(account, FOR_NAME, WINDOW)
            spend(origin, FOR_ADDRESS, WINDOW)
    except RateLimited as limited:
        message = f"Too many wrong passwords. Try again in {math.ceil(limited.wait_s / 60)} min."
        raise ValidationError(message, LIMITED, {"wait_s": limited.wait_s}) from None
    yield
    RateWindow.objects.filter(key=pair).delete()
    for key in (account, origin):
        RateWindow.objects.filter(key=key, count__gt=0).update(count=F("count") - 1)


def _address(request: HttpRequest) -> str:
    """Behind the TLS proxy, the address that the proxy added; the client wrote any before it."""
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    is_proxied = settings.SECURE_PROXY_SSL_HEADER is not None
    return forwarded if is_proxied and forwarded else str(request.META.get("REMOTE_ADDR", ""))


def _key(*parts: str | None) -> str:
    """A digest, as people type their password into the name's field too."""
    return salted_hmac(__name__, ascii(parts), algorithm="sha256").hexdigest()


class LoginForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "The name or the password is wrong. Both are case-sensitive.",
    }

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        with limited_attempt(self.request, self.cleaned_data["username"]):
            return super().clean()


class AdminLoginForm(LoginForm, AdminAuthenticationForm):
    error_messages = AdminAuthenticationForm.error_messages


class PasswordForm(PasswordChangeForm):
    def __init__(self, request: HttpRequest, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.request = request
        self.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""

    def clean_old_password(self) -> str:
        with limited_attempt(self.request, self.user.get_username()):
            return super().clean_old_password()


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
