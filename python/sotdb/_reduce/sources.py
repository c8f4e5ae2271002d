"""A function's source, less what did not run and what a script has no use for."""

import ast
import copy
import dis
import functools
import inspect
import linecache
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef
BLOCKS = ("body", "orelse", "finalbody")
MARK = "  # here"
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@functools.cache
def global_names(code: CodeType) -> frozenset[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
    return frozenset(names.union(*(global_names(each) for each in code.co_consts if isinstance(each, CodeType))))


@functools.cache
def _functions_in(file: str) -> dict[tuple[str, int], list[Any]]:
    found: dict[tuple[str, int], list[Any]] = {}
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(tree):
        if isinstance(node, Definition | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            found.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
    return found


def definition_of(code: CodeType) -> Definition | None:
    """A lambda is given as a `def`. Of several on one line, the code's columns tell which is meant."""
    nodes = _functions_in(code.co_filename).get((code.co_name, code.co_firstlineno), [])
    columns = [(start, end) for line, _, start, end in code.co_positions() if line == code.co_firstlineno and end]
    fitting = [node for node in nodes if all(node.col_offset <= (start or 0) for start, _ in columns)]
    node: Any = max(fitting, key=lambda each: each.col_offset, default=nodes[0] if nodes else None)
    if isinstance(node, ast.Lambda):
        made: Any = ast.parse("def anonymous(): pass").body[0]
        made.args, made.body = node.args, [ast.copy_location(ast.Return(node.body), node.body)]
        node = ast.copy_location(made, node)
    return node  # type: ignore[no-any-return]


def lines_of(statement: ast.AST) -> range:
    return range(statement.lineno, statement.end_lineno + 1)  # type: ignore[attr-defined]


def header_of(statement: ast.stmt) -> range:
    """The lines of a statement that are in none of its blocks."""
    inner = getattr(statement, "body", None) or [each.pattern for each in getattr(statement, "cases", ())]
    return range(statement.lineno, max(inner[0].lineno, statement.lineno + 1)) if inner else lines_of(statement)


def statements_around(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    """The statements that have the line, from the outermost in, down to the one whose header has it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and line in lines_of(child):
            yield child
            yield from () if line in header_of(child) else statements_around(child, line)
            return
        if isinstance(child, ast.excepthandler | ast.match_case):
            yield from statements_around(child, line)


def _prune_block(block: list[ast.stmt], has_run: Callable[[int], bool], marked: int | None) -> list[ast.stmt]:
    kept: list[ast.stmt] = []
    for statement in block:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if is_text or not (isinstance(statement, ast.Global | ast.Nonlocal) or any(map(has_run, lines_of(statement)))):
            continue
        for holder in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            for name in BLOCKS:
                if getattr(holder, name, None):
                    setattr(holder, name, _prune_block(getattr(holder, name), has_run, marked))
        if isinstance(statement, ast.If) and not statement.body and marked not in _lines_of_test(statement):
            if not any(isinstance(each, ast.NamedExpr) for each in ast.walk(statement.test)):
                kept += statement.orelse
                continue
        for holder in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            if getattr(holder, "body", None) == []:
                holder.body = [ast.Pass(lineno=statement.end_lineno or 0, end_lineno=0)]  # type: ignore[union-attr]
        if isinstance(statement, ast.Try) and not statement.handlers and not statement.finalbody:
            kept += statement.body
        else:
            kept.append(statement)
    return kept


def _lines_of_test(statement: ast.If) -> range:
    return range(statement.lineno, (statement.test.end_lineno or statement.lineno) + 1)


class _Unannotate(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        plain = ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)
        vars(plain)["is_marked"] = getattr(node, "is_marked", False)
        return plain


def pruned(definition: Definition, has_run: Callable[[int], bool], marked: int | None) -> Definition:
    """A copy with only the statements that ran. The one at the `marked` line, if that is here, gets `is_marked`."""
    definition = copy.deepcopy(definition)
    for statement in list(statements_around(definition, marked or 0))[-1:]:
        vars(statement)["is_marked"] = True
    definition.body = _prune_block(definition.body, has_run, marked) or [ast.Pass()]
    _Unannotate().visit(definition)
    return definition


def names_in(node: ast.AST) -> set[str]:
    """The words by which code may name an attribute or a key."""
    words = (getattr(each, key, None) for each in ast.walk(node) for key in ("attr", "arg", "value"))
    return {word for word in words if type(word) is str}


def text_of(definition: ast.stmt) -> list[str]:
    """The lines of a definition, with MARK on that of its marked statement."""
    text = ast.unparse(ast.fix_missing_locations(definition))
    lines = text.split("\n")
    befores, afters = (
        [each for each in ast.walk(tree) if isinstance(each, ast.stmt)]
        for tree in (definition, ast.parse(text).body[0])
    )
    for before, after in zip(befores, afters):
        if getattr(before, "is_marked", False):
            lines[after.lineno - 1] += MARK
    return [line for line in lines if line.strip()]
