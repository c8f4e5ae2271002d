"""Which frames Dynamo compiles alone, and after which breaks it can resume."""

import contextlib
import dis
import functools
import inspect
import types
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo import trace_rules
from torch._dynamo.variables.torch import supported_ctx_manager_classes

from sotdb._core import ForecastFrame
from sotdb._forecast.dynamo import reasons
from sotdb._forecast.dynamo.tensors import is_array, is_in_operation
from sotdb._forecast.forecast import Event
from sotdb._forecast.table import Break, Site
from sotdb.adapters import dynamo_words

DEEPEST_CONTAINER = 4

# Dynamo can resume after these instructions, and after any branch.
RESUMABLE = ("CALL", "POP_JUMP", "JUMP_IF", "TO_BOOL", "BINARY_SUBSCR", "BINARY_OP", "STORE_SUBSCR", "STORE_ATTR")


@functools.lru_cache(maxsize=4096)
def _is_in_skipped_file(file: str, function: str) -> bool:
    return bool(trace_rules.lookup_inner(None, function, file, False).__name__ == "SkipFunctionVariable")


def _holds_tensor(value: Any, depth: int = 0) -> bool:
    kind: Any = type(value)
    if kind is dict or kind is list or issubclass(kind, tuple):
        items = value.values() if kind is dict else tuple.__iter__(value) if kind is not list else value
        return depth < DEEPEST_CONTAINER and any(_holds_tensor(item, depth + 1) for item in items)
    return is_array(value) or issubclass(kind, torch.nn.Module)


def _is_array_module(value: object) -> bool:
    name = value.__name__ if type(value) is types.ModuleType else ""
    return name in ("torch", "numpy") or name.startswith("torch.")


def compiles_alone(frame: ForecastFrame) -> bool:
    code = frame.code
    if code.co_flags & inspect.CO_GENERATOR or code.co_name == "__setattr__":
        return False
    if _is_in_skipped_file(code.co_filename, code.co_name) and not code.co_filename.endswith(
        "_dynamo/external_utils.py"
    ):
        return False
    namespace = frame.function.__globals__
    return any(map(_holds_tensor, frame.locals().values())) or any(
        _is_array_module(namespace.get(name)) for name in code.co_names
    )


def generators_from(frame: ForecastFrame | None) -> Iterator[ForecastFrame]:
    """Those among a frame and the callers that it is inlined in. Dynamo cannot hand on one that it has begun to run."""
    while frame is not None and not frame.is_root:
        if frame.code.co_flags & inspect.CO_GENERATOR:
            yield frame
        frame = frame.caller


def uninitialized_module(frame: ForecastFrame) -> dict[str, Any] | None:
    """The place at which Dynamo gives up a module's `__init__`, if it has to compile that alone."""
    code = frame.code
    if code.co_name != "__init__" or not isinstance(frame.locals().get("self"), torch.nn.Module):
        return None
    lines = (each.positions.lineno for each in dis.get_instructions(code) if each.positions and each.argval == "super")
    return {"file": code.co_filename, "line": next(lines, code.co_firstlineno), "function": code.co_name}


def _managers(frame: ForecastFrame) -> list[Any]:
    """Those of the frame's `with` statements in progress. Since Python 3.14, `self` follows its method on the stack."""
    stack = frame.stack()
    exits = (
        place for place, value in enumerate(stack) if callable(value) and getattr(value, "__name__", "") == "__exit__"
    )
    return [getattr(stack[place], "__self__", None) or stack[place + 1] for place in exits]


def _can_restore(manager: Any) -> bool:
    """Whether Dynamo has a model of a context manager, with which it enters it again in the next graph."""
    kind = type(manager)
    if kind is contextlib._GeneratorContextManager:
        return str(manager.gen.gi_code.co_name) == "sdpa_kernel"
    is_torch = kind in supported_ctx_manager_classes or kind.__module__.startswith(("torch._dynamo", "torch.cuda"))
    return (
        is_torch
        or kind in (contextlib.nullcontext, warnings.catch_warnings)
        or issubclass(kind, torch.overrides.TorchFunctionMode)
    )


def giving_up(frame: ForecastFrame, found: Break) -> Event | None:
    if found.skips_frame or frame.code.co_varnames[:1] == (".0",):
        return dynamo_words.frame_skipped()
    can_restore = all(map(_can_restore, _managers(frame)))
    if not can_restore or frame.is_in_try or not frame.coming(1)[0].startswith(RESUMABLE):
        return dynamo_words.frame_abandoned() if frame.settled_operations > 1 else dynamo_words.frame_skipped()
    return dynamo_words.frame_skipped("graph break in loop") if frame.is_in_loop else None


def enter(site: Site) -> Break | None:
    """Dynamo enters a context manager that is written in Python, or that it has a model of."""
    manager = site.arguments[0]
    if (
        is_in_operation(site)
        or isinstance(getattr(type(manager), "__enter__", None), types.FunctionType)
        or _can_restore(manager)
    ):
        return None
    detail = f"Dynamo does not know how to enter a `{type(manager).__name__}` context manager."
    return reasons.broken(reasons.CONTEXT_MANAGER, detail)
