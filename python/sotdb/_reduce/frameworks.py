"""What a script may import, and for each translator, how a compiled call is met in the program and made in a script."""

import functools
import sys
from collections.abc import Callable
from types import FrameType, MethodType, ModuleType
from typing import Any, NamedTuple

import sotdb
from sotdb import _imports

PACKAGES = ("torch", "paddle", "numpy", "sotdb")
# Where a function or a class is sought first, since its own module is often a private one.
PUBLIC_MODULES = (
    *("torch", "torch.nn", "torch.nn.functional", "torch.compiler", "torch._dynamo"),
    *("paddle", "paddle.nn", "paddle.nn.functional", "numpy", "operator", "sotdb"),
)


class Compiled(NamedTuple):
    """A call of a compiled function."""

    compiler: str  # The path of the function that compiles, such as "torch.compile".
    options: dict[str, Any]
    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


Begin = Callable[[Compiled, FrameType], None]  # The call ends when the frame returns.


def is_importable(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package in PACKAGES or package in sys.stdlib_module_names


def path_of(value: Any) -> str | None:
    """The dotted name by which a script can reach a framework's or the standard library's module, function or class."""
    if issubclass(type(value), ModuleType):
        return value.__name__ if is_importable(value.__name__) else None
    own = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(own, str):
        return None
    if type(value).__module__ == "torch._ops":
        return f"torch.ops.{value}" if str(value).startswith("aten.") else None
    for module in ("builtins", *PUBLIC_MODULES):
        if getattr(sys.modules.get(module), "__dict__", {}).get(own) is value:
            return f"{module}.{own}".removeprefix("builtins.")
    module, name = str(getattr(value, "__module__", "")), getattr(value, "__qualname__", own)
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}.{name}" if is_importable(module) and found is value else None


def contexts() -> list[str]:
    """The `with` items that put the framework in its present mode."""
    torch: Any = sys.modules.get("torch")
    paddle: Any = sys.modules.get("paddle")
    items = ["paddle.no_grad()"] if paddle and not paddle.is_grad_enabled() else []
    if torch and not torch.is_grad_enabled():
        items.append("torch.inference_mode()" if torch.is_inference_mode_enabled() else "torch.no_grad()")
    for device in ("cpu", "cuda") if torch else ():
        if torch.is_autocast_enabled(device):
            items.append(f"torch.autocast({device!r}, {torch.get_autocast_dtype(device)})")
    return items


def settings() -> list[str]:
    """The statements that give the framework the program's settings, less any that has text in it."""
    modules = [sys.modules.get(f"torch.{name}.config") for name in ("_dynamo", "_inductor", "_functorch")]
    lines = [line for module in modules if module for line in module.codegen_config().splitlines()]
    return [line for line in lines if line.startswith("torch.") and not set(line.partition("=")[2]) & set("'\"<(")]


def _backend_options(backend: Any) -> dict[str, Any]:
    """Takes a backend, or what Dynamo has wrapped around one."""
    torch = sys.modules["torch"]
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        return {"backend": "inductor", "options": dict(backend.config) or None}
    if not isinstance(backend, torch._TorchCompileWrapper):
        return {"backend": backend}
    is_torchs = backend.compiler_name in torch.compiler.list_backends(()) and is_importable(
        backend.compiler_fn.__module__
    )
    return {"backend": backend.compiler_name if is_torchs else backend.compiler_fn, **backend.kwargs}


def _meet_dynamo(begin: Begin, dynamo: ModuleType) -> None:
    def choose_callback(callback: Any) -> None:
        frame = sys._getframe(1)
        if callback:
            variables = frame.f_locals
            context, function = variables["self"], variables["fn"]
            if getattr(function, "__code__", None) and function.__code__.co_filename == dynamo.external_utils.__file__:
                function = function.__wrapped__
            if type(function) is MethodType and function.__name__ == "_wrapped_call_impl":
                function = function.__self__
            options = _backend_options(callback)
            options |= {"fullgraph": context.fullgraph or None, "dynamic": context._dynamic}
            begin(Compiled("torch.compile", options, function, variables["args"], variables["kwargs"]), frame)

    dynamo.eval_frame._callback_from_stance = choose_callback
    dynamo.eval_frame.set_fullgraph_compiled_frame_count = lambda count: 1


def _wrapped(begin: Begin, compiler: str, options: dict[str, Any], function: Any) -> Any:
    @functools.wraps(function, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        begin(Compiled(compiler, options, function, arguments, keywords), sys._getframe())
        return function(*arguments, **keywords)

    return call


def _meet_paddle(begin: Begin, translator: ModuleType) -> None:
    """A script calls what `to_static` calls, since that takes a function with a parameter `self` for a method."""

    def translate(function: Any, **named: Any) -> Any:
        return _wrapped(begin, "paddle.jit.sot.symbolic_translate", {}, function)

    vars(translator)["symbolic_translate"] = translate


def meet_calls(begin: Begin) -> None:
    """Has every compiled function of the program's run as plain Python, and call `begin` first."""

    def capture(function: Any = None, **options: Any) -> Any:
        if function is None:
            return functools.partial(capture, **options)
        return _wrapped(begin, "sotdb.capture", options, function)

    from sotdb import _native

    vars(_native)["install"] = lambda: None
    vars(sotdb).update(capture=capture, symbolic_translate=capture)
    _imports.when_imported("torch._dynamo", functools.partial(_meet_dynamo, begin))
    _imports.when_imported("paddle.jit.sot", functools.partial(_meet_paddle, begin))


def say_compiling(is_compiling: bool) -> None:
    """Makes code that asks whether it is being compiled take the path that a translator takes."""
    if "torch" in sys.modules:
        sys.modules["torch"].compiler._is_compiling_flag = is_compiling
