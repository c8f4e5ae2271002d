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


def require_movable(statements: list[ast.stmt], may_return: bool = False) -> None:
    """Raises Unfit unless the statements would do the same in a function of their own."""
    for node in nodes_in(statements):
        if may_return and isinstance(node, ast.Return):
            continue
        if isinstance(
            node, ast.Return | ast.Yield | ast.YieldFrom | ast.Await | ast.Delete | ast.Global | ast.Nonlocal
        ):
            raise Unfit(f"the block cannot be a function, since it has `{ast.unparse(node).strip('(').split()[0]}`")
        if called_name(node) in ("super", "locals", "vars", "eval", "exec", "_getframe") or isinstance(
            node, ast.AnnAssign
        ):
            raise Unfit(f"the block cannot be a function, since it has `{ast.unparse(node)[:40]}`")


def jumps_of(site: Site, statements: list[ast.stmt]) -> list[ast.Break | ast.Continue]:
    """Those that leave the statements."""
    inside = set(nodes_in(statements))
    jumps = (node for node in nodes_in(statements) if isinstance(node, ast.Break | ast.Continue))
    return [node for node in jumps if flow.loops_around(site.source, node)[0] not in inside]


def _shared(site: Site, statements: list[ast.stmt], region: ast.AST) -> list[str]:
    """The names that the statements bind, and that outlive one run of them."""
    inside = set(nodes_in(statements))
    private = {
        name
        for node in nodes_in(statements)
        for each in getattr(node, "generators", ())
        for name in flow.bound_names([each.target])
    }

    def is_shared(name: str) -> bool:
        reads = flow.reads([site.scope], name)
        return any(
            not (read in inside and flow.is_fed_within(site.source, read, region))
            for read in reads
            if read in inside or not flow.is_fed_within(site.source, read, site.source.statement_of(read))
        )

    names = [name for name in flow.bound_names(statements) if is_shared(name)]
    return [
        name
        for name in names
        if name not in private
        or any(not isinstance(site.source.parents[each], ast.comprehension) for each in flow.bindings(statements, name))
    ]


def _fence(site: Site) -> list[Edit] | None:
    source, unit = site.source, site.source.indent_unit
    statement = site.line.statement
    loops = [*([statement] if isinstance(statement, flow.LOOPS) else []), *flow.loops_around(source, statement)]
    if not loops or not isinstance(site.scope, FUNCTIONS) or site.scope.name.startswith("fenced_"):
        return None
    loop = loops[0]
    require_movable([loop])
    if loop.orelse or not all(map(source.starts_line, (loop, loop.body[0]))):
        raise Unfit("the loop has `else`, or shares a line with its body")
    if any(isinstance(node, flow.CLOSURES[:3]) for node in ast.walk(loop)) or any(
        isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(site.scope)
    ):
        raise Unfit("the loop's variables are shared with other functions")
    jumps = jumps_of(site, loop.body)
    ends = any(isinstance(node, ast.Break) for node in jumps)
    loop_name, body_name = site.fresh("fenced_loop"), site.fresh("fenced_body")
    in_body = _shared(site, loop.body, loop)
    targets = flow.bound_names([loop.target]) if isinstance(loop, ast.For) else []
    passed = [name for name in targets if flow.reads(loop.body, name) and name not in in_body]
    in_loop = [
        name for name in _shared(site, [loop], loop) if name in targets or name not in flow.bound_names(loop.body)
    ]
    in_loop += [name for name in targets if name in in_body and name not in in_loop]
    inside = set(ast.walk(loop))
    unbound = [
        name
        for name in dict.fromkeys([*in_body, *in_loop])
        if all(each in inside for each in flow.bindings([site.scope], name))
    ]
    indent, call = source.indent(loop), f"{body_name}({', '.join(passed)})"
    header = source.text[source.start(loop) : source.line_starts[loop.body[0].lineno - 1]].rstrip()
    header, _, notes = (
        header.partition("\n")
        if getattr(loop, "iter", getattr(loop, "test", loop)).end_lineno == loop.lineno
        else (header, "", "")
    )
    above = [*(f"{name}: object" for name in unbound), f"def {body_name}({', '.join(passed)}):"]
    above += [f"{unit}nonlocal {', '.join(in_body)}"] if in_body else []
    below = [f"def {loop_name}():", *([f"{unit}nonlocal {', '.join(in_loop)}"] if in_loop else []), unit + header]
    below += [f"{unit * 2}if {call}:", f"{unit * 3}break"] if ends else [unit * 2 + call]
    opening = f"\n{indent}".join(above) + (f"\n{notes}" if notes else "") + "\n"
    return [
        Edit(source.path, source.start(loop), source.line_starts[loop.body[0].lineno - 1], opening),
        *(source.replace(node, "return True" if isinstance(node, ast.Break) else "return") for node in jumps),
        source.insert(
            source.line_end(loop),
            "".join(f"\n{indent}{line}" if line else "\n" for line in ("", *below, "", f"{loop_name}()")),
        ),
    ]


def fence_loop(site: Site) -> Proposal | None:
    places = [*site.cause["eager"], *site.cause["stack"]]
    if not site.cause["eager"]:
        return None
    for place in places:
        if any(each["function"] == place["function"] and each["file"] == place["file"] for each in site.cause["eager"]):
            if edits := _fence(Site(place, site.patch, site.script)):
                return Proposal(
                    edits,
                    f"fence the loop of {place['function']}(), so that the code in it and around it is compiled",
                )
    return None


def fence_callers(site: Site) -> Proposal | None:
    """Dynamo otherwise splits each caller at the call, and traces the callee again on its own."""
    callers = [frame for frame in site.cause["stack"][1:] if frame["function"] != "<module>"]
    if not callers or site.cause["eager"]:
        return None
    return turn_on(site, "nested_graph_breaks", "set {}, so that the callers are not split too")
