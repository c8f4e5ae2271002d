"""Python loops over the rows of an array, whose count fixes its first size, as operations on the whole array."""

import ast
from typing import NamedTuple

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import METADATA, Reading, only_computes
from sotdb._fix.site import Proposal, Site, Unfit, library_name
from sotdb._fix.source import Edit, edited, expression, operand, renamed
from sotdb._hints.syntax import called_name, dotted_name


class Rows(NamedTuple):
    text: str  # An array with a row for each turn of the loop.
    length: str
    library: str
    is_fresh: bool  # It shares no memory with an input.

    def stacked(self) -> str:
        """As `stack` would give it: in memory of its own, with its rows in order."""
        copying = "" if self.is_fresh else ".copy()" if self.library == "numpy" else ".clone()"
        return operand(self.text) + copying + (".contiguous()" if self.library == "torch" else "")


def _array_counted(site: Site, iterable: ast.expr) -> str | None:
    """`x` for `range(len(x))`, `range(x.shape[0])` and `range(x.size(0))`."""
    if not isinstance(iterable, ast.Call) or dotted_name(iterable.func) != "range" or len(iterable.args) != 1:
        return None
    count = iterable.args[0]
    if isinstance(count, ast.Name) and (assignment := flow.definition(site.source, site.line.statement, count.id)):
        count = assignment.value
        later = [
            each
            for each in flow.earlier(site.source, site.line.statement)
            if flow.position(each) > flow.position(assignment)
        ]
        if any(flow.bindings(later, read.id) for read in flow.reads([count])):
            return None
    names = (name for node in ast.walk(count) if (name := dotted_name(node)))
    return next(
        (name for name in names if ast.unparse(count) in (f"len({name})", f"{name}.shape[0]", f"{name}.size(0)")), None
    )


def _depends_on_axes(node: ast.AST) -> bool:
    """Whether an operation may mean another thing for an array with one more dimension."""
    if isinstance(node, ast.Call):
        return bool(node.args or node.keywords) or called_name(node) in ("sum", "mean", "max", "min")
    return isinstance(node, ast.Attribute) and node.attr in METADATA and node.attr not in ("dtype", "device")


def _rows(site: Site, element: ast.expr, target: ast.expr, iterable: ast.expr) -> Rows | None:
    source, variable = site.source, dotted_name(target)
    counted = _array_counted(site, iterable)
    name = counted or dotted_name(iterable)
    if variable is None or name is None or not library_name(array := site.peek(name)):
        return None
    if not len(array):
        raise Unfit("the loop was seen with no rows")
    row, start = site.fresh("row") if counted else variable, source.start(element)
    edits = []
    for read in flow.reads([element], variable) if counted else ():
        parent = source.parents[read]
        if not isinstance(parent, ast.Subscript) or parent.slice is not read or dotted_name(parent.value) != name:
            raise Unfit(f"the loop uses `{variable}` for more than a row of `{name}`")
        edits.append(Edit("", source.start(parent) - start, source.end(parent) - start, row))
    text = edited(source.text[start : source.end(element)], edits)
    text = f"({text})" if "\n" in text else text
    reading = Reading(site, site.values | {row: array[0]})
    facts = reading.read(expression(text))
    if row not in reading.inputs:
        raise Unfit("the loop does not use its rows")
    others = [value for each, value in reading.inputs.items() if each != row]
    has_axes, library = any(map(_depends_on_axes, ast.walk(expression(text)))), library_name(array) or ""
    count = source.of(iterable.args[0]) if counted and isinstance(iterable, ast.Call) else f"len({name})"
    if not has_axes and reading.is_elementwise and facts.is_array and all(each.ndim < array.ndim for each in others):
        return Rows(renamed(text, {row: name}), count, library, facts.is_fresh)
    if library != "torch":
        raise Unfit(f"`{source.of(element)[:60]}` is not computed element by element")
    return Rows(f"{site.module('torch')}.vmap(lambda {row}: {text})({name})", count, library, facts.is_fresh)


def _comprehension(site: Site) -> Proposal | None:
    source = site.source
    for call in site.nodes():
        if (
            not isinstance(call, ast.Call)
            or called_name(call) not in ("sum", "stack")
            or len(call.args) != 1
            or call.keywords
        ):
            continue
        items = call.args[0]
        if (
            not isinstance(items, ast.ListComp | ast.GeneratorExp)
            or len(items.generators) != 1
            or items.generators[0].ifs
        ):
            continue
        if rows := _rows(site, items.elt, items.generators[0].target, items.generators[0].iter):
            is_sum = dotted_name(call.func) == "sum"
            whole = f"{operand(rows.text)}.sum(0)" if is_sum else rows.stacked()
            text = f"{whole} if {rows.length} else {'0' if is_sum else f'{source.of(call.func)}([])'}"
            require_same(site, f"return {source.of(call)}", f"return {text}", is_pure=True)
            return Proposal([source.replace_operand(call, text)], "compute all the rows at once")
    return None


def _added(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """The name and the term of `total = total + term` or `total += term`."""
    if (
        isinstance(statement, ast.AugAssign)
        and isinstance(statement.op, ast.Add)
        and isinstance(statement.target, ast.Name)
    ):
        return statement.target.id, statement.value
    if (
        isinstance(statement, ast.Assign)
        and isinstance(value := statement.value, ast.BinOp)
        and isinstance(value.op, ast.Add)
    ):
        if isinstance(value.left, ast.Name) and list(map(dotted_name, statement.targets)) == [value.left.id]:
            return value.left.id, value.right
    return None


def _follows_at_once(site: Site, loop: ast.For, call: ast.Call) -> bool:
    """Whether the statement after the loop always makes the call, and makes it once."""
    statement = site.source.statement_of(call)
    choices = (ast.IfExp, ast.BoolOp, ast.Lambda, *flow.COMPREHENSIONS)
    return (
        flow.later(site.source, loop)[:1] == [statement]
        and isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
        and not any(isinstance(node, choices) for node in site.source.ancestors(call))
    )


def _appending_loop(site: Site, loop: ast.For) -> Proposal | None:
    """`rows = []`, a loop that appends, and `stack(rows)`."""
    source, body = site.source, loop.body[0]
    call = body.value if isinstance(body, ast.Expr) else None
    if not isinstance(call, ast.Call) or called_name(call) != "append" or not isinstance(call.func, ast.Attribute):
        return None
    name = dotted_name(call.func.value) or ""
    made = flow.definition(source, loop, name)
    reads = [read for read in flow.reads([site.scope], name) if read is not call.func.value]
    stack = source.parents[reads[0]] if len(reads) == 1 else None
    if (
        made is None
        or ast.unparse(made.value) != "[]"
        or not isinstance(stack, ast.Call)
        or called_name(stack) != "stack"
        or len(stack.args) + len(stack.keywords) > 1
    ):
        raise Unfit(f"the list `{name}` is used for more than one stack()")
    if loop not in flow.later(source, made) or not _follows_at_once(site, loop, stack):
        raise Unfit(f"the list `{name}` is not made, filled and stacked in one run of statements")
    rows = _rows(site, call.args[0], loop.target, loop.iter)
    if rows is None:
        return None
    line = f"{name} = {rows.stacked()} if {rows.length} else {source.of(stack.func)}([])"
    require_same(
        site, f"{name} = []\n{ast.unparse(loop)}\nreturn {source.of(stack)}", f"{line}\nreturn {name}", is_pure=True
    )
    return Proposal(
        [source.replace_statements([loop], [line]), source.replace(stack, name)], "compute all the rows at once"
    )


def whole_array(site: Site) -> Proposal | None:
    loop, source = site.line.statement, site.source
    if not isinstance(loop, ast.For) or site.in_lambda:
        return _comprehension(site)
    if not (
        _array_counted(site, loop.iter) or (only_computes(site, loop.iter) and library_name(site.value(loop.iter)))
    ):
        return None
    if len(loop.body) != 1 or loop.orelse:
        raise Unfit("the loop's body is more than one sum or one append")
    for name in flow.bound_names([loop.target]):
        if site.later_reads([site.statement], name):
            raise Unfit(f"`{name}` is read after the loop")
    added = _added(loop.body[0])
    if added is None:
        return _appending_loop(site, loop)
    name, term = added
    if flow.reads([term], name):
        raise Unfit("each turn of the loop needs the result of the one before")
    rows = _rows(site, term, loop.target, loop.iter)
    if rows is None:
        return None
    whole = f"{operand(rows.text)}.sum(0)"
    require_same(site, ast.unparse(loop), f"{name} = {name} + {whole}", [name], is_pure=True)
    header = Edit(source.path, source.start(loop), source.end(loop.iter), f"if {rows.length}")
    return Proposal([header, source.replace(term, whole)], "add all the rows at once")
