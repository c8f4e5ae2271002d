"""Branches that a Python value settles before any array is looked at, such as LayerDrop at a rate of 0."""

import ast
import itertools
import operator
from collections.abc import Callable

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import only_computes
from sotdb._fix.site import Proposal, Site, Unfit, is_number, library_name
from sotdb._fix.source import Edit
from sotdb._hints.syntax import called_name, dotted_name

# How `draw OP rate` is settled, for a draw from [0, 1): the test to put first, and the rates at which it decides.
SETTLING: dict[type[ast.cmpop], list[tuple[str, Callable[[float, float], bool], int]]] = {
    ast.Lt: [("{} > 0 and", operator.le, 0), ("{} >= 1 or", operator.ge, 1)],
    ast.GtE: [("{} <= 0 or", operator.le, 0), ("{} < 1 and", operator.ge, 1)],
    ast.LtE: [("{} >= 1 or", operator.ge, 1)],
    ast.Gt: [("{} < 1 and", operator.ge, 1)],
}
KEEPS_DRAW = '"keeps the draw, and so the random stream"'  # Without a message, the assertion is deleted too.
MIRRORED: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}


def is_only_tested(site: Site, node: ast.AST) -> bool:
    """Whether only the truth of a value is ever used, so that a bool can stand for an array."""
    parent = site.source.parents[node]
    if isinstance(parent, ast.BoolOp):
        return is_only_tested(site, parent)
    if (
        isinstance(parent, ast.Assign)
        and len(parent.targets) == 1
        and isinstance(target := parent.targets[0], ast.Name)
    ):
        return all(is_only_tested(site, read) for read in site.later_reads([parent], target.id))
    is_negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
    return is_negated or getattr(parent, "test", None) is node


def _uniform_draw(site: Site, node: ast.expr) -> ast.Call | None:
    """The call of `rand` whose one number an expression is."""
    if isinstance(node, ast.Name):
        assignment = flow.definition(site.source, site.source.statement_of(node), node.id)
        return _uniform_draw(site, assignment.value) if assignment else None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "item":
        return _uniform_draw(site, node.func.value)
    if not isinstance(node, ast.Call) or called_name(node) != "rand" or len(node.args) != 1:
        return None
    owner = site.peek(node.func.value) if isinstance(node.func, ast.Attribute) else None
    is_single = ast.unparse(node.args[0]) in ("[]", "()", "1", "[1]", "(1,)")
    return node if is_single and getattr(owner, "__name__", "") in ("torch", "paddle") else None


def _comparisons(site: Site, test: ast.expr) -> list[ast.Compare]:
    """Those that the test makes, itself or through the names that it reads."""
    found = [node for node in ast.walk(test) if isinstance(node, ast.Compare) and len(node.ops) == 1]
    for name in flow.reads([test]):
        if assignment := flow.definition(site.source, site.source.statement_of(test), name.id):
            found += _comparisons(site, assignment.value)
    return found


def _prefix(site: Site, rate: ast.expr, kind: type[ast.cmpop]) -> str:
    """What to put before the comparison, as in `rate > 0 and`."""
    text = site.source.of(rate)
    if not only_computes(site, rate) or not is_number(value := site.value(rate)):
        raise Unfit(f"the draw is compared with `{text}`, which is no plain Python number")
    for prefix, holds, bound in SETTLING[kind]:
        if holds(value, bound):
            return prefix.format(text)
    raise Unfit(f"`{text}` is {value}, so the random draw really decides")


def _settled(site: Site, comparison: ast.Compare, drawn: ast.expr, prefix: str, keeps_draw: bool) -> list[Edit]:
    source, statement = site.source, site.source.statement_of(comparison)
    name, above, text = dotted_name(drawn), [], source.of(comparison)
    if name is None and (draw := _uniform_draw(site, drawn)):  # It must still be drawn, or the stream would move.
        if comparison is not getattr(statement, "test", getattr(statement, "value", None)):
            raise Unfit("the draw is made only sometimes, so it cannot be moved ahead of the test")
        name = site.fresh("draw")
        above.append(f"{name} = {source.of(draw)}")
        text = source.of(comparison, [source.replace(draw, name)])
    if keeps_draw:
        above.append(f"{site.module('torch')}._assert_async({name} < 1, {KEEPS_DRAW})")
    has_room = source.starts_line(statement) and not source.is_elif(statement) and not isinstance(statement, ast.While)
    if above and (site.in_lambda or not has_room):
        raise Unfit("there is no room for a statement before the test")
    text = f"{prefix} {text}"
    new = "\n".join([*above, f"taken = bool({text})"])
    require_same(site, f"taken = bool({source.of(comparison)})", new, ["taken"], is_pure=True)
    fits = isinstance(getattr(source.parents[comparison], "op", None), ast.And) and prefix.endswith("and")
    edit = source.replace(comparison, text) if fits else source.replace_operand(comparison, text)
    return [edit, source.insert_above(statement, above)] if above else [edit]


def _settle(site: Site, keeps_draw: bool) -> Proposal | None:
    for comparison in _comparisons(site, site.line.branch.test) if site.line.branch else ():
        drawn, rate, kind = comparison.left, comparison.comparators[0], type(comparison.ops[0])
        if kind in MIRRORED and _uniform_draw(site, rate):
            drawn, rate, kind = rate, drawn, MIRRORED[kind]
        if kind in SETTLING and _uniform_draw(site, drawn):
            prefix = _prefix(site, rate, kind)
            if not is_only_tested(site, comparison):
                raise Unfit("the comparison's array is used for more than a branch")
            summary = (
                f"test `{prefix.rpartition(' ')[0]}` before the draw is looked at{', and keep the draw' * keeps_draw}"
            )
            return Proposal(_settled(site, comparison, drawn, prefix, keeps_draw), summary)
    return None


def rate_first(site: Site) -> Proposal | None:
    return _settle(site, keeps_draw=False)


def rate_first_keeping_draw(site: Site) -> Proposal | None:
    """For a backend that deletes a draw which nothing reads."""
    return _settle(site, keeps_draw=True)


def python_test_first(site: Site) -> Proposal | None:
    """`array_test and flag` as `flag and array_test`, where the flag was seen to decide."""
    test = site.line.branch.test if site.line.branch else None
    if not isinstance(test, ast.BoolOp) or not only_computes(site, *test.values):
        return None
    values = {node: site.value(node) for node in test.values}
    leading = list(itertools.takewhile(lambda node: not library_name(values[node]), test.values))
    rest, decides = test.values[len(leading) :], isinstance(test.op, ast.Or)
    deciding = next((node for node in rest if is_number(values[node]) and bool(values[node]) == decides), None)
    if deciding is None:
        return None
    source, order = site.source, [*leading, deciding, *(node for node in rest if node is not deciding)]
    if not all(flow.is_bound(source, site.scope, site.line.statement, read.id) for read in flow.reads([deciding])):
        raise Unfit(f"`{source.of(deciding)}` may have no value unless the array's test passes")
    edits = [source.replace(old, source.of(new)) for old, new in zip(test.values, order) if old is not new]
    old_test, new_test = (f"taken = bool({source.of(test, each)})" for each in ([], edits))
    require_same(site, old_test, new_test, ["taken"], is_pure=True, vary=True)
    return Proposal(edits, f"test `{source.of(deciding)}` first, which settles the branch")
