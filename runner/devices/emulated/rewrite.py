"""Turns preprocessed CUDA into C++, for the few constructs that no macro can express.

Tokens are edited in place, so every line keeps its number in the compiler's messages.
"""

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<gap>(?:\s|^\#.*)*)
    (?P<token>R"(?P<tag>\w*)\((?s:.*?)\)(?P=tag)" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \d[\w.']* | \w+ | :: | \S | \Z)""",
    re.VERBOSE | re.MULTILINE,
)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_ATTRIBUTES = {"alignas", "__attribute__", "__launch_bounds__"}
_ASM = {"asm", "__asm", "__asm__"}
# Special registers that are read with `mov`, the one PTX instruction that ordinary kernels need.
_REGISTERS = {
    "laneid": "emu::state.lane",
    "lanemask_eq": "1u << emu::state.lane",
    "lanemask_lt": "(1u << emu::state.lane) - 1",
    "lanemask_le": "(2u << emu::state.lane) - 1",
    "lanemask_ge": "~0u << emu::state.lane",
    "lanemask_gt": "~1u << emu::state.lane",
    "globaltimer": "emu::state.scheduler->now_ns()",
}
_READ_REGISTER = re.compile(r'"\s*mov\.[ub](?:32|64)\s+%0\s*,\s*%%?(\w+)\s*;\s*"')


@dataclass(frozen=True)
class Rewritten:
    text: str
    # The kernels declared extern "C", which alone can be found by plain name, to their C++ names.
    kernels: dict[str, str]
    has_ptx: bool


def rewrite(preprocessed: str) -> Rewritten:
    return _Rewriter(preprocessed).run()


class _Rewriter:
    def __init__(self, text: str) -> None:
        matches = list(_TOKEN.finditer(text))
        self.gaps = [match["gap"] for match in matches]
        self.tokens = [match["token"] for match in matches]
        self.output = self.tokens.copy()
        self.kernels: dict[str, str] = {}
        self.has_ptx = False
        # For each open brace, the tokens that lead up to it.
        self.scopes: list[list[str]] = []

    def run(self) -> Rewritten:
        handlers = {
            "__global__": self._kernel,
            "__launch_bounds__": self._launch_bounds,
            "__shared__": self._shared,
            "while": self._while,
            "for": self._for,
            "{": lambda at: self.scopes.append(self.tokens[self._statement_start(at) : at]),
            "}": lambda at: self.scopes.pop(),
        } | dict.fromkeys(_ASM, self._asm)
        for at, token in enumerate(self.tokens):
            if token in handlers:
                try:
                    handlers[token](at)
                except (IndexError, StopIteration):
                    continue  # not valid C++, which the compiler explains better
        text = "".join(gap + token for gap, token in zip(self.gaps, self.output, strict=True))
        return Rewritten(text, self.kernels, self.has_ptx)

    def _statement_start(self, at: int) -> int:
        while at and self.tokens[at - 1] not in (";", "{", "}"):
            at -= 1
        return at

    def _level(self, at: int, *ends: str) -> list[int]:
        """The positions from `at` through the first of `ends`, without what brackets enclose."""
        positions = [at]
        while self.tokens[at] not in ends:
            if self.tokens[at] in _CLOSING:
                at = self._partner(at)
            at += 1
            positions.append(at)
        return positions

    def _partner(self, opening: int) -> int:
        return self._level(opening + 1, _CLOSING.get(self.tokens[opening], ""))[-1]

    def _erase(self, first: int, last: int) -> None:
        self.output[first : last + 1] = [""] * (last + 1 - first)

    def _kernel(self, at: int) -> None:
        self.output[at] = ""
        start = self._statement_start(at)
        *head, end = self._level(start, "{", ";")
        name = next(
            self.tokens[position - 1]
            for position in head
            if self.tokens[position] == "(" and self.tokens[position - 1] not in _ATTRIBUTES
        )
        in_c = any('"C"' in tokens for tokens in [self.tokens[start:end], *self.scopes])
        if in_c and self.tokens[end] == "{":
            spaces = ["".join(scope[1:]) for scope in self.scopes if scope[:1] == ["namespace"]]
            self.kernels[name] = "::".join([*filter(None, spaces), name])

    def _launch_bounds(self, at: int) -> None:
        close = self._partner(at + 1)
        end = self._level(close + 1, "{", ";")[-1]
        if self.tokens[end] == "{":
            bounds = "".join(self.gaps[i][:1] + self.tokens[i] for i in range(at + 1, close + 1))
            self.output[end] += f" emu::launch_bounds{' '.join(bounds.split())};"
        self._erase(at, close)

    def _shared(self, at: int) -> None:
        start = self._statement_start(at)
        level = self._level(start, ";")
        dynamic = any(self.tokens[position] == "extern" for position in level)
        storage = ("extern", "static", "__shared__")
        for position in level:
            if self.tokens[position] in storage:
                self.output[position] = ""
            elif dynamic and self.tokens[position] in _ATTRIBUTES:
                self._erase(position, self._partner(position + 1))
        # C++ wants alignas before any other word of a declaration.
        first = next(p for p in level if self.tokens[p] not in (*storage, "alignas", "("))
        self.output[first] = "static " + self.output[first]
        for position, end in self._declarators(level):
            name = self.tokens[position]
            if dynamic:
                self.output[position] = f"(&{name})"
                memory = f"reinterpret_cast<decltype({name})>(emu::state.dynamic_shared)"
                self.output[end] = f" = {memory}{self.output[end]}"
            else:
                self.output[level[-1]] += (
                    f" static emu::u64 emu_owner_{name}; const emu::SharedVariable"
                    f" emu_shared_{name}(&{name}, sizeof {name}, emu_owner_{name});"
                )

    def _declarators(self, level: list[int]) -> list[tuple[int, int]]:
        """For each variable declared, the positions of its name and of the comma or semicolon."""
        found, name, angles = [], level[0], 0
        for position in level:
            token = self.tokens[position]
            angles += (token == "<") - (token == ">")
            if token.isidentifier() and token not in _ATTRIBUTES:
                name = position
            elif token == ";" or (token == "," and angles == 0):
                found.append((name, position))
        return found

    def _while(self, at: int) -> None:
        first, second = self.tokens[at + 2 : at + 4]
        # A condition that declares a variable can have nothing in front of it.
        if not (first.isidentifier() and (second.isidentifier() or first in ("auto", "const"))):
            self.output[at + 1] += "emu::turn(), "

    def _for(self, at: int) -> None:
        end_of_setup = self._level(at + 2, ";", ")")[-1]
        if self.tokens[end_of_setup : end_of_setup + 2] == [";", ";"]:
            self.output[end_of_setup] += " emu::turn()"

    def _asm(self, at: int) -> None:
        opening = self._level(at, "(")[-1]
        close = self._partner(opening)
        body = self.tokens[opening + 1 : close]
        register = _READ_REGISTER.fullmatch(body[0])
        if body[0] == '""' and body[1:2] in ([], [":"], ["::"]):
            replacement = 'asm volatile("" ::: "memory")'
        elif register and register[1] in _REGISTERS and body[1:4:2] == [":", "("]:
            target = opening + 4
            self._erase(at, target - 1)
            self._erase(self._partner(target) + 1, close)
            self.output[close] = f" = {_REGISTERS[register[1]]}"
            return
        else:
            replacement = 'emu::not_emulated("inline PTX")'
            self.has_ptx = True
        self._erase(at, close)
        self.output[at] = replacement
