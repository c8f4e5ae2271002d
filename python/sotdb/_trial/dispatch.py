"""Carries out a trial's calls: takes each callable apart, down to Python code or a native function."""

import collections
import functools
import gc
import operator
import sys
import types
import weakref
from typing import Any

from sotdb._core import call_untraced, capture
from sotdb._debugger.attributes import class_member, namespace_of
from sotdb._libraries import torch_autograd
from sotdb._libraries.writes import IN_PLACE_OPERATORS
from sotdb._trial import natives
from sotdb._trial.call import HEAP_TYPE, IMMUTABLE_TYPE, NativeCall, native_call
from sotdb._trial.journal import Journal

CAPTURED = type(capture(len))
MEMOIZED = type(functools.cache(len))

# These look at the frame that calls them, and change nothing but through the code that they run.
CALLED_IN_PLACE = {
    id(each): each for each in (super, locals, globals, vars, dir, eval, exec, sys._getframe, isinstance)
}

# Functions that do no more than call a special method of their first argument.
SPECIAL_METHODS = {
    id(setattr): "__setattr__",
    id(delattr): "__delattr__",
    **{
        id(getattr(operator, name)): name
        for name in ("__getitem__", "__setitem__", "__delitem__", *IN_PLACE_OPERATORS.values())
    },
    id(operator.iconcat): "__iadd__",
}


def is_traced(function: object) -> bool:
    """Whether a call of this goes straight to Python code."""
    if type(function) is types.MethodType:
        return is_traced(function.__func__)
    if type(function) is types.FunctionType:
        return True
    return type(class_member(type(function), "__call__")) is types.FunctionType and not _is_torch_operator(function)


def is_wrapper(function: object) -> bool:
    """Whether this keeps state around its `__wrapped__`: a cache, a captured function or an adapter's hook."""
    kind = type(function)
    return kind in (MEMOIZED, CAPTURED) or (kind.__name__ == "Hook" and kind.__module__.startswith("sotdb"))


def _is_torch_operator(function: object) -> bool:
    operators = sys.modules.get("torch._ops")
    return any(issubclass(type(function), getattr(operators, name, ())) for name in ("OpOverload", "OpOverloadPacket"))


def _remembered(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    """The answer that an lru_cache holds, in a list that is otherwise empty. Asking it would count and reorder."""
    held = gc.get_referents(function)
    cache = next(each for each in held if type(each) is dict and each is not vars(function))
    is_typed = function.cache_parameters()["typed"]
    key: Any = arguments
    if keywords:
        key += (
            next(each for each in held if type(each) is object),
            *(part for pair in keywords.items() for part in pair),
        )
    if is_typed:
        key += tuple(map(type, (*arguments, *keywords.values())))
    elif len(key) == 1 and type(key[0]) in (int, str):
        key = key[0]
    if key not in cache:
        return []
    if function.cache_parameters()["maxsize"] is None:
        return [cache[key]]
    # A bounded cache maps a key to a link, and shows the collector each link's key, answer and class in turn.
    stored = next(each for each, link in cache.items() if link is cache[key])
    link_class = type(cache[key])
    return [held[index - 1] for index, each in enumerate(held) if each is link_class and held[index - 2] is stored]


class Dispatcher:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.is_paused = False  # The trial's own work is under way, and the Python code that it calls is not traced.

    def checked(self, function: Any) -> Any:
        """What native code may call in place of `function`."""
        is_safe = not callable(function) or is_traced(function)
        return function if is_safe else functools.partial(self.call, function)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        kind = type(function)
        if is_traced(function):
            return function(*arguments, **keywords)
        if kind is types.MethodType:
            return self.call(function.__func__, function.__self__, *arguments, **keywords)
        if issubclass(kind, functools.partial):
            return self.call(function.func, *function.args, *arguments, **(function.keywords | keywords))
        if kind is staticmethod or kind.__name__ == "instancemethod":  # The second is pybind11's.
            return self.call(function.__func__, *arguments, **keywords)
        if kind is MEMOIZED and (answers := _remembered(function, arguments, keywords)):
            return answers[0]
        if is_wrapper(function):
            return self.call(function.__wrapped__, *arguments, **keywords)
        if function is operator.call:
            return self.call(*arguments, **keywords)
        if id(function) in SPECIAL_METHODS and len(arguments) > 1:
            return self.call_special(SPECIAL_METHODS[id(function)], *arguments)
        if function is len and arguments and is_wrapper(class_member(type(arguments[0]), "__len__")):
            return self.call_special("__len__", *arguments)
        if (function is getattr or function is hasattr) and len(arguments) > 1:
            return function(self.attribute_owner(*arguments[:2]), *arguments[1:])
        method = class_member(kind, "__call__")
        if method is None:
            return function(*arguments, **keywords)  # The call raises TypeError.
        if type(method) is not types.WrapperDescriptorType and not _is_torch_operator(function):
            return self.call(_bound(method, function), *arguments, **keywords)
        if method is vars(type)["__call__"] and function.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE:
            return self._construct(function, *arguments, **keywords)
        return self._call_native(function, arguments, keywords)

    def call_special(self, name: str, owner: Any, /, *arguments: Any) -> Any:
        """Does what an instruction does that calls the special method `name` of `owner`."""
        owner = self.journal.current(owner)
        method = class_member(type(owner), name)
        if name in ("__setattr__", "__delattr__") and type(method) is types.WrapperDescriptorType:
            member = class_member(type(owner), arguments[0])
            accessor = (member.fset if name == "__setattr__" else member.fdel) if type(member) is property else None
            if accessor is not None:
                return self.call(accessor, owner, *arguments[1:])
        if method is vars(dict)["__getitem__"] and issubclass(type(owner), collections.defaultdict):
            return self._read_default(owner, *arguments)
        if method is not None:
            result = self.call(_bound(method, owner), *arguments)
            if result is not NotImplemented or name not in IN_PLACE_OPERATORS.values():
                return result
        if name in IN_PLACE_OPERATORS.values():
            return getattr(operator, name.replace("__i", "__", 1))(owner, *arguments)
        return getattr(operator, name)(owner, *arguments)

    def attribute_owner(self, owner: Any, name: str) -> Any:
        """What to read an attribute from: the owner, unless a property would call a wrapper that keeps state."""
        member: Any = class_member(type(owner), name) if type(name) is str else None
        if issubclass(type(member), property) and (is_wrapper(member.fget) or type(member.fget) is functools.partial):
            return _Computed(functools.partial(self.call, member.fget, owner))
        return owner

    def _read_default(self, mapping: Any, key: Any) -> Any:
        is_usual = class_member(type(mapping), "__missing__") is vars(collections.defaultdict)["__missing__"]
        if not is_usual or dict.__contains__(mapping, key) or mapping.default_factory is None:
            return dict.__getitem__(mapping, key)
        value = self.call(mapping.default_factory)
        if type(value) in (list, dict, set) and not value and type(mapping.default_factory) is type:
            self.journal.made.add(id(value))
        self.call_special("__setitem__", mapping, key, value)
        return value

    def _construct(self, kind: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """As `type.__call__`, in two steps, so that the new object is the trial's before it is filled in."""
        is_mortal = type(class_member(kind, "__del__")) is types.FunctionType
        if is_mortal and not (self.journal.mirrors_call and kind.__weakrefoffset__):
            self.journal.refuse(f"that would make a {kind.__name__}, whose __del__ would run afterwards")
        instance = self.call(kind.__new__, kind, *arguments, **keywords)
        if is_mortal and id(instance) in self.journal.made:
            self.journal.mortals.append(weakref.ref(instance))
        if issubclass(type(instance), kind):
            self.call(_bound(class_member(type(instance), "__init__"), instance), *arguments, **keywords)
        return instance

    def _call_native(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.is_paused = True
        try:
            call = call_untraced(self._prepared_or_refused, function, arguments, keywords)
            self.is_paused = call.module.startswith("sotdb")  # The debugger's own state is not put back.
            try:
                result = call.function(*call.arguments, **call.keywords)
            finally:
                self.is_paused = True
                for step in call.afterwards:
                    step()
            if call.name == "__new__" and sys.getrefcount(result) <= 2:
                self.journal.made.add(id(result))
                if (namespace := namespace_of(result)) is not None:
                    self.journal.made.add(id(namespace))
            return result
        finally:
            self.is_paused = False

    def _prepared_or_refused(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> NativeCall:
        """Where the trial's outcome will be compared, a failure of the rules must not pass for the call's own."""
        try:
            return self.prepared(function, arguments, keywords)
        except Exception as error:
            if self.journal.mirrors_call:
                self.journal.refuse(f"that would make a call that could not be prepared for ({error})")
            raise

    def prepared(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> NativeCall:
        call = native_call(function, list(arguments), keywords)
        call.replace(self.journal.current)
        if _is_torch_operator(function):
            namespace, _, call.name = getattr(function, "overloadpacket", function)._qualified_op_name.partition("::")
            call.module = f"torch._ops.{namespace}"
        if call.is_method and call.name == "__call__" and call.arguments:
            is_class = call.function is vars(type)["__call__"]
            call.function = self._construct if is_class else self.call
            return call
        if call.function is vars(dict)["__getitem__"] and issubclass(type(call.arguments[0]), collections.defaultdict):
            call.function = self._read_default
            return call
        if self.journal.mirrors_call and torch_autograd.is_custom_functions_own(self.journal, call):
            return call
        natives.prepare(self.journal, call)
        natives.protect_operands(self.journal, call)
        if call.name in natives.CALLERS and (call.name != "reduce" or not call.is_method):
            self._check_callbacks(call)
        return call

    def _check_callbacks(self, call: NativeCall) -> None:
        """A callback is a `key`, or else the one positional argument that is not data."""
        for name in call.keywords.keys() & {"key", "func", "repl"}:
            call.keywords[name] = self.checked(call.keywords[name])
        index = natives.CALLERS[call.name]
        if index is not None and index < len(call.arguments) and (call.name != "iter" or len(call.arguments) == 2):
            call.arguments[index] = self.checked(call.arguments[index])


def _bound(member: Any, owner: object) -> Any:
    binder = class_member(type(member), "__get__")
    return member if binder is None else binder(member, owner, type(owner))


class _Computed:
    """Has one value for every attribute."""

    def __init__(self, compute: Any) -> None:
        self.compute = compute

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "compute")()
