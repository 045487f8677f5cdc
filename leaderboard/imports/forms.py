from typing import Any

from django import forms
from django.forms.utils import pretty_name
from django.utils.text import capfirst

from zoo.errors import InputError
from zoo.importers.options import HELP, Options
from zoo.importers.source import OptionWarning
from zoo.text import MAX_INPUT_BYTES

_MOST_ERRORS = 20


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
            subject = f"the {problem.field} " if problem.field else ""
            self.add_error(
                "file", str(problem) if problem.path else as_sentence(subject + problem.message)
            )
        if (rest := len(error.problems) - _MOST_ERRORS) > 0:
            self.add_error("file", f"There are at least {rest} more faults.")


def as_sentence(message: str) -> str:
    """An importer's message for a page, where an option is a field and not a flag."""
    if isinstance(message, OptionWarning):
        advice = f"{message.cause}; fill in " if message.cause else ""
        message = f"{advice}the field {pretty_name(message.field)} {message.effect}"
    return f"{capfirst(message)}."
