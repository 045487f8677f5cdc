"""What can go wrong on the emulated device."""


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
