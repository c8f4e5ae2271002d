"""Reads what a line does, and where its values come from, in the source of its function. Nothing is run."""

import ast
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sotdb._hints.case import Case

Branch = ast.If | ast.While | ast.IfExp | ast.Assert
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
IGNORE_ALL = ("ignore", None, Warning, None, 0)
MOST_ASSIGNMENTS = 6  # How far back a value is followed.


class Line(NamedTuple):
    statement: ast.stmt
    scope: ast.AST  # The function around the statement.
    branch: Branch | None  # The one whose test is on the line.
    has_body: bool  # False for a line from a log, which does not show what a compound statement governs.

    def expressions(self) -> list[ast.expr]:
        """Those of the line itself, without the statements that it governs."""
        if self.branch is not None:
            return [self.branch.test]
        return [node for node in ast.iter_child_nodes(self.statement) if isinstance(node, ast.expr)]

    def definition(self, name: ast.Name) -> ast.expr | None:
        """What was last assigned to a local above this use of it."""
        latest: ast.Assign | ast.AnnAssign | None = None
        for node in ast.walk(self.scope):
            if isinstance(node, ast.Assign | ast.AnnAssign) and (node.end_lineno or 0) < name.lineno:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                stored = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
                if any(each.id == name.id and isinstance(each.ctx, ast.Store) for each in stored):
                    latest = node if latest is None or node.lineno > latest.lineno else latest
        return latest.value if latest else None

    def resolved(self, node: ast.expr) -> ast.expr:
        """The expression that a name stands for, or else the node itself."""
        for _ in range(MOST_ASSIGNMENTS):
            node = (self.definition(node) or node) if isinstance(node, ast.Name) else node
        return node


def called_name(node: ast.AST) -> str:
    """`rand` for `torch.rand(3)`; "" for anything but a call by name."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def dotted_name(node: ast.AST) -> str | None:
    """`self.config.rate`, for nothing but names and attributes."""
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def nodes_in(trees: Sequence[ast.AST]) -> Iterator[ast.AST]:
    return (node for tree in trees for node in ast.walk(tree))


@functools.lru_cache(maxsize=8)
def parse(text: str) -> ast.Module | None:
    """`warnings.catch_warnings()` would make the program repeat the warnings that it has already shown once."""
    filters: Any = warnings.filters
    filters.insert(0, IGNORE_ALL)
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    finally:
        filters.remove(IGNORE_ALL)


def _covers(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _inner_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from _inner_statements(child)


def _branch_in(statement: ast.stmt, line: int, column: int) -> Branch | None:
    if isinstance(statement, ast.If | ast.While | ast.Assert):
        return statement
    own = [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr)]
    choices = [node for node in nodes_in(own) if isinstance(node, ast.IfExp) and _covers(node, line)]
    exact = [node for node in choices if node.test.col_offset <= column < (node.test.end_col_offset or 0)]
    return next(iter(exact or choices), None)


def line_in(tree: ast.Module, line: int, column: int, has_body: bool) -> Line | None:
    scope: ast.AST = tree
    statement: ast.stmt | None = None
    while inner := next((each for each in _inner_statements(statement or tree) if _covers(each, line)), None):
        if isinstance(statement, Branch) and _covers(statement.test, line):  # As in `if failed: raise Error`.
            break
        scope = statement if isinstance(statement, FUNCTIONS) else scope
        statement = inner
    return Line(statement, scope, _branch_in(statement, line, column), has_body) if statement else None


def line_of(case: Case) -> Line | None:
    """None where there is no source, or none that parses."""
    if case.lines:
        tree = parse("".join(case.lines))
        return line_in(tree, case.line, case.column, has_body=True) if tree else None
    text = (case.statement or "").strip()
    text = text.removeprefix("el") if text.startswith("elif ") else text
    is_header = text.endswith(":")
    tree = parse(f"{text} pass" if is_header else text)
    return line_in(tree, 1, -1, has_body=not is_header) if tree else None


def line_at(place: dict[str, Any]) -> Line | None:
    """As line_of(), for a place in a running program."""
    column = place.get("column")
    lines = linecache.getlines(place["file"])
    return line_of(Case("", "", lines=lines, line=place["line"] or -1, column=-1 if column is None else column))


def expression_at(place: dict[str, Any]) -> str | None:
    """The expression that an instruction computes. Without its columns, that is all that its line computes."""
    line = line_at(place)
    whole = [each for each in line.expressions() if not isinstance(getattr(each, "ctx", 0), ast.Store)] if line else []
    nodes = [each for each in nodes_in(whole) if isinstance(each, ast.expr) and _covers(each, place["line"])]
    ending = [each for each in nodes if each.end_col_offset == place.get("end_column")]
    exact = [each for each in ending if each.col_offset == place.get("column")]
    return next(map(ast.unparse, exact or ending or whole), None)
