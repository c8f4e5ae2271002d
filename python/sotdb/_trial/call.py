"""A call of a native function, as the rules see it."""

import dataclasses
import types
from collections.abc import Callable
from typing import Any

UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8


@dataclasses.dataclass
class NativeCall:
    function: Any
    arguments: list[Any]  # A method's receiver comes first. A rule may replace any of them.
    keywords: dict[str, Any]
    module: str
    name: str
    is_method: bool
    is_held_back: bool = False
    only_reads: bool = (
        False  # The rules have found that no call of the function writes, but to an `out` or a generator.
    )
    afterwards: list[Callable[[], None]] = dataclasses.field(default_factory=list)

    @property
    def title(self) -> str:
        owner = type(self.arguments[0]).__name__ if self.is_method and self.arguments else self.module
        return self.name if owner == "builtins" else f"{owner}.{self.name}"

    def replace(self, replacement: Callable[[Any], Any], start: int = 0) -> None:
        """Passes the keywords, and the arguments from `start` on, through a function."""
        self.arguments[start:] = map(replacement, self.arguments[start:])
        self.keywords = {name: replacement(value) for name, value in self.keywords.items()}

    def hold_back(self, result: object = None) -> None:
        """Gives `result` without making the call."""
        self.is_held_back = True
        self.function = lambda *arguments, **keywords: result


def _unbound(method: Any) -> Any:
    """The descriptor that a native method was bound from, or None."""
    if type(method) is types.MethodWrapperType:
        return vars(method.__objclass__)[method.__name__]
    if not isinstance(method, types.BuiltinMethodType) or issubclass(type(method.__self__), types.ModuleType):
        return None
    members = (vars(base).get(method.__name__) for base in type(method.__self__).__mro__)
    return next((member for member in members if type(member) is types.MethodDescriptorType), None)


def _module_of(kind: type) -> str:
    """An extension's class that names no module would pass for a builtin."""
    return kind.__name__ if kind.__module__ == "builtins" and kind.__flags__ & HEAP_TYPE else kind.__module__


def native_call(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> NativeCall:
    if (descriptor := _unbound(function)) is not None:
        function, arguments = descriptor, [function.__self__, *arguments]
    if type(function) in UNBOUND:
        return NativeCall(function, arguments, keywords, _module_of(function.__objclass__), function.__name__, True)
    module = getattr(function, "__module__", None)
    if module is None:
        owner = getattr(function, "__self__", function)
        module = _module_of(owner if isinstance(owner, type) else type(owner))
    name = getattr(function, "__name__", type(function).__name__)
    return NativeCall(function, arguments, keywords, str(module), str(name), False)
