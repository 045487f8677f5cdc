from collections.abc import Collection, Mapping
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
    """Pasted code, files beside it or in its place, and the flags of `submit`."""

    text = forms.CharField(
        label="Code",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 22, "spellcheck": "false", "wrap": "off"}),
    )
    entry = forms.CharField(label="File name", required=False)
    uploads = forms.Field(label="Upload files", required=False, widget=_Files)
    without = forms.Field(required=False, widget=forms.CheckboxSelectMultiple)
    main = forms.CharField(required=False, strip=False)
    name = forms.CharField(
        label="Name on the board",
        required=False,
        widget=forms.TextInput({"placeholder": "The file's name"}),
    )
    device = forms.CharField(required=False)
    preset = forms.CharField(required=False)

    def code(self, beside: Mapping[str, str], starters: Collection[str]) -> SubmittedCode:
        """Every file is sent. static/jobs/forms.js shows which, by the same rules.

        `beside` are the other files of the submission that is being edited.
        """
        given: dict[str, Any] = self.cleaned_data
        entry, text, main = given["entry"], given["text"].replace("\r\n", "\n"), given["main"]
        uploads = {upload.name: _text_of(upload) for upload in given["uploads"] or ()}
        files = {name: beside[name] for name in beside.keys() - set(given["without"] or ())}
        # An untouched starter is nobody's work, so it gives way to uploads unless it is to run.
        is_unused = not text.strip() or (text in starters and uploads and main != entry)
        if not is_unused or not (files or uploads):
            if not entry:
                raise InputError(Problem("entry", "give the file a name, such as mine.cu"))
            files[entry], main = text, main or entry
        return submitted_code.accept(files | uploads, main, given["name"])


def _text_of(upload: UploadedFile) -> str:
    try:
        if (upload.size or 0) > MAX_SOURCE_BYTES:
            raise InputError("is larger than the limit of 1 MiB")
        return decode(upload.read())
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None
