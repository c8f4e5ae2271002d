"""Branches that only check, and what a graph can be promised about a number that comes from data."""

import ast
import re

from sotdb._fix import flow
from sotdb._fix.operations import only_computes
from sotdb._fix.remedies.branches import array_test, split_test
from sotdb._fix.remedies.numbers import converted_array
from sotdb._fix.site import Proposal, Site, is_number, library_name
from sotdb._fix.source import operand
from sotdb._hints.syntax import called_name, dotted_name


def assert_async(site: Site) -> Proposal | None:
    branch = site.line.branch
    if (
        not isinstance(branch, ast.If)
        or branch.orelse
        or [type(each) for each in branch.body] != [ast.Raise]
        or site.source.is_elif(branch)
    ):
        return None
    leading, rest = split_test(site, branch.test)
    if (
        not all(map(site.value, leading))
        or is_number(site.value(rest))
        and not any(map(converted_array, ast.walk(rest)))
    ):
        return None
    raised = getattr(branch.body[0], "exc", None)
    message = raised.args[0] if isinstance(raised, ast.Call) and raised.args else None
    is_text = message is not None and (
        isinstance(message, ast.Constant)
        or (
            isinstance(message, ast.JoinedStr)
            and all(
                only_computes(site, each.value) and not library_name(site.value(each.value))
                for each in message.values
                if isinstance(each, ast.FormattedValue)
            )
        )
    )
    text = site.source.of(message) if message and is_text else repr(f"failed: not ({ast.unparse(rest)})")
    lines = [f"{site.module('torch')}._assert_async(~{operand(array_test(site, rest))}, {text})"]
    lines = [f"if {' and '.join(leading)}:", site.source.indent_unit + lines[0]] if leading else lines
    kind = called_name(raised) or dotted_name(raised) if raised else "the exception"
    change = f"a failed check raises RuntimeError and not {kind}; on a GPU it comes later, and ends the process"
    return Proposal(
        [site.source.replace_statements([site.statement], lines)], "check with an asynchronous assertion", change
    )


def _read_from_data(site: Site, node: ast.expr) -> ast.expr | None:
    """The array that a name's number was taken from."""
    assignment = flow.definition(site.source, site.line.statement, node.id) if isinstance(node, ast.Name) else None
    return converted_array(assignment.value) if assignment else None


def _numbers_tested(site: Site) -> list[tuple[ast.Name, ast.expr]]:
    said = " ".join(site.cause[key] or "" for key in ("reason", "message", "detail"))
    is_unbacked = re.search(r"(?i)guard on data|data.dependent.(size|expression)|size.from.data|\bu\d+\b", said)
    names = [node for node in site.nodes() if isinstance(node, ast.Name) and type(site.values.get(node.id)) is int]
    return [(name, array) for name in names if is_unbacked and (array := _read_from_data(site, name))]


def state_what_holds(site: Site) -> Proposal | None:
    """A count of true elements is never negative, and never more than there are elements."""
    for name, array in _numbers_tested(site):
        counted = (
            array.func.value
            if isinstance(array, ast.Call)
            and isinstance(array.func, ast.Attribute)
            and not array.args
            and not array.keywords
            else None
        )
        if counted is None or called_name(array) not in ("sum", "count_nonzero") or not only_computes(site, counted):
            continue
        if called_name(array) == "sum" and "bool" not in str(site.value(counted).dtype):
            continue
        assignment, torch = site.source.statement_of(array), site.module("torch")
        if any(
            flow.bindings([assignment], read.id) for read in flow.reads([counted])
        ) or f"_check({name.id} >= 0)" in site.source.of(site.scope):
            continue
        facts = [f"{name.id} >= 0", f"{name.id} <= {operand(site.source.of(counted))}.numel()"]
        text = "".join(f"{site.source.indent(assignment)}{torch}._check({fact})\n" for fact in facts)
        return Proposal(
            [site.source.insert(site.source.line_end(assignment) + 1, text)],
            f"state the range of the count `{name.id}` with torch._check()",
        )
    return None


def promise_branch(site: Site) -> Proposal | None:
    branch = site.line.branch
    if (
        branch is None
        or isinstance(branch, ast.While)
        or not _numbers_tested(site)
        or site.source.is_elif(site.statement)
    ):
        return None
    test = branch.test
    if not isinstance(test, ast.Compare) or len(test.ops) != 1 or not only_computes(site, test):
        return None
    opposites = {
        ast.Lt: ast.GtE,
        ast.GtE: ast.Lt,
        ast.Gt: ast.LtE,
        ast.LtE: ast.Gt,
        ast.Eq: ast.NotEq,
        ast.NotEq: ast.Eq,
    }
    if type(test.ops[0]) not in opposites:
        return None
    fact = (
        site.source.of(test)
        if site.value(test)
        else ast.unparse(ast.Compare(test.left, [opposites[type(test.ops[0])]()], test.comparators))
    )
    edit = site.source.insert_above(site.statement, [f"{site.module('torch')}._check({fact})"])
    return Proposal([edit], f"promise `{fact}` with torch._check()", f"a call for which `{fact}` is false raises")
