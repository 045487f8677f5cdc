"""The base of fakes that have only some of the real class's attributes."""

from typing import TYPE_CHECKING, NoReturn

from runner.devices.emulated.errors import MissingNameError


class Partial:
    # Hidden from the type checker, which would otherwise accept any misspelt attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise MissingNameError(f"CuPy's {type(self).__name__.removeprefix('Fake')}.{name}")
