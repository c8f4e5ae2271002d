"""Teaches the frameworks' translators the functions of `sotdb.psdb`, whether or not the debugger is attached."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from sotdb import _core, _imports, psdb

# translator's module: the module here that teaches it
TEACHERS = {"torch._dynamo": "sotdb._psdb.dynamo", "paddle.jit.sot": "sotdb._psdb.paddle"}

DEFERRED = psdb.print, psdb.assert_true  # The generated code calls these, after the graph.
FUNCTIONS = *DEFERRED, psdb.breakgraph, psdb.breakpoint, psdb.fallback, psdb.in_sot


class Attached(BaseException):
    """Ends a translation that the debugger has not followed from its start, so that it can begin again."""


def _teach(name: str, translator: ModuleType) -> None:
    """A release that lacks a part must still import. Its translator then breaks at psdb's calls, as at any other."""
    with contextlib.suppress(AttributeError, ImportError):
        importlib.import_module(name).teach()


@functools.cache
def install() -> None:
    for translator, teacher in TEACHERS.items():
        _imports.when_imported(translator, functools.partial(_teach, teacher))


def make_restartable(owner: Any, name: str) -> None:
    """Wraps the function that translates one frame. The adapter's hook goes around this, and so sees the second try."""
    translate = getattr(owner, name)

    @functools.wraps(translate)
    def restartable(*arguments: Any, **keywords: Any) -> Any:
        try:
            return translate(*arguments, **keywords)
        except Attached:
            pass
        again: Callable[..., Any] = getattr(owner, name)
        return again(*arguments, **keywords)

    if not _core.is_attached():
        setattr(owner, name, restartable)


def stop(translator: str) -> None:
    """Carries out `psdb.breakpoint()` in the middle of a translation."""
    was_attached = _core.is_attached()
    _core.attach()
    from sotdb.adapters._common import readers  # Only a program that is debugged pays for the adapters.

    if translator not in readers:
        return
    port = readers[translator].port
    if port.root() is None and not was_attached:
        raise Attached
    port.pause("Stopped by psdb.breakpoint().")
