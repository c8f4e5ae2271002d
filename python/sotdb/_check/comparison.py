"""Compares what a plain call returned and stored with what another call did.

The plain call is undone before the other is made, so its values are *frozen* first: taken apart as far as the call made
or changed them. The two sides are then walked together. An object that both have is the program's own and needs no
look; what either call did to it is an effect, which is compared in its own place.
"""

import collections
import itertools
import math
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sotdb._check import names
from sotdb._debugger import arrays, closeness
from sotdb._debugger.attributes import class_member, namespace_of
from sotdb._libraries import library_of, unobserved
from sotdb._trial.journal import ABSENT, Journal

DEPTH_LIMIT = 40
SHOWN_LENGTH = 60
OPAQUE = (type, types.ModuleType, types.CodeType, types.FrameType, types.TracebackType)
VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))

Parts = dict[Any, Any]  # By a label, which is an index, `("item", key)` or an attribute's name.


class Frozen:
    """A value as the plain call left it. `parts` is None if the value itself is still as it was."""

    __slots__ = ("value", "parts", "elements")

    def __init__(self, value: Any) -> None:
        self.value = self.elements = value
        self.parts: dict[Any, Frozen] | None = None


class Finding(NamedTuple):
    path: str  # From the compared value to the part that differs: "[0].loss".
    text: str  # The rest of a sentence about that part.
    value: Any  # The plain call's, or else what holds that.


def is_atom(value: object) -> bool:
    return type(value) in names.ATOMS or value is ABSENT


def shown(value: object) -> str:
    """A few words for a value, for which none of the program's code runs."""
    if value is ABSENT:
        return "absent"
    if is_atom(value):
        text = repr(value)
        return text if len(text) <= SHOWN_LENGTH else f"{text[:SHOWN_LENGTH]}..."
    return f"{'an' if type(value).__name__[0] in 'AEIOaeio' else 'a'} {type(value).__name__}"


def describe(error: BaseException) -> str:
    message = next((each for each in error.args if type(each) is str), "").strip().partition("\n")[0]
    return f"{type(error).__name__}{f' ({message[:100]})' if message else ''}"


def _is_marker(name: object) -> bool:
    """Translators leave notes of their own on the objects that they meet."""
    return type(name) is str and name.startswith(("_dynamo", "_torchdynamo", "__compiled_fn", "__resume_at"))


def _key_label(key: object) -> object:
    """A key that the call has made is another object on each side."""
    return "item", key if is_atom(key) or type(key) is tuple and all(map(is_atom, key)) else f"<{type(key).__name__}>"


def _items_of(mapping: Any) -> Parts:
    parts: Parts = {}
    for key, value in (collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict).items(
        mapping
    ):
        label = _key_label(key)
        if not _is_marker(key):
            parts[(*label, len(parts)) if label in parts else label] = value  # type: ignore[misc]
    return parts


def parts_of(value: Any) -> Parts:
    kind = type(value)
    if issubclass(kind, OPAQUE) or str(kind.__module__).startswith(names.BOOKKEEPERS):
        return {}
    if kind is types.FunctionType:
        cells = zip(value.__code__.co_freevars, map(names.contents_of, value.__closure__ or ()))
        return {f"__closure__.{name}": held[0] for name, held in cells if held}
    if kind is types.MethodType:
        return {"__self__": value.__self__, "__func__": value.__func__}
    parts: Parts = {}
    if issubclass(kind, dict):
        parts = _items_of(value)
    elif issubclass(kind, (*names.SEQUENCES, *VIEWS)):
        parts = dict(
            enumerate(next(each for each in (*names.SEQUENCES, *VIEWS) if issubclass(kind, each)).__iter__(value))
        )
    elif issubclass(kind, BaseException):
        parts = {"args": value.args, "__cause__": value.__cause__}
    if kind not in (dict, list, tuple):
        parts.update((name, each) for name, each in (namespace_of(value) or {}).items() if not _is_marker(name))
        parts.update(names.slots_of(value))
    return parts


def _label_text(label: Any) -> str:
    if type(label) is str:
        return f".{label}"
    return f"[{label}]" if type(label) is int else f"[{label[1]!r}]"


class Freezer:
    """Freezes values at the end of a trial."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.originals = originals_of(journal)
        self.frozen: dict[int, Frozen] = {}
        self.arrays: list[Any] = []  # All that were met, as the trial has them.

    def freeze(self, value: Any, is_copy: bool = False, depth: int = 0) -> Frozen:
        """`is_copy` marks a copy of a container's contents."""
        if is_atom(value):
            return Frozen(value)
        journal, value = self.journal, self.originals.get(id(value), value)
        if id(value) in self.frozen:
            return self.frozen[id(value)]
        frozen = self.frozen[id(value)] = Frozen(value)
        current = frozen.elements = journal.current(value)
        if library_of(current):
            self.arrays.append(current)
            frozen.elements = arrays.copy_of(current) if journal.has_written_arrays else current
        elif depth < DEPTH_LIMIT and (is_copy or self._may_change(current)):
            frozen.parts = {label: self.freeze(each, depth=depth + 1) for label, each in parts_of(current).items()}
        return frozen

    def _may_change(self, value: Any) -> bool:
        is_touched = id(value) in self.journal.made or id(value) in self.journal.changed
        return is_touched or issubclass(type(value), (tuple, list, dict, types.FunctionType, BaseException))


def originals_of(journal: Journal) -> dict[int, Any]:
    """By the id of each of a trial's substitutes, what it stands for."""
    return {id(substitute): original for original, substitute in journal.substitutes.values()}


def shared_start(one: list[Any], other: list[Any]) -> int:
    """How many first items two lists have in common. Leaving those out keeps a long log cheap."""
    unequal = itertools.compress(itertools.count(), map(operator.is_not, one, other))
    return next(unequal, min(len(one), len(other)))


def _atoms_agree(expected: Any, actual: Any, tolerance: float) -> bool:
    """A float may have been read from an array, of a precision that is no longer known."""
    if type(expected) is not float:
        return bool(expected == actual)
    tolerance = tolerance or closeness.TOLERANCES["float32"]
    return math.isclose(expected, actual, rel_tol=tolerance) or (math.isnan(expected) and math.isnan(actual))


def _is_iterator(value: object) -> bool:
    return class_member(type(value), "__next__") is not None


def _has_native_equality(value: object) -> bool:
    equality = class_member(type(value), "__eq__")
    is_container = issubclass(type(value), (dict, *names.SEQUENCES, *VIEWS, types.MethodType, types.SimpleNamespace))
    is_reference = issubclass(type(value), (types.BuiltinMethodType, types.MethodWrapperType, types.CellType))
    is_native = type(equality) is types.WrapperDescriptorType and equality is not object.__eq__
    return is_native and not (is_container or is_reference) and type(value).__module__ != "weakref"


def _needs_gradient(array: Any) -> bool:
    return bool(unobserved(lambda: getattr(array, "requires_grad", False)))


class Comparison:
    """Compares the frozen values of one call with those of another, which may be a trial that is not yet undone."""

    def __init__(self, tolerance: float, known: dict[int, str], journal: Journal | None, has_history: bool) -> None:
        self.tolerance, self.has_history = tolerance, has_history
        self.known = known  # By id, the names of objects from before the call.
        self.originals = originals_of(journal) if journal else {}
        self.current: Callable[[Any], Any] = journal.current if journal else lambda value: value
        self.partners: dict[int, Any] = {}  # By the id of each object of the plain call, the other call's.
        self.taken: set[int] = set()

    def findings(self, frozen: Frozen, actual: Any, path: str = "", holder: Any = None) -> Iterator[Finding]:
        expected, actual = frozen.value, self.originals.get(id(actual), actual)
        if expected is actual or path.count("[") + path.count(".") > DEPTH_LIMIT:
            return
        if _is_iterator(expected) and _is_iterator(actual):
            return
        if type(expected).__qualname__ != type(actual).__qualname__ or (expected is ABSENT) != (actual is ABSENT):
            yield Finding(path, f"is {shown(actual)}, not {shown(expected)}", holder if is_atom(expected) else expected)
        elif is_atom(expected):
            if not _atoms_agree(expected, actual, self.tolerance):
                yield Finding(path, f"is {shown(actual)}, not {shown(expected)}", holder)
        elif id(expected) not in self.partners or self.partners[id(expected)] is not actual:
            identity = self._identity(expected, actual)
            self.partners.setdefault(id(expected), actual)
            self.taken.add(id(actual))
            contents = list(self._contents(frozen, self.current(actual), path))
            yield from contents or ([Finding(path, identity, expected)] if identity else [])

    def _identity(self, expected: Any, actual: Any) -> str | None:
        """Two objects can be told apart, other than by `is`, only if they can be changed."""
        is_array = library_of(expected) is not None and class_member(type(expected), "__setitem__") is not None
        if not (is_array or issubclass(type(expected), (list, dict, set)) or namespace_of(expected)):
            return None
        if id(expected) in self.known:
            return f"is a copy of `{self.known[id(expected)]}`, and should be that object itself"
        if id(actual) in self.known:
            return f"is `{self.known[id(actual)]}` itself, and should be another object"
        if id(expected) in self.partners:
            return "is a copy of another result, and should be the same object"
        return "is the same object as another result, and should not be" if id(actual) in self.taken else None

    def _contents(self, frozen: Frozen, actual: Any, path: str) -> Iterator[Finding]:
        expected = frozen.elements
        if library_of(expected):
            text = closeness.difference(expected, actual, self.tolerance, floor=0)
            if text is None and self.has_history and _needs_gradient(expected) != _needs_gradient(actual):
                text = (
                    f"{'requires' if _needs_gradient(actual) else 'does not require'} a gradient, unlike the plain one"
                )
            yield from [Finding(path, text, frozen.value)] if text else []
        elif issubclass(type(expected), (set, frozenset)):
            if len(expected) != len(actual) or set(filter(is_atom, expected)) != set(filter(is_atom, actual)):
                yield Finding(path, "has other members", frozen.value)
        elif _has_native_equality(expected):
            if type(expected) is type(actual) and expected != actual:
                yield Finding(path, f"is {actual!r:.{SHOWN_LENGTH}}, not {expected!r:.{SHOWN_LENGTH}}", frozen.value)
        else:
            yield from self.findings_in_parts(frozen, actual, path)

    def findings_in_parts(self, frozen: Frozen, actual: Any, path: str, start: int = 0) -> Iterator[Finding]:
        """`start` items have been left off both sequences."""
        expected, found = frozen.parts, parts_of(actual)
        if expected is None:
            expected = {label: Frozen(each) for label, each in parts_of(frozen.elements).items()}
        if issubclass(type(actual), names.SEQUENCES) and len(expected) != len(found):
            count = start + len(found)
            yield Finding(path, f"has {count} item{'s' * (count != 1)}, not {start + len(expected)}", frozen.value)
            return
        for label in expected | found:
            text = _label_text(label + start if type(label) is int else label)
            yield from self.findings(
                expected.get(label) or Frozen(ABSENT), found.get(label, ABSENT), path + text, frozen.value
            )
        orders = [[label for label in each if type(label) is tuple] for each in (expected, found)]
        if orders[0] != orders[1] and set(orders[0]) == set(orders[1]):
            yield Finding(path, "has its keys in another order", frozen.value)
