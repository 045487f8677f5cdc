from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from zoo import submitted_code
from zoo.errors import InputError, Problem
from zoo.submitted_code import MAX_SOURCE_BYTES, SubmittedCode
from zoo.text import decode


class _Files(forms.FileInput):
    allow_multiple_selected = True


class SubmitForm(forms.Form):
    """Pasted code, or files in its place, and the flags of `submit`."""

    text = forms.CharField(
        label="Code",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 22, "spellcheck": "false", "wrap": "off"}),
    )
    entry = forms.CharField(label="File name", required=False)
    uploads = forms.Field(label="Or upload files", required=False, widget=_Files)
    name = forms.CharField(
        label="Name on the board",
        required=False,
        widget=forms.TextInput({"placeholder": "The file's name"}),
    )
    device = forms.CharField(required=False)
    preset = forms.CharField(required=False)

    def code(self, beside: Mapping[str, str]) -> SubmittedCode:
        """`beside` are the other files of the submission that is being edited."""
        given: dict[str, Any] = self.cleaned_data
        entry = given["entry"]
        if uploads := given["uploads"]:
            source = {upload.name: _text_of(upload) for upload in uploads}
            return submitted_code.accept(source, entry if entry in source else "", given["name"])
        if not entry:
            raise InputError(Problem("entry", "give the file a name, such as mine.cu"))
        return submitted_code.accept({**beside, entry: given["text"]}, entry, given["name"])


def _text_of(upload: UploadedFile) -> str:
    try:
        if (upload.size or 0) > MAX_SOURCE_BYTES:
            raise InputError("is larger than the limit of 1 MiB")
        return decode(upload.read())
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None
