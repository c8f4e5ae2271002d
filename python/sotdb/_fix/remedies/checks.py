"""Branches that only check, and what a graph can be promised about a number that comes from data."""

import ast
import re

from sotdb._fix import flow
from sotdb._fix.conditions import array_test, split_test
from sotdb._fix.operations import converted_array, only_computes
from sotdb._fix.site import Proposal, Site, dtype_name, library_name
from sotdb._fix.source import operand
from sotdb._hints.syntax import called_name, dotted_name

# In what Dynamo says when it cannot decide a test on a number that it has captured from a tensor.
UNDECIDED = re.compile(r"(?i)guard on data|data.dependent.(size|expression)|size.from.data|\bu\d+\b")
OPPOSITES = {ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}


def _message(site: Site, raised: ast.expr | None) -> str | None:
    """The exception's own, if that needs no array's contents."""
    match raised:
        case ast.Call(args=[ast.Constant(value=str()) | ast.JoinedStr() as message]):
            fields = [node.value for node in ast.walk(message) if isinstance(node, ast.FormattedValue)]
            if only_computes(site, *fields) and not any(library_name(site.value(each)) for each in fields):
                return site.source.of(message)
    return None


def assert_async(site: Site) -> Proposal | None:
    match site.line.branch:
        case ast.If(test=test, body=[ast.Raise(exc=ast.expr() as raised)], orelse=[]):
            leading, rest = split_test(site, test)
        case _:
            return None
    if site.source.is_elif(site.statement) or not all(map(site.value, leading)):
        return None
    message = _message(site, raised) or repr(f"failed: not ({ast.unparse(rest)})")
    lines = [f"{site.module('torch')}._assert_async(~{operand(array_test(site, rest))}, {message})"]
    if leading:
        lines = [f"if {' and '.join(leading)}:", site.source.indent_unit + lines[0]]
    kind = called_name(raised) or dotted_name(raised)
    change = f"a failed check raises RuntimeError and not {kind}; on a GPU it comes later, and ends the process"
    edit = site.source.replace_statements([site.statement], lines)
    return Proposal([edit], "check with an asynchronous assertion", change)


def _undecided_numbers(site: Site) -> dict[str, ast.Assign]:
    """The line's whole numbers that were taken from tensors, each with its assignment."""
    if not UNDECIDED.search(" ".join(site.cause[key] or "" for key in ("reason", "message", "detail"))):
        return {}
    names = [node.id for node in site.nodes() if isinstance(node, ast.Name) and type(site.values.get(node.id)) is int]
    found = {name: flow.definition(site.source, site.line.statement, name) for name in names}
    return {name: made for name, made in found.items() if made and converted_array(made.value)}


def _counted(site: Site, made: ast.Assign) -> ast.expr | None:
    """The tensor whose true elements a number counts."""
    match converted_array(made.value):
        case ast.Call(func=ast.Attribute(value=tensor, attr="sum" | "count_nonzero" as name), args=[], keywords=[]):
            if only_computes(site, tensor) and (name != "sum" or dtype_name(site.value(tensor)) == "bool"):
                return None if any(flow.bindings([made], read.id) for read in flow.reads([tensor])) else tensor
    return None


def state_what_holds(site: Site) -> Proposal | None:
    """A count is never negative, and never more than there are elements."""
    source = site.source
    for name, made in _undecided_numbers(site).items():
        if (tensor := _counted(site, made)) and f"_check({name} >= 0)" not in source.of(site.function):
            facts = [f"{name} >= 0", f"{name} <= {operand(source.of(tensor))}.numel()"]
            text = "".join(f"{source.indent(made)}{site.module('torch')}._check({fact})\n" for fact in facts)
            edit = source.insert(source.line_end(made) + 1, text)
            return Proposal([edit], f"state the range of the count `{name}` with torch._check()")
    return None


def promise_branch(site: Site) -> Proposal | None:
    """Promises the way that the branch was seen to go."""
    test = site.line.branch.test if isinstance(site.line.branch, ast.If | ast.IfExp) else None
    if not isinstance(test, ast.Compare) or type(test.ops[0]) not in OPPOSITES or not _undecided_numbers(site):
        return None
    if site.source.is_elif(site.statement) or not only_computes(site, test):
        return None
    opposite = ast.Compare(test.left, [OPPOSITES[type(test.ops[0])]()], test.comparators)
    fact = site.source.of(test) if site.value(test) else ast.unparse(opposite)
    edit = site.source.insert_above(site.statement, [f"{site.module('torch')}._check({fact})"])
    return Proposal([edit], f"promise `{fact}` with torch._check()", f"a call for which `{fact}` is false raises")
