"""What a retry needs under both frameworks. The stop is in the middle of a translation, and the retry nests another."""

import contextlib
import functools
import importlib
import sys
import threading
import traceback
from collections.abc import Callable
from types import CellType, FrameType, FunctionType
from typing import Any

from sotdb._core import CommandError

CONTAINERS = (dict, list, set)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


class Aside(contextlib.ExitStack):
    """Changes a translator's state for the length of a `with` statement."""

    def keep(self, container: Any) -> Any:
        self.callback(_refill, container, next(base(container) for base in CONTAINERS if isinstance(container, base)))
        return container

    def empty(self, container: Any) -> None:
        self.keep(container).clear()

    def keep_object(self, owner: Any, met: set[int] | None = None) -> None:
        """Keeps the attributes, the containers among them, and likewise the parts that the owner's package defines."""
        met = {id(owner), *(met or ())}
        package = type(owner).__module__.rpartition(".")[0]
        for value in list(self.keep(vars(owner)).values()):
            if isinstance(value, CONTAINERS):
                self.keep(value)
            is_part = isinstance(value, threading.local) or (package and type(value).__module__.startswith(package))
            if is_part and hasattr(value, "__dict__") and id(value) not in met:
                self.keep_object(value, met)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def replace_here(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        """Replaces a function for this thread alone. The replacement is given the original as its first argument."""
        original, thread = getattr(owner, name), threading.get_ident()

        def chosen(*arguments: Any, **keywords: Any) -> Any:
            function = functools.partial(replacement, original) if threading.get_ident() == thread else original
            return function(*arguments, **keywords)

        self.replace(owner, name, chosen)


def outermost_call(reader: Any) -> FrameType:
    """The framework's frame that has the stopped call's `fn`, `args` and `kwargs`."""
    frames = [
        each for each, _ in traceback.walk_stack(sys._getframe()) if id(each.f_code) in reader.recompiles.entry_points
    ]
    if not frames:
        raise CommandError("this translation belongs to no call of a compiled function")
    return frames[-1]


def call_again(frame: FrameType) -> Callable[[], Any]:
    """The call that made the frame of a closure whose parameters are `*args` and `**kwargs`."""
    variables, code = frame.f_locals, frame.f_code
    cells = tuple(CellType(variables[name]) if name in variables else CellType() for name in code.co_freevars)
    function = FunctionType(code, frame.f_globals, closure=cells)
    return functools.partial(function, *variables["args"], **variables["kwargs"])


def _support(reader: Any) -> Any:
    return importlib.import_module(f"sotdb._retry.{reader.name}")


def outside(reader: Any, function: Callable[[], Any]) -> Any:
    """Calls a function with the adapter's translation set aside, and the framework as the program had it."""
    with Aside() as aside:
        aside.keep_object(reader)
        for entries in list(reader.recompiles.entries.values()):
            aside.keep(entries)
        _support(reader).leave_translation(aside, reader)
        return function()


def retry(reader: Any, call_untraced: Callable[..., Any]) -> object:
    """Translates the stopped call again. The result is as trial.run()'s."""
    frame = outermost_call(reader)

    def work() -> object:
        with Aside() as aside:
            return _support(reader).retry(aside, reader, frame, call_untraced)

    return outside(reader, work)


def forget(reader: Any) -> None:
    """Has the framework drop its graphs, which may have old code in them, when no call is using them."""
    calls, drop_graphs = reader.recompiles, _support(reader).forget

    def call_begins(frame: FrameType) -> None:
        type(calls).call_begins(calls, frame)
        if calls.is_outermost():
            del calls.call_begins
            drop_graphs()

    calls.call_begins = call_begins
