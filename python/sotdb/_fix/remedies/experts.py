"""A mixture of experts that picks each expert's rows by their data, as one that weights every row.

The usual loop finds the places of a mask with `where`, computes with the rows at those places, and adds the results
back. Here it takes every place, and adds zero for those that the mask leaves out.
"""

import ast

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.site import Proposal, Site, Unfit
from sotdb._fix.source import Edit, Source, edited, operand

CHANGE = (
    "every expert runs on every row, which costs more and draws more for dropout; "
    "an idle expert gets a gradient of zero, and not None"
)


def _search_in(loop: ast.For) -> tuple[ast.Assign, ast.expr] | None:
    """The statement that assigns `torch.where(mask)` or `mask.nonzero(as_tuple=True)`, and the mask."""
    for statement in loop.body:
        match statement:
            case ast.Assign(value=ast.Call(func=ast.Attribute(attr="where"), args=[mask])):
                return statement, mask
            case ast.Assign(value=ast.Call(func=ast.Attribute(value=owner, attr="nonzero"), keywords=[_]) as call):
                return statement, call.args[0] if call.args else owner
    return None


def _loop_of(site: Site) -> ast.For | None:
    """The loop around the line, or the one that follows the line or its `with`."""
    around = [site.line.statement, *site.source.ancestors(site.line.statement)]
    statements = [each for each in around[: around.index(site.scope)] if isinstance(each, ast.stmt)]
    following = [each for statement in statements for each in flow.later(site.source, statement)[:1]]
    return next((each for each in (*statements, *following) if isinstance(each, ast.For) and _search_in(each)), None)


def _added(statement: ast.stmt) -> ast.expr | None:
    """`rows` for `out.index_add_(0, places, rows)` and `out[places] += rows`."""
    match statement:
        case ast.AugAssign(target=ast.Subscript(), op=ast.Add(), value=rows):
            return rows
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="index_add_"), args=[_, _, rows])):
            return rows
    return None


def _every_expert(site: Site, loop: ast.For) -> list[Edit]:
    """Makes a loop over `hit.nonzero()`, whose items have one index each, go over all the indices."""
    bound = flow.bindings([site.scope], loop.iter.id) if isinstance(loop.iter, ast.Name) else []
    match getattr(site.source.parents[bound[0]], "value", None) if len(bound) == 1 else loop.iter:
        case ast.Call(func=ast.Attribute(value=hit, attr="nonzero"), args=[], keywords=[]) as call:
            return [site.source.replace(call, f"[[index] for index in range(len({site.source.of(hit)}))]")]
    return []


def _from_line(source: Source, start: ast.stmt, loop: ast.For) -> str:
    """The statements from `start` to the end of the loop, in a text whose lines above `start` are the same."""
    statements = source.statements_from(start)
    if flow.position(start) < flow.position(loop) and not any(isinstance(each, ast.For) for each in statements):
        statements += flow.later(source, source.statement_of(source.parents[statements[0]]))
    ends = [index for index, each in enumerate(statements) if isinstance(each, ast.For)]
    return "\n".join(map(ast.unparse, statements[: ends[0] + 1] if ends else statements))


def dense(site: Site) -> Proposal | None:
    loop, source = _loop_of(site), site.source
    if loop is None or source.name_of_module("torch") is None or not (found := _search_in(loop)):
        return None
    (search, mask), added = found, list(filter(None, map(_added, loop.body)))
    if len(added) != 1:
        raise Unfit("the experts' results are not simply added back")
    torch, name = site.module("torch"), site.fresh("is_routed")
    places = f"{torch}.unravel_index({torch}.arange({name}.numel(), device={name}.device), {name}.shape)"
    line = f"{name} = {operand(source.of(mask))} != 0\n{source.indent(search)}"
    edits = [
        *_every_expert(site, loop),
        source.insert(source.start(search), line),
        source.replace(search.value, places),
        source.replace(added[0], f"{torch}.where({name}.reshape(-1, 1), {source.of(added[0])}, 0)"),
    ]
    start = site.line.statement
    if source.start(start) > min(edit.start for edit in edits):
        return None  # An earlier line is a cause too, and has the values on which to try this.
    old, new = (_from_line(each, start, loop) for each in (source, Source(source.path, edited(source.text, edits))))
    require_same(site, old, new, sorted(flow.written_in_place(loop.body)), is_pure=False)
    return Proposal(edits, "run every expert on every row, and keep the rows that were routed to it", CHANGE)
