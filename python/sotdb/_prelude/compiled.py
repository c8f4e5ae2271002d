"""The function that torch.compile gives under `--native`. It is here so that its frame is hidden."""

from __future__ import annotations

from typing import Any

from sotdb._core import psdb_in_sot
from sotdb._prelude.base import BUILTINS, Function

globals()["__builtins__"] = BUILTINS


def new_compile_wrapper(function: Function, choose: Function) -> Function:
    """Inside another compiled function, `function` is inlined like any other, as Dynamo does."""

    def compile_wrapper(*arguments: Any, **keywords: Any) -> Any:
        return (function if psdb_in_sot() else choose())(*arguments, **keywords)

    return compile_wrapper
