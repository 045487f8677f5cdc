import base64
import hashlib
import re
from typing import Any

from django import forms
from django.core.exceptions import SuspiciousFileOperation
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.forms.utils import pretty_name
from django.utils.text import capfirst

from zoo.errors import InputError
from zoo.importers.options import HELP, Options, OptionWarning
from zoo.text import MAX_INPUT_BYTES

_MOST_ERRORS = 20
# In Base64 it still fits in a form.
_MOST_KEPT_BYTES = MAX_INPUT_BYTES // 2
_FLAG = re.compile(
    rf"(?P<verb>pass )?--(?P<name>{'|'.join(HELP).replace('_', '-')})(?![\w-])"
    r"(?(verb)(?: (?!and |to |with )(?:'(?P<quoted>[^']*)'|(?P<plain>\S+)))?)"
)


class UploadForm(forms.Form):
    """A file, and the flags of import_results.

    A browser does not send a file twice. So a page that asks again holds the file in `kept`, and
    the server keeps nothing until it stores the results.
    """

    file = forms.FileField(
        required=False,
        widget=forms.FileInput({"data-most-bytes": MAX_INPUT_BYTES, "required": True}),
        error_messages={"empty": "The file is empty."},
        help_text=f"Up to {MAX_INPUT_BYTES // 2**20} MiB. The format is told from the content.",
    )

    kept = forms.CharField(required=False)
    kept_name = forms.CharField(required=False)
    # Stands for the file and the fields of the preview that the user has been shown.
    seen = forms.CharField(required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, text in HELP.items():
            self.fields[name] = forms.CharField(required=False, help_text=f"{capfirst(text)}.")

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("file") or "file" in self.errors:
            return
        try:
            if content := base64.b64decode(given.get("kept", "")):
                given["file"] = SimpleUploadedFile(given.get("kept_name") or "table", content)
                return
        except (ValueError, SuspiciousFileOperation):
            pass
        self.add_error("file", "Choose a file.")

    def options(self) -> Options:
        return Options.parse(**{name: self.cleaned_data[name] for name in HELP})

    def preview_id(self, data: bytes, file_name: str) -> str:
        given = ascii([file_name, *(self.cleaned_data[name] for name in HELP)])
        return hashlib.sha256(given.encode() + data).hexdigest()

    def add_faults_of_file(self, error: InputError) -> None:
        for problem in error.problems[:_MOST_ERRORS]:
            subject = f"the {problem.field} " if problem.field else ""
            message = str(problem) if problem.path else as_sentence(subject + problem.message)
            self.add_error("file", _FLAG.sub(_as_field, message))
        if (rest := len(error.problems) - _MOST_ERRORS) > 0:
            self.add_error("file", f"There are at least {rest} more faults.")


def kept_fields(file: UploadedFile) -> dict[str, str] | None:
    """For a page that sends the file again, unless it is too large for that."""
    if (file.size or 0) > _MOST_KEPT_BYTES:
        return None
    file.seek(0)
    return {"content": base64.b64encode(file.read()).decode(), "name": file.name or ""}


def as_sentence(message: str) -> str:
    """An importer's message for a page, where an option is a field and not a flag."""
    if isinstance(message, OptionWarning):
        advice = f"{message.cause}; fill in " if message.cause else ""
        message = f"{advice}the field {pretty_name(message.field)} {message.effect}"
    return f"{capfirst(_FLAG.sub(_as_field, message))}."


def _as_field(flag: re.Match[str]) -> str:
    field = f"the field {pretty_name(flag['name'].replace('-', '_'))}"
    value = flag["quoted"] or flag["plain"]
    if value:
        field += f" with \u201c{value}\u201d"
    return f"fill in {field}" if flag["verb"] else field
