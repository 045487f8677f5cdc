"""What a format's reader is given. Readers open nothing themselves."""

from collections.abc import Callable
from dataclasses import dataclass

from zoo.importers.nodes import Node

Warn = Callable[[str], None]
# From a name found in the file to that side file's content, or None if it is not there.
SideFiles = Callable[[str], bytes | None]


@dataclass(frozen=True, kw_only=True)
class Source:
    """A whole table or log, or one value of a JSON file. Lines end in a line feed alone."""

    text: str
    json: Node
    warn: Warn
    metric: str | None = None
    branch: str | None = None
    side_files: SideFiles | None = None
