"""Narrowing plans to what their boards lack."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from runner.client import Client, ServerError
from runner.delivery import Destination
from runner.measuring.contestant import Entrant
from runner.plan import Plan
from zoo.errors import InputError
from zoo.sources import read_implementation


def narrow(plans: Sequence[Plan], to: Destination, note: Callable[[str], None]) -> list[Plan]:
    """Leave out each plan whose board is up to date, and all but one device of each model."""
    if not to.has_server:
        raise InputError("--stale asks a server what it lacks; give --server or set ZOO_SERVER")
    narrowed = []
    with to.connect() as (client, _):
        for plan in {plan.device.model.name: plan for plan in reversed(plans)}.values():
            if lacking := what_board_lacks(plan, client):
                narrowed.append(lacking)
            else:
                note(f"The board of {plan.kernel.name} on {plan.device.model.name} is up to date.")
    return narrowed


def what_board_lacks(plan: Plan, client: Client) -> Plan | None:
    """The cases that each implementation's present source has not been offered, if any.

    A case that it failed or skipped is not lacking, since it would only do so again.
    """
    filters = {"timing": plan.device.timing or "", "branch": plan.branch or ""}
    try:
        board = client.board(plan.kernel.name, plan.device.model.name, **filters)
    except ServerError as error:
        if error.status != 404:
            raise
        return plan
    try:
        done = [_cases_done(entrant, board) for entrant in plan.entrants]
    except (LookupError, TypeError):
        raise ServerError(f"{client.url} did not answer with a board") from None
    names = frozenset(case.name for case in plan.cases)
    entrants = [
        replace(entrant, only=names - had)
        for entrant, had in zip(plan.entrants, done, strict=True)
        if names - had
    ]
    cases = [case for case in plan.cases if any(case.name not in had for had in done)]
    return replace(plan, entrants=entrants, cases=cases) if entrants else None


def _cases_done(entrant: Entrant, board: Any) -> set[str]:
    version = (entrant.name, read_implementation(entrant.name, entrant.path).source_hash)
    known = {*board["cases"], *board["waiting_cases"]}
    return {
        name
        for entry in board["entries"]
        if (entry["implementation"], entry["source_hash"]) == version
        for name in known - (set(entry["missing_cases"]) - set(entry["skipped_cases"]))
    }
