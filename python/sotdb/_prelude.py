"""Python versions of the parts of CPython that call back into Python.

The executor cannot record beneath a C frame, so it inlines these instead. Their frames are hidden from backtraces,
stepping and tracebacks. A function that stands in for a builtin takes that builtin first, then its arguments; the
table in vm/protocol/builtin_table.c says which is whose. Nothing here may keep state between calls.
"""

from __future__ import annotations

import builtins
import collections
import copyreg
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

# A private copy, so that a program that replaces a builtin does not change what the executor's own steps mean.
globals()["__builtins__"] = dict(vars(builtins))

Function = Callable[..., Any]

if TYPE_CHECKING:  # These come from vm/protocol/intrinsics.c.

    def class_attribute(kind: type, name: str) -> Any: ...
    def special(method: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def natively(function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def fail(function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def is_plain_iterator(value: Any) -> bool: ...
    def is_sequence_slot(method: Any) -> bool: ...
    def sorted_positions(keys: list[Any], reverse: bool) -> list[int]: ...
    def type_name(value: Any) -> str: ...
    def referent(view: Any) -> Any: ...


class Missing:
    """The class of MISSING, which stands for an absent value where None would be a value."""


MISSING: Any = Missing()
MINOR_VERSION = sys.version_info.minor
PLACEHOLDER = getattr(functools, "Placeholder", MISSING)
OrderedDict, partial, UnionType = collections.OrderedDict, functools.partial, types.UnionType
new_object = vars(copyreg)["__newobj__"]
is_subtype = type.__subclasscheck__  # (base, class), with no say for a metaclass.

Keys, Values, Items = (type(view) for view in ({0: 0}.keys(), {0: 0}.values(), {0: 0}.items()))
_ordered = OrderedDict(a=0)
OrderedKeys, OrderedValues, OrderedItems = (type(v) for v in (_ordered.keys(), _ordered.values(), _ordered.items()))

_reversible: tuple[Any, ...] = ([], range(0), {}, {0: 0}.values(), {0: 0}.items(), _ordered, collections.deque())
_sequences: tuple[Any, ...] = ([], (), "", "\xe9", b"", range(0), range(2**70))
PLAIN_ITERATOR_TYPES = (
    *(type(iter(sample)) for sample in (*_reversible, *_sequences, {0})),
    *(type(reversed(sample)) for sample in _reversible),
    *(enumerate, zip, reversed, itertools.chain, itertools.islice, itertools.zip_longest, itertools.cycle),
    *(itertools.pairwise, itertools.product, itertools.combinations, itertools.combinations_with_replacement),
    *(itertools.permutations, itertools.repeat, itertools.count),
)
FAITHFULLY_REDUCED_TYPES: tuple[type, ...] = (
    *(type(iter(sample)) for sample in _sequences),
    *(type(reversed([])), reversed, enumerate, zip, partial, operator.itemgetter, operator.attrgetter),
)
TYPES_WITH_READABLE_FIELDS = (
    *(type, int, float, complex, range, property, staticmethod, classmethod, BaseException, collections.deque),
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.CodeType, types.TracebackType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MethodWrapperType, types.GetSetDescriptorType),
)
SELF_MATCHING_TYPES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


# Calls and classes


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


# Attributes


def attribute_or_hook(getter: Any, hook: Any, value: Any, name: str) -> Any:
    try:
        return special(getter, value, name)
    except AttributeError:
        pass
    return special(hook, value, name)


def attribute_or_default(value: Any, name: str, default: Any) -> Any:
    try:
        return getattr(value, name)
    except AttributeError:
        return default


def has_attribute(value: Any, name: str) -> bool:
    try:
        getattr(value, name)
    except AttributeError:
        return False
    return True


def super_attribute(function: Function, kind: Any, value: Any, name: str, explicit: bool) -> Any:
    return getattr(function(kind, value) if explicit else function(), name)


def import_from(module: Any, name: str) -> Any:
    value = getattr(module, name, MISSING)
    return natively(fail, import_missing, module, name) if value is MISSING else value


def import_missing(module: Any, name: str) -> Any:
    """Have CPython look for a submodule that is still loading, or word the error."""
    found: dict[str, Any] = {}
    exec(f"from _ import {name} as value", {"__builtins__": {"__import__": lambda *_: module}}, found)
    return found["value"]


# Operators


def candidates(left: Any, right: Any, name: str, reflected: str, always_reflect: bool) -> list[tuple[Any, Any, Any]]:
    """The methods that an operator tries, in order, each with its two arguments."""
    kind, other = type(left), type(right)
    first = (class_attribute(kind, name), left, right)
    if other is kind and not always_reflect:
        return [first]
    method = class_attribute(other, reflected)
    overrides = always_reflect or method is not class_attribute(kind, reflected)
    if other is not kind and is_subtype(kind, other) and overrides:
        return [(method, right, left), first]
    return [first, (method, right, left)]


def first_answer(attempts: list[tuple[Any, Any, Any]], sequences: bool) -> Any:
    for method, receiver, argument in attempts:
        if method is not MISSING and is_sequence_slot(method) is sequences:
            if sequences and "mul" in method.__name__ and class_attribute(type(argument), "__index__") is MISSING:
                raise TypeError(f"can't multiply sequence by non-int of type '{type_name(argument)}'")
            result = special(method, receiver, argument)
            if result is not NotImplemented:
                return result
    return NotImplemented


def arithmetic(attempts: list[tuple[Any, Any, Any]], left: Any, right: Any, symbol: str) -> Any:
    result = first_answer(attempts, False)
    if result is NotImplemented:
        result = first_answer(attempts, True)
    if result is NotImplemented:
        raise TypeError(f"unsupported operand type(s) for {symbol}: '{type_name(left)}' and '{type_name(right)}'")
    return result


def binary(left: Any, right: Any, name: str, reflected: str, symbol: str) -> Any:
    return arithmetic(candidates(left, right, name, reflected, False), left, right, symbol)


def binary_in_place(left: Any, right: Any, name: str, reflected: str, symbol: str, in_place: str) -> Any:
    attempts = [(class_attribute(type(left), in_place), left, right), *candidates(left, right, name, reflected, False)]
    return arithmetic(attempts, left, right, symbol)


def compare(left: Any, right: Any, name: str, reflected: str, symbol: str) -> Any:
    result = first_answer(candidates(left, right, name, reflected, True), False)
    if result is not NotImplemented:
        return result
    if symbol in ("==", "!="):
        return (left is right) is (symbol == "==")
    raise TypeError(f"'{symbol}' not supported between instances of '{type_name(left)}' and '{type_name(right)}'")


def compare_to_bool(function: Function, left: Any, right: Any) -> bool:
    return True if function(left, right) else False


def object_not_equal(_: Function, left: Any, right: Any, /) -> Any:
    result = special(class_attribute(type(left), "__eq__"), left, right)
    return result if result is NotImplemented else not result


def compare_methods(function: Function, left: Any, right: Any, /) -> Any:
    if type(left) is not type(right):
        return NotImplemented
    equal = same_item(left.__func__, right.__func__) and left.__self__ is right.__self__
    return equal is (function.__name__ == "__eq__")


def same_item(left: Any, right: Any) -> bool:
    return True if left is right or left == right else False


def compare_containers(function: Any, left: Any, right: Any, /) -> Any:
    base, name = function.__objclass__, function.__name__
    if base is not list and base is not tuple and base is not dict:
        return natively(function, left, right) if isinstance(right, collections.abc.Collection) else NotImplemented
    if not is_subtype(base, type(right)):
        return NotImplemented
    equality = name in ("__eq__", "__ne__")
    lengths = base.__len__(left), base.__len__(right)
    if equality and base is not tuple and lengths[0] != lengths[1]:
        return name == "__ne__"
    if base is dict:
        for key, value in list(dict.items(left)):  # A comparison may change it.
            other = dict.get(right, key, MISSING)
            if other is MISSING or not same_item(value, other):
                return name == "__ne__"
        return name == "__eq__"
    for position, (mine, theirs) in enumerate(zip(base.__iter__(left), base.__iter__(right))):
        if not same_item(mine, theirs):
            if position >= min(base.__len__(left), base.__len__(right)):
                break  # The comparison has shortened a list.
            return name == "__ne__" if equality else getattr(operator, name)(mine, theirs)
    return getattr(operator, name)(base.__len__(left), base.__len__(right))


def truth(value: Any) -> bool:
    method = class_attribute(type(value), "__bool__")
    if method is MISSING:
        return len(value) != 0
    if method is None:
        return fail(bool, value)  # type: ignore[no-any-return]
    result = special(method, value)
    if result is True or result is False:
        return result
    raise TypeError(f"__bool__ should return bool, returned {type_name(result)}")


def negation(value: Any) -> bool:
    return not truth(value)


def length(method: Any, value: Any) -> int:
    result = operator.index(special(method, value))
    if result < 0:
        raise ValueError("__len__() should return >= 0")
    if result > sys.maxsize:
        raise OverflowError("cannot fit 'int' into an index-sized integer")
    return result


def divide_with_remainder(_: Function, left: Any, right: Any, /) -> Any:
    return binary(left, right, "__divmod__", "__rdivmod__", "divmod()")


def power(function: Function, base: Any, exp: Any, mod: Any = None) -> Any:
    return base**exp if mod is None else natively(function, base, exp, mod)


def round_number(function: Function, number: Any, ndigits: Any = None) -> Any:
    method = class_attribute(type(number), "__round__")
    if method is MISSING:
        return fail(function, number)
    return special(method, number) if ndigits is None else special(method, number, ndigits)


def convert_number(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    wanted = float if function is float else int
    name = "__index__" if function is operator.index else f"__{wanted.__name__}__"
    method = class_attribute(type(args[0]), name) if len(args) == 1 and not kwargs else MISSING
    if method is MISSING or (function is operator.index and is_subtype(int, type(args[0]))):
        return natively(function, *args, **kwargs)
    result = special(method, args[0])
    if type(result) is wanted:
        return result
    # Let CPython warn or raise about this result, without calling the method again.
    return natively(function, natively(type, type_name(args[0]), (), {name: lambda _: result})())


def reduce_numbers(function: Function, items: Any, /, **kwargs: Any) -> Any:
    if type(items) is not list:
        return function(list(items), **kwargs)
    if function.__name__ == "fsum":
        return natively(function, items, **kwargs)
    return reduce_items(None, operator.mul, items, kwargs.get("start", 1))


def hash_object(function: Function, value: Any, /) -> Any:
    method = class_attribute(type(value), "__hash__")
    if type(method) is not types.FunctionType:
        return natively(function, value)
    result = method(value)
    if not is_subtype(int, type(result)):
        raise TypeError("__hash__ method should return an integer")
    return (
        result if result != -1 and -sys.maxsize - 1 <= result <= sys.maxsize and type(result) is int else hash(result)
    )


# Text


def checked_text(result: Any, name: str) -> Any:
    if is_subtype(str, type(result)):
        return result
    raise TypeError(f"{name} returned non-string (type {type_name(result)})")


def text_of(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return natively(function, *args, **kwargs)
    name = "__str__" if function is str else "__repr__"
    return checked_text(special(class_attribute(type(args[0]), name), args[0]), name)


def object_str(_: Function, value: Any, /) -> Any:
    return special(class_attribute(type(value), "__repr__"), value)


def object_format(function: Function, value: Any, specification: Any, /) -> Any:
    return str(value) if type(specification) is str and not specification else natively(function, value, specification)


def format_object(function: Function, value: Any, specification: Any = "", /) -> Any:
    if type(specification) is not str:
        return natively(function, value, specification)
    result = special(class_attribute(type(value), "__format__"), value, specification)
    if is_subtype(str, type(result)):
        return result
    raise TypeError(f"__format__ must return a str, not {type_name(result)}")


def convert_and_format(value: Any, convert: Function, specification: str) -> str:
    return format(convert(value), specification)


def build_interpolation(value: Any, expression: str, conversion: int, specification: str) -> Any:
    kind = natively(__import__, "string.templatelib").templatelib.Interpolation
    return kind(value, expression, (None, "s", "r", "a")[conversion], specification)


def build_template(strings: tuple[str, ...], interpolations: tuple[Any, ...]) -> Any:
    parts: list[Any] = [strings[0]]
    for interpolation, text in zip(interpolations, strings[1:]):
        parts += (interpolation, text)
    return natively(__import__, "string.templatelib").templatelib.Template(*parts)


# Exceptions


def instantiate_exception(kind: Any) -> Any:
    exception = kind()
    if is_subtype(BaseException, type(exception)):
        return exception
    raise TypeError(f"calling {kind!r} should have returned an instance of BaseException, not {type(exception)!r}")


def exception_text(function: Any, exception: Any, /) -> Any:
    args = BaseException.args.__get__(exception)  # type: ignore[attr-defined]
    if function.__name__ == "__repr__":
        name = type_name(exception).rpartition(".")[2]
        return f"{name}({args[0]!r})" if len(args) == 1 else f"{name}{args!r}"
    if len(args) == 1:
        return repr(args[0]) if function.__objclass__ is KeyError else str(args[0])
    return str(args) if args else ""


def with_traceback(_: Function, exception: Any, traceback: Any, /) -> Any:
    BaseException.__traceback__.__set__(exception, traceback)  # type: ignore[union-attr]
    return exception


# Containers


def is_iterable(value: Any) -> bool:
    kind = type(value)
    return class_attribute(kind, "__iter__") is not MISSING or class_attribute(kind, "__getitem__") is not MISSING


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
    if method is not MISSING and not in_c and not is_subtype(StandIn, type(items)):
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
            pair = tuple(item) if is_iterable(item) else item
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
    """OrderedDict.setdefault on a subclass, which goes through its overrides."""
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


# Pattern matching


def match_keys(subject: Any, keys: tuple[Any, ...]) -> tuple[Any, ...] | None:
    values, seen = [], set()
    for key in keys:
        if key in seen:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        seen.add(key)
        value = subject.get(key, MISSING)
        if value is MISSING:
            return None
        values.append(value)
    return tuple(values)


def match_class(subject: Any, kind: Any, names: tuple[str, ...], count: int) -> tuple[Any, ...] | None:
    if not is_subtype(type, type(kind)):
        raise TypeError(f"called match pattern must be a {'class' if MINOR_VERSION >= 12 else 'type'}")
    if not isinstance(subject, kind):
        return None
    label, values = kind.__name__, []
    positional = getattr(kind, "__match_args__", MISSING) if count else ()
    matches_itself = positional is MISSING and issubclass(kind, SELF_MATCHING_TYPES)
    positional = () if positional is MISSING else positional
    if type(positional) is not tuple:
        raise TypeError(f"{label}.__match_args__ must be a tuple (got {type_name(positional)})")
    allowed = 1 if matches_itself else len(positional)
    if allowed < count:
        plural = "" if allowed == 1 else "s"
        raise TypeError(f"{label}() accepts {allowed} positional sub-pattern{plural} ({count} given)")
    if matches_itself:
        values.append(subject)
    wanted = positional[:count] + names
    for position, name in enumerate(wanted):
        if type(name) is not str:
            raise TypeError(f"__match_args__ elements must be strings (got {type_name(name)})")
        if name in wanted[:position]:
            raise TypeError(f"{label}() got multiple sub-patterns for attribute {name!r}")
        values.append(getattr(subject, name, MISSING))
        if values[-1] is MISSING:
            return None
    return tuple(values)


# Iteration


def iterator(method: Any, value: Any) -> Any:
    result = special(method, value)
    if class_attribute(type(result), "__next__") is MISSING:
        raise TypeError(f"iter() returned non-iterator of type '{type_name(result)}'")
    return result


class StandIn:
    """An iterator that does the work of a builtin one, and claims its class."""

    builtin: type

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.builtin

    def __iter__(self) -> Any:
        return self


class ByIndex(StandIn):
    def __init__(self, sequence: Any, position: int, step: int, builtin: type) -> None:
        self.sequence, self.position, self.step, self.builtin = sequence, position, step, builtin

    def __next__(self) -> Any:
        if self.position == sys.maxsize:
            raise OverflowError("iter index too large")
        if self.position >= 0:
            try:
                item = self.sequence[self.position]
            except (IndexError, StopIteration):
                pass
            else:
                self.position += self.step
                return item
        self.position = -1  # First, since releasing the sequence can run code that asks for another item.
        self.sequence = ()
        raise StopIteration

    def __length_hint__(self) -> Any:
        if self.position < 0:
            return 0
        if self.step < 0:
            return self.position + 1 if self.position < len(self.sequence) else 0
        sized = class_attribute(type(self.sequence), "__len__") is not MISSING
        return max(len(self.sequence) - self.position, 0) if sized else NotImplemented

    def __reduce__(self) -> Any:
        make = iter if self.step > 0 else reversed
        return (make, ((),)) if self.position < 0 else (make, (self.sequence,), self.position)

    def __setstate__(self, position: int) -> None:
        if self.position >= 0:
            self.position = max(position, 0) if self.step > 0 else min(position, len(self.sequence) - 1)


class Rows(ByIndex):
    """Over an array. It asks for the length, because an operation that raises cannot be part of a graph."""

    def __next__(self) -> Any:
        position = self.position
        if 0 <= position < len(self.sequence):
            self.position = position + 1
            return self.sequence[position]
        self.position, self.sequence = -1, ()
        raise StopIteration


class Enumerate(StandIn):
    builtin = enumerate

    def __init__(self, source: Iterator[Any], count: int) -> None:
        self.source, self.count = source, count

    def __next__(self) -> Any:
        item = next(self.source)
        self.count += 1
        return self.count - 1, item

    def __reduce__(self) -> Any:
        return enumerate, (self.source, self.count)


class Zip(StandIn):
    builtin: type = zip

    def __init__(self, sources: list[Iterator[Any]], strict: bool) -> None:
        self.sources, self.strict = sources, strict

    def __next__(self) -> Any:
        items: list[Any] = []
        for source in self.sources:
            item = next(source, MISSING) if self.strict else next(source)
            if item is MISSING:
                self.check_ends(len(items))
                raise StopIteration
            items.append(item)
        return tuple(items)

    def check_ends(self, ended: int) -> None:
        for position in range(max(ended, 1), len(self.sources)):
            if ended or next(self.sources[position], MISSING) is not MISSING:
                others = "argument 1" if position == 1 else f"arguments 1-{position}"
                name, how = self.builtin.__name__, "shorter" if ended else "longer"
                raise ValueError(f"{name}() argument {position + 1} is {how} than {others}")

    def __reduce__(self) -> Any:
        return (zip, tuple(self.sources), True) if self.strict else (zip, tuple(self.sources))


class Map(Zip):
    builtin: type = map

    def __init__(self, function: Function, sources: list[Iterator[Any]]) -> None:
        self.function, self.sources, self.strict = function, sources, False

    def __next__(self) -> Any:
        return self.function(*Zip.__next__(self))

    def __reduce__(self) -> Any:
        return map, (self.function, *self.sources)


class Filter(StandIn):
    builtin = filter

    def __init__(self, function: Function | None, source: Iterator[Any]) -> None:
        self.function, self.source = function, source

    def __next__(self) -> Any:
        while True:
            item = next(self.source)
            if item if self.function is None else self.function(item):
                return item

    def __reduce__(self) -> Any:
        return filter, (self.function, self.source)


class StarMap(Map):
    builtin = itertools.starmap

    def __next__(self) -> Any:
        return self.function(*tuple(next(self.sources[0])))

    def __reduce__(self) -> Any:
        return self.builtin(self.function, *self.sources).__reduce__()


class Chain(StandIn):
    builtin = itertools.chain

    def __init__(self, iterables: Iterator[Any]) -> None:
        self.iterables = iterables
        self.source: Iterator[Any] | None = None

    def __next__(self) -> Any:
        while True:
            if self.source is None:
                try:
                    self.source = iter(next(self.iterables))
                except BaseException:
                    self.iterables = iter(())
                    raise
            item = next(self.source, MISSING)
            if item is not MISSING:
                return item
            self.source = None

    def __reduce__(self) -> Any:
        started = () if self.source is None else (self.source,)
        return itertools.chain.from_iterable(itertools.chain(started, self.iterables)).__reduce__()


class Slice(StandIn):
    builtin = itertools.islice

    def __init__(self, source: Iterator[Any], start: int, stop: int | None, step: int) -> None:
        self.source, self.skip, self.left, self.step = source, start, stop, step

    def __next__(self) -> Any:
        # Whatever stops it once, an error too, stops it for good.
        source, self.source = self.source, iter(())
        for _ in range(self.skip):
            next(source)
        left = None if self.left is None else self.left - self.skip - 1
        if left is not None and left < 0:
            raise StopIteration
        item = next(source)
        self.source, self.left, self.skip = source, left, self.step - 1 if left is None else min(self.step - 1, left)
        return item

    def __reduce__(self) -> Any:
        return itertools.islice(self.source, self.skip, self.left, self.step).__reduce__()


class Accumulate(StandIn):
    builtin = itertools.accumulate

    def __init__(self, source: Iterator[Any], function: Function, initial: Any) -> None:
        self.source, self.function, self.initial, self.total = source, function, initial, MISSING

    def __next__(self) -> Any:
        item, self.initial = self.initial, None
        if item is None:
            item = next(self.source)
        self.total = item if self.total is MISSING else self.function(self.total, item)
        return self.total


for _kind in (Enumerate, Zip, Map, Filter, StarMap, Chain, Slice, Accumulate):
    _kind.__name__ = _kind.__qualname__ = _kind.builtin.__name__
SequenceIterator = type(iter(type("Sequence", (), {"__getitem__": None})()))


def iterate_by_index(sequence: Any) -> Any:
    return ByIndex(sequence, 0, 1, SequenceIterator)


def iterate_array(array: Any) -> Any:
    return Rows(array, 0, 1, SequenceIterator) if array.ndim else natively(iter, array)


def iterate_until(function: Function, /, *args: Any) -> Any:
    return natively(function, *args)


def next_or_default(source: Iterator[Any], default: Any) -> Any:
    try:
        return next(source)
    except StopIteration:
        return default


def send_to(receiver: Any, value: Any) -> Any:
    return receiver.send(value)


def are_plain(sources: list[Iterator[Any]]) -> bool:
    for source in sources:
        if not is_plain_iterator(source):
            return False
    return True


def enumerate_items(function: Function, iterable: Any, start: Any = 0) -> Any:
    start = operator.index(start)
    source = iter(iterable)
    return function(source, start) if is_plain_iterator(source) else Enumerate(source, start)


def zip_items(function: Function, /, *iterables: Any, strict: Any = False) -> Any:
    sources = [iter(iterable) for iterable in iterables]
    return function(*sources, strict=bool(strict)) if are_plain(sources) else Zip(sources, bool(strict))


def map_items(_: Function, function: Function, first: Any, /, *others: Any) -> Any:
    return Map(function, [iter(iterable) for iterable in (first, *others)])


def filter_items(_: Function, function: Function | None, iterable: Any, /) -> Any:
    return Filter(function, iter(iterable))


def reverse_items(function: Function, sequence: Any, /) -> Any:
    kind = type(sequence)
    method = class_attribute(kind, "__reversed__")
    if method is not MISSING and method is not None:
        return special(method, sequence)
    if method is None or class_attribute(kind, "__getitem__") is MISSING:
        return fail(function, sequence)
    return ByIndex(sequence, len(sequence) - 1, -1, reversed)


def on_iterators(function: Function, /, *iterables: Any, **kwargs: Any) -> Any:
    sources = [iter(iterable) for iterable in iterables]
    return function(*sources, **kwargs) if are_plain(sources) else natively(function, *sources, **kwargs)


def chain_items(_: Any, /, *iterables: Any) -> Any:
    return Chain(iter(iterables))


def chain_from_iterable(_: Any, iterables: Any, /) -> Any:
    return Chain(iter(iterables))


def slice_items(function: Function, iterable: Any, /, *bounds: Any) -> Any:
    function((), *bounds)  # It checks the bounds.
    source, cut = iter(iterable), slice(*bounds)
    if is_plain_iterator(source):
        return function(source, *bounds)
    start, stop, step = (None if bound is None else operator.index(bound) for bound in (cut.start, cut.stop, cut.step))
    return Slice(source, start or 0, stop, step or 1)


def accumulate_items(_: Function, /, iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return Accumulate(iter(iterable), operator.add if func is None else func, initial)


def starmap_items(_: Function, function: Function, iterable: Any, /) -> Any:
    return StarMap(function, [iter(iterable)])


def any_or_all(function: Function, items: Any, /) -> bool:
    decisive = function is any
    for item in items:
        if (True if item else False) is decisive:
            return decisive
    return not decisive


def add_up(function: Function, items: Any, /, start: Any = 0) -> Any:
    source = iter(items)
    if isinstance(start, (str, bytes, bytearray)):
        return fail(function, (), start)
    # CPython adds a leading run of numbers with extra care for rounding, so that run is left to it.
    numbers: list[Any] | None = [] if type(start) in (int, float) else None
    for item in source:
        if numbers is not None and type(item) in (int, float, bool):
            numbers.append(item)
            continue
        if numbers is not None:
            start, numbers = function(numbers, start), None
        start = start + item
    return start if numbers is None else function(numbers, start)


def extreme(function: Function, /, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
    if not args or (len(args) > 1 and default is not MISSING):
        return natively(function, *args, key=key, default=default)
    best = best_score = MISSING
    for item in args if len(args) > 1 else args[0]:
        score = item if key is None else key(item)
        if best is MISSING or (score > best_score if function is max else score < best_score):
            best, best_score = item, score
    if best is MISSING:
        return function(()) if default is MISSING else default
    return best


def reduce_items(builtin: Any, function: Function, items: Any, /, initial: Any = MISSING) -> Any:
    if not is_iterable(items):
        return fail(functools.reduce, function, items)
    for item in items:
        initial = item if initial is MISSING else function(initial, item)
    return fail(builtin, function, ()) if initial is MISSING else initial


def close_generator(_: Function, generator: Any, /) -> Any:
    try:
        generator.throw(GeneratorExit())
    except GeneratorExit:
        return None
    except StopIteration as stop:
        return stop.value if MINOR_VERSION >= 13 else None
    raise RuntimeError("generator ignored GeneratorExit")


def generator_shell(core: Any) -> Generator[Any, Any, Any]:
    """What the program holds for a generator of the executor's; see vm/generator.h. This one runs natively."""
    try:
        while core.advance():
            try:
                core.send((yield core.take()))
            except BaseException as thrown:
                core.throw(without_last_frame(thrown))
        return core.take()
    except BaseException as error:
        without_last_frame(error)
        raise


def without_last_frame(error: Any) -> Any:
    return BaseException.with_traceback(error, BaseException.__traceback__.__get__(error).tb_next)  # type: ignore[union-attr]
