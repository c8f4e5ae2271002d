"""What a remedy is given, and what it gives back."""

import ast
import builtins
import copy
import itertools
import keyword
import sys
from types import FrameType
from typing import Any, NamedTuple

from sotdb import _trial
from sotdb._fix import flow
from sotdb._fix.patches import Patch
from sotdb._fix.source import Edit, expression
from sotdb._fix.source import Unfit as Unfit
from sotdb._hints.syntax import FUNCTIONS, line_in
from sotdb._libraries import library_of

Values = dict[str, Any]
ABSENT = object()


class Proposal(NamedTuple):
    edits: list[Edit]
    summary: str  # What the edit does, as an imperative.
    change: str | None = None  # What the program would do differently; None if nothing.
    new_globals: frozenset[str] = frozenset()

    def collides_with(self, other: "Proposal") -> bool:
        overlaps = any(edit.overlaps(each) for edit in self.edits for each in other.edits)
        return overlaps or bool(self.new_globals & other.new_globals)


def library_name(value: Any) -> str | None:
    """The name of an array's library; None for anything but an array."""
    library = library_of(value)
    return library.name if library else None


def dtype_name(array: Any) -> str:
    return str(array.dtype).rpartition(".")[2].lower()


def is_floating(array: Any) -> bool:
    return "float" in dtype_name(array)


def is_number(value: Any) -> bool:
    return type(value) in (bool, int, float)


def brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:80]}"


class Site:
    """A cause's line. Raises Unfit if the line has no source."""

    def __init__(self, cause: dict[str, Any], patch: Patch, script: str | None) -> None:
        self.cause, self.patch, self.script = cause, patch, script
        try:
            self.source = patch.source(cause["file"] or "")
        except (OSError, SyntaxError, UnicodeError):
            raise Unfit("its source cannot be read") from None
        column = cause.get("column")
        line = line_in(self.source.tree, cause["line"] or 0, -1 if column is None else column, has_body=True)
        if line is None:
            raise Unfit("its line holds no statement")
        self.line, self.scope = line, line.scope
        lambdas = (node for each in line.expressions() for node in ast.walk(each) if isinstance(node, ast.Lambda))
        self.in_lambda = next(lambdas, None) if cause.get("function") == "<lambda>" else None
        self.values: Values = {}  # The locals and globals just before the statement, or the lambda's body, runs.
        self.global_names: set[str] = set()
        self.frame: FrameType | None = None  # Only in a run that is not compiled.
        self.imports: list[Edit] = []  # What `module` has asked for.
        self.new_globals: set[str] = set()  # Those that `fresh` has given.
        self._taken: set[str] = set()

    def begin(self) -> None:
        """Forgets what an earlier remedy asked for."""
        self.imports, self.new_globals, self._taken = [], set(), set()

    def elsewhere(self, path: str, line: int) -> "Site":
        """Another line, with no cause and no values."""
        return Site({"file": path, "line": line}, self.patch, self.script)

    def having(self, more: Values) -> "Site":
        site = copy.copy(self)
        site.values = self.values | more
        return site

    @property
    def statement(self) -> ast.stmt:
        """For a remedy that adds or replaces whole lines."""
        statement = self.line.statement
        following = flow.later(self.source, statement)[:1]
        if self.in_lambda:
            raise Unfit("the line is in a lambda, which has no room for statements")
        if not self.source.starts_line(statement) or any(each.lineno == statement.end_lineno for each in following):
            raise Unfit("the statement shares its line with another")
        return statement

    @property
    def function(self) -> ast.FunctionDef | ast.AsyncFunctionDef:
        if not isinstance(self.scope, FUNCTIONS):
            raise Unfit("the line is in no function")
        return self.scope

    def original_line(self, node: ast.AST) -> int:
        """For a message: the node's line in the file as the user has it."""
        return self.patch.origin(self.source.path, flow.position(node)[0]).start

    def nodes(self) -> list[ast.AST]:
        """The expressions of the line and all their parts, the outermost first."""
        statement = self.line.statement
        own = [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr | ast.withitem)]
        return [node for each in ([self.in_lambda.body] if self.in_lambda else own) for node in ast.walk(each)]

    def value(self, node: ast.expr | str, values: Values | None = None) -> Any:
        """Evaluates an expression in a trial run, which leaves no effect."""
        tree = expression(node) if isinstance(node, str) else node
        values = self.values if values is None else values
        if isinstance(tree, ast.Name) and tree.id in values:
            return values[tree.id]
        code = compile(ast.unparse(tree), "<fix>", "eval")
        try:
            return _trial.run(lambda: eval(code, dict(values)))
        except Exception as error:
            raise Unfit(f"`{ast.unparse(tree)}` cannot be evaluated here ({brief(error)})") from None

    def peek(self, node: ast.expr | str, values: Values | None = None) -> Any:
        """Like `value`, but gives ABSENT where that raises."""
        try:
            return self.value(node, values)
        except Unfit:
            return ABSENT

    def module(self, name: str) -> str:
        """What the file calls a module. The file gets an import if it has none."""
        known = self.source.name_of_module(name)
        is_shadowed = isinstance(self.scope, FUNCTIONS) and flow.bindings([self.scope], known or name)
        if is_shadowed or (known is None and flow.bindings([self.source.tree], name)):
            raise Unfit(f"the name `{name}` means something else here")
        if known is None:
            self.imports.append(self.source.insert(self.source.after_imports(), f"import {name}\n"))
            self.values = {name: sys.modules.get(name)} | self.values
        return known or name

    def fresh(self, wanted: str, is_global: bool = False) -> str:
        """A name that neither the function, nor with `is_global` the file, has a use for."""
        tree = self.source.tree if is_global else self.scope
        used = {*flow.bound_names([tree]), *(node.id for node in flow.reads([tree])), *self._taken, *vars(builtins)}
        names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in used and not keyword.iskeyword(name))
        self._taken.add(name)
        self.new_globals |= {name} if is_global else set()
        return name

    def later_reads(self, region: list[ast.stmt], name: str) -> list[ast.Name]:
        if flow.is_shared(self.scope, name):
            raise Unfit(f"`{name}` can be seen from outside the function")
        return flow.later_reads(self.source, self.scope, region, name)
