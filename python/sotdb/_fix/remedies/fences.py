"""Where nothing removes a break: keeping it from taking a loop, or its callers, with it.

Dynamo cannot resume inside a loop, so it runs the loop's whole function as plain Python. It can resume after a call. So
the loop becomes one inner function, which is all that stays uncompiled, and the loop's body another, which is compiled.
The statements stay where they are, and share their variables through `nonlocal`.
"""

import ast

from sotdb._fix import flow
from sotdb._fix.remedies.settings import turn_on
from sotdb._fix.site import Proposal, Site, Unfit
from sotdb._fix.source import Edit
from sotdb._hints.syntax import FUNCTIONS, called_name, nodes_in

TIED_TO_FUNCTION = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Delete, ast.Global, ast.Nonlocal)
LOOK_AT_FRAME = ("super", "locals", "vars", "eval", "exec", "_getframe")


def require_movable(statement: ast.stmt, may_return: bool = False) -> None:
    """Raises Unfit unless the statement would do the same in a function of its own."""
    for node in ast.walk(statement):
        if isinstance(node, TIED_TO_FUNCTION) and not (may_return and isinstance(node, ast.Return)):
            raise Unfit(f"the block cannot be a function, since it has `{ast.unparse(node).strip('(').split()[0]}`")
        if called_name(node) in LOOK_AT_FRAME or isinstance(node, ast.AnnAssign):
            raise Unfit(f"the block cannot be a function, since it has `{ast.unparse(node)[:40]}`")


def jumps_of(site: Site, statements: list[ast.stmt]) -> list[ast.Break | ast.Continue]:
    """Those that leave the statements."""
    inside = set(nodes_in(statements))
    jumps = (node for node in nodes_in(statements) if isinstance(node, ast.Break | ast.Continue))
    return [node for node in jumps if flow.loops_around(site.source, node)[0] not in inside]


def _outlives_turn(site: Site, loop: ast.stmt, name: str) -> bool:
    """Whether a value that one turn of the loop gives a name may be read after that turn."""
    inside = set(ast.walk(loop))
    return any(
        not flow.is_fed_within(site.source, read, loop if read in inside else site.source.statement_of(read))
        for read in flow.reads([site.scope], name)
    )


def _is_variable(site: Site, statements: list[ast.stmt], name: str) -> bool:
    """False for a name that only a comprehension binds."""
    owners = (site.source.ancestors(node) for node in flow.bindings(statements, name))
    return not all(any(isinstance(each, ast.comprehension) for each in ancestors) for ancestors in owners)


def _function(site: Site, header: str, shared: list[str]) -> list[str]:
    return [f"def {header}:", *([f"{site.source.indent_unit}nonlocal {', '.join(shared)}"] if shared else [])]


def _require_plain_loop(site: Site, loop: ast.For | ast.While) -> None:
    require_movable(loop)
    if loop.orelse or not all(map(site.source.starts_line, (loop, loop.body[0]))):
        raise Unfit("the loop has `else`, or shares a line with its body")
    has_closures = any(isinstance(node, (*FUNCTIONS, ast.Lambda, ast.NamedExpr)) for node in ast.walk(loop))
    if has_closures or any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(site.scope)):
        raise Unfit("the loop's variables are shared with other functions")


def _fence(site: Site, loop: ast.For | ast.While) -> list[Edit]:
    _require_plain_loop(site, loop)
    source, unit, indent = site.source, site.source.indent_unit, site.source.indent(loop)
    targets = flow.bound_names([loop.target]) if isinstance(loop, ast.For) else []
    assigned = [name for name in flow.bound_names(loop.body) if _is_variable(site, loop.body, name)]
    shared = [name for name in dict.fromkeys([*assigned, *targets]) if _outlives_turn(site, loop, name)]
    passed = [name for name in targets if name not in shared and flow.reads(loop.body, name)]
    inside = set(ast.walk(loop))
    undeclared = [name for name in shared if inside.issuperset(flow.own_bindings(site.scope, name))]

    jumps, outer, turn = jumps_of(site, loop.body), f"{site.fresh('fenced_loop')}()", site.fresh("fenced_body")
    turn += f"({', '.join(passed)})"
    call = [f"if {turn}:", f"{unit}break"] if any(isinstance(node, ast.Break) for node in jumps) else [turn]
    header_end = source.header_end(loop)
    above = [f"{name}: object" for name in undeclared]
    above += _function(site, turn, [name for name in shared if name in assigned])
    below = _function(site, outer, [name for name in shared if name in targets])
    below += [unit + source.text[source.start(loop) : header_end], *(unit * 2 + line for line in call)]
    ending = "\n" + "".join(f"\n{indent}{line}" for line in below) + f"\n\n{indent}{outer}"
    return [
        Edit(source.path, source.start(loop), header_end, f"\n{indent}".join(above)),
        *(source.replace(node, "return True" if isinstance(node, ast.Break) else "return") for node in jumps),
        source.insert(source.line_end(loop), ending),
    ]


def fence_loop(site: Site) -> Proposal | None:
    """Fences the innermost loop around the break, in any function that the break left uncompiled."""
    eager = {(place["file"], place["function"]) for place in site.cause["eager"]}
    for place in (site.cause, *site.cause["stack"], *site.cause["eager"]):
        if (place["file"], place["function"]) not in eager or place["function"].startswith(("fenced_", "<")):
            continue
        there = site.elsewhere(place["file"], place["line"])
        statement = there.line.statement
        for loop in [statement] if isinstance(statement, flow.LOOPS) else flow.loops_around(there.source, statement):
            summary = f"fence the loop of {place['function']}(), so that the code in it and around it is compiled"
            return Proposal(_fence(there, loop), summary)
    return None


def fence_callers(site: Site) -> Proposal | None:
    """Dynamo otherwise splits each caller at the call, and traces the callee again on its own."""
    callers = [frame for frame in site.cause["stack"][1:] if frame["function"] != "<module>"]
    if not callers:
        return None
    return turn_on(site, "nested_graph_breaks", "set {}, so that the callers are not split too")
