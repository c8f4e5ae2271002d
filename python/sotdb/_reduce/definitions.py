"""Writes the functions and classes of a draft, and gives out its names.

Functions are written by value: a decorator's wrapper and the function that it wraps are two definitions, and the
variables of a closure become globals. A function that did not run is an empty stand-in. A class has only the members
that the code names.
"""

import abc
import ast
import builtins
import contextlib
import dataclasses
import enum
import functools
import importlib.util
import keyword
import re
import sys
from types import CodeType, FunctionType
from typing import Any

from sotdb import _core
from sotdb._reduce import frameworks, sources
from sotdb._reduce.parts import Part

RESERVED = {*frameworks.PACKAGES, *vars(builtins), *keyword.kwlist, "compiled", "scenario", "with_values", "result"}
DROPPED_DECORATORS = re.compile(r"compile$|\.optimize$|to_static|capture|wraps|overload|abstractmethod|setter|^typing")
PRIVATE_TEXT = re.compile(r"^[~.]{0,2}/|^[A-Za-z]:\\|\w://|(^|\s)/?[\w.-]+/[\w.-]+/|\w@\w+\.\w|^[\w./-]+/[\w.-]+$")


def is_private(text: str, name: str = "text") -> bool:
    """Whether a string may be a path, an address or a secret."""
    return bool(PRIVATE_TEXT.search(text)) or _core.mask_arguments([f"--{name}={text}"]) != [f"--{name}={text}"]


def wrapped_by(value: Any) -> Any:
    """The function inside a descriptor or a wrapper, or None."""
    if isinstance(value, property):
        return value.fget
    if isinstance(value, functools.cached_property):
        return value.func
    return getattr(value, "__wrapped__", None) if callable(value) or isinstance(value, classmethod) else None


@dataclasses.dataclass
class Variable:
    """A global of the script, which stands for one of the program's or for a variable of a closure."""

    name: str
    key: tuple[int, str]  # As in Snapshot.variables.
    value: Any  # At the end of the run.
    closure: FunctionType | None


class Definitions(abc.ABC):
    def __init__(self, part: Part) -> None:
        self.part = part
        self.words = part.attribute_names()
        self.taken = set(RESERVED)
        self.named: dict[int, tuple[Any, str]] = {}  # By id: an object, and the expression for it.
        self.lines: list[str] = []
        self.imports: set[str] = set()
        self.variables: dict[tuple[int, str], Variable] = {}
        self.late: list[tuple[str, Any]] = []  # Assignments that must wait for the definitions: a target and a value.
        self.whole: set[CodeType] = set()  # Code that did not run in a plain call, and is needed all the same.
        self.whole_lines: list[str] = []  # Its source. A backend that was shrunk would have another fault.
        self.members: dict[type, set[str]] = {}

    @abc.abstractmethod
    def literal(self, value: Any) -> str | None:
        """An expression that needs no statement before it, if there is one."""

    def fresh(self, wanted: str) -> str:
        base = re.sub(r"\W", "_", wanted).strip("_") or "value"
        base = base if base.isidentifier() else f"item{base}"
        name = next(
            each for number in range(1, 1 << 30) if (each := base + str(number) * (number > 1)) not in self.taken
        )
        self.taken.add(name)
        return name

    def path(self, value: Any) -> str | None:
        path = frameworks.path_of(value)
        if path is not None and path.partition(".")[0] not in vars(builtins):
            parts = path.split(".")
            modules = [name for end in range(len(parts), 0, -1) if (name := ".".join(parts[:end])) in sys.modules]
            self.imports.add(
                parts[0] if modules[0] in frameworks.PUBLIC_MODULES or parts[1:2] == ["ops"] else modules[0]
            )
        return path

    # ---- Functions ----

    def has_run(self, value: Any) -> bool:
        return type(value) is FunctionType and (value.__code__ in self.part.codes or value.__code__ in self.whole)

    def running_function(self, value: Any) -> FunctionType | None:
        """The outermost function, in a chain of wrappers, that ran and has a source."""
        for _ in range(20):
            if value is None or (self.has_run(value) and sources.definition_of(value.__code__)):
                break
            value = wrapped_by(value)
        return value if self.has_run(value) else None

    def variable(self, function: FunctionType, name: str, namespace: dict[str, Any] | None = None) -> str:
        """The script's name for a global or a free variable of a function."""
        cell = dict(zip(function.__code__.co_freevars, function.__closure__ or ())).get(name)
        namespace = namespace or function.__globals__
        key = id(namespace if cell is None else cell), name
        if key not in self.variables:
            try:
                value = namespace[name] if cell is None else cell.cell_contents
            except (KeyError, ValueError):
                return name
            if self.path(value) == name:
                return name
            self.variables[key] = Variable("", key, value, None if cell is None else function)
            is_namesake = isinstance(value, type | FunctionType) and self.path(value) is None
            is_known = is_namesake and self.named.get(id(value), (None, ""))[1] == name
            self.variables[key].name = name if is_known else self.fresh(name)
            if type(value) is FunctionType and function.__code__ in self.whole:
                self.whole.add(value.__code__)
        return self.variables[key].name

    def _imported_here(self, function: FunctionType, node: ast.AST) -> dict[str, str]:
        """Takes out a function's imports of the program's own modules. Gives the script's names for theirs."""
        renamed = {}
        for holder in ast.walk(node):
            for block in (getattr(holder, name, None) for name in sources.BLOCKS):
                for index, each in enumerate(block if isinstance(block, list) else ()):
                    if isinstance(each, ast.ImportFrom) and (each.level or not frameworks.is_importable(each.module)):
                        relative = "." * each.level + (each.module or "")
                        module = sys.modules.get(
                            importlib.util.resolve_name(relative, function.__globals__["__package__"])
                        )
                        for alias in each.names if module else ():
                            renamed[alias.asname or alias.name] = self.variable(function, alias.name, vars(module))
                    elif isinstance(each, ast.Import) and not frameworks.is_importable(each.names[0].name):
                        for alias in each.names:
                            name = alias.name if alias.asname else alias.name.partition(".")[0]
                            renamed[alias.asname or name] = self.variable(function, name, sys.modules)
                    else:
                        continue
                    block[index] = ast.Pass()  # type: ignore[index]
        return renamed

    def _is_kept(self, decorator: ast.expr, function: FunctionType) -> bool:
        """A framework's or Python's own decorator stays, unless it compiles."""
        called = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
        with contextlib.suppress(Exception):
            path = (
                frameworks.path_of(eval(called, dict(function.__globals__)))
                if re.fullmatch(r"[\w.]+", called)
                else None
            )
            return path is not None and not DROPPED_DECORATORS.search(path)
        return False

    def source(self, function: FunctionType, name: str, definition: sources.Definition | None = None) -> list[str]:
        """The lines that define a function. `definition` is a part of it, made into a function."""
        code = function.__code__
        marked = self.part.marked_in(code)
        whole: Any = definition or sources.definition_of(code)
        node = sources.pruned(
            whole, lambda line: code in self.whole or (code.co_filename, line) in self.part.lines, marked
        )
        node.name = name
        node.decorator_list = [each for each in node.decorator_list if self._is_kept(each, function)]
        self.words |= sources.names_in(node) if code in self.whole else set()
        if definition is None:
            self._write_defaults(function, node.args)
        outer = (sources.global_names(code) | set(code.co_freevars)) - {"__class__"}
        outer |= {each.id for top in node.decorator_list for each in ast.walk(top) if isinstance(each, ast.Name)}
        outer -= {each.arg for each in node.args.args}
        renamed = self._imported_here(function, node)
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and (each.id in outer or each.id in renamed):
                each.id = renamed.get(each.id) or self.variable(function, each.id)
            elif isinstance(each, ast.Global | ast.Nonlocal) and outer.issuperset(each.names):
                each.__class__, each.names = ast.Global, [self.variable(function, name) for name in each.names]
            elif isinstance(each, ast.Constant) and isinstance(each.value, str) and is_private(each.value):
                each.value = "text"
        lines = sources.text_of(node)
        self.whole_lines += lines if code in self.whole else []
        return lines

    def _write_defaults(self, function: FunctionType, formal: ast.arguments) -> None:
        """A default that is no literal becomes None."""

        def written(value: Any) -> ast.expr:
            return ast.parse(self.literal(value) or "None", mode="eval").body

        formal.defaults = list(map(written, function.__defaults__ or ()))
        named = function.__kwdefaults__ or {}
        formal.kw_defaults = [written(named[each.arg]) if each.arg in named else None for each in formal.kwonlyargs]

    def as_member(self, function: FunctionType) -> str | None:
        """The expression that reaches a method through its class; None for any other function."""
        *owners, name = function.__code__.co_qualname.split(".")
        owner: Any = function.__globals__.get(owners[0]) if owners else None
        for part in owners[1:]:
            owner = getattr(owner, "__dict__", {}).get(part)
        member = self.running_function(vars(owner).get(name)) if isinstance(owner, type) else None
        if (
            member is None
            or member.__code__ is not function.__code__
            or type(vars(owner)[name]) in (property, classmethod)
        ):
            return None
        self.words.add(name)
        return f"{self.kind(owner)}.{name}"

    def function(self, value: Any, name: str | None = None, hint: str = "function") -> str:
        running = self.running_function(value)
        known = self.named.get(id(running or value))
        if known is not None:
            return known[1]
        if running is not None and "__class__" in running.__code__.co_freevars and (member := self.as_member(running)):
            return member
        own = running.__code__.co_name if running else getattr(value, "__name__", hint)
        name = name or self.fresh(own if own.isidentifier() else hint)
        self.named[id(running or value)] = running or value, name
        stand_in = [f"def {name}(*args, **kwargs):", "    pass"]
        self.lines += self.source(running, name) if running else stand_in
        return name

    # ---- Classes ----

    def _body(self, kind: type) -> tuple[list[str], list[tuple[str, Any]]]:
        """The lines of a class's own members, and those members that are no literals."""
        lines, late = [], []
        self.members[kind] = set()
        if issubclass(kind, enum.Enum):
            return [
                f"{name} = {self.literal(each.value) or index}"
                for index, (name, each) in enumerate(kind.__members__.items())
            ], []
        for name, member in vars(kind).items():
            is_special = name.startswith("__") and name.endswith("__")
            if running := self.running_function(member):
                written = self.source(running, name)
                descriptor = f"@{type(member).__name__}"
                is_lacking = type(member) in (property, staticmethod, classmethod) and descriptor not in written
                lines += [descriptor] * is_lacking + written
            elif is_special or name not in self.words or hasattr(type(member), "__get__"):
                continue
            elif (text := self.literal(member)) is not None:
                lines.append(f"{name} = {text}")
            else:
                late.append((name, member))
            self.members[kind].add(name)
        return lines, late

    def _fields(self, kind: type) -> list[str]:
        """Those of a dataclass that the call makes, whose `__init__` has no source."""
        if "__dataclass_fields__" not in vars(kind) or not self.has_run(vars(kind).get("__init__")):
            return []
        return [f"{each.name}: object = {self.literal(each.default) or None}" for each in dataclasses.fields(kind)]

    def _bases(self, kind: type) -> list[str]:
        """A class in between that would have no members is left out."""
        bases: list[type] = []
        pending = list(kind.__bases__)
        while pending:
            base = pending.pop(0)
            is_needed = any(
                self.running_function(each) or (name in self.words and not name.startswith("__") and not callable(each))
                for name, each in vars(base).items()
            )
            if base.__module__ in ("typing", "abc") or base is object:
                continue
            if frameworks.path_of(base) or is_needed or id(base) in self.named:
                bases.append(base)
            else:
                pending[:0] = base.__bases__
        bases = [base for base in dict.fromkeys(bases) if not any(base in other.__mro__[1:] for other in bases)]
        return [self.path(base) or self.kind(base) for base in bases]

    def kind(self, kind: type, name: str | None = None) -> str:
        if id(kind) in self.named:
            return self.named[id(kind)][1]
        name = name or self.fresh(kind.__name__)
        self.named[id(kind)] = kind, name
        if "_fields" in vars(kind) and issubclass(kind, tuple):
            self.imports.add("collections")
            self.lines.append(f"{name} = collections.namedtuple({name!r}, {list(vars(kind)['_fields'])})")
            return name
        bases, fields, (body, late) = self._bases(kind), self._fields(kind), self._body(kind)
        if fields:
            self.imports.add("dataclasses")
            self.lines.append("@dataclasses.dataclass")
        self.lines.append(f"class {name}({', '.join(bases)}):" if bases else f"class {name}:")
        self.lines += [f"    {line}" for line in fields + body or ["pass"]]
        self.late += [(f"{name}.{member}", value) for member, value in late]
        return name
