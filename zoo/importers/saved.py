"""The text of a file as people save it: in a Unicode encoding, in Windows-1252, or as a workbook.

The libraries are imported late, as `python -m runner` loads the importers and has neither.
"""

import csv
import io
from zipfile import BadZipFile, ZipFile

from zoo.errors import bad_file, excerpt, some_of
from zoo.importers.limits import MAX_CELLS, MAX_UNPACKED_BYTES, past_limit
from zoo.importers.names import plain_number
from zoo.text import MAX_INPUT_BYTES, decode

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def text_of(data: bytes) -> str:
    """A workbook's is its sheet as CSV."""
    if is_zip(data):
        return _sheet_as_csv(data)
    import chardet

    found = chardet.detect(data, max_bytes=MAX_INPUT_BYTES, include_encodings=_ENCODINGS)
    return decode(data, found["encoding"])


def _sheet_as_csv(data: bytes) -> str:
    from python_calamine import CalamineError, CellError, SheetVisibleEnum, load_workbook

    try:
        if sum(part.file_size for part in ZipFile(io.BytesIO(data)).filelist) > MAX_UNPACKED_BYTES:
            raise past_limit(MAX_UNPACKED_BYTES // 2**20, "MiB when unpacked")
        book = load_workbook(io.BytesIO(data))
        shown = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    except (BadZipFile, CalamineError, NotImplementedError, ValueError) as error:
        cause = excerpt(str(error))
        raise bad_file(f"is no readable workbook ({cause}); unpack it or save it as CSV") from None
    if len(sheets) > 1:
        # Only their names say whether they are of other devices, kernels or runs.
        names = some_of([sheet.name for sheet in sheets])
        raise bad_file(f"holds the sheets {names}; give each a file of its own, or hide the others")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for sheet in sheets:
        if (sheet.total_height + 1) * sheet.width > MAX_CELLS:
            raise past_limit(MAX_CELLS, "cells")
        for row in sheet.iter_rows(preserve_errors=True):
            cells = (cell.value if isinstance(cell, CellError) else cell for cell in row)
            writer.writerow(plain_number(c) if isinstance(c, float) else c for c in cells)
            if text.tell() > MAX_INPUT_BYTES:
                raise past_limit(MAX_INPUT_BYTES // 2**20, "MiB of text")
    return text.getvalue()
