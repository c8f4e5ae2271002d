"""Printing, logging and warnings, kept in the graph and in their order.

Dynamo's own `reorderable_logging_functions` is not used: it moves a call to the end of its graph, drops keyword
arguments, and shows a tensor as it is by then.
"""

import ast
import builtins
import logging
import os
import re
import sys
import warnings
from typing import Any

from sotdb._fix import flow
from sotdb._fix.comparison import needs_gradient
from sotdb._fix.operations import METADATA, TRAITS, Reading
from sotdb._fix.remedies.numbers import converted_array
from sotdb._fix.site import Proposal, Site, Unfit, library_name
from sotdb._fix.source import renamed
from sotdb._hints.breaks import REPORTING
from sotdb._hints.syntax import called_name, dotted_name

PLAIN = (bool, int, float, str)


def is_report(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and bool(REPORTING.fullmatch(called_name(statement.value)))


def _reports(statement: ast.stmt) -> list[ast.Call]:
    """The calls of a statement that only reports, perhaps under tests. Empty for any other statement."""
    if isinstance(statement, ast.If):
        found = [_reports(each) for each in (*statement.body, *statement.orelse)]
        return [call for calls in found for call in calls] if all(found) else []
    return (
        [statement.value]
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) and is_report(statement)
        else []
    )


def _shown(site: Site, node: ast.expr, conversion: str, specification: str) -> tuple[str, list[str]]:
    """A field of a format, and its argument."""
    array = converted_array(node) if called_name(node) in ("item", "float") else None
    Reading(site).read(array or node)
    value, text = site.value(array or node), site.source.of(array or node)
    if library_name(value) == "torch":
        is_number = array is not None or not conversion
        if is_number and (value.ndim or (called_name(node) == "float" and not value.is_floating_point())):
            raise Unfit(f"`{site.source.of(node)}` would be shown differently")
        if not is_number and (needs_gradient(value) or type(value).__name__ != "Tensor"):
            raise Unfit(f"`{text}` is shown with its gradient function, which a compiled tensor lacks")
        conversion = "" if is_number else conversion
    elif type(value) not in PLAIN:
        raise Unfit(f"`{text}` is a {type(value).__name__}, which a graph cannot print")
    elif conversion == "!s" and not specification:
        conversion = ""
    return f"{{{conversion}{specification}}}", [text]


def _piece(site: Site, node: ast.expr) -> tuple[str, list[str]]:
    if isinstance(node, ast.Constant):
        return str(node.value).replace("{", "{{").replace("}", "}}"), []
    if isinstance(node, ast.JoinedStr):
        pieces = [_piece(site, each) for each in node.values]
        return "".join(text for text, _ in pieces), [argument for _, arguments in pieces for argument in arguments]
    if not isinstance(node, ast.FormattedValue):
        return _shown(site, node, "!s", "")
    parts = getattr(node.format_spec, "values", [])
    if not all(isinstance(part, ast.Constant) for part in parts):
        raise Unfit("the format is itself computed")
    specification = "".join(f":{part.value}" for part in parts)
    return _shown(site, node.value, f"!{chr(node.conversion)}" if node.conversion > 0 else "", specification)


def print_in_graph(site: Site) -> Proposal | None:
    statement, source = site.line.statement, site.source
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or called_name(call) != "print" or site.peek(call.func) is not builtins.print:
        return None
    if site.cause["translator"] == "sotdb":
        return Proposal(
            [source.replace(call.func, f"{site.module('sotdb')}.psdb.print")],
            "print with psdb.print(), which a graph can hold",
        )
    if not hasattr(sys.modules["torch"]._higher_order_ops, "print"):
        raise Unfit("this release of PyTorch cannot print from a graph")
    if call.keywords or any(isinstance(each, ast.Starred) for each in call.args):
        raise Unfit("a graph's own print takes no options")
    pieces = [_piece(site, each) for each in call.args]
    template = " ".join(text for text, _ in pieces)
    arguments = [argument for _, each in pieces for argument in each]
    old = site.value(f"' '.join(map(str, [{', '.join(map(ast.unparse, call.args))}]))")
    if site.value(f"{template!r}.format({', '.join(arguments)})") != old:
        raise Unfit("tried on the real inputs, the edit prints other text")
    literal = repr(template) if '"' in template or "'" in template else f'"{repr(template)[1:-1]}"'
    text = f"{site.module('torch')}._higher_order_ops.print({', '.join([literal, *arguments])})"
    return Proposal([source.replace(call, text)], "print from inside the graph, in the same order")


def _require_movable(site: Site, call: ast.Call) -> None:
    """A report must not depend on the frame that makes it."""
    function = site.value(call.func)
    logger = (
        getattr(function, "__self__", None)
        if getattr(function, "__module__", "") != "logging" or hasattr(function, "__self__")
        else logging.root
    )
    if not (function in (builtins.print, warnings.warn) or isinstance(logger, logging.Logger)):
        raise Unfit(f"`{site.source.of(call.func)}()` may do more than report")
    if (
        called_name(call) == "exception"
        or len(call.args) > 2
        and function is warnings.warn
        or any(each.arg in ("stacklevel", "stack_info", "exc_info", None) for each in call.keywords)
    ):
        raise Unfit("the message refers to the stack, which would change")
    while isinstance(logger, logging.Logger):
        if any("funcName" in str(getattr(handler.formatter, "_fmt", "")) for handler in logger.handlers):
            raise Unfit("the log's format shows the function's name, which would change")
        logger = logger.parent


def _operands(site: Site, node: ast.AST) -> dict[str, Any]:
    """By their dotted names, what the report reads of the function's own variables."""
    name = dotted_name(node)
    root = flow.root_name(node)
    if isinstance(node, ast.expr) and name and root:
        is_local = bool(flow.bindings([site.scope], root)) or (root in site.values and root not in site.global_names)
        if isinstance(node, ast.Attribute) and library_name(site.peek(node.value)):
            return _operands(site, node.value)
        value = site.peek(node)
        if library_name(value) == "torch" or (is_local and type(value) in PLAIN):
            return {name: value}
        if not is_local:
            return {}
        if isinstance(node, ast.Attribute) and type(site.peek(node.value)) in PLAIN:
            return _operands(site, node.value)
        raise Unfit(f"`{name}` is a {type(value).__name__}, which cannot be passed to an operator")
    if isinstance(node, (*flow.COMPREHENSIONS, ast.Lambda, ast.NamedExpr)):
        raise Unfit("the report binds names of its own")
    return {name: value for child in ast.iter_child_nodes(node) for name, value in _operands(site, child).items()}


def _require_only_looks(site: Site, statement: ast.stmt, calls: list[ast.Call], operands: dict[str, Any]) -> None:
    harmless = {
        *TRAITS,
        *METADATA,
        "item",
        "tolist",
        "format",
        "join",
        "str",
        "repr",
        "len",
        "list",
        "tuple",
        "isEnabledFor",
        "cpu",
    }
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and node not in calls and called_name(node) not in harmless:
            raise Unfit(f"`{site.source.of(node.func)}()` may do more than compute")
    parts = [
        part
        for call in calls
        for each in call.args
        for part in (
            [field.value for field in each.values if isinstance(field, ast.FormattedValue)]
            if isinstance(each, ast.JoinedStr)
            else [each]
        )
    ]
    for part in parts:
        is_formatted = isinstance(site.source.parents[part], ast.FormattedValue)
        if needs_gradient(value := site.peek(part)) and (value.ndim or not is_formatted):
            raise Unfit(f"`{ast.unparse(part)}` is shown with its gradient function, which a compiled tensor lacks")
    if any(
        isinstance(node, ast.Attribute) and re.fullmatch("grad|grad_fn|requires_grad", node.attr)
        for node in ast.walk(statement)
    ):
        raise Unfit("the report looks at gradients")
    for name in operands:
        if not flow.is_bound(site.source, site.scope, statement, name.partition(".")[0]):
            raise Unfit(f"`{name}` may have no value unless the report is made")


def report_in_operator(site: Site) -> Proposal | None:
    """Moves the statement, as it is, into an operator that the graph calls and that no backend may move or delete."""
    calls = _reports(site.line.statement)
    if not calls:
        return None
    statement, source, unit = site.statement, site.source, site.source.indent_unit
    if source.is_elif(statement):
        raise Unfit("the report is one arm of a longer branch")
    if not hasattr(sys.modules["torch"].library, "EffectType"):
        raise Unfit("this release of PyTorch cannot keep an operator's effects in order")
    for call in calls:
        _require_movable(site, call)
    operands = _operands(site, statement)
    _require_only_looks(site, statement, calls, operands)
    torch, name = site.module("torch"), site.fresh(f"_report_in_{site.function.name.strip('_')}", is_global=True)
    name += f"_{site.original_line(statement)}"
    parameters = {each: site.fresh(each.replace(".", "_")) if "." in each else each for each in operands}
    kinds = [f"{torch}.Tensor" if library_name(value) else type(value).__name__ for value in operands.values()]
    text = source.text[source.start(statement) : source.line_end(statement)].replace(
        f"\n{source.indent(statement)}", "\n"
    )
    if any(
        isinstance(node, ast.Constant | ast.JoinedStr) and re.search("'''|\"\"\"", source.of(node))
        for node in ast.walk(statement)
        if isinstance(node, ast.expr)
    ):
        raise Unfit("the report has a string of several lines")
    body = renamed(text, {each: new for each, new in parameters.items() if each != new})
    space = re.sub(r"\W|^(?=\d)", "_", os.path.basename(source.path).removesuffix(".py"), flags=re.ASCII)
    lines = [
        f'@{torch}.library.custom_op("{space}_reports::{name.strip("_")}", mutates_args=())',
        f"def {name}({', '.join(f'{each}: {kind}' for each, kind in zip(parameters.values(), kinds))}) -> None:",
        *(unit + line for line in body.split("\n")),
        *("", ""),
        f"{name}.register_fake(lambda *arguments: None)",
        f"{name}.register_effect({torch}.library.EffectType.ORDERED)",
        *("", ""),
    ]
    arguments = [
        f"{each}.detach()" if library_name(value) and value.is_floating_point() else each
        for each, value in operands.items()
    ]
    call_edit = source.replace(statement, f"{name}({', '.join(arguments)})")._replace(end=source.line_end(statement))
    return Proposal(
        [source.insert_above(source.top_statement(statement), lines), call_edit],
        "report from an operator that the graph calls, in the same order",
    )


def skip_when_compiled(site: Site) -> Proposal | None:
    if not _reports(site.line.statement) or site.source.is_elif(site.statement):
        return None
    source, statement = site.source, site.statement
    header = f"{source.indent(statement)}if not {site.module('torch')}.compiler.is_compiling():\n"
    edits = [source.insert(source.line_starts[statement.lineno - 1], header), *source.indent_lines([statement])]
    return Proposal(edits, "report only when the code is not compiled", "compiled calls no longer report this")
