"""Makes Paddle SOT's own breakpoint interface (`BM`, `add_breakpoint`, `psdb.breakpoint`) act on the debugger's."""

import builtins
import contextlib
import functools
import io
import sys
import types
from typing import Any

from sotdb._core import BM, CommandError
from sotdb.adapters._common import Reader

FORWARDED = ("addn", "clear", "up", "down", "bt", "dis", "sir", "pe")
REPLACED = ("add", "hit", "opcode", "add_event", "clear_event", "on_event")


class Breakpoints:
    """The methods that take the place of those of Paddle's breakpoint manager."""

    def __init__(self, reader: Reader) -> None:
        self.port, self.find = reader.port, reader.find
        manager = self.find("BM")
        self.events = manager.record_event
        self.step = self.find("opcode_translator.executor.opcode_executor.OpcodeExecutorBase.step").__code__
        vars(manager).update({name: getattr(BM, name) for name in FORWARDED})
        vars(manager).update({name: getattr(self, name) for name in REPLACED})
        type(manager).breakpoints = property(lambda _: self.listed())
        pause = functools.partial(self.port.pause, "Stopped by psdb.breakpoint(), outside translation.")
        self.find("psdb").builtins = types.SimpleNamespace(**vars(builtins) | {"breakpoint": pause})

    def listed(self) -> set[Any]:
        """The debugger's breakpoints on lines, as Paddle keeps them."""
        make = self.find("opcode_translator.breakpoint.Breakpoint")
        rows = (row for row in BM.breakpoints if row["line"] is not None)
        return {make(row["file"], row["line"], row["co_name"], row["offset"]) for row in rows}

    def add(self, file: str, line: int, co_name: str | None = None, offset: int | None = None) -> None:
        if self.port.innermost() is not None and sys._getframe(1).f_globals.get("__name__", "").startswith("paddle."):
            self.port.pause("Stopped by psdb.breakpoint().")  # This is how the executor carries that call out.
            return
        try:
            BM.add(file, line, co_name, offset)
        except (CommandError, TypeError) as error:
            self.port.warn(f"add_breakpoint: {error}")

    def hit(self, file: str, line: int, co_name: str | None = None, offset: int | None = None) -> bool:
        """The executor asks at each step, and would enter pdb. The debugger makes that stop itself."""
        return sys._getframe(1).f_code is not self.step and BM.hit(file, line, co_name, offset)

    def opcode(self, executor: object = None) -> str:
        """Paddle's returns the text, where the debugger's prints it."""
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            BM.opcode()
        return printed.getvalue()

    def add_event(self, event: str) -> None:
        """Names that are not among our four, such as a subclass's, stop where Paddle would."""
        try:
            BM.add_event(event)
        except CommandError as error:
            if event == "compile_function" or hasattr(self.find("utils.exceptions"), str(event)):
                self.events.append(event)
            else:
                self.port.warn(f"add_event: {error}")

    def clear_event(self, event: str | None = None) -> None:
        self.events.clear()
        BM.clear_event()

    def on_event(self, event: str) -> None:
        classes = getattr(getattr(self.find("utils.exceptions"), event, None), "__mro__", ()) if self.events else ()
        if event in self.events or any(kind.__name__ in self.events for kind in classes):
            self.port.pause(f"Stopped by Paddle's event {event}.")
