"""`--native`: sotdb's translator takes the place of the frameworks' own.

Only the translator is replaced. The objects around it stay the framework's, such as torch's OptimizedModule and
Paddle's StaticFunction, and so do the marks and settings that its controls leave. They are read in place:

    disable                 `_torchdynamo_disable` on the wrapper
    a compiled function     `_torchdynamo_inline` on the wrapper, whose own frame is hidden
    assume_constant_result  `_dynamo_marked_constant` on the function
    allow_in_graph          torch._dynamo.trace_rules
    mark_dynamic            `_dynamo_dynamic_indices` on the tensor
    error_on_graph_break    torch._dynamo.utils._get_error_on_graph_break()
    the stance              torch._dynamo.eval_frame._stance
"""

import functools
import importlib
from types import ModuleType

from sotdb._imports import when_imported

# translator's module: the module here that replaces it
REPLACEMENTS = {"torch._dynamo": "sotdb._native.torch", "paddle.jit.sot": "sotdb._native.paddle"}


def _replace(replacement: str, translator: ModuleType) -> None:
    importlib.import_module(replacement).replace(translator)


def install() -> None:
    for translator, replacement in REPLACEMENTS.items():
        when_imported(translator, functools.partial(_replace, replacement))
