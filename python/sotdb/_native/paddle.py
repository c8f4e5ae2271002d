"""Takes Paddle SOT's place beneath paddle.jit.to_static, which still makes its StaticFunction.

`full_graph=True` chooses Paddle's source translator, which has no breaks. That is left alone, with its `input_spec`.
"""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from sotdb._native.options import Options, capture

Function = Callable[..., Any]
KEPT_AS = "_sotdb_captured"


def _captured(function: Function) -> Function:
    """A StaticFunction asks for its translation on every call, so the function itself keeps that."""
    attributes = vars(function) if isinstance(function, FunctionType) else {}
    # functools.wraps copies the attribute to other functions.
    if getattr(attributes.get(KEPT_AS), "__wrapped__", None) is not function:
        attributes[KEPT_AS] = capture(function, Options("paddle"))
    captured: Function = attributes[KEPT_AS]
    return captured


def replace(sot: ModuleType) -> None:
    @functools.wraps(sot.symbolic_translate)
    def translate_natively(fn: Function, **options: Any) -> Function:
        return _captured(fn)

    for module in (sot, sot.translate):
        vars(module)["symbolic_translate"] = translate_natively
