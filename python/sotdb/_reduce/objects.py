"""Writes the statements that make the program's objects as a call found them, or that bring them up to a later call.

No text of the program's data is written, and no element of an array, unless the draft is one *with values*. A string
stays only if the code has it too.
"""

import collections
import enum
import functools
import inspect
import logging
import math
import re
from types import FunctionType, MethodType, ModuleType
from typing import Any

from sotdb._libraries import library_of
from sotdb._reduce import arrays, frameworks
from sotdb._reduce.definitions import Definitions, is_private, wrapped_by
from sotdb._reduce.parts import Part
from sotdb._reduce.snapshot import ATOMS, LAYER_TABLES, SEQUENCES, Key, Parts, Snapshot, is_layer

LONGEST_NUMBERS = 8  # A longer sequence of numbers is data.
# The frameworks' values that can be written from how they print.
PRINTED_TYPES = {"device": "torch.device('{}')", "dtype": "{}", "Size": "{}", "DataType": "{}"}
CONTAINER_LAYERS = re.compile("Sequential|(Module|Layer|Parameter)(List|Dict)")


class Objects(Definitions):
    def __init__(self, part: Part, has_values: bool) -> None:
        super().__init__(part)
        self.has_values = has_values
        self.snapshot: Snapshot = part.calls[0].snapshot
        self.statements: list[str] = []
        self.written: dict[int, Parts] = {}  # By an object's id: its parts as the script has them by now.
        self.current: set[int] = set()  # The objects that are as this call found them.
        self.texts: dict[str, str] = {}
        self.observed: list[str] = []  # The names of the containers and arrays, in which a wrong effect would show.
        self.uses = collections.Counter[int]()
        for call in part.calls:
            held = [each for _, parts in call.snapshot.objects.values() for each in parts.values()]
            self.uses.update(
                map(id, (*call.arguments, *call.keywords.values(), *call.snapshot.variables.values(), *held))
            )

    # ---- Values ----

    def text(self, value: str, name: str = "text") -> str:
        is_shown = value in self.words or not value or (self.has_values and len(value) < 200)
        is_shown &= not is_private(value, name)
        return repr(value if is_shown else self.texts.setdefault(value, f"text{len(self.texts) + 1}"))

    def literal(self, value: Any) -> str | None:
        kind = type(value)
        if kind is str:
            return self.text(value)
        if kind is bytes:
            return f"bytes({len(value)})"
        if kind is float and not math.isfinite(value):
            return f"float({str(value)!r})"
        if kind in ATOMS and kind is not slice:
            return repr(value)
        if kind is tuple and len(value) <= LONGEST_NUMBERS and None not in (items := list(map(self.literal, value))):
            return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"
        if kind.__module__ == "numpy.dtypes":
            return f"numpy.dtype({str(value)!r})"
        if kind.__module__.partition(".")[0] in frameworks.PACKAGES and kind.__name__ in PRINTED_TYPES:
            return PRINTED_TYPES[kind.__name__].format(value)
        return self.path(value) if kind is not MethodType else None

    def expression(self, value: Any, hint: str, name: str | None = None) -> str:
        """An expression for a value, after the statements that make it. `name` is a variable for it to have."""
        if type(value) is str:
            return self.text(value, hint)
        if (text := self.literal(value)) is not None:
            return text
        if id(value) in self.written:
            self.update(value)
            return self.named[id(value)][1]
        if isinstance(value, type):
            return self.kind(value, name)
        if type(value) is MethodType:
            owner = self.expression(value.__self__, "owner")
            is_plain = getattr(getattr(type(value.__self__), value.__name__, None), "__code__", None) is getattr(
                value, "__code__", 0
            )
            return (
                f"{owner}.{value.__name__}"
                if is_plain or not self.running_function(value.__func__)
                else f"{self.function(value.__func__)}.__get__({owner})"
            )
        if type(value) is FunctionType or (wrapped_by(value) and not is_layer(value)):
            return self.function(value, name, hint)
        if type(value) is functools.partial:
            self.imports.add("functools")
            return f"functools.partial({self.arguments((value.func, *value.args), value.keywords)})"
        if isinstance(value, logging.Logger):
            self.imports.add("logging")
            return "logging.getLogger()"
        if isinstance(value, enum.Enum):
            return f"{self.path(type(value)) or self.kind(type(value))}[{value.name!r}]"
        if library_of(value):
            return self.array(value, hint, name)
        if issubclass(type(value), tuple) or type(value) in (frozenset, slice):
            return self.immutable(value, hint)
        return self.mutable(value, hint, name)

    def arguments(self, positional: Any, named: dict[str, Any], hints: Any = ()) -> str:
        given = [self.expression(each, hint) for each, hint in zip(positional, [*hints, *["value"] * len(positional)])]
        return ", ".join(given + [f"{key}={self.expression(each, key)}" for key, each in named.items()])

    def introduce(self, value: Any, name: str, text: str, parts: Parts) -> str:
        self.statements.append(f"{name} = {text}")
        self.named[id(value)], self.written[id(value)] = (value, name), parts
        return name

    def array(self, value: Any, hint: str, name: str | None) -> str:
        text = arrays.expression(value, self.has_values)
        if name is None and self.uses[id(value)] <= 1 and not arrays.marks(value, hint):
            return text
        name = self.introduce(value, name or self.fresh(hint), text, {})
        self.statements += arrays.marks(value, name)
        self.observed.append(name)
        return name

    def items(self, value: Any, hint: str) -> str:
        """A list display of a sequence's items."""
        items = [each for (kind, _), each in self.snapshot.parts(value).items() if kind == "index"]
        if (
            len(items) > LONGEST_NUMBERS
            and not self.has_values
            and all(type(each) in (int, float, str) for each in items)
        ):
            return f"[{self.literal(type(items[0])())}] * {len(value)}"
        return f"[{', '.join(self.expression(each, hint) for each in items)}]"

    def immutable(self, value: Any, hint: str) -> str:
        if type(value) is slice:
            return f"slice({self.arguments((value.start, value.stop, value.step), {})})"
        kind, items = self.path(type(value)) or self.kind(type(value)), self.items(value, hint)
        if kind == "tuple" and items.endswith("]"):
            return f"({items[1:-1]}{',' * (len(value) == 1)})"
        return f"{kind}({'*' * hasattr(value, '_fields')}{items})"

    # ---- Objects that change ----

    def wanted(self, value: Any) -> Parts:
        """The parts of an object that the code can name, and those that a framework's layer reads for itself."""
        parts, words = self.snapshot.parts(value), self.words
        if issubclass(type(value), ModuleType):
            return {("attribute", name): each for name, each in vars(value).items() if name in words}
        bases = [base.__name__ for base in type(value).__mro__ if base.__module__.startswith(("torch.nn", "paddle.nn"))]
        is_container = any(map(CONTAINER_LAYERS.fullmatch, bases))
        words = words | self.part.layer_names if len(bases) > 1 else words
        return {
            (kind, name): each
            for (kind, name), each in parts.items()
            if kind not in ("attribute", "member", "buffer") or name in words or (is_container and kind == "member")
        }

    def constructor(self, layer: Any) -> str | None:
        """A call that makes one of the framework's own layers, if its attributes say what the arguments were."""
        path = self.path(type(layer))
        if path is None or not is_layer(layer):
            return None
        given = []
        for name, formal in list(inspect.signature(type(layer).__init__).parameters.items())[1:]:
            value = getattr(layer, name, getattr(layer, f"_{name}", formal.default)) if name != "modules" else None
            value = value is not None if name == "bias" else value
            if formal.kind in (formal.VAR_POSITIONAL, formal.VAR_KEYWORD) or repr(value) == repr(formal.default):
                continue
            if name in ("in_features", "out_features") and value is formal.empty:  # Paddle keeps only the weight.
                value = layer.weight.shape[name == "out_features"]
            text = repr(value) if type(value) in (str, list) else self.literal(value)
            if value is formal.empty or (text is None and formal.default is formal.empty):
                return None
            given += [text if formal.default is formal.empty else f"{name}={text}"] if text else []
        first = next(iter(layer._parameters.values()), None)
        moved = ""
        if (
            path.startswith("torch")
            and first is not None
            and (str(first.dtype), first.device.type) != ("torch.float32", "cpu")
        ):
            moved = f".to({first.device.type!r}, {first.dtype})"
        return f"{path}({', '.join(given)}){moved}"

    def needs_setting(self, part: Any) -> bool:
        """Whether a part of a framework's layer may be other than what its constructor makes."""
        return callable(part) or (self.has_values and library_of(part) is not None)

    def blank(self, value: Any) -> tuple[str, Parts]:
        """An expression for an object with none of its own parts yet, and the parts that it has all the same."""
        kind, known = type(value), dict[Key, Any]({("attribute", "training"): True} if is_layer(value) else {})
        if made := self.constructor(value):
            own = {key: each for key, each in self.wanted(value).items() if key[0] in ("attribute", "member", "buffer")}
            made_parts = {key: each for key, each in own.items() if not self.needs_setting(each)}
            return made, made_parts | known
        if issubclass(kind, ModuleType):
            self.imports.add("types")
            return "types.SimpleNamespace()", {}
        if kind in (list, dict, set):
            return {list: "[]", dict: "{}", set: "set()"}[kind], {}
        if kind is collections.defaultdict:
            return f"{self.path(kind)}({self.literal(value.default_factory)})", {}
        if path := self.path(kind):
            return (f"{path}.__new__({path})" if is_layer(value) else f"{path}()"), {}
        name = self.kind(kind)
        has_initializer = any({"__init__", "__new__"} & self.members.get(base, set()) for base in kind.__mro__)
        is_derived = sum(base.__module__.startswith(("torch.nn", "paddle.nn")) for base in kind.__mro__) > 1
        return f"{name}.__new__({name})" if has_initializer or is_derived or self._fields(kind) else f"{name}()", known

    def mutable(self, value: Any, hint: str, name: str | None) -> str:
        kind, is_shared = type(value), name is not None or self.uses[id(value)] > 1
        parts = self.wanted(value)
        if kind in (list, dict) and id(value) not in self.current:
            self.current.add(id(value))  # A container that holds itself is filled in afterwards.
            pairs = (f"{self.literal(key)}: {self.expression(each, str(key))}" for (_, key), each in parts.items())
            text = self.items(value, hint) if kind is list else f"{{{', '.join(pairs)}}}"
            if id(value) in self.written or not is_shared:
                self.current.discard(id(value))
                return self.expression(value, hint) if id(value) in self.written else text
            self.observed.append(self.introduce(value, name or self.fresh(hint), text, parts))
            return self.observed[-1]
        text, known = self.blank(value)
        if not is_shared and known.keys() == parts.keys() and all(known[key] is parts[key] for key in parts):
            return text
        name = self.introduce(value, name or self.fresh(hint), text, known)
        if is_layer(value) and ".__new__(" in text:
            base = next(base for base in kind.__mro__[::-1] if base.__name__ in ("Module", "Layer"))
            self.statements.append(f"{self.path(base)}.__init__({name})")
        self.current.discard(id(value))
        self.update(value)
        return name

    def update(self, value: Any) -> None:
        """Writes the statements that change an object from what the script has to what this call found."""
        if id(value) in self.current or library_of(value):
            return
        self.current.add(id(value))
        name, before, now = self.named[id(value)][1], self.written[id(value)], self.wanted(value)
        self.written[id(value)] = now
        changed = {key: each for key, each in now.items() if key not in before or not is_same(before[key], each)}
        gone = before.keys() - now.keys()
        for key in now.keys() - changed.keys():
            self.refresh(now[key])
        if issubclass(type(value), SEQUENCES) and any(kind == "index" for kind, _ in (*changed, *gone)):
            items = self.items(value, "item")
            refill = [f"{name}.clear()", f"{name}.{'update' if isinstance(value, set) else 'extend'}({items})"]
            self.statements += [f"{name}[:] = {items}"] if isinstance(value, list) else refill
        for kind, key in sorted(gone, key=repr):
            if kind == "item":
                self.statements.append(f"del {name}[{self.literal(key)}]")
            elif kind in ("attribute", "member", "buffer") and key != "training":
                self.statements.append(f"delattr({name}, {key!r})")
        for (kind, key), each in changed.items():
            if kind not in ("index", "cell"):
                hint = (
                    key
                    if type(key) is str and key.isidentifier() and kind != "item"
                    else "layer"
                    if is_layer(each)
                    else "hook"
                    if "hook" in kind
                    else "item"
                )
                self.statements.append(self.assignment(value, name, (kind, key), self.expression(each, hint), each))

    def refresh(self, value: Any) -> None:
        """Updates what lies within a part that has not itself been replaced."""
        if id(value) in self.written:
            self.update(value)
        elif type(value) is tuple:
            for each in value:
                self.refresh(each)

    def assignment(self, owner: Any, name: str, key: Key, text: str, value: Any) -> str:
        kind, part = key
        if kind == "item":
            return f"{name}[{self.literal(part)}] = {text}"
        if kind == "buffer":
            return f"{name}.register_buffer({part!r}, {text})"
        if kind in LAYER_TABLES.values() and kind != "member":
            return f"{name}.{kind}({text})"
        if kind == "member" and not part.isidentifier():
            is_torchs = hasattr(owner, "_modules")
            method = (
                ("add_module" if is_torchs else "add_sublayer")
                if is_layer(value)
                else "register_parameter"
                if is_torchs
                else "add_parameter"
            )
            return f"{name}.{method}({part!r}, {text})"
        is_intercepted = any({"__setattr__", part} & self.members.get(base, set()) for base in type(owner).__mro__)
        is_outside_tables = is_layer(owner) and is_layer(value)
        if kind == "attribute" and hasattr(owner, "__dict__") and (is_intercepted or is_outside_tables):
            return f"vars({name})[{part!r}] = {text}"
        return f"{name}.{part} = {text}"


def is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and type(old) in ATOMS and old == new)
