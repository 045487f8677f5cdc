"""What a format's reader is given. Readers open nothing themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zoo.importers.json_values import Node

Warn = Callable[[str], None]
# From a name found in the file to that side file's content, or None if it is not there.
SideFiles = Callable[[str], bytes | None]


class OptionWarning(str):
    """A warning about one option. Its text names the flag, and a form names its field instead."""

    field: str
    cause: str
    effect: str

    @classmethod
    def about(cls, field: str, effect: str, cause: str = "") -> "OptionWarning":
        """With a cause, it advises the option: "CAUSE; pass --field EFFECT"."""
        flag = f"--{field.replace('_', '-')}"
        warning = cls(f"{cause}; pass {flag} {effect}" if cause else f"{flag} {effect}")
        warning.field, warning.cause, warning.effect = field, cause, effect
        return warning


@dataclass(frozen=True, kw_only=True)
class Source:
    """A whole table or log, or one value of a JSON file. Lines end in a line feed alone."""

    text: str
    json: Node
    warn: Warn
    metric: str | None = None
    kernel: str | None = None
    side_files: SideFiles | None = None
    columns: str | None = None
    # The parts that these flags name, in lower case.
    implementation_from: Sequence[str] = ()
    kernel_from: Sequence[str] = ()
    # The file's name without its ending, and its folder's name. Either may be unknown.
    stem: str = ""
    folder: str = ""

    @property
    def parts(self) -> list[str]:
        return [*self.implementation_from, *self.kernel_from]
