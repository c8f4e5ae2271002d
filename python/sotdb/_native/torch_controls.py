"""Keeps the meaning of those of torch's controls that change what a program computes. The forecast has the others."""

import collections
import functools
import threading
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import torch

from sotdb._core import skip_callee, substitute
from sotdb._imports import when_imported
from sotdb._prelude.libraries import call_while_compiling

Function = Callable[..., Any]
PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device)


class Constants(threading.local):
    """What the functions marked with `assume_constant_result` have given beneath the compiled call in progress.

    Dynamo makes each such call as it traces, and never again. A call is known by its arguments, and by how many like it
    have come before in the compiled call.
    """

    def __init__(self) -> None:
        self.begin_call({})

    def begin_call(self, results: dict[object, Any]) -> None:
        """`results` belongs to the compiled function, and lasts from call to call."""
        self.results, self.counts = results, collections.Counter[object]()


constants = Constants()


def _as_guarded(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape
    if type(value) in (tuple, list):
        return tuple(map(_as_guarded, value))
    return (type(value), value) if type(value) in PLAIN else id(value)


def constant_result(function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    call = function.__code__, _as_guarded([*arguments, *keywords.items()])
    constants.counts[call] += 1
    results, key = constants.results, (call, constants.counts[call])
    if key not in results:
        results[key] = function(*arguments, **keywords)
    return results[key]


def _keeping_results(assume_constant_result: Function) -> Function:
    @functools.wraps(assume_constant_result)
    def mark(fn: Function) -> Any:
        if isinstance(fn, FunctionType):
            substitute(fn.__code__, constant_result)
        return assume_constant_result(fn)

    return mark


def compiled_attention(function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    """flex_attention warns that it is slow, unless it is being compiled."""
    return call_while_compiling(torch.compiler, function, *arguments, **keywords)


def _substitute_attention(module: ModuleType) -> None:
    substitute(module.flex_attention.__code__, compiled_attention)


def install(dynamo: ModuleType) -> None:
    substitute(dynamo.disable(lambda: None).__code__, None)
    skip_callee(dynamo.disable(lambda: None, recursive=False).__code__)
    vars(dynamo)["assume_constant_result"] = _keeping_results(dynamo.assume_constant_result)
    when_imported("torch.nn.attention.flex_attention", _substitute_attention)
