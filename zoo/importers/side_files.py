"""Files that a result file names. The names are not trusted: nothing outside its folder is read."""

from pathlib import Path, PurePosixPath

from zoo.errors import InputError
from zoo.text import read_file


def read_beside(result_file: Path, written_name: str) -> bytes | None:
    """The side file, looked for where it would be after the results were moved or renamed."""
    folder = result_file.parent.resolve()
    written = PurePosixPath(written_name.replace("\\", "/"))
    own_folder = f"{result_file.name}-bin"
    for parts in ((own_folder, written.name), written.parts, written.parts[-2:]):
        try:
            path = folder.joinpath(*parts).resolve()
            if path.is_relative_to(folder) and path.suffix == ".bin" and path.is_file():
                return read_file(path)
        except (InputError, OSError, RuntimeError, ValueError):
            continue
    return None
