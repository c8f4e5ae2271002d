"""A branch on data whose arms only compute: `where`, or `torch.cond`. `selection` writes the new lines.

If the new lines have conditions, they go under an `if` of those, and the user's branch stays as its `elif`.
"""

import ast
import dataclasses
import sys
from typing import NamedTuple

from sotdb._fix import flow
from sotdb._fix.comparison import require_same
from sotdb._fix.conditions import array_test, split_test
from sotdb._fix.operations import Reading, written_in_place
from sotdb._fix.remedies.reporting import is_report
from sotdb._fix.selection import RESULT, Arm, Selection, Step
from sotdb._fix.site import Proposal, Site, Unfit, Values, is_number, library_name
from sotdb._fix.source import Edit, expression, operand
from sotdb._fix.uses import Uses, array_template
from sotdb._hints.syntax import called_name

FORCED = "forced__"  # Takes the place of the test while the arms are tried.
OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
JUMPS = {ast.Raise: "raises", ast.Continue: "skips the rest of the loop's body", ast.Break: "ends the loop"}

Blocks = tuple[list[ast.stmt], list[ast.stmt]]


class Branch(NamedTuple):
    test: ast.expr
    blocks: Blocks
    region: list[ast.stmt]  # The statements that are replaced.
    outputs: list[str]


def _returns_somewhere(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def _always_returns(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_returns(last.body) and _always_returns(last.orelse)
    return isinstance(last, ast.Return)


def _after(site: Site, branch: ast.If) -> list[ast.stmt]:
    """The statements that follow a branch, and that no other path reaches."""
    outer = site.source.parents[branch]
    if site.source.is_elif(branch) and isinstance(outer, ast.If) and _always_returns(outer.body):
        return _after(site, outer)
    return flow.later(site.source, branch)


def _branch_of(site: Site) -> Branch | None:
    """After a branch that may return, the rest of the block belongs to each arm that does not."""
    node, statement = site.line.branch, site.line.statement
    if isinstance(node, ast.While):
        raise Unfit("the data decides when this loop ends")
    if isinstance(node, ast.IfExp):
        return Branch(node.test, ([ast.Return(node.body)], [ast.Return(node.orelse)]), [statement], [RESULT])
    if not isinstance(node, ast.If) or (not node.orelse and all(map(is_report, node.body))):
        return None
    if _returns_somewhere(node):
        rest = [] if _always_returns([node]) else _after(site, node)
        return Branch(node.test, ([*node.body, *rest], [*node.orelse, *rest]), [node, *rest], [RESULT])
    live = [
        name for name in flow.bound_names([node]) if flow.is_shared(site.scope, name) or site.later_reads([node], name)
    ]
    return Branch(node.test, (node.body, node.orelse), [node], live)


def _is_own(site: Site, name: str) -> bool:
    """Whether a variable's array was made in this function, and has no other name."""
    made = flow.definition(site.source, site.line.statement, name)
    if made is None or not (isinstance(made.value, ast.BinOp) or called_name(made.value) in ("clone", "copy")):
        return False
    start, end = flow.end_position(made), flow.position(site.line.statement)
    between = [read for read in flow.reads([site.scope], name) if start <= flow.position(read) < end]
    return all(isinstance(site.source.parents[read], ast.BinOp | ast.Compare) for read in between)


def _step_of(site: Site, statement: ast.stmt, reading: Reading) -> Step:
    match statement:
        case ast.Return(value=ast.expr() as value):
            return Step(RESULT, site.source.of(value))
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return Step(name, site.source.of(value))
        case ast.AugAssign(target=ast.Name(id=name), op=operator, value=value) if type(operator) in OPERATORS:
            is_own = reading.known[name].is_fresh if name in reading.known else _is_own(site, name)
            if not is_own and not is_number(reading.values.get(name)):
                raise Unfit(f"an arm changes `{name}` in place")
            return Step(name, f"{name} {OPERATORS[type(operator)]} {operand(site.source.of(value))}")
    deed = JUMPS.get(type(statement), f"has an effect, at line {site.original_line(statement)}")
    raise Unfit(f"an arm {deed}")


def _add(arm: Arm, steps: list[Step]) -> None:
    for step in steps:
        try:
            arm.reading.assign(step.name, expression(step.text))
        except Unfit as reason:
            raise Unfit(f"in an arm, {reason}") from None
        arm.steps.append(step)


def _add_inner_branch(site: Site, arm: Arm, branch: ast.If, rest: list[ast.stmt], outputs: list[str]) -> None:
    blocks, names, values = (branch.body, branch.orelse), [RESULT], arm.reading.values
    if _returns_somewhere(branch):
        blocks = [*branch.body, *rest], [*branch.orelse, *rest]
    else:
        needed = {*outputs, *(read.id for read in flow.reads(rest))}
        names = [name for name in flow.bound_names([branch]) if name in needed]
    test = array_test(site, branch.test, values)
    inner = Selection(site, [_arm(site, block, values, names) for block in blocks], names)
    if inner.conditions() and arm.reading.failure:
        raise Unfit("the arms of an inner branch may differ in shape or dtype")
    arm.conditions.extend(arm.reading.part(expression(each)) for each in inner.conditions())
    arm.changes.extend(filter(None, [inner.change()]))
    _add(arm, inner.where(test, library_name(site.value(test, values)) or ""))
    for name in names:  # `where` makes a new array, but the branch as it is written may not.
        is_fresh = all(each.facts(name).is_fresh for each in inner.arms)
        arm.reading.known[name] = dataclasses.replace(arm.reading.known[name], is_fresh=is_fresh)


def _arm(site: Site, statements: list[ast.stmt], values: Values, outputs: list[str]) -> Arm:
    arm = Arm([], Reading(site, values), [], [])
    for index, statement in enumerate(statements):
        if isinstance(statement, ast.If):
            _add_inner_branch(site, arm, statement, statements[index + 1 :], outputs)
        elif not isinstance(statement, ast.Pass):
            _add(arm, [_step_of(site, statement, arm.reading)])
        if RESULT in arm.reading.known:
            break
    return arm


def _require_bound_names(site: Site, branch: Branch, selection: Selection) -> None:
    """Both arms will now read their variables on every path."""
    for arm in selection.arms:
        assigned: set[str] = set()
        for step in (*arm.steps, *(Step("", name) for name in branch.outputs)):
            for name in {read.id for read in flow.reads([expression(step.text)])} - assigned:
                if not flow.is_bound(site.source, site.scope, site.line.statement, name):
                    raise Unfit(f"`{name}` may have no value when its arm is not taken")
            assigned.add(step.name)


def _require_no_shared_writes(site: Site, branch: Branch, selection: Selection) -> None:
    """An arm that passed an array on will now give a copy, which shows if either is then changed in place."""
    passed_on = [
        name
        for name in branch.outputs
        for arm in selection.arms
        if not arm.facts(name).is_fresh and (name in arm.reading.known or not _is_own(site, name))
    ]
    end, loops = flow.end_position(branch.region[-1]), flow.loops_around(site.source, site.line.statement)
    following = [node for node in ast.walk(site.scope) if flow.position(node) >= end or node in loops]
    arrays = {name for name, value in site.values.items() if library_name(value)} | {*flow.bound_names(branch.region)}
    for node in following:
        if isinstance(node, ast.Assign) and flow.root_name(node.value) in arrays:
            arrays.update(flow.bound_names(node.targets))
    if passed_on and (
        changed := arrays
        & written_in_place(site, [node for node in following if isinstance(node, ast.stmt | ast.Call)])
    ):
        raise Unfit(f"an arm passes an array on as it is, and `{min(changed)}` is later changed in place")


def _try_each_arm(site: Site, branch: Branch, lines: list[str], library: str) -> None:
    """`lines` test FORCED. `torch.cond` would compile its arms, so a plain call stands in for it."""
    new = "\n".join(lines).replace(f".cond({FORCED},", f" and cond__({FORCED},")
    outputs, module = [name for name in branch.outputs if name != RESULT], sys.modules[library]
    for block, is_taken in zip(branch.blocks, (True, False)):
        extra = {FORCED: module.full([], int(is_taken)) > 0, "cond__": lambda test, *arms: arms[not test]()}
        old, when = "\n".join(map(ast.unparse, block)) or "pass", f" with the test {str(is_taken).lower()}"
        require_same(site.having(extra), old, new, outputs, is_pure=True, when=when, vary=True)


def _templates(site: Site, uses: Uses, selection: Selection, library: str) -> dict[str, str]:
    """How to make an array of each Python number that the branch chooses."""
    for name in selection.numbers:
        uses.follow_name(uses.region, name)
    if uses.edits:
        raise Unfit(f"`{selection.numbers[0]}` is not an array in both arms")
    dtypes = {name: uses.dtype(is_whole=type(selection.examples[name]) is int) for name in selection.numbers}
    return {name: array_template(site, library, dtype) for name, dtype in dtypes.items()}


def _expression_edits(site: Site, node: ast.IfExp, lines: list[str], conditions: list[str]) -> list[Edit]:
    source, call = site.source, lines[-1].removeprefix("return ")
    if len(lines) == 1:
        guarded = f"{call} if {' and '.join(conditions)} else ({source.of(node)})"
        return [source.replace(node, guarded if conditions else call)]
    if conditions or getattr(site.statement, "value", None) is not node:
        raise Unfit("the choice is inside a larger expression, and needs statements of its own")
    return [source.insert_above(site.statement, lines[:-1]), source.replace(node, call)]


def _statement_edit(site: Site, branch: Branch, lines: list[str], conditions: list[str], keeps_branch: bool) -> Edit:
    source, is_elif = site.source, site.source.is_elif(site.statement)
    indented = [source.indent_unit + line for line in lines]
    if not conditions:
        return source.replace_statements(branch.region, ["else:", *indented] if is_elif else lines)
    header = f"{'elif' if is_elif else 'if'} {' and '.join(conditions)}:"
    if not keeps_branch:
        return source.replace_statements(branch.region, [header, *indented])
    text = f"\n{source.indent(site.statement)}".join([header, *indented, "" if is_elif else "el"])
    start, end = source.start(site.statement), source.line_end(branch.region[-1])
    return Edit(source.path, start, end, text + source.text[start:end])  # No other edit is of use in what stays.


def _propose(site: Site, uses_cond: bool) -> Proposal | None:
    branch = _branch_of(site)
    if branch is None or site.cause["reason"] == "tensor_tested_for_none":
        return None
    leading, rest = split_test(site, branch.test)
    if not all(map(site.value, leading)):
        return None
    selection = Selection(
        site, [_arm(site, each, site.values, branch.outputs) for each in branch.blocks], branch.outputs
    )
    test, tested = array_test(site, rest), Reading(site)
    tested.read(expression(test))
    library = library_name(site.value(test)) or ""
    if uses_cond and library != "torch":
        return None
    _require_bound_names(site, branch, selection)
    _require_no_shared_writes(site, branch, selection)
    uses = Uses(site, branch.region)
    templates = {} if uses_cond else _templates(site, uses, selection, library)
    lines = selection.cond(FORCED) if uses_cond else list(map(str, selection.where(FORCED, library, templates)))
    if not templates:
        _try_each_arm(site, branch, lines, library)
    lines = [line.replace(FORCED, test) for line in lines]
    if templates:
        uses.compare([], replaced=len(branch.region), opening="\n".join(lines))
    conditions = selection.conditions(tested, must_agree=not uses_cond)
    if isinstance(site.line.branch, ast.IfExp):
        edits = _expression_edits(site, site.line.branch, lines, leading + conditions)
    else:
        keeps_branch = bool(conditions or branch.blocks[1])
        edits = [_statement_edit(site, branch, lines, leading + conditions, keeps_branch)]
    summary = "choose the arm with torch.cond()" if uses_cond else "compute both arms, and choose with where()"
    return Proposal(edits, summary, selection.change())


def with_where(site: Site) -> Proposal | None:
    return _propose(site, uses_cond=False)


def with_cond(site: Site) -> Proposal | None:
    return _propose(site, uses_cond=True)
