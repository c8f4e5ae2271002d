"""The objects that a recording's values become when it is read.

Everything that is passed in comes from a file, so no name in it is ever imported, and no text run.
"""

import builtins
import functools
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from sotdb._core import CommandError, Placeholder
from sotdb._debugger.traced_array import TracedArray
from sotdb._debugger.unknown import Unknown, refuse

DTYPES = {"f": "float", "bf": "bfloat", "c": "complex", "u": "uint", "i": "int"}
BASES: dict[str, Any] = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset, "dict": dict}
MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_sub_layers")
LONGEST_LENGTH = 1 << 48
MOST_ARGUMENTS = 1000  # Of an exception, which can hold them only in a real tuple.


class Shown(Placeholder):
    """A value of which only the description is known. Two that look alike may be different keys."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the recording holds no attributes of {self}")

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise CommandError(f"{self} cannot be called, since the recording holds only its name")


class RecordedArray(TracedArray):
    absence = "in a recording, only a shape and a dtype"
    __hash__ = object.__hash__


def array(symbol: str | None, text: str) -> TracedArray:
    """A recorded array. `text` is its type and then, if that has symbols in it, its sizes, a line each."""
    type_text, *sizes = text.split("\n")
    dtype, _, dimensions = type_text.removesuffix("]").rpartition("[")
    sizes = sizes or (dimensions.split(",") if dimensions else [])
    shape = tuple(int(size) if re.fullmatch("[0-9]{1,19}", size) else Unknown("?") for size in sizes)
    dtype = re.sub(r"^(bf|[fcui])(?=\d)", lambda short: DTYPES[short[0]], dtype)
    return RecordedArray(symbol, type_text, shape=shape, dtype=Unknown() if dtype == "?" else dtype)


def number(text: str | None) -> int | float | Shown:
    try:
        return int(text, 16) if text and "0x" in text else float(text or "")
    except ValueError:
        return Shown("<not recorded>")


class Partial:
    """A container of which `left_out` items are not in the recording."""

    __slots__ = ()
    left_out: int

    def _refuse(self) -> NoReturn:
        raise CommandError(f"the recording holds only {len(self) - self.left_out} of its {len(self)} items")

    def __len__(self) -> int:
        return int(super().__len__() + self.left_out)  # type: ignore[misc]

    def __iter__(self) -> Iterator[Any]:
        self._refuse()

    def __contains__(self, item: object) -> bool:
        return bool(super().__contains__(item)) or self._refuse()  # type: ignore[misc]

    def __eq__(self, other: object) -> bool:
        return self is other or self._refuse()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self, dict):
            return dict.__getitem__(self, key) if key in self else None
        if not all(0 <= index < len(self) - self.left_out for index in _indices(key, len(self))):
            self._refuse()
        return super().__getitem__(key)  # type: ignore[misc]

    __hash__ = object.__hash__


def _indices(key: Any, length: int) -> list[int]:
    """The first and last that a key takes; -1 if it counts from the end."""
    if not isinstance(key, slice):
        return [key]
    taken = range(length)[key]
    return [-1] if (key.start or 0) < 0 or (key.stop or 0) < 0 else [*taken[:1], *taken[-1:]]


class Unmeasured(dict[Any, Any]):
    """A dict in a cache hit, whose graph made sure of some entries only. A last entry stands for the others."""

    recorded: dict[Any, Any]  # All of the recorded call's keys, which serve as the names of an instance's fields.

    def __missing__(self, key: object) -> Unknown:
        return Unknown()

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or refuse()

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]

    def __deepcopy__(self, memo: object) -> "Unmeasured":
        return self

    def __copy__(self) -> "Unmeasured":
        return self

    __len__ = __iter__ = __reversed__ = __eq__ = __ne__ = keys = values = items = copy = refuse


def unmeasured_dict(name: str | None, items: list[Any]) -> Unmeasured:
    recorded = dict(zip(map(_key, items[::2]), items[1::2]))
    known = {key: value for key, value in recorded.items() if type(value) is not Unknown}
    made: Unmeasured = _class(name or "", Unmeasured)(known | {Unknown(): Unknown()})
    made.recorded = recorded
    return made


class Instance:
    def __getattr__(self, name: str) -> Any:
        for table in map(vars(self).get, MODULE_TABLES):
            if isinstance(table, dict) and dict.__contains__(table, name):
                return dict.__getitem__(table, name)
        raise AttributeError(f"the recording holds no attribute '{name}' of this {type(self).__name__}")


@functools.lru_cache(maxsize=4096)
def _class(name: str, *bases: type) -> Any:
    name = name.replace("\0", "").encode("utf-8", "replace").decode()
    return type(name, bases, {"__module__": "builtins"})


def _exception(names: list[str], arguments: list[Any]) -> BaseException:
    """A recorded exception, whose class has the recorded names in its MRO, down to the first that is built in."""
    kind: Any = BaseException
    for name in reversed(names[:32]):
        known = vars(builtins).get(name)
        is_builtin = isinstance(known, type) and issubclass(known, kind) and not issubclass(known, BaseExceptionGroup)
        kind = known if is_builtin else _class(name, kind)
    exception: BaseException = kind.__new__(kind)
    exception.args = tuple(arguments)
    return exception


def _key(key: Any) -> Any:
    try:
        hash(key)
    except TypeError:
        return Shown(f"<{type(key).__name__}>")
    return key


def container(kind: str, name: str | None, items: list[Any], length: int) -> Any:
    """`name` is that of a subclass. The items of a dict are its keys and values in turn."""
    if kind == "exception":
        left_out = [Shown("<not recorded>")] * (min(length, MOST_ARGUMENTS) - len(items))
        return _exception((name or "").split("\n"), items + left_out)
    if kind not in BASES:
        instance = _class(name or kind, Instance)()
        table = getattr(items[0], "recorded", items[0]) if items else None
        fields = dict.items(table) if isinstance(table, dict) else ()
        vars(instance).update((key, field) for key, field in fields if type(key) is str and not key.startswith("__"))
        return instance
    base = BASES[kind]
    contents: Any = items if base in (tuple, list) else map(_key, items)
    whole = base(zip(map(_key, items[::2]), items[1::2]) if base is dict else contents)
    if len(whole) >= length:
        return whole if name is None else _class(name, base)(whole)
    partial = _class(name or "", Partial, base)(whole)
    partial.left_out = min(length, LONGEST_LENGTH) - len(whole)
    return partial


def link_statements(statements: list[dict[str, Any]], inputs: list[dict[str, Any]]) -> None:
    """Adds the symbols that each statement reads and gives, as its text shows them."""
    token = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.\w+|\[[^][]*\])*")
    known = {row["symbol"] for row in inputs}
    odd = [symbol for symbol in known if symbol and not token.fullmatch(symbol)][:100]

    def symbols_in(text: str) -> Iterator[str]:
        yield from (symbol for symbol in odd if symbol in text)
        for found in token.finditer(text):
            word, follows = found[0], text[found.end() : found.end() + 1]
            while word not in known and "." in word:
                word, follows = word.rpartition(".")[0], "."
            if word in known and follows not in ("(", "="):
                yield word

    for row in statements:
        row["operands"] = list(dict.fromkeys(symbols_in(row["text"])))
        given = row["symbol"] or ""
        made = (
            [given]
            if given in known
            else [word for word in token.findall(given) if word not in ("None", "True", "False")]
        )
        row["results"] = [] if row["constant"] else made
        known.update(row["results"])
