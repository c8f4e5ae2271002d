"""Branches that a Python value settles before any array is looked at, such as LayerDrop at a rate of 0."""

import ast
import operator

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.operations import only_computes
from sotdb._fix.site import Proposal, Site, Unfit, is_number, library_name
from sotdb._fix.source import Edit, edited
from sotdb._hints.syntax import called_name, dotted_name

# How `draw OP rate` is settled, for a draw from [0, 1): the test to put first, and the rates at which it decides.
SETTLING = {
    ast.Lt: [("{} > 0 and", operator.le, 0), ("{} >= 1 or", operator.ge, 1)],
    ast.GtE: [("{} <= 0 or", operator.le, 0), ("{} < 1 and", operator.ge, 1)],
    ast.LtE: [("{} >= 1 or", operator.ge, 1)],
    ast.Gt: [("{} < 1 and", operator.ge, 1)],
}
MIRRORED = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}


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


def _settle(site: Site, keeps_draw: bool) -> Proposal | None:
    source = site.source
    for comparison in _comparisons(site, site.line.branch.test) if site.line.branch else ():
        drawn, rate, kind = comparison.left, comparison.comparators[0], type(comparison.ops[0])
        if kind in MIRRORED and _uniform_draw(site, rate):
            drawn, rate, kind = rate, drawn, MIRRORED[kind]
        draw = _uniform_draw(site, drawn)
        if draw is None or kind not in SETTLING:
            continue
        if not only_computes(site, rate) or not is_number(value := site.value(rate)):
            raise Unfit(f"the draw is compared with `{source.of(rate)}`, which is no plain Python number")
        prefix = next((text for text, holds, bound in SETTLING[kind] if holds(value, bound)), None)
        if prefix is None:
            raise Unfit(f"`{source.of(rate)}` is {value}, so the random draw really decides")
        if not is_only_tested(site, comparison):
            raise Unfit("the comparison's array is used for more than a branch")
        statement, edits, name = source.statement_of(comparison), list[Edit](), dotted_name(drawn)
        above = []
        if name is None:  # The draw must still be made, or the random stream would move.
            is_first = comparison is getattr(statement, "test", getattr(statement, "value", None))
            if not is_first or isinstance(statement, ast.While):
                raise Unfit("the draw is made only sometimes, so it cannot be moved ahead of the test")
            name = site.fresh("draw")
            above.append(f"{name} = {source.of(draw)}")
        if keeps_draw:
            above.append(
                f"{site.module('torch')}._assert_async({name} < 1)  # Keeps the draw, and so the random stream."
            )
        if above and (source.is_elif(statement) or not source.starts_line(statement) or site.in_lambda):
            raise Unfit("there is no room for a statement before the test")
        start = source.start(comparison)
        own = (
            [Edit("", source.start(draw) - start, source.end(draw) - start, name)] if dotted_name(drawn) is None else []
        )
        prefix = prefix.format(source.of(rate))
        text = f"{prefix} {edited(source.of(comparison), own)}"
        if library_name(site.peek(drawn)) or own:
            require_same(
                site,
                f"taken = bool({source.of(comparison)})",
                "\n".join([*above, f"taken = bool({text})"]),
                ["taken"],
                is_pure=True,
            )
        parent = source.parents[comparison]
        fits = isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.And) and prefix.endswith("and")
        edits.append(source.replace(comparison, text) if fits else source.replace_operand(comparison, text))
        edits += [source.insert_above(statement, above)] if above else []
        return Proposal(edits, f"test `{prefix.rpartition(' ')[0]}` before the draw is looked at")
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
    values = [site.value(node) for node in test.values]
    first_array = next((index for index, value in enumerate(values) if library_name(value)), len(values))
    decides = isinstance(test.op, ast.Or)
    deciding = [
        node
        for node, value in list(zip(test.values, values))[first_array:]
        if is_number(value) and bool(value) == decides
    ]
    if not deciding:
        return None
    order = [
        *test.values[:first_array],
        deciding[0],
        *(node for node in test.values[first_array:] if node is not deciding[0]),
    ]
    if not all(
        flow.is_bound(site.source, site.scope, site.line.statement, name.id) for name in flow.reads(deciding[:1])
    ):
        raise Unfit(f"`{site.source.of(deciding[0])}` may have no value unless the array's test passes")
    edits = [site.source.replace(old, site.source.of(new)) for old, new in zip(test.values, order) if old is not new]
    reordered = ast.unparse(ast.BoolOp(test.op, order))
    require_same(
        site, f"taken = bool({ast.unparse(test)})", f"taken = bool({reordered})", ["taken"], is_pure=True, vary=True
    )
    return Proposal(edits, f"test `{site.source.of(deciding[0])}` first, which settles the branch")
