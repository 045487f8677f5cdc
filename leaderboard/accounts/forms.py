from typing import Any

from django import forms
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth import forms as auth_forms
from django.http import HttpRequest

from leaderboard.accounts.login_limit import limited_attempt
from leaderboard.moderation import MAX_REASON_LENGTH


class LoginForm(auth_forms.AuthenticationForm):
    error_messages = {
        **auth_forms.AuthenticationForm.error_messages,
        "invalid_login": "The name or the password is wrong. Both are case-sensitive.",
    }

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        with limited_attempt(self.request, self.cleaned_data["username"]):
            return super().clean()


class AdminLoginForm(LoginForm, AdminAuthenticationForm):
    error_messages = AdminAuthenticationForm.error_messages


class PasswordForm(auth_forms.PasswordChangeForm):
    def __init__(self, request: HttpRequest, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.request = request
        self.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""

    def clean_old_password(self) -> str:
        with limited_attempt(self.request, self.user.get_username()):
            return super().clean_old_password()


class TokenForm(forms.Form):
    name = forms.CharField(
        label="New token",
        widget=forms.TextInput({"placeholder": "What it is for, such as nightly CI"}),
    )
    # The id of the account's newest token when the form was shown. A reload sends the same again.
    after = forms.IntegerField(required=False, widget=forms.HiddenInput, max_value=2**62)


class WithdrawForm(forms.Form):
    reason = forms.CharField(required=False, max_length=MAX_REASON_LENGTH)
