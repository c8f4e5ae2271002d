"""What the frameworks make of a function when they compile it, and how to empty their caches."""

import inspect
import sys
from types import MethodType
from typing import Any

from sotdb import _core
from sotdb.adapters._common import readers

# translator's module: the attributes that lead from what it made to the function, on that or on a model's `forward`
WRAPPERS = {
    "torch._dynamo": ("_torchdynamo_orig_callable", "_compiled_call_impl"),
    "paddle.jit.sot": ("_dygraph_function",),
}


def _wrapped(made: Any, translator: str) -> Any:
    framework = translator.partition(".")[0]  # Paddle imports its translator only at the first call.
    if framework not in sys.modules or inspect.getattr_static(made, "_torchdynamo_disable", False):
        return None
    return next(filter(None, (inspect.getattr_static(made, name, None) for name in WRAPPERS[translator])), None)


def translator_of(made: Any) -> str | None:
    """The module of the translator that a function or a model has been handed to, if any."""
    parts = made.__func__ if type(made) is MethodType else made, inspect.getattr_static(made, "forward", None)
    return next((name for name in WRAPPERS for part in parts if _wrapped(part, name) is not None), None)


def original(made: Any) -> Any:
    """The function that a framework was given, or else `made` itself."""
    return next((original(inner) for name in WRAPPERS if (inner := _wrapped(made, name)) is not None), made)


def drop_graphs(*translators: str) -> None:
    """Makes these translators, or else all, translate each function anew."""
    _core.reset()
    _core.load_adapters()
    for name in translators or WRAPPERS:
        if name in readers:
            readers[name].reset()
