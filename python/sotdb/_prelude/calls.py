"""Calls, and making and checking instances."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MISSING, PLACEHOLDER, Function, UnionType, is_subtype, new_object
from sotdb._prelude.containers import extend_list, keys_of, value_of
from sotdb._prelude.iteration import is_iterable, reduce_items

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import class_attribute, fail, natively, special, type_name

globals()["__builtins__"] = BUILTINS


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def call_with_list(plan: tuple[Function, int], /, *args: Any, **kwargs: Any) -> Any:
    """Make a call again, with the iterable at one position turned into a list."""
    function, index = plan
    items: list[Any] = []
    extend_list(None, items, args[index])
    return function(*args[:index], items, *args[index + 1 :], **kwargs)


def fail_with(function: Function, /, *args: Any) -> Any:
    return fail(function, *args)


def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = kind.__new__(kind, *args, **kwargs)
    if is_subtype(kind, type(instance)):
        result = special(class_attribute(type(instance), "__init__"), instance, *args, **kwargs)
        if result is not None:
            raise TypeError(f"__init__() should return None, not '{type_name(result)}'")
    return instance


def call_partial(function: Function, self: Any, /, *args: Any, **kwargs: Any) -> Any:
    for argument in self.args:
        if argument is PLACEHOLDER:
            return natively(function, self, *args, **kwargs)
    return self.func(*self.args, *args, **{**self.keywords, **kwargs})


def call_static_method(_: Function, self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return self.__func__(*args, **kwargs)


def call_getter(_: Function, self: Any, target: Any, /) -> Any:
    kind, keys = self.__reduce__()
    found = []
    for key in keys:
        found.append(
            target[key] if kind is operator.itemgetter else reduce_items(None, getattr, key.split("."), target)
        )
    return found[0] if len(found) == 1 else tuple(found)


def starred_arguments(function: Function, arguments: Any) -> tuple[Any, ...]:
    if is_iterable(arguments):
        return tuple(arguments)
    return natively(fail, fail_to_unpack_arguments, function, arguments)  # type: ignore[no-any-return]


def keywords_of(function: Function, mapping: Any) -> dict[Any, Any]:
    if not hasattr(mapping, "keys"):
        natively(fail, fail_to_merge, function, {}, mapping)
    keywords: dict[Any, Any] = {}
    for key in keys_of(mapping):
        if key in keywords:
            natively(fail, fail_to_merge, function, keywords, {key: None})
        keywords[key] = value_of(mapping, key)
    return keywords


def fail_to_unpack_arguments(function: Function, arguments: Any) -> None:
    function(*arguments)


def fail_to_merge(function: Function, first: Any, second: Any) -> None:
    function(**first, **second)


def fail_to_enter(manager: Any) -> None:
    with manager:
        pass


def instance_check(function: Function, value: Any, classes: Any, /) -> bool:
    if type(value) is classes:
        return True
    return check_classes(function, value, classes, "__instancecheck__")


def subclass_check(function: Function, kind: Any, classes: Any, /) -> bool:
    return check_classes(function, kind, classes, "__subclasscheck__")


def check_classes(function: Function, subject: Any, classes: Any, name: str, depth: int = 0) -> bool:
    if type(classes) is UnionType:
        classes = classes.__args__
    if is_subtype(tuple, type(classes)):
        if depth > 8:  # CPython's limit on recursion applies from here on.
            return bool(natively(function, subject, classes))
        for each in tuple.__iter__(classes):
            nested = type(each) is tuple
            if check_classes(function, subject, each, name, depth + 1) if nested else function(subject, each):
                return True
        return False
    check = class_attribute(type(classes), name)
    return bool(natively(function, subject, classes) if check is MISSING else special(check, classes, subject))


def instance_by_class(kind: type, value: Any) -> bool:
    claimed: Any = getattr(value, "__class__", None)
    return claimed is not type(value) and is_subtype(type, type(claimed)) and is_subtype(kind, claimed)


def abstract_instance_check(_: Function, kind: Any, value: Any, /) -> Any:
    claimed = value.__class__
    return kind.__subclasscheck__(claimed) or (claimed is not type(value) and kind.__subclasscheck__(type(value)))


def class_subscript(kind: Any, key: Any) -> Any:
    method = kind.__class_getitem__
    return fail(operator.getitem, kind, key) if method is None else method(key)


def has_only_a_dictionary(kind: Any) -> bool:
    if class_attribute(kind, "__new__") is not object.__new__:
        return False
    names = kind.__dict__.get("__slotnames__")
    return class_attribute(kind, "__slots__") is MISSING if names is None else names == []


def reduce_object(function: Function, value: Any, protocol: int, /) -> Any:
    kind = type(value)
    if class_attribute(kind, "__reduce__") is not object.__reduce__:
        return value.__reduce__()
    takes_arguments = any(
        class_attribute(kind, name) is not MISSING for name in ("__getnewargs_ex__", "__getnewargs__")
    )
    if protocol < 2 or takes_arguments or not has_only_a_dictionary(kind):
        return natively(function, value, protocol)
    return new_object, (kind,), value.__getstate__(), None, None


def object_state(function: Function, value: Any, /) -> Any:
    if not has_only_a_dictionary(type(value)) or class_attribute(type(value), "__dict__") is MISSING:
        return natively(function, value)
    return object.__getattribute__(value, "__dict__") or None
