"""Keeps what zoo.moved lists working under its old name, with a DeprecationWarning.

One import hook does it, so that no stub file stands where a module used to be. An old path gives
the very module of the new path. A module with renamed contents is loaded as usual, and then given
a `__getattr__` for its old names.
"""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

from zoo.moved import ARGUMENTS, EMPTIED, MODULES, NAMES

# The first two try names such as `tasks` in every app, and a released migration may not change.
_EXCUSED = ("django.", "celery.", "leaderboard.alerts.migrations.")


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MODULES or name in EMPTIED:
            return ModuleSpec(name, _OldPathLoader(name, ""), is_package=name in EMPTIED)
        if name not in NAMES and name not in ARGUMENTS:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _OldNamesLoader(name, spec.origin)
        return spec


class _OldPathLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if new := MODULES.get(self.name):
            _warn(self.name, new)
            sys.modules[self.name] = import_module(new)
        else:
            _warn(self.name, "the paths that zoo.moved lists")
            vars(module)["__getattr__"] = partial(_find_old_name, self.name)


class _OldNamesLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_find_old_name, self.name)
        for path, renamed in ARGUMENTS.get(self.name, {}).items():
            *parents, name = path.split(".")
            owner: Any = reduce(getattr, parents, module)
            if isinstance(found := getattr(owner, name), type):
                for old, new in renamed.items():
                    setattr(found, old, _old_attribute(old, new))
                owner, name = found, "__init__"
            setattr(owner, name, _taking_old_arguments(getattr(owner, name), renamed))


def _find_old_name(module: str, name: str) -> Any:
    if (new := NAMES.get(module, {}).get(name)) is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, path = new.rpartition(":")
    _warn(name, f"{path} from {home or module}")
    return reduce(getattr, path.split("."), import_module(home or module))


def _old_attribute(old: str, new: str) -> property:
    def read(instance: object) -> Any:
        _warn(f".{old}", f".{new}")
        return getattr(instance, new)

    return property(read, lambda instance, value: setattr(instance, new, value))


def _taking_old_arguments(
    function: Callable[..., Any], renamed: Mapping[str, str]
) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for old in kwargs and renamed.keys() & kwargs:
            if renamed[old] != "self":  # then the function's own name has given the warning
                _warn(f"{old}=", f"{renamed[old]}=")
            kwargs[renamed[old]] = kwargs.pop(old)
        return function(*args, **kwargs)

    return call


def _warn(old: str, new: str) -> None:
    """At the line that used the old name."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith((__name__, "importlib")):
        frame = frame.f_back
    if frame and not (user := frame.f_globals.get("__name__", "")).startswith(_EXCUSED):
        message, place = f"{old} is deprecated; use {new}", frame.f_code.co_filename
        warnings.warn_explicit(message, DeprecationWarning, place, frame.f_lineno, user)
