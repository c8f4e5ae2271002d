"""Takes Dynamo's place beneath torch.compile, which still checks its arguments and makes its OptimizedModule."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType, FunctionType, ModuleType
from typing import Any

import torch
from torch._dynamo import eval_frame

from sotdb._forecast import table_for
from sotdb._native import torch_controls
from sotdb._native.options import Options, capture
from sotdb._prelude.compiled import new_compile_wrapper

Function = Callable[..., Any]

# The modules through which a program's own request reaches `optimize`.
ENTRANCES = ("torch", "torch.compiler", "torch.nn.modules.module")


def _is_asked_by_torch(frame: FrameType | None) -> bool:
    """Whether torch compiles for itself, as torch.cond does. It then needs the graph that only Dynamo makes."""
    while frame is not None and frame.f_globals.get("__name__") in ENTRANCES:
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("torch.")


def _is_being_traced() -> bool:
    """Whether one of torch's other tracers is running. Torch's own wrapper knows what each allows."""
    return bool(
        torch.compiler.is_exporting()
        or torch._guards.TracingContext.try_get()
        or torch.fx._symbolic_trace.is_fx_symbolic_tracing()
        or torch.jit.is_tracing()
    )


def _plain_backend(backend: Any) -> Any:
    """The backend as the program gave it, unless torch's wrapper adds a mode or options to it."""
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        return backend if backend.config else "inductor"
    if isinstance(backend, torch._TorchCompileWrapper) and not backend.kwargs:
        is_named = backend.compiler_name in torch.compiler.list_backends(())
        is_registered = is_named and torch._dynamo.lookup_backend(backend.compiler_name) is backend.compiler_fn
        return backend.compiler_name if is_registered else backend.compiler_fn
    return backend


class Versions:
    """The two ways in which one compiled function can run."""

    def __init__(self, uncompiled: Function, captured: Function) -> None:
        self.uncompiled, self.captured = uncompiled, captured
        self.has_been_delayed = self.has_been_compiled = False
        self.constants: dict[object, Any] = {}

    def choose(self) -> Function:
        """The one for a call that is about to begin."""
        stance = eval_frame._stance.stance
        if stance == "force_eager" or _is_being_traced():
            return self.uncompiled
        if stance == "eager_on_recompile" and not self.has_been_compiled:
            return self.uncompiled
        if stance == "eager_then_compile" and not (self.has_been_delayed or self.has_been_compiled):
            self.has_been_delayed = True
            return self.uncompiled
        self.has_been_compiled = True
        torch_controls.constants.begin_call(self.constants)
        return self.captured


class NativeContext(eval_frame.OptimizeContext):  # type: ignore[misc]
    """What `torch._dynamo.optimize` gives, and an OptimizedModule keeps as `dynamo_ctx`.

    Its base class has no callback for frames. It wraps modules and classes, and picks the function that Dynamo would
    start from, so the executor has the frames that Dynamo would have.
    """

    def __init__(self, options: Options) -> None:
        super().__init__(None, contextlib.nullcontext)
        self.options = options

    def __reduce__(self) -> Any:
        return NativeContext, (self.options,)

    def __call__(self, fn: Any) -> Any:
        uncompiled = super().__call__(fn)
        if not isinstance(uncompiled, FunctionType):
            return uncompiled
        function = vars(uncompiled)["_torchdynamo_orig_callable"]
        table_for(self.options.translator)  # The rules are loaded now, as Dynamo is, and not inside the first call.
        captured = capture(function, self.options, _plain_backend(self.options.backend))
        wrapper = functools.update_wrapper(
            new_compile_wrapper(function, Versions(uncompiled, captured).choose), uncompiled
        )
        vars(wrapper).update(__wrapped__=function, _torchdynamo_wrapper_id=id(wrapper))
        return wrapper


def replace(dynamo: ModuleType) -> None:
    optimize = dynamo.optimize
    signature = inspect.signature(eval_frame._optimize)

    @functools.wraps(optimize)
    def optimize_natively(*arguments: Any, **keywords: Any) -> Any:
        if _is_asked_by_torch(sys._getframe(1)):
            return optimize(*arguments, **keywords)
        given = signature.bind(None, *arguments, **keywords).arguments
        # Torch decides whether compiling is turned off. Its "eager" backend spares the import of Inductor.
        context = optimize("eager", disable=given.get("disable", False))
        if not isinstance(context, eval_frame.OptimizeContext):
            return context
        backend = given.get("backend", "inductor")
        dynamo.lookup_backend(backend)
        kept = ("dynamic", "error_on_graph_break", "recompile_limit", "isolate_recompiles")
        named = {name: given[name] for name in kept if name in given}
        return NativeContext(Options("dynamo", bool(given.get("nopython")), backend=backend, **named))

    vars(dynamo)["optimize"] = optimize_natively
    torch_controls.install(dynamo)
