"""`--native`: sotdb's translator takes the place of the frameworks' own."""

import functools
from types import ModuleType
from typing import Any

from sotdb._core import capture_as_compiler
from sotdb._imports import when_imported


def install() -> None:
    when_imported("torch", _replace_torch_compile)
    when_imported("paddle", _replace_paddle_to_static)


def _replace_torch_compile(torch: ModuleType) -> None:
    """Replaces torch.compile, and so also nn.Module.compile, which calls it."""
    base: Any = torch.nn.Module

    class CompiledModule(base):  # type: ignore[misc]
        """Like torch's own wrapper: the original is `_orig_mod`, and its attributes show through."""

        def __init__(self, module: Any, fullgraph: bool, backend: Any) -> None:
            super().__init__()
            self._modules["_orig_mod"] = module
            self.__dict__.update(_fullgraph=fullgraph, forward=capture_as_compiler(module, fullgraph, backend))
            del self.__dict__["training"]

        def __getattr__(self, name: str) -> Any:
            original = vars(self)["_modules"]["_orig_mod"]
            return original if name == "_orig_mod" else getattr(original, name)

        def __setattr__(self, name: str, value: Any) -> None:
            if "_fullgraph" in vars(self):
                setattr(self._orig_mod, name, value)
            else:
                super().__setattr__(name, value)

        def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
            return functools.partial(torch.compile, fullgraph=self._fullgraph), (self._orig_mod,)

    @functools.wraps(torch.compile)
    def compile_natively(model: Any = None, *, fullgraph: bool = False, disable: bool = False, **options: Any) -> Any:
        backend = options.get("backend") or "inductor"
        if model is None:
            return functools.partial(compile_natively, fullgraph=fullgraph, disable=disable, backend=backend)
        if disable or isinstance(model, CompiledModule):
            return model
        if isinstance(model, type) and issubclass(model, base):
            type.__setattr__(model, "__call__", capture_as_compiler(model.__call__, fullgraph, backend))
            return model
        return (CompiledModule if isinstance(model, base) else capture_as_compiler)(model, fullgraph, backend)

    vars(torch)["compile"] = compile_natively


def _replace_paddle_to_static(paddle: ModuleType) -> None:
    """Paddle's `full_graph` chooses its source translator, which allows branches; it does not forbid breaks."""

    @functools.wraps(paddle.jit.to_static)
    def to_static_natively(function: Any = None, *specifications: Any, **options: Any) -> Any:
        if function is None:
            return to_static_natively
        if isinstance(function, paddle.nn.Layer):
            function.forward = capture_as_compiler(function.forward, False)
            return function
        return capture_as_compiler(function, False)

    paddle.jit.to_static = to_static_natively
