import re
from typing import Any

from django import forms
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth import forms as auth_forms
from django.forms.utils import pretty_name
from django.http import HttpRequest
from django.utils.text import capfirst

from leaderboard.accounts.login_limit import limited_attempt
from zoo.errors import InputError
from zoo.importers.options import HELP, Options
from zoo.text import MAX_INPUT_BYTES

_MOST_ERRORS = 20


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


class WithdrawForm(forms.Form):
    reason = forms.CharField(required=False, max_length=500)


class UploadForm(forms.Form):
    """A file, and the flags of import_results."""

    file = forms.FileField(
        widget=forms.FileInput({"data-most-bytes": MAX_INPUT_BYTES}),
        error_messages={"required": "Choose a file.", "empty": "The file is empty."},
        help_text=f"Up to {MAX_INPUT_BYTES // 2**20} MiB. The format is told from the content.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, text in HELP.items():
            self.fields[name] = forms.CharField(required=False, help_text=f"{capfirst(text)}.")

    def options(self) -> Options:
        return Options.parse(**{name: self.cleaned_data[name] for name in HELP})

    def add_faults_of_file(self, error: InputError) -> None:
        for problem in error.problems[:_MOST_ERRORS]:
            self.add_error("file", str(problem) if problem.path else as_sentence(problem.message))
        if (rest := len(error.problems) - _MOST_ERRORS) > 0:
            self.add_error("file", f"There are at least {rest} more faults.")


def as_sentence(message: str) -> str:
    """An importer's message for a page. It was worded to follow a file's name on a terminal."""
    text = re.sub(r"^(?=(is|has|holds) )", "the file ", message)
    text = re.sub(r"\bpass (?=--)", "fill in ", text)
    for name in HELP:
        text = text.replace(f"--{name.replace('_', '-')} ", f"the field {pretty_name(name)} ")
    return f"{capfirst(text)}."
