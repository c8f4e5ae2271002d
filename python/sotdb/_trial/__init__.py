"""Trial runs: runs code on the program's real objects, and then undoes what it did.

An expression that is typed at a stop may call anything, yet looking must not change the program. Copying all that it
could reach would cost too much, and forbidding calls would forbid `model(x)`. So the code really runs, and each change
that it is about to make is entered in a journal, which is played backwards at the end.

There are three kinds of object. One that the trial made is free to change. One of the program's is saved before it
changes, and put back at the end. What cannot be put back, such as an iterator, is never touched: the trial works on a
*substitute*, which takes its place wherever the code meets it.

CPython runs the code, under a tracer that sees the operands of each instruction that could write, so every write that
Python code makes is seen. A native function is called only if a table says what it writes; any other ends the trial,
before the call, with the reason.

    bytecode    which instructions to watch, and where their operands are
    tracer      watches them, and sends each call that is not of Python code to the dispatcher
    dispatch    takes a callable apart, down to Python code or a `call` of a native function
    natives     the rules for the standard library
    libraries   the rules for NumPy, PyTorch and Paddle
    journal     what the trial owns, and how to undo the rest
"""

import contextlib
import contextvars
import functools
import gc
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from sotdb._core import CommandError, call_traced, finalize
from sotdb._libraries import LIBRARIES
from sotdb._trial.journal import Journal, Refusal
from sotdb._trial.tracer import Tracer

_threads: list[int] = []  # Those that are in a trial, once for each.


def is_running() -> bool:
    """Whether this thread is in a trial."""
    return threading.get_ident() in _threads


def _hold_back_side_effects(journal: Journal) -> None:
    """Stops the collector and warnings for the trial.

    A finalizer is the program's, and must not be undone. A warning that was shown once would not be shown again.
    """
    if gc.isenabled():
        gc.disable()
        journal.on_undo(gc.enable)
    filters: Any = warnings.filters  # catch_warnings() would make the program repeat what it has already shown.
    ignore = ("ignore", None, Warning, None, 0)
    filters.insert(0, ignore)
    journal.on_undo(filters.remove, ignore)
    for library in LIBRARIES.values():
        if library.begin_trial:
            library.begin_trial(journal)


@contextlib.contextmanager
def begin(tracer: Tracer) -> Iterator[Callable[[Callable[[], Any]], Any]]:
    """Gives a function that makes a call on trial. The block sees what such calls did, which its end undoes.

    Raises CommandError if a call was refused.
    """
    journal, context = tracer.journal, contextvars.copy_context()

    def attempt(function: Callable[[], Any]) -> Any:
        result = sys.call_tracing(context.run, (call_traced, tracer, function))
        if journal.refusal is not None:  # The code on trial has caught the refusal.
            raise Refusal
        return result

    try:
        _threads.append(threading.get_ident())
        journal.on_undo(_threads.remove, threading.get_ident())
        _hold_back_side_effects(journal)
        yield attempt
    except (Exception, SystemExit, Refusal):
        if journal.refusal is None:
            raise
    finally:
        for mortal in journal.mortals:  # A finalizer runs only once, so it runs now, while it can be undone.
            with contextlib.suppress(Refusal):
                attempt(functools.partial(finalize, mortal()))
        journal.undo()
    if journal.refusal is not None:
        raise CommandError(journal.refusal)


def run(function: Callable[[], Any]) -> Any:
    """The result of a call that leaves no effect. Raises what the call raises, or CommandError if it is refused."""
    journal = Journal()
    with begin(Tracer(journal)) as attempt:
        return journal.keep(attempt(function))
