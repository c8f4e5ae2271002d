"""The methods of containers that call back."""

from __future__ import annotations

import operator
import types
from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MINOR_VERSION, MISSING, Function, OrderedDict, is_subtype
from sotdb._prelude.iteration import is_iterable
from sotdb._prelude.iterators import PreludeIterator
from sotdb._prelude.operators import same_item

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import (
        class_attribute,
        fail,
        natively,
        referent,
        sorted_positions,
        special,
        type_name,
    )

globals()["__builtins__"] = BUILTINS


def subscript_by_index(function: Function, sequence: Any, key: Any, /) -> Any:
    if type(key) is slice or class_attribute(type(key), "__index__") is MISSING:
        return natively(function, sequence, key)
    return function(sequence, operator.index(key))


def contains(container: Any, wanted: Any) -> bool:
    method = class_attribute(type(container), "__contains__")
    if method is None or (method is MISSING and not is_iterable(container)):
        return fail(operator.contains, container, wanted)  # type: ignore[no-any-return]
    if method is not MISSING:
        return True if special(method, container, wanted) else False
    for item in container:
        if same_item(item, wanted):
            return True
    return False


def search(function: Any, sequence: Any, wanted: Any, /, *bounds: Any) -> Any:
    """`in`, `count` and `index`."""
    if bounds:
        return natively(function, sequence, wanted, *bounds)
    name, count = function.__name__, 0
    for position, item in enumerate(function.__objclass__.__iter__(sequence)):
        if same_item(item, wanted):
            if name != "count":
                return position if name == "index" else True
            count += 1
    if name == "index":
        natively(function, function.__objclass__(), wanted)
    return count if name == "count" else False


def contains_entry(_: Function, items: Any, entry: Any, /) -> bool:
    if not is_subtype(tuple, type(entry)) or tuple.__len__(entry) != 2:
        return False
    key, value = tuple.__iter__(entry)
    found = dict.get(referent(items), key, MISSING)
    return found is not MISSING and same_item(found, value)


def remove_item(function: Any, sequence: Any, wanted: Any, /) -> None:
    base = function.__objclass__
    for position, item in enumerate(base.__iter__(sequence)):
        if same_item(item, wanted):
            base.__delitem__(sequence, position)
            return
    natively(function, base(), wanted)


def extend_list(function: Any, target: list[Any], items: Any, /) -> Any:
    iterator = iter(items)
    # CPython asks for a length, to size the list. Only a method of the program's can tell.
    sized = class_attribute(type(items), "__len__") is not MISSING
    method = class_attribute(type(items), "__len__" if sized else "__length_hint__")
    in_c = type(method) is types.WrapperDescriptorType or type(method) is types.MethodDescriptorType
    if method is not MISSING and not in_c and not is_subtype(PreludeIterator, type(items)):
        try:
            len(items) if sized else special(method, items)
        except TypeError:
            pass
    for item in iterator:
        list.append(target, item)
    return target if function is list.__iadd__ else None


def keys_of(mapping: Any) -> list[Any]:
    return list(dict.keys(mapping) if copies_directly(mapping) else mapping.keys())


def value_of(mapping: Any, key: Any) -> Any:
    return dict.__getitem__(mapping, key) if copies_directly(mapping) else mapping[key]


def copies_directly(mapping: Any) -> bool:
    return class_attribute(type(mapping), "__iter__") is dict.__iter__


def update_map(target: dict[Any, Any], mapping: Any) -> None:
    if not hasattr(mapping, "keys"):
        raise TypeError(f"'{type_name(mapping)}' object is not a mapping")
    for key in keys_of(mapping):
        target[key] = value_of(mapping, key)


def update_dictionary(function: Any, target: Any, source: Any = (), /, **more: Any) -> Any:
    ordered = function.__objclass__ is OrderedDict
    store: Function = operator.setitem if ordered else dict.__setitem__
    if hasattr(source, "keys"):
        if copies_directly(source) and (type(source) is dict or not ordered):
            entries = list(dict.items(source))
            for key, value in entries:
                store(target, key, value)
                if not ordered and dict.__len__(source) != len(entries):
                    raise RuntimeError("dict mutated during update")
        else:
            for key in source.keys() if ordered else list(source.keys()):
                store(target, key, source[key])
    elif ordered:
        for key, value in source.items() if hasattr(source, "items") else source:
            store(target, key, value)
    else:
        for position, item in enumerate(source):
            try:
                pair = tuple(item) if is_iterable(item) else item
            except TypeError as error:
                if MINOR_VERSION >= 14:
                    error.add_note(f"Cannot convert dictionary update sequence element #{position} to a sequence")
                raise
            if type(pair) is not tuple or len(pair) != 2:
                natively(fail, dict, [(0, 0)] * position + [pair])
            store(target, pair[0], pair[1])
    for key, value in more.items():
        store(target, key, value)
    return target if function.__name__ == "__ior__" else None


def new_dictionary(kind: Any, source: Any = (), /, **more: Any) -> Any:
    result = kind()
    update_dictionary(kind.update, result, source, **more)
    return result


def copy_dictionary(_: Function, source: Any, /) -> Any:
    return new_dictionary(dict, source)


def merge_dictionaries(function: Any, left: Any, right: Any, /) -> Any:
    if not is_subtype(dict, type(right)):
        return NotImplemented
    return {**left, **right} if function.__name__ == "__or__" else {**right, **left}


def take_entry(function: Any, mapping: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Does OrderedDict.setdefault on a subclass, where it goes through the overrides."""
    if function is not OrderedDict.setdefault or type(mapping) is OrderedDict or len(args) != 2 or kwargs:
        return natively(function, mapping, *args, **kwargs)
    if args[0] in mapping:
        return mapping[args[0]]
    mapping[args[0]] = args[1]
    return args[1]


def fill_default(function: Function, mapping: Any, key: Any, /) -> Any:
    factory = mapping.default_factory
    if factory is None:
        return fail(function, mapping, key)
    value = mapping[key] = factory()
    return value


def through_proxy(function: Any, proxy: Any, /, *args: Any) -> Any:
    return getattr(referent(proxy), function.__name__)(*args)


def update_set(function: Any, target: Any, other: Any, /) -> Any:
    if not is_subtype(set, type(other)) and not is_subtype(frozenset, type(other)):
        return NotImplemented
    names = {"__ior__": "", "__iand__": "intersection_", "__isub__": "difference_", "__ixor__": "symmetric_difference_"}
    getattr(set, names[function.__name__] + "update")(target, other)
    return target


def sort_items(_: Any, items: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    values = list(items)
    keys = values if key is None else [key(value) for value in values]
    # Pairs whose first items all differ, like a dict's items, are never compared any further.
    names = [each[0] for each in keys if type(each) is tuple and each and type(each[0]) in (str, int)]
    if len(names) == len(keys) == len(set(names)):
        keys = names
    return [values[position] for position in sorted_positions(keys, True if reverse else False)]


def sort_list(_: Function, target: list[Any], /, *, key: Any = None, reverse: Any = False) -> None:
    values = list.copy(target)
    list.clear(target)  # CPython's list looks empty while it is being sorted.
    try:
        values = sort_items(None, values, key=key, reverse=reverse)
    finally:
        disturbed = list.__len__(target) != 0
        list.__setitem__(target, slice(None), values)
    if disturbed:
        raise ValueError("list modified during sort")


def unpack(iterable: Any, shape: tuple[int, int]) -> list[Any]:
    """The items for an assignment to `before` names and, unless `after` is -1, a starred one and `after` more."""
    before, after = shape
    if not is_iterable(iterable):
        raise TypeError(f"cannot unpack non-iterable {type_name(iterable)} object")
    items = []
    for item in iterable:
        items.append(item)
        if after < 0 and len(items) > before:
            counted = MINOR_VERSION >= 14 and type(iterable) in (list, tuple, dict)
            got = f", got {len(iterable)}" if counted else ""
            raise ValueError(f"too many values to unpack (expected {before}{got})")
    if len(items) < before + max(after, 0):
        expected = before if after < 0 else f"at least {before + after}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    return items
