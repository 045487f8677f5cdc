"""Takes out the parts of a .cu file that need what the emulator lacks, so that the rest can run.

A real file has a `main` that calls cuBLAS, or a second kernel for tensor cores, which `solution`
never reaches. The compiler says where such names are used. A function that uses one gets a body
that stops with that name, and any other declaration is dropped. What used a dropped declaration
fails in the next round, and goes the same way.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from runner.devices.emulated.compiler_log import CompilerError, errors_in
from runner.devices.emulated.tokens import Tokens

# What begins a type's definition.
_TYPE_KEYS = {"struct", "class", "union", "enum"}


class _Declaration(NamedTuple):
    first: int
    last: int
    # For a function's definition, the position of its opening brace.
    body: int | None


class Pruner:
    def __init__(self, preprocessed: str) -> None:
        self.text = preprocessed
        # What the emulator lacks, with the place where it was first missed.
        self.lacking: list[str] = []
        # The names in dropped declarations, to what those lacked.
        self._dropped: dict[str, str] = {}
        self._aliases = re.findall(r"namespace\s+(\w+)\s*=\s*(?:::)?(\w+)", preprocessed)

    def prune(self, log: str) -> bool:
        """False if the log has no error that this can take out."""
        code, pruned = Tokens(self.text), set()
        for error in errors_in(log):
            if not (what := self._cause(error)):
                continue
            places = (p for p in error.places if p in code.places)
            if (place := next(places, None)) is None:
                continue
            self.lacking.append(f"{what} ({place[0].rpartition('/')[2]}:{place[1]})")
            for declaration in _declarations_at(code, place):
                if declaration not in pruned:
                    pruned.add(declaration)
                    self._take_out(code, declaration, what, place, error.names)
        before, self.text = self.text, code.text()
        return self.text != before

    def _cause(self, error: CompilerError) -> str | None:
        dropped = next(filter(None, map(self._dropped.get, error.names)), None)
        # After `using namespace cub`, any name may be one of its own.
        used = self._dropped.get("using") if error.names else None
        return dropped or error.lacking(dict(self._aliases)) or used

    def _take_out(
        self,
        code: Tokens,
        declaration: _Declaration,
        what: str,
        place: tuple[str, int],
        names: list[str],
    ) -> None:
        first, last, body = declaration
        head = code.tokens[first : body or last]
        if (
            body is not None
            and not set(names) & set(head)
            and "lacks" not in code.tokens[body:last]
        ):
            code.erase(body + 1, last - 1)
            site = f'{{"{place[0]}", {place[1]}}}'
            code.output[body] += f" emu::lacks({json.dumps(what)}, {site});"
            return
        is_directive = head[:2] == ["using", "namespace"]
        self._dropped |= dict.fromkeys(set(head) - (set() if is_directive else {"using"}), what)
        code.erase(first, last)


def _declarations_at(code: Tokens, place: tuple[str, int]) -> Iterator[_Declaration]:
    """The outermost ones on that line, but for namespaces, and for classes round a function."""
    on_line = [at for at, each in enumerate(code.places) if each == place]
    try:
        yield from _search(code, 0, len(code.tokens), on_line[0], on_line[-1])
    except IndexError:
        return  # not valid C++, which the compiler explains


def _search(code: Tokens, at: int, stop: int, first: int, last: int) -> Iterator[_Declaration]:
    while at < stop and at <= last:
        *head, end = code.level(at, "{", ";")
        words = [code.tokens[position] for position in head]
        if code.tokens[end] == ";":
            found = [_Declaration(at, end, None)]
        elif "namespace" in words or words == ["extern", '"C"']:
            found = list(_search(code, end + 1, close := code.partner(end), first, last))
            end = close
        elif _is_function(code, head):
            found = [_Declaration(at, close := code.partner(end), end)]
            end = close
        else:
            members = _search(code, end + 1, code.partner(end), first, last)
            found = [each for each in members if each.body] if _TYPE_KEYS & {*words} else []
            end = code.level(end, ";")[-1]
            found = [each for each in found if each.last >= first] or [_Declaration(at, end, None)]
        yield from (each for each in found if each.last >= first)
        at = end + 1


def _is_function(code: Tokens, head: list[int]) -> bool:
    calls = [code.tokens[at - 1] for at in head if code.tokens[at] == "("]
    return any(name not in ("alignas", "__attribute__") for name in calls) and "]" not in calls
