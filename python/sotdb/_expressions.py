"""Evaluates the user's expressions so that they cannot change the program's values.

Names, attributes, items and operators read the real objects. Only a call can write, so whatever reaches one, as its
receiver or as an argument, is replaced by a copy.
"""

import ast
import builtins
import collections
import copy
import functools
import importlib
import types
from collections.abc import Iterator
from typing import Any

from sotdb import _arrays, _unknown
from sotdb._core import BreakpointManager, CommandError

# The C code uses these at stops, where a first import would be a change that the program could see.
for _name in (
    "difflib",
    "dis",
    "hashlib",
    "json",
    "linecache",
    "operator",
    "threading",
    "tokenize",
    "traceback",
    "sotdb._forms",
):
    importlib.import_module(_name)

# Builtins that only look, and for which a copy would be waste or give another answer.
READERS = frozenset({"callable", "dir", "getattr", "hasattr", "id", "isinstance", "issubclass", "len", "type", "vars"})

SHARED = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.CodeType,
    types.NoneType,
    BreakpointManager,
    int,
    float,
    complex,
    str,
    bytes,
    range,
)


class Untouchable(Iterator[Any]):
    """Stands for an iterator that cannot be copied."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __next__(self) -> Any:
        raise CommandError(f"that would use up the program's {self.kind}")


class Copier:
    """Copies values deeply, keeping the aliases between them. What cannot be copied is shared."""

    def __init__(self) -> None:
        self.copies: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) not in self.copies:
            self.remember(value, self.make(value))
        return self.copies[id(value)][1]

    def remember(self, value: Any, copied: Any) -> Any:
        self.copies[id(value)] = value, copied
        self.copies[id(copied)] = copied, copied
        return copied

    def make(self, value: Any) -> Any:
        kind = type(value)
        if library := _arrays.library_of(value):
            return library.copy(value)
        if kind in (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType):
            return self.rebind(value)
        if issubclass(kind, SHARED):
            return value
        if issubclass(kind, tuple):
            items = list(map(self, value))
            return value._make(items) if hasattr(kind, "_make") else kind(items)
        try:
            has_parts = issubclass(kind, (list, dict, collections.deque)) or hasattr(value, "__dict__")
            copied = copy.copy(value) if has_parts and kind is not functools.partial else copy.deepcopy(value)
        except Exception:
            return Untouchable(kind.__name__) if issubclass(kind, Iterator) else value
        return self.fill(self.remember(value, copied)) if has_parts and copied is not value else copied

    def rebind(self, method: Any) -> Any:
        owner = self(method.__self__)
        if owner is method.__self__:
            return method
        if isinstance(owner, Untouchable):
            return lambda *arguments: next(owner)
        if isinstance(method, types.MethodType):
            return types.MethodType(method.__func__, owner)
        return getattr(owner, method.__name__)

    def fill(self, copied: Any) -> Any:
        if isinstance(copied, dict):
            for key, item in list(dict.items(copied)):
                dict.__setitem__(copied, key, self(item))
        elif isinstance(copied, (list, collections.deque)):
            for index, item in enumerate(list(copied)):
                copied[index] = self(item)
        fields = getattr(copied, "__dict__", {})
        fields.update({name: self(item) for name, item in fields.items()})
        return copied

    def made_here(self, value: Any) -> Any:
        """For the result of a call. An iterator is the expression's own; anything else may be the program's."""
        return value if isinstance(value, Iterator) else self(value)

    def iterated(self, value: Any) -> Any:
        return self(value) if isinstance(value, Iterator) else value

    def indexed(self, value: Any) -> Any:
        return copy.copy(value) if isinstance(value, collections.defaultdict) else value


class Isolate(ast.NodeTransformer):
    """Routes operands through the Copier named `__copier__`."""

    def through(self, method: str, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Starred):
            return ast.Starred(self.through(method, node.value), ast.Load())
        if isinstance(node, (ast.Call, ast.GeneratorExp)):
            method = "made_here" if method == "__call__" else ""
        copier = ast.Attribute(ast.Name("__copier__", ast.Load()), method, ast.Load())
        return ast.Call(copier, [node], []) if method else node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in READERS:
            return node
        node.func = self.through("__call__", node.func)
        node.args = [self.through("__call__", argument) for argument in node.args]
        for keyword in node.keywords:
            keyword.value = self.through("__call__", keyword.value)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter = self.through("iterated", node.iter)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.Starred:
        self.generic_visit(node)
        node.value = self.through("iterated", node.value) if isinstance(node.ctx, ast.Load) else node.value
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        node.comparators = [
            self.through("iterated", operand) if isinstance(operator, (ast.In, ast.NotIn)) else operand
            for operator, operand in zip(node.ops, node.comparators)
        ]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.Subscript:
        self.generic_visit(node)
        node.value = self.through("indexed", node.value)
        return node


class RequireKnown(ast.NodeTransformer):
    """Routes the operands of comparisons and calls through `__known__`, which refuses a recording's unknown values."""

    def through(self, node: ast.expr) -> ast.expr:
        if isinstance(node, (ast.Starred, ast.Constant, ast.GeneratorExp)):
            return node
        return ast.Call(ast.Name("__known__", ast.Load()), [node], [])

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        node.left, *node.comparators = map(self.through, (node.left, *node.comparators))
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        is_ours = isinstance(node.func, ast.Attribute) and getattr(node.func.value, "id", None) == "__copier__"
        node.args = node.args if is_ours else list(map(self.through, node.args))
        return node


@functools.lru_cache(maxsize=1024)
def prepare(text: str) -> tuple[types.CodeType, bool]:
    """The expression's code, and whether it makes any call."""
    tree = ast.parse(text.strip(), "<expression>", "eval")
    calls = any(isinstance(node, ast.Call) for node in ast.walk(tree))
    tree = RequireKnown().visit(Isolate().visit(tree))
    return compile(ast.fix_missing_locations(tree), "<expression>", "eval"), calls


def evaluate(text: str, globals_: dict[str, Any], locals_: dict[str, Any]) -> Any:
    code, calls = prepare(text)
    # One namespace, so that comprehensions and lambdas see the locals too.
    names = {"__builtins__": builtins, "locals": locals_.copy, **globals_, **locals_, "__copier__": Copier()}
    names["__known__"] = _unknown.known
    restore = _arrays.save_random_state() if calls else None
    try:
        return eval(code, names)
    finally:
        if restore:
            restore()


def holds(text: str, globals_: dict[str, Any], locals_: dict[str, Any]) -> bool:
    return bool(evaluate(text, globals_, locals_))
