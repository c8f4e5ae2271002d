"""Tells Dynamo's adapter of each graph break that Dynamo accepts, in one way on every release of torch."""

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sotdb._core import Port
from sotdb.adapters import torch_releases
from sotdb.adapters._common import Hook, kinds_of

RELEASE = torch_releases.installed()
CHAINED = "*** While handling this graph break, another graph break occurred: ***"
ABANDONS = "Encountered graph break that we cannot resume from"
RESTART = "symbolic_convert.SpeculationEntry.fail_and_restart_analysis"

# Takes the executor, the break's exception or else its message, and whether the rest of the frame runs eagerly.
Accept = Callable[[Any, BaseException | str, bool], None]


def _earlier(error: BaseException) -> BaseException | None:
    """The break that led to this one, if the release has not already joined the two."""
    return error.__cause__ if not RELEASE.chains_messages and "Unsupported" in kinds_of(error.__cause__) else None


def message_of(error: BaseException) -> str:
    """The messages of a break and of those that it led to, in that order, with CHAINED between them."""
    own, earlier = str(getattr(error, "msg", error)), _earlier(error)
    return own if earlier is None else f"{message_of(earlier)}\n{CHAINED}\n{own}"


def failure_of(error: BaseException) -> object:
    """The same object for an exception and for those that Dynamo raises in its place, which inherit its stack."""
    if not RELEASE.stacks_runtime_errors and "TorchRuntimeError" in kinds_of(error):
        return error
    earlier = _earlier(error)
    return (getattr(error, "real_stack", None) or error) if earlier is None else failure_of(earlier)


def logged_exception(exc: Any = None, user_stack: Any = None, **rest: Any) -> Any:
    """Takes the keywords of a call of the release's `break_log`. None for a break that raised nothing."""
    if RELEASE.logs_exceptions:
        return exc
    handled = sys.exception()
    return handled if user_stack is not None and getattr(handled, "real_stack", None) is user_stack else None


class Breaks(threading.local):
    def __init__(self, port: Port, accept: Accept) -> None:
        self.port, self.accept = port, accept
        self.unlogged: BaseException | None = None  # The latest exception, on a release that does not log them all.

    def hooks(self) -> Iterator[Hook]:
        yield Hook(RELEASE.break_log, self.port.hook, (self.logged,))
        if not RELEASE.logs_restarts:
            yield Hook("exc.Unsupported.__init__", self.port.hook, (self.raised,))
            yield Hook(RESTART, self.port.hook, (self.restarts,))

    def forget(self) -> None:
        """An exception keeps the program's frames alive."""
        self.unlogged = None

    def logged(self, *arguments: Any, reason: str = "", **named: Any) -> None:
        """Dynamo catches many of its own exceptions, so one counts only here, or when it ends the frame."""
        self.forget()
        executor = arguments[0] if RELEASE.logs_exceptions else self.port.innermost()
        if executor is not None and not reason.startswith("STORE_ATTR-caused"):  # `restarts` has had that one.
            self.accept(executor, logged_exception(**named) or reason, reason.startswith(ABANDONS))

    def raised(self, error: BaseException, *rest: Any, **named: Any) -> None:
        if self.port.innermost() is not None:
            self.unlogged = error

    def restarts(self, speculation: Any, *rest: Any, **named: Any) -> None:
        error, executor = self.unlogged, self.port.innermost()
        self.forget()
        if error is not None and executor is not None:
            self.accept(executor, error, speculation is executor.current_speculation)
