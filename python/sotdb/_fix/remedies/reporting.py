"""Printing, logging and warnings, kept in the graph and in their order.

Dynamo's own `reorderable_logging_functions` is not used: it moves a call to the end of its graph, drops keyword
arguments, and shows a tensor as it is by then.
"""

import ast
import builtins
import inspect
import io
import logging
import re
import sys
import warnings
from typing import Any

from sotdb._fix import flow
from sotdb._fix.comparison import needs_gradient
from sotdb._fix.operations import LIBRARIES, METADATA, TRAITS, Reading, converted_array
from sotdb._fix.patches import name_of
from sotdb._fix.site import Proposal, Site, Unfit, library_name
from sotdb._fix.source import renamed
from sotdb._hints.breaks import REPORTING
from sotdb._hints.syntax import called_name, dotted_name

PLAIN = (bool, int, float, str)
STACK_OPTIONS = ("stacklevel", "stack_info", "exc_info", None)  # None is `**options`.
HARMLESS = {*TRAITS, *METADATA, *"item tolist cpu format join str repr len list tuple round isEnabledFor".split()}


def is_report(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and bool(REPORTING.fullmatch(called_name(statement.value)))


def _reports(statement: ast.stmt) -> list[ast.Call]:
    """The calls of a statement that only reports, perhaps under tests. Empty for any other statement."""
    match statement:
        case ast.If(body=body, orelse=otherwise):
            found = list(map(_reports, (*body, *otherwise)))
            return [call for calls in found for call in calls] if all(found) else []
        case ast.Expr(value=ast.Call() as call) if is_report(statement):
            return [call]
    return []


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


def _logger_of(function: Any) -> logging.Logger | None:
    owner = getattr(function, "__self__", logging.root if getattr(function, "__module__", "") == "logging" else None)
    return owner if isinstance(owner, logging.Logger) else None


def _require_movable(site: Site, call: ast.Call) -> None:
    """A report must not depend on the frame that makes it."""
    function = site.value(call.func)
    logger = _logger_of(function)
    if logger is None and function not in (builtins.print, warnings.warn):
        raise Unfit(f"`{site.source.of(call.func)}()` may do more than report")
    has_level = function is warnings.warn and len(call.args) > 2
    if has_level or called_name(call) == "exception" or any(each.arg in STACK_OPTIONS for each in call.keywords):
        raise Unfit("the message refers to the stack, which would change")
    while logger is not None:
        if any("funcName" in str(getattr(handler.formatter, "_fmt", "")) for handler in logger.handlers):
            raise Unfit("the log's format shows the function's name, which would change")
        logger = logger.parent


def _lasts_through_call(site: Site, name: str, value: Any) -> bool:
    """For a global, or an attribute of one."""
    root = site.values.get(name.partition(".")[0])
    if inspect.ismodule(root) and root.__name__.partition(".")[0] in (*sys.stdlib_module_names, *LIBRARIES):
        return True
    if inspect.isroutine(value):  # A method of a list, say, would see the list late.
        owner = getattr(value, "__self__", None)
        return owner is None or inspect.ismodule(owner) or isinstance(owner, logging.Logger)
    is_assigned = any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(site.source.tree))
    return isinstance(value, type | io.IOBase) or (type(value) in PLAIN and "." not in name and not is_assigned)


def _operands(site: Site, node: ast.AST) -> dict[str, Any]:
    """By their dotted names, what a report reads that the compiled call may have changed. The operator must be given
    those values, since the call's writes to Python objects are made only after its graph.
    """
    if isinstance(node, (*flow.COMPREHENSIONS, ast.Lambda, ast.NamedExpr)):
        raise Unfit("the report binds names of its own")
    name, root = dotted_name(node), flow.root_name(node) or ""
    owner = site.peek(node.value) if name and isinstance(node, ast.Attribute) else None
    if name is None or library_name(owner) or type(owner) in PLAIN:
        return {key: value for child in ast.iter_child_nodes(node) for key, value in _operands(site, child).items()}
    value = site.peek(name)
    is_local = bool(flow.bindings([site.scope], root)) or (root in site.values and root not in site.global_names)
    if not is_local and library_name(value) is None and _lasts_through_call(site, name, value):
        return {}
    if library_name(value) == "torch" or type(value) in PLAIN:
        return {name: value}
    raise Unfit(f"`{name}` is a {type(value).__name__}, which cannot be passed to an operator")


def _require_only_looks(site: Site, statement: ast.stmt, calls: list[ast.Call]) -> None:
    """The operator gets tensors that are detached."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and node not in calls and called_name(node) not in HARMLESS:
            raise Unfit(f"`{site.source.of(node.func)}()` may do more than compute")
        if isinstance(node, ast.Attribute) and node.attr in ("grad", "grad_fn", "requires_grad"):
            raise Unfit("the report looks at gradients")
    fields = [node.value for node in ast.walk(statement) if isinstance(node, ast.FormattedValue)]
    for part in (*fields, *(each for call in calls for each in call.args)):
        if needs_gradient(value := site.peek(part)) and (value.ndim or part not in fields):
            raise Unfit(f"`{ast.unparse(part)}` is shown with its gradient function, which a compiled tensor lacks")


def _operator(site: Site, name: str, parameters: dict[str, Any], body: str) -> list[str]:
    torch = site.module("torch")
    kinds = {key: f"{torch}.Tensor" if library_name(each) else type(each).__name__ for key, each in parameters.items()}
    space = re.sub(r"\W|^(?=\d)", "_", name_of(site.source.path).removesuffix(".py").lstrip("./"), flags=re.ASCII)
    return [
        f'@{torch}.library.custom_op("{space}_reports::{name.strip("_")}", mutates_args=())',
        f"def {name}({', '.join(f'{key}: {kind}' for key, kind in kinds.items())}) -> None:",
        *(site.source.indent_unit + line for line in body.split("\n")),
        *("", ""),
        f"{name}.register_fake(lambda *arguments: None)",
        f"{name}.register_effect({torch}.library.EffectType.ORDERED)",
        *("", ""),
    ]


def report_in_operator(site: Site) -> Proposal | None:
    """Moves the statement, as it is, into an operator that the graph calls and that no backend may move or delete."""
    calls = _reports(site.line.statement)
    if not calls:
        return None
    statement, source = site.statement, site.source
    if source.is_elif(statement):
        raise Unfit("the report is one arm of a longer branch")
    if not hasattr(sys.modules["torch"].library, "EffectType"):
        raise Unfit("this release of PyTorch cannot keep an operator's effects in order")
    for call in calls:
        _require_movable(site, call)
    _require_only_looks(site, statement, calls)
    operands = _operands(site, statement)
    for each in operands:
        if not flow.is_bound(source, site.scope, statement, each.partition(".")[0]):
            raise Unfit(f"`{each}` may have no value unless the report is made")
    name = site.fresh(f"_report_in_{site.function.name.strip('_')}_{site.original_line(statement)}", is_global=True)
    names = {each: site.fresh(each.replace(".", "_")) for each in operands if "." in each}
    parameters = {names.get(each, each): value for each, value in operands.items()}
    definition = _operator(site, name, parameters, renamed(source.dedented(statement), names))
    arguments = [f"{each}.detach()" if library_name(value) else each for each, value in operands.items()]
    edits = [
        source.insert_above(source.top_statement(statement), definition),
        source.replace_to_line_end(statement, f"{name}({', '.join(arguments)})"),
    ]
    return Proposal(edits, "report from an operator that the graph calls, in the same order")


def skip_when_compiled(site: Site) -> Proposal | None:
    if not _reports(site.line.statement) or site.source.is_elif(site.statement):
        return None
    source, statement = site.source, site.statement
    header = f"{source.indent(statement)}if not {site.module('torch')}.compiler.is_compiling():\n"
    edits = [source.insert(source.line_starts[statement.lineno - 1], header), *source.indent_lines([statement])]
    return Proposal(edits, "report only when the code is not compiled", "compiled calls no longer report this")
