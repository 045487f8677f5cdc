"""What a format's reader is given. Readers open nothing themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zoo.importers.json_values import Node
from zoo.importers.options import Options, Warn

# From a name found in the file to that side file's content, or None if it is not there.
SideFiles = Callable[[str], bytes | None]


@dataclass(frozen=True, kw_only=True)
class Source:
    """A whole table or log, or one value of a JSON file. Lines end in a line feed alone."""

    text: str
    json: Node
    warn: Warn
    options: Options
    side_files: SideFiles | None = None
    # The parts that these two options name, in lower case.
    implementation_from: Sequence[str] = ()
    kernel_from: Sequence[str] = ()
    # The file's name without its ending, and its folder's name. Either may be unknown.
    stem: str = ""
    folder: str = ""

    @property
    def parts(self) -> list[str]:
        return [*self.implementation_from, *self.kernel_from]
