"""The program's objects as one call finds them.

Which attributes matter is known only once the call has run. So a snapshot keeps, for every object within reach, a
shallow copy of what it holds: its *parts*. An array's elements are not copied.
"""

import collections
import contextlib
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from sotdb._debugger.attributes import namespace_of
from sotdb._libraries import library_of
from sotdb._reduce import sources

ATOMS = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis), range, slice)
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MOST_OBJECTS, MOST_ITEMS = 50_000, 256

# The dicts in which a layer keeps its parts, each with the kind of those parts. A hook's kind is the method that adds
# one.
LAYER_TABLES = {
    **dict.fromkeys(("_modules", "_sub_layers", "_parameters"), "member"),
    "_buffers": "buffer",
    "_forward_hooks": "register_forward_hook",
    "_forward_pre_hooks": "register_forward_pre_hook",
    "_forward_post_hooks": "register_forward_post_hook",
}

Key = tuple[str, Any]  # A part's kind and its name. Other kinds are "attribute", "item", "index" and "cell".
Parts = dict[Key, Any]


def is_layer(value: Any) -> bool:
    return "_parameters" in (namespace_of(value) or ()) and "_buffers" in (namespace_of(value) or ())


def _cells(function: FunctionType) -> Parts:
    parts: Parts = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            parts["cell", name] = cell.cell_contents
    return parts


def parts_of(value: Any) -> Parts:
    kind = type(value)
    if kind in ATOMS or issubclass(kind, type | ModuleType) or library_of(value):
        return {}
    if kind is FunctionType:
        return _cells(value)
    if kind is MethodType:
        return {("attribute", "__self__"): value.__self__}
    parts: Parts = {}
    if issubclass(kind, dict):
        keyed = list(dict.items(value))[:MOST_ITEMS]
        parts |= {("item", key): each for key, each in keyed if type(key) in (str, int, bool, type(None))}
    elif base := next((each for each in SEQUENCES if issubclass(kind, each)), None):
        parts |= {("index", index): each for index, each in zip(range(MOST_ITEMS), base.__iter__(value))}
    for name in (slot for base in kind.__mro__ for slot in vars(base).get("__slots__", ())):
        with contextlib.suppress(AttributeError):
            parts["attribute", name] = object.__getattribute__(value, name)
    is_a_layer = is_layer(value)
    for name, each in (namespace_of(value) or {}).items():
        if is_a_layer and name in LAYER_TABLES:
            parts |= {(LAYER_TABLES[name], key): member for key, member in each.items()}
        elif type(name) is str:
            parts["attribute", name] = each
    return parts


class Snapshot:
    def __init__(self) -> None:
        self.objects: dict[int, tuple[Any, Parts]] = {}
        self.variables: dict[tuple[int, str], Any] = {}  # Globals, by the id of their namespace and their name.
        self._entered: set[CodeType] = set()

    def add(self, *values: Any) -> None:
        pending = collections.deque(values)
        while pending and len(self.objects) < MOST_OBJECTS:
            value = pending.popleft()
            if type(value) not in ATOMS and id(value) not in self.objects:
                parts = parts_of(value)
                self.objects[id(value)] = value, parts
                pending += parts.values()

    def add_globals(self, frame: FrameType) -> None:
        """Adds the globals that a function names, as it begins."""
        if frame.f_code not in self._entered:
            self._entered.add(frame.f_code)
            for name in sources.global_names(frame.f_code) & frame.f_globals.keys():
                self.add(self.variables.setdefault((id(frame.f_globals), name), frame.f_globals[name]))

    def parts(self, value: Any) -> Parts:
        """An object that was not within reach is taken as it is now."""
        return self.objects[id(value)][1] if id(value) in self.objects else parts_of(value)

    def fingerprint(self, names: set[str], values: list[Any]) -> int:
        """The same for two calls that differ only in the elements of arrays, to code that has these names."""
        facts: list[object] = []
        pending, met = collections.deque([*values, *self.variables.values()]), dict[int, int]()
        while pending:
            value = pending.popleft()
            if type(value) in ATOMS:
                facts.append(repr(value))
            elif library_of(value):
                facts.append((str(value.shape), str(value.dtype), getattr(value, "requires_grad", None)))
            elif id(value) in met:
                facts.append(met[id(value)])
            else:
                met[id(value)] = len(met)
                parts = {
                    key: each for key, each in self.parts(value).items() if key[0] != "attribute" or key[1] in names
                }
                facts.append((type(value), getattr(value, "__code__", None) if callable(value) else None, *parts))
                pending += parts.values()
        return hash(tuple(facts))
