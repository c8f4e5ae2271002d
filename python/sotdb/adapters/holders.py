"""Which of the program's objects hold, at any depth, one whose writes a translator has put off.

The real objects do not change during a translation, so each is examined once. None of the program's code runs.
"""

import collections
import gc
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from sotdb._core import Placeholder
from sotdb.adapters._common import bound, instance_of

ATOMS = frozenset({int, float, complex, bool, str, bytes, types.NoneType})
# These lead to the whole heap.
UNEXAMINED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.FrameType)


class Holders:
    """Keeps only ids, so that it prolongs no object's life."""

    def __init__(self) -> None:
        self.holders: dict[int, list[int]] = {}  # For each object that has been met, those that hold it directly.
        self.written: frozenset[int] = frozenset()
        self.outdated: set[int] = set()  # The written objects, and all that hold them.

    def note_written(self, written: frozenset[int]) -> None:
        if written != self.written:
            self.written, self.outdated = written, set()
            self._outdate(written)

    def is_outdated(self, value: Any) -> bool:
        if not self.written or type(value) in ATOMS:
            return False
        if id(value) not in self.holders:
            self._examine(value)
        return id(value) in self.outdated

    def _outdate(self, keys: Iterable[int]) -> None:
        pending = list(keys)
        while pending:
            if (key := pending.pop()) not in self.outdated:
                self.outdated.add(key)
                pending += self.holders.get(key, ())

    def _examine(self, root: Any) -> None:
        self.holders[id(root)] = []
        pending = [root]
        while pending:
            holder = pending.pop()
            for part in () if issubclass(type(holder), UNEXAMINED) else gc.get_referents(holder):
                if type(part) not in ATOMS:
                    if id(part) not in self.holders:
                        self.holders[id(part)] = []
                        pending.append(part)
                    self.holders[id(part)].append(id(holder))
                    if id(part) in self.outdated:
                        self._outdate([id(holder)])


_by_translation: weakref.WeakKeyDictionary[Any, Holders] = weakref.WeakKeyDictionary()


def holders_in(translation: Any, written: frozenset[int]) -> Holders:
    """`translation` is any object that lasts as long as one does. `written` has the ids of the objects written to."""
    holders = _by_translation.setdefault(translation, Holders())
    holders.note_written(written)
    return holders


def copy_with(holder: Any, current: Callable[[Any], Any], changes: dict[str, Any]) -> Any:
    """A copy with `current` of each part and with `changes` to the attributes; or else a description."""
    kind = type(holder)
    if kind in (list, tuple):
        return kind(map(current, holder))
    if kind is collections.deque:
        return kind(map(current, holder), holder.maxlen)
    if issubclass(kind, tuple) and "_fields" in vars(kind):
        return tuple.__new__(kind, map(current, tuple.__iter__(holder)))
    if kind in (dict, collections.OrderedDict, collections.defaultdict):
        if ATOMS.issuperset(map(type, dict.keys(holder))):  # Other keys may hash by the program's code.
            copy = holder.copy()
            copy.update({key: current(item) for key, item in holder.items()})
            return copy
    elif kind is types.ModuleType:
        module = types.ModuleType("")
        vars(module).update(bound(vars(holder) | changes))
        return module
    elif kind.__dictoffset__ and not issubclass(kind, UNEXAMINED):
        fields = object.__getattribute__(holder, "__dict__")
        fields = {name: current(field) for name, field in fields.items() if name not in changes} | changes
        return types.SimpleNamespace(**bound(fields)) if kind is types.SimpleNamespace else instance_of(kind, fields)
    return Placeholder(f"<{kind.__name__}, changed by the traced code>")
