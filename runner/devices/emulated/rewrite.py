"""Turns preprocessed CUDA into C++, for the few constructs that no macro can express."""

import re

from runner.devices.emulated.tokens import Tokens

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


class Rewritten(Tokens):
    def __init__(self, preprocessed: str, *, has_host_code: bool = False) -> None:
        super().__init__(preprocessed)
        self.has_host_code = has_host_code
        # The kernels declared extern "C", which alone are found by plain name, to their C++ names.
        self.kernels: dict[str, str] = {}
        self.has_ptx = False
        # For each open brace, the tokens that lead up to it.
        self.scopes: list[list[str]] = []
        handlers = {
            "__global__": self._kernel,
            "__launch_bounds__": self._launch_bounds,
            "__shared__": self._shared,
            "<": self._launch,
            "while": self._while,
            "for": self._for,
            "{": lambda at: self.scopes.append(self.tokens[self.statement_start(at) : at]),
            "}": lambda at: self.scopes.pop(),
        } | dict.fromkeys(_ASM, self._asm)
        for at, token in enumerate(self.tokens):
            if token in handlers:
                try:
                    handlers[token](at)
                except (IndexError, StopIteration):
                    continue  # not valid C++, which the compiler explains better

    def _kernel(self, at: int) -> None:
        self.output[at] = ""
        start = self.statement_start(at)
        *head, end = self.level(start, "{", ";")
        opening = next(
            p for p in head if self.tokens[p] == "(" and self.tokens[p - 1] not in _ATTRIBUTES
        )
        name = self.tokens[opening - 1]
        if name == ">":  # a specialization
            name = self.tokens[self.tokens.index("<", at) - 1]
        if self.has_host_code and self.tokens[end] == "{":
            # See emu::pend.
            closure = f'{{ emu::pend("{name}", __PRETTY_FUNCTION__,'
            self.output[end] = f"{closure} [=]() mutable {self.output[end]}"
            self.output[self.partner(end)] += "); }"
        in_c = any('"C"' in tokens for tokens in [self.tokens[start:end], *self.scopes])
        if in_c and self.tokens[end] == "{":
            spaces = ["".join(scope[1:]) for scope in self.scopes if scope[:1] == ["namespace"]]
            self.kernels[name] = "::".join([*filter(None, spaces), name])

    def _launch(self, at: int) -> None:
        """The brackets may have spaces between them, as some editors write them."""
        is_launch = self.tokens[at : at + 3] == ["<"] * 3 and self.tokens[at - 1] != "operator"
        if not (self.has_host_code and is_launch):
            return
        level = self.level(at + 3, ";", "}")
        end = next(p for p in level if self.tokens[p : p + 4] == [">", ">", ">", "("])
        self.output[self.partner(end + 3)] += f", emu::launch({self.cut(at + 3, end - 1)})"
        self.erase(at, end + 2)

    def _launch_bounds(self, at: int) -> None:
        close = self.partner(at + 1)
        end = self.level(close + 1, "{", ";")[-1]
        if self.tokens[end] == "{":
            self.output[end] += f" emu::launch_bounds{self.cut(at + 1, close)};"
        self.erase(at, close)

    def _shared(self, at: int) -> None:
        start = self.statement_start(at)
        level = self.level(start, ";")
        dynamic = any(self.tokens[position] == "extern" for position in level)
        storage = ("extern", "static", "__shared__")
        for position in level:
            if self.tokens[position] in storage:
                self.output[position] = ""
            elif dynamic and self.tokens[position] in _ATTRIBUTES:
                self.erase(position, self.partner(position + 1))
        # C++ wants alignas before any other word of a declaration.
        first = next(p for p in level if self.tokens[p] not in (*storage, "alignas", "("))
        self.output[first] = "static " + self.output[first]
        for position, end in self._declarators(level):
            name = self.tokens[position]
            if dynamic:
                self.output[position] = f"(&{name})"
                memory = f'reinterpret_cast<decltype({name})>(emu::dynamic_shared("{name}"))'
                self.output[end] = f" = {memory}{self.output[end]}"
            elif name != "union":
                # The declaration is left only to give the type.
                self.output[position], room = f"emu_type_{name}", f"emu_room_{name}"
                self.output[level[-1]] += (
                    f" static emu::WithMargins<decltype(emu_type_{name})> {room};"
                    f" static auto& {name} = {room}.value; const emu::SharedVariable"
                    f' emu_shared_{name}(&{name}, sizeof {name}, {room}.claimed_by, "{name}");'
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
        first, second = self.tokens[at + 2], self.tokens[at + 3]
        # A condition that declares a variable can have nothing in front of it.
        if not (first.isidentifier() and (second.isidentifier() or first in ("auto", "const"))):
            self.output[at + 1] += "emu::turn(), "

    def _for(self, at: int) -> None:
        end_of_setup = self.level(at + 2, ";", ")")[-1]
        if self.tokens[end_of_setup : end_of_setup + 2] == [";", ";"]:
            self.output[end_of_setup] += " emu::turn()"

    def _asm(self, at: int) -> None:
        opening = self.level(at, "(")[-1]
        close = self.partner(opening)
        body = self.tokens[opening + 1 : close]
        register = _READ_REGISTER.fullmatch(body[0])
        if body[0] == '""' and body[1:2] in ([], [":"], ["::"]):
            replacement = 'asm volatile("" ::: "memory")'
        elif register and register[1] in _REGISTERS and body[1:4:2] == [":", "("]:
            target = opening + 4
            self.erase(at, target - 1)
            self.erase(self.partner(target) + 1, close)
            self.output[close] = f" = {_REGISTERS[register[1]]}"
            return
        else:
            replacement = 'emu::not_emulated("inline PTX")'
            self.has_ptx = True
        self.erase(at, close)
        self.output[at] = replacement
