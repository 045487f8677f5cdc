"""The roles that a table's columns can have, and the flag --columns, which gives them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from zoo.errors import InputError, Problem, excerpt


class Role(StrEnum):
    KERNEL = "kernel"
    IMPLEMENTATION = "implementation"
    DEVICE = "device"
    COMMIT = "commit"
    AXIS = "axis"
    TIME = "time"
    RATE = "rate"
    UNIT = "unit"
    STATUS = "status"
    COUNT = "sample count"
    METRIC = "metric"
    IGNORE = "ignore"


CHOOSABLE = (
    *(Role.TIME, Role.RATE, Role.IMPLEMENTATION, Role.DEVICE),
    *(Role.STATUS, Role.AXIS, Role.IGNORE),
)


@dataclass(frozen=True)
class ColumnReading:
    """How one column was read, for the user to check."""

    header: str
    # Such as "axis" or "time in ms".
    role: str
    example: str


def parse_roles(flag: str) -> list[tuple[Role, str]]:
    """Each role with the text after its "=". A header may hold commas, so only a role ends it."""
    roles = []
    for item in re.split(r",(?=\s*[A-Za-z]+\s*=)", flag):
        role, _, header = (part.strip() for part in item.partition("="))
        if role.lower() not in CHOOSABLE or not header:
            message = f'"{excerpt(item)}" is not ROLE=HEADER; the roles are {", ".join(CHOOSABLE)}'
            raise InputError(Problem("columns", message))
        roles.append((Role(role.lower()), header))
    return roles


def in_doubt(cause: str, *ways_out: tuple[str, str]) -> InputError:
    """A refusal that gives each flag that would settle the doubt, with what that flag means."""
    advice = ", or ".join(f"pass {flag} {meaning}".strip() for flag, meaning in ways_out)
    return InputError(f"{cause}; {advice}")


def role_for(role: Role, header: str, unit: str | None = None) -> str:
    return f"{role}={excerpt(header)}:{unit}" if unit else f"{role}={excerpt(header)}"


def flag_of(roles: Iterable[str]) -> str:
    """Ready for a shell, unless a header holds a quote."""
    value = ",".join(roles)
    return f"--columns {value}" if re.fullmatch(r"[\w=,:./-]+", value) else f"--columns '{value}'"
