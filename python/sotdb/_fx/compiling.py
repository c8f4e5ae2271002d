"""Hands a graph to a torch.compile backend, with no Dynamo around it."""

import functools
import threading
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import torch._functorch.config
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from sotdb._debugger import arrays
from sotdb._fx.tracing import Function
from sotdb.adapters import torch_releases

# Tracing patches torch's classes for the whole process.
compiling = threading.RLock()


def compiler_of(backend: str | Function) -> Function:
    try:
        compiler: Function = torch._dynamo.lookup_backend(backend)
    except torch._dynamo.exc.InvalidBackend:
        known = ", ".join(sorted({"aot_eager", "eager", *torch.compiler.list_backends()}))
        raise ValueError(f"unknown backend {backend!r}; the usual ones are {known}") from None
    return compiler


def _compiling_backward() -> Any:
    """A context in which the backward graph is compiled with the forward one, while a failure can still be caught."""
    if torch_releases.installed().has_backward_setting:
        return torch._functorch.config.patch(force_non_lazy_backward_lowering=True)
    from torch._functorch import aot_autograd  # This module may load while Inductor, which that needs, is loading.

    prepare = functools.partial(aot_autograd.prepare_aot_module_simplified, force_non_lazy_backward_lowering=True)
    return mock.patch.object(aot_autograd, "prepare_aot_module_simplified", prepare)


def compile_graph(
    backend: str | Function, module: torch.fx.GraphModule, inputs: Sequence[Any], mode: FakeTensorMode | None = None
) -> Function:
    """`mode` is that of the inputs, if they are fake."""
    settings = torch._functorch.config.patch(donated_buffer=False)  # The backward graph may be run more than once.
    context = torch._guards.TracingContext(mode or FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True))
    with compiling, settings, _compiling_backward(), torch._guards.tracing(context):
        restore_random_state = arrays.save_random_state()
        try:
            compiled: Function = compiler_of(backend)(module, list(inputs))
        finally:
            restore_random_state()
    if not callable(compiled):
        raise TypeError(f"the backend returned {type(compiled).__name__}, which is not callable")
    # Calling the module itself would print a traceback for an error that the program may be about to catch.
    return compiled.forward if isinstance(compiled, torch.fx.GraphModule) else compiled
