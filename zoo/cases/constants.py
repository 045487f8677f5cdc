"""A case's own values for the constants of a problem in PyTorch."""

from collections.abc import Mapping

# The attr that holds a case's own values for the constants of a problem's file.
CONSTANTS = "constants"


def stated_dtype(constants: object) -> str:
    """The name of the dtype that the constant `dtype` holds, if there is one."""
    items = constants.items() if isinstance(constants, Mapping) else ()
    return next((str(v).removeprefix("torch.") for n, v in items if n.lower() == "dtype"), "")
