"""What the C side (debugger/targets/adapter) asks of an adapter, and the parts that both adapters share.

An *executor* is the translator's object for one frame, and a *variable* its object for one value. Nothing here may call
a variable's methods: most of them add guards.
"""

import abc
import contextlib
import enum
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from sotdb import _hints  # noqa: F401 (As opcode_operands, below.)
from sotdb._core import Placeholder, Port, distinct_number, refuse
from sotdb._debugger import opcode_operands  # noqa: F401 (The C code uses it, and must not import in the middle of a translation.)
from sotdb._debugger.traced_array import TracedArray

# "event" and "reason"; then any of "message", "hint", "detail", "source", "old", "new", "dimension", and a place.
# "hint" is only a default for sotdb._hints, which adds "advice": the framework's own, and its link, a line each.
# A guard miss may have "stack", the places in which the guard was made, from the innermost out.
# Without a place it is at the current instruction. If "incidental", it is a cause only when nothing else explains it.
Event = dict[str, Any]

# "name", a place, "inputs": [{"symbol", "source", "type"}], "guards": [{"text", "source", place}], and
# "statements": [{"symbol", "type", "name", "text", "operands": [symbol], "results": [symbol], "offset", place}].
# "sizes" and "constraints" are as GRAPH_SIZES and GRAPH_CONSTRAINTS in debugger/target/target.h.
Graph = dict[str, Any]

DEPTH_LIMIT = 8
NULL = Placeholder("NULL")
UNBOUND = object()


class Role(enum.IntEnum):
    ROOT = 0
    CALLEE = 1
    LOOP = 2  # A loop of its caller's, which the translator has made into a function.


class Hook(NamedTuple):
    path: str  # Beneath the translator's module.
    wrap: Callable[..., Any]
    callbacks: tuple[Any, ...] = ()


class Excerpt(NamedTuple):
    """Stands for a long container in a recording, which keeps only its first items."""

    first: Any  # A container of the same kind.
    length: int


def place(file: str | None, line: int | None, function: str | None) -> dict[str, Any]:
    return {"file": file, "line": line, "function": function}


def place_of(code: CodeType) -> dict[str, Any]:
    return place(code.co_filename, code.co_firstlineno, code.co_name)


def reason_from(words: str) -> str:
    """A translator's name for a reason, spelled like ours."""
    return "_".join(
        re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", words).lower())
    )


def first_line(text: object) -> str | None:
    return str(text).strip().partition("\n")[0] or None


def kinds_of(variable: Any) -> frozenset[str]:
    """The names of its classes. `isinstance` would make a lazy variable real."""
    kind: Any = type(variable)
    return _class_names(kind)


@functools.lru_cache(maxsize=1024)
def _class_names(kind: Any) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)


class Symbols(dict[int, str]):
    """The symbols of the real arrays and of the symbolic numbers that have been shown, by their ids."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, Any], Any] = {}  # By their symbols and values.

    def clear(self) -> None:
        super().clear()
        self.numbers.clear()

    def number(self, symbol: str, value: Any) -> Any:
        """The value of a symbolic number on this call, as an object that stands for nothing else."""
        if type(value) not in (int, float):
            return value
        if (symbol, value) not in self.numbers:
            number = self.numbers[symbol, value] = distinct_number(value)
            self[id(number)] = symbol
        return self.numbers[symbol, value]


class ByClass(dict[type, Any]):
    """For each class, the entry of `table` for the first name that is among those of its classes."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.table = table

    def __missing__(self, kind: type) -> Any:
        return self.setdefault(kind, next(entry for name, entry in self.table.items() if name in _class_names(kind)))


def array_type(dtype: object, sizes: Iterable[object]) -> str:
    """As `f32[8,64]`."""
    return f"{_short_name(str(dtype))}[{','.join(map(str, sizes))}]"


@functools.lru_cache(maxsize=256)
def _short_name(dtype: str) -> str:
    return re.sub(r"loat|(?<=i)nt|(?<=c)omplex", "", dtype.rpartition(".")[2].lower()).replace("ui", "u")


def instance_of(kind: type, fields: dict[str, Any]) -> Any:
    """An object with these attributes, for which none of its class's code runs; or else a description."""
    if not hasattr(kind, "__del__"):
        with contextlib.suppress(TypeError):
            instance: Any = object.__new__(kind)
            vars(instance).update(bound(fields))
            return instance
    return Placeholder(f"<{kind.__name__}, changed by the traced code>")


def bound(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if value is not UNBOUND}


readers: dict[str, "Reader"] = {}  # By the name of the translator's module.


class Reader(abc.ABC):
    """One translator's adapter. The C side calls the methods after `attach`, and absorbs whatever they raise."""

    name: str
    kin: str | None = None  # As TargetType.kin.
    needs: tuple[str, ...]  # The paths of what it uses besides its hooks.

    def __init__(self, translator: ModuleType) -> None:
        self.translator = translator
        self.port = Port(self.name, self)
        readers[translator.__name__] = self

    def find(self, path: str) -> Any:
        return functools.reduce(getattr, filter(None, path.split(".")), self.translator)

    def attach(self) -> None:
        """Puts in all of the hooks, or none."""
        framework = sys.modules[self.translator.__name__.partition(".")[0]]
        release = f"{framework.__name__} {getattr(framework, '__version__', '(unknown release)')}"
        try:
            hooks = list(self.hooks())
            missing = list(self._missing([*(hook.path for hook in hooks), *self.needs]))
            if missing:
                self._decline(release, f"it has no {', '.join(missing)}")
                return
            self.prepare()
            for path, wrap, callbacks in hooks:
                owner, _, name = path.rpartition(".")
                setattr(self.find(owner), name, wrap(self.find(path), *callbacks))
        except Exception as error:
            self._decline(release, repr(error))

    def _decline(self, release: str, why: str) -> None:
        what = f"what {release} compiled, since sotdb cannot attach to that release"
        refuse(what, f"cannot debug {release}: {why}. The program runs without stops.")

    def has(self, path: str) -> bool:
        try:
            self.find(path)
        except AttributeError:
            return False
        return True

    def _missing(self, paths: list[str]) -> Iterator[str]:
        return (f"{self.translator.__name__}.{path}" for path in paths if not self.has(path))

    @abc.abstractmethod
    def hooks(self) -> Iterator[Hook]: ...

    @abc.abstractmethod
    def prepare(self) -> None:
        """Among other things, keeps the translator from translating sotdb's import hook."""

    @abc.abstractmethod
    def original(self, code: CodeType) -> CodeType:
        """The user's code from which the translator made this, or else `code` itself."""

    @abc.abstractmethod
    def identify(self, executor: Any) -> tuple[CodeType, Role]:
        """The user's own code."""

    @abc.abstractmethod
    def offsets(self, executor: Any) -> list[int]:
        """For each of the executor's instructions, its offset in the user's code, or -1."""

    @abc.abstractmethod
    def position(self, executor: Any) -> tuple[int | None, int | None, list[Any]]:
        """The indices of the first and last instructions that the coming step covers, or None; and the stack."""

    @abc.abstractmethod
    def failure(self, error: Exception) -> object:
        """An object that is the same for an exception and for those that the translator wraps it in."""

    @abc.abstractmethod
    def step_failed(self, executor: Any, error: Exception) -> None: ...

    @abc.abstractmethod
    def locals(self, executor: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def globals(self, executor: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def values(self, executor: Any, variables: list[Any]) -> list[Any]: ...

    @abc.abstractmethod
    def graph(self, executor: Any) -> Graph: ...

    @abc.abstractmethod
    def evaluating(self, begins: bool) -> None:
        """Keeps the user's expression from starting a translation."""

    def reset(self) -> None:
        """Empties the translator's caches."""
        self.find("reset")()

    def snapshot_frame(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        """The locals and the stack, at every step of a recording. See TargetType.snapshot_frame."""
        return self.locals(executor), self.values(executor, operands)

    def snapshot_graph(self, executor: Any) -> Graph:
        """The same dict for as long as nothing changes. The next may share its lists, but no row is ever changed.

        If it has "kept", that names the lists that differ from those of the last, each with the number of its first
        rows that do not.
        """
        return self.graph(executor)

    def symbol(self, value: Any) -> str | None:
        return value.symbol if issubclass(type(value), TracedArray) else None
