"""What can go wrong on the emulated device."""

from typing import TYPE_CHECKING, NoReturn


class NotEmulatedError(Exception):
    """The code may be right, but it needs something that only a real GPU has."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the emulated device lacks {what}")


class MissingNameError(NotEmulatedError, AttributeError):
    """A part of CuPy that the fake leaves out. `hasattr` still works on it."""


class CompileException(Exception):
    """Holds the compiler's log. It has the name of CuPy's own, which it stands in for."""


class KernelError(RuntimeError):
    """A launch that a GPU would refuse, or a kernel that would fault or hang on one."""


class ReadOutOfBoundsError(KernelError):
    pass


class WriteOutOfBoundsError(KernelError):
    pass


class LaunchError(KernelError):
    pass


class RaceError(KernelError):
    pass


class Partial:
    """The base of fakes that have only some of the real class's attributes."""

    # Hidden from the type checker, which would otherwise accept any misspelt attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise MissingNameError(f"CuPy's {type(self).__name__.removeprefix('Fake')}.{name}")
