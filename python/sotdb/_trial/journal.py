"""What a trial owns, and how to undo its changes to everything else."""

import array
import collections
import contextlib
import enum
import functools
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from sotdb._debugger import arrays
from sotdb._debugger.attributes import class_member, namespace_of
from sotdb._libraries import LIBRARIES, library_of

# Putting these back would change their order, or break a loop of the program's over them.
COPIED_ON_WRITE = (set, collections.deque, collections.OrderedDict)
SEQUENCES = (list, bytearray, array.array)
PLAIN_KEYS = (str, int, float, bytes, bool, types.NoneType)
ABSENT = object()


class Refusal(BaseException):
    """Unwinds a trial. Not an Exception, so that the code on trial does not take it for a failure of its own."""


class Part(enum.Enum):
    """The key of a place that is not one item or one attribute."""

    CONTENTS = enum.auto()  # Of a container.
    ELEMENTS = enum.auto()  # Of an array.
    STREAM = enum.auto()  # The state of a random generator.


class Place(NamedTuple):
    """Something of the program's that a trial has saved."""

    owner: Any
    key: Any  # A dict's key, an attribute's name, or a Part.
    read: Callable[[], Any]  # Gives what `write` would put back: a copy of a Part, the value itself, or ABSENT.
    write: Callable[[Any], object]
    before: Any


def _restore_item(mapping: dict[Any, Any], key: object, value: object) -> None:
    if value is ABSENT:
        dict.pop(mapping, key, None)
    else:
        dict.__setitem__(mapping, key, value)


def _restore_items(mapping: dict[Any, Any], items: dict[Any, Any]) -> None:
    if list(map(id, dict.keys(mapping))) != list(map(id, items)):
        dict.clear(mapping)
    dict.update(mapping, items)


def _read_through(descriptor: Any, owner: object) -> Any:
    try:
        return descriptor.__get__(owner)
    except (AttributeError, ValueError):
        return ABSENT


def _write_through(descriptor: Any, owner: object, value: object) -> None:
    if value is ABSENT:
        descriptor.__delete__(owner)
    else:
        descriptor.__set__(owner, value)


def _restore_class_attribute(kind: Any, name: str, value: object) -> None:
    if value is ABSENT:
        type.__delattr__(kind, name)
    else:
        type.__setattr__(kind, name, value)


class Journal:
    """One trial's changes. Each `save_` method is called before a change, and runs none of the program's code.

    A trial that `mirrors_call` stands for a call that the program makes too, and is compared with it. So it keeps
    autograd's history, and it may do what the program is about to do anyway, such as import a module.
    """

    def __init__(self, mirrors_call: bool = False) -> None:
        self.mirrors_call = mirrors_call
        self.places: list[Place] = []  # In the order of their first changes.
        self.first_node = 0  # The sequence number of the first node of PyTorch's autograd that the trial can make.
        self.has_cut_history = False  # An array was written through an alias, so gradients may be incomplete.
        self.has_dropped_output = False  # A write to a file was held back.
        self.mortals: list[weakref.ref[Any]] = []  # What the trial has made that has a __del__.
        # Addresses alone are enough: an object that takes the place of a dead one is new too.
        self.made: set[int] = set()
        self.substitutes: dict[int, tuple[Any, Any]] = {}  # By address: the original, and what the trial has for it.
        self.changed: dict[int, Any] = {}
        self.has_written_arrays = False
        self.locks: list[Any] = []  # The program's, which the trial has taken.
        self.refusal: str | None = None
        self._saved: set[object] = set()
        self._steps: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Refusal

    def on_undo(self, function: Callable[..., object], *arguments: Any) -> None:
        self._steps.append((function, arguments))

    def save(self, owner: Any, key: Any, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        place = Place(owner, key, read, write, read())
        self.places.append(place)
        self.on_undo(write, place.before)

    def save_stream(self, generator: Any, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        """Saves the state of a random generator, unless that is saved already."""
        if self.is_first("generator", id(generator)):
            self.save(generator, Part.STREAM, read, write)

    def save_elements(self, array: Any, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self.has_written_arrays = True
        self.save(array, Part.ELEMENTS, read, write)

    def undo(self) -> None:
        while self._steps:
            function, arguments = self._steps.pop()
            with contextlib.suppress(Exception):  # As when the change itself was not allowed.
                function(*arguments)
        while self.locks:
            self.locks.pop().release()

    def is_first(self, *key: object) -> bool:
        """True once for each key, so that a loop saves a thing once."""
        is_first = key not in self._saved
        self._saved.add(key)
        return is_first

    def substitute_for(self, original: Any, substitute: Any) -> Any:
        self.substitutes[id(original)] = original, substitute
        self.made.add(id(substitute))
        return substitute

    def current(self, value: Any) -> Any:
        while id(value) in self.substitutes:
            value = self.substitutes[id(value)][1]
        return value

    def save_item(self, mapping: dict[Any, Any], key: object) -> None:
        """Saves an entry that is about to be added or given another value."""
        if type(key) not in PLAIN_KEYS:
            self.writable(mapping)
        elif id(mapping) not in self.made and self.is_first(id(mapping), key):
            self.changed[id(mapping)] = mapping
            self.save(
                mapping, key, lambda: dict.get(mapping, key, ABSENT), functools.partial(_restore_item, mapping, key)
            )

    def writable(self, container: Any) -> Any:
        """Gives what to write to in place of a container: the container itself, once it is saved, or a substitute."""
        kind = type(container)
        if id(container) in self.made and kind is not memoryview:
            return container
        if kind in COPIED_ON_WRITE:
            return self.substitute_for(container, container.copy())
        base: Any = next((base for base in (dict, *SEQUENCES) if issubclass(kind, base)), None)
        if base is None or issubclass(kind, COPIED_ON_WRITE):
            self.refuse(f"that would change the program's {kind.__name__}")
        if self.is_first(id(container)):
            self.changed[id(container)] = container
            read: Callable[[], Any]
            if base is dict:
                read = functools.partial(dict, dict.items(container))
                write = functools.partial(_restore_items, container)
            else:
                read = functools.partial(base.__getitem__, container, slice(None))
                write = functools.partial(base.__setitem__, container, slice(None))
            self.save(container, Part.CONTENTS, read, write)
        return container

    def save_through(self, descriptor: Any, owner: object) -> None:
        """Saves a slot, a cell's contents, or another attribute that a native descriptor keeps."""
        if self.is_first(id(owner), descriptor):
            self.changed[id(owner)] = owner
            read, write = (functools.partial(each, descriptor, owner) for each in (_read_through, _write_through))
            self.save(owner, descriptor.__name__, read, write)

    def save_attribute(self, owner: object, name: str, is_deleted: bool) -> None:
        if id(owner) in self.made and library_of(owner) is None and namespace_of(owner) is not None:
            self.made.add(id(namespace_of(owner)))
        descriptor = class_member(type(owner), name)
        if type(descriptor) in (types.MemberDescriptorType, types.GetSetDescriptorType):
            # A new object of an array library, such as an array's flags, may be the handle of an old one.
            if id(owner) not in self.made or type(owner).__module__.partition(".")[0] in LIBRARIES:
                self.save_through(descriptor, owner)
        elif class_member(type(descriptor), "__set__") is not None:
            return  # The descriptor's own code is traced.
        elif issubclass(type(owner), type):
            if self.is_first(id(owner), name):
                members = type.__getattribute__(owner, "__dict__")
                write = functools.partial(_restore_class_attribute, owner, name)
                self.save(owner, name, functools.partial(members.get, name, ABSENT), write)
        elif (namespace := namespace_of(owner)) is not None and id(namespace) not in self.made:
            self.changed[id(owner)] = owner
            if is_deleted:
                self.writable(namespace)
            else:
                self.save_item(namespace, name)

    def keep(self, result: Any) -> Any:
        """The result, with a copy in place of each part that the undoing would change."""
        kept: dict[int, tuple[Any, Any]] = {}

        def keep(value: Any) -> Any:
            value = self.current(value)
            if id(value) in kept:
                return kept[id(value)][1]
            kind, is_own = type(value), id(value) in self.made
            if library_of(value):
                is_stale = self.has_written_arrays or id(value) in self.changed
                return arrays.copy_of(value) if is_stale else value
            if not is_own and id(value) not in self.changed:
                return value
            if issubclass(kind, tuple):
                items = list(map(keep, tuple.__iter__(value)))
                return tuple.__new__(kind, items) if kind is tuple or class_member(kind, "_fields") else value
            copied = value if is_own else _shallow_copy(value)
            kept[id(value)] = value, copied
            if is_own or copied is not value:
                holder: Any
                for holder in (copied, namespace_of(copied)):
                    if issubclass(type(holder), list):
                        list.__setitem__(holder, slice(None), list(map(keep, list.__iter__(holder))))
                    elif issubclass(type(holder), dict):
                        dict.update(holder, [(key, keep(item)) for key, item in dict.items(holder)])
            return copied

        return keep(result) if self.changed or self.substitutes or self.has_written_arrays else result


def _shallow_copy(value: Any) -> Any:
    """A shallow copy, or the value itself if only its own code could copy it."""
    kind = type(value)
    if kind in (list, dict, collections.defaultdict, bytearray):
        return value.copy()
    namespace = namespace_of(value)
    if namespace is None or class_member(kind, "__del__") or class_member(kind, "__slots__"):
        return value
    try:
        copied = object.__new__(kind)
    except TypeError:
        return value
    object.__getattribute__(copied, "__dict__").update(namespace)
    return copied
