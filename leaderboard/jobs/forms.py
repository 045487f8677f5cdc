import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from zoo import submitted_code
from zoo.errors import InputError, Problem
from zoo.sources import CUDA_SUFFIX, NATIVE_SUFFIXES
from zoo.submitted_code import MAX_SOURCE_BYTES, SubmittedCode
from zoo.text import decode

_HEADER_SUFFIXES = (".h", ".hpp", ".cuh", ".inl")
_PYTHON = re.compile(r"^(?:def \w+\(|from [\w.]+ import |import [\w., ]+\r?$)", re.MULTILINE)
_SOLUTION = re.compile(r"\bvoid\s+(?:solution|solve)\s*\(")
_CUDA = re.compile(r"^[^/\n]*(?:\b__global__\b|#include <cuda)", re.MULTILINE)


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
        entry, text, name = given["entry"], given["text"], given["name"]
        uploads = {upload.name: _text_of(upload) for upload in given["uploads"] or ()}
        if entry in uploads:
            return submitted_code.accept({**beside, **uploads}, entry, name)
        if any(not text.strip() or _replaces(file, text, beside) for file in uploads):
            return submitted_code.accept(uploads, "", name)
        if not entry:
            raise InputError(Problem("entry", "give the file a name, such as mine.cu"))
        entry = _named_for_its_language(entry, text)
        return submitted_code.accept({**beside, **uploads, entry: text}, entry, name)


def _replaces(file: str, text: str, beside: Mapping[str, str]) -> bool:
    """Whether an upload is to run in place of the pasted text, and not something that it needs."""
    path = PurePosixPath(file)
    if file in beside or path.suffix in _HEADER_SUFFIXES:
        return False
    uses = rf"""["']{re.escape(file)}["']|^[ \t]*from \..*\b{re.escape(path.stem)}\b"""
    return not re.search(uses, text, re.MULTILINE)


def _named_for_its_language(entry: str, text: str) -> str:
    """Whoever pastes over a starter seldom changes the file's name to match."""
    path = PurePosixPath(entry)
    if path.suffix not in (*NATIVE_SUFFIXES, ".py"):
        return entry
    if _PYTHON.search(text):
        suffix = ".py"
    elif not _SOLUTION.search(text):
        return entry
    elif _CUDA.search(text) and "__CUDACC__" not in text:
        suffix = CUDA_SUFFIX
    else:
        suffix = ".cpp" if path.suffix == ".py" else path.suffix
    return entry.removesuffix(path.suffix) + suffix


def _text_of(upload: UploadedFile) -> str:
    try:
        if (upload.size or 0) > MAX_SOURCE_BYTES:
            raise InputError("is larger than the limit of 1 MiB")
        return decode(upload.read())
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None
