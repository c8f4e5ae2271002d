"""Makes a call on trial under sotdb's own translator.

The tracer of a trial sees only CPython's frames. So the executor tells a `Supervisor` of its own writes and of each
call that it makes natively (vm/supervisor.h), and the tracer is on only beneath those calls.
"""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

from sotdb._core import call_traced
from sotdb._debugger.attributes import class_member
from sotdb._retry import trial
from sotdb._trial.dispatch import CALLED_IN_PLACE

STORES = ("__setitem__", "setdefault")


class Supervisor:
    def __init__(self) -> None:
        self.tracer = trial.RetryTracer()
        self.journal = self.tracer.journal
        self.claim = self.journal.made.add
        self.older: dict[int, Any] = {}  # What the collector's youngest generation had as the trial began.

    def claim_iterators(self, operands: tuple[Any, ...]) -> None:
        """An iterator that the executor has made is the trial's to use up. The collector is off during a trial, so all
        that is new is in its youngest generation. An iterator of a range is not there, and holds nothing.
        """
        for operand in operands:
            if class_member(type(operand), "__next__") is not None and id(operand) not in self.journal.made:
                is_young = any(each is operand for each in gc.get_objects(0)) and id(operand) not in self.older
                if is_young or type(operand) is type(iter(range(0))):
                    self.journal.made.add(id(operand))

    def prepare_call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Callable[[], Any]:
        """What to call, with no arguments, in place of a native call."""
        self.tracer.dispatcher.is_paused = False  # As it is beneath a generator that the executor runs.
        self.claim_iterators(arguments)
        if id(function) not in CALLED_IN_PLACE:
            function, arguments = self.tracer.dispatcher.call, (function, *arguments)
        return functools.partial(call_traced, self.tracer, functools.partial(function, *arguments, **keywords))

    def will_write(self, target: Any, method: Any, /, *arguments: Any, **keywords: Any) -> None:
        """`method` is about to be called with the arguments, to change `target`."""
        if method.__name__ in ("__set__", "__delete__"):
            self.journal.save_through(arguments[0], target)
        elif type(target) is dict and method.__name__ in STORES:
            self.journal.save_item(target, arguments[1])
        elif type(target).__module__ != "_contextvars":  # The trial has a context of its own.
            self.journal.writable(target)


def retry(call: Callable[[Supervisor], object]) -> object:
    """`call` makes the stopped call again, under the supervisor that it is given. The result is as trial.run()'s."""
    supervisor = Supervisor()

    def untraced() -> None:
        supervisor.older = {id(each): each for each in gc.get_objects(0)}
        sys.settrace(None)  # The attempt puts the program's own trace function back.
        call(supervisor)

    return trial.run(supervisor.tracer, lambda attempt: attempt(untraced))
