"""Operators, truth, length, numbers and hashes."""

from __future__ import annotations

import collections
import operator
import sys
import types
from typing import TYPE_CHECKING, Any

from sotdb._prelude.base import BUILTINS, MISSING, Function, is_subtype
from sotdb._prelude.iteration import reduce_items

if TYPE_CHECKING:
    from sotdb._prelude.intrinsics import class_attribute, fail, is_sequence_slot, natively, special, type_name

globals()["__builtins__"] = BUILTINS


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
        for key, value in list(dict.items(left)):  # A comparison may change the dict.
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


def is_not(builtin: Function, left: Any, right: Any, /) -> bool:
    return left is not right
