"""A mixture of experts that picks each expert's rows by their data, as one that weights every row.

The usual loop finds the places of a mask with `where`, computes with the rows at those places, and adds the results
back. Here it takes every place, and adds zero for those that the mask leaves out.
"""

import ast

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.site import Proposal, Site, Unfit
from sotdb._fix.source import Edit, Source, edited, operand
from sotdb._hints.syntax import called_name

CHANGE = (
    "every expert runs on every row, which costs more and draws more for dropout; "
    "an idle expert gets a gradient of zero, and not None"
)


def _mask_searched(node: ast.expr) -> ast.expr | None:
    """`mask` for `torch.where(mask)` and `mask.nonzero(as_tuple=True)`."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return None
    is_tuple = any(each.arg == "as_tuple" for each in node.keywords)
    if node.func.attr == "where" and len(node.args) == 1 or (node.func.attr == "nonzero" and is_tuple):
        return node.args[0] if node.args else node.func.value
    return None


def _loop_of(site: Site) -> ast.For | None:
    statement = site.line.statement
    tops = [statement, *site.source.ancestors(statement)]
    following = [each for top in tops if isinstance(top, ast.stmt) for each in flow.later(site.source, top)[:1]]
    loops = (each for each in (*tops, *following) if isinstance(each, ast.For))
    return next(
        (
            loop
            for loop in loops
            if any(isinstance(each, ast.Assign) and _mask_searched(each.value) for each in loop.body)
        ),
        None,
    )


def _added(statement: ast.stmt) -> ast.expr | None:
    """`rows` for `out.index_add_(0, places, rows)` and `out[places] += rows`."""
    if (
        isinstance(statement, ast.AugAssign)
        and isinstance(statement.target, ast.Subscript)
        and isinstance(statement.op, ast.Add)
    ):
        return statement.value
    call = getattr(statement, "value", None)
    is_added = isinstance(call, ast.Call) and called_name(call).rstrip("_") == "index_add" and len(call.args) == 3
    return call.args[2] if isinstance(call, ast.Call) and is_added else None


def _every_expert(site: Site, loop: ast.For) -> list[Edit]:
    """Makes a loop over `hit.nonzero()`, whose items have one index each, go over all the indices."""
    source = site.source
    assignments = [
        node
        for node in ast.walk(site.scope)
        if isinstance(node, ast.Assign)
        and isinstance(loop.iter, ast.Name)
        and flow.bindings(node.targets, loop.iter.id)
    ]
    found = assignments[0].value if len(assignments) == 1 else loop.iter
    if not isinstance(found, ast.Call) or called_name(found) != "nonzero" or not isinstance(found.func, ast.Attribute):
        return []
    return [source.replace(found, f"[[index] for index in range(len({source.of(found.func.value)}))]")]


def dense(site: Site) -> Proposal | None:
    loop, source = _loop_of(site), site.source
    if loop is None or source.name_of_module("torch") is None:
        return None
    search = next(each for each in loop.body if isinstance(each, ast.Assign) and _mask_searched(each.value))
    mask, added = _mask_searched(search.value), list(filter(None, map(_added, loop.body)))
    if mask is None or len(added) != 1:
        raise Unfit("the experts' results are not simply added back")
    torch, name = site.module("torch"), site.fresh("is_routed")
    places = f"{torch}.unravel_index({torch}.arange({name}.numel(), device={name}.device), {name}.shape)"
    edits = [
        *_every_expert(site, loop),
        source.insert_above(search, [f"{name} = {operand(source.of(mask))} != 0"]),
        source.replace(search.value, places),
        source.replace(added[0], f"{torch}.where({name}.reshape(-1, 1), {source.of(added[0])}, 0)"),
    ]
    first = next(
        each for each in (site.line.statement, *source.ancestors(site.line.statement)) if each in source.block_of(loop)
    )
    starts_here = first is not loop or site.line.statement is loop
    if not starts_here and len(edits) > 3:
        return None  # The search for the experts that are hit is a cause too, and has the values to try this on.
    start = site.line.statement if starts_here else search
    changed = Source(source.path, edited(source.text, edits))

    def text_from(file: Source) -> str:
        twin = next(
            node
            for node in ast.walk(file.tree)
            if isinstance(node, ast.stmt) and flow.position(node) == flow.position(start)
        )
        blocks = [twin, *flow.later(file, twin)]
        if starts_here and first is not start:
            blocks += flow.later(file, file.statement_of(file.parents[twin]))
        return "\n".join(map(ast.unparse, blocks))

    if starts_here or site.line.statement is search:
        outputs = sorted(flow.written_in_place(loop.body))
        require_same(site, text_from(source), text_from(changed), outputs, is_pure=False)
        return Proposal(edits, "run every expert on every row, and keep the rows that were routed to it", CHANGE)
    return None
