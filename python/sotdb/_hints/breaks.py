"""Hints for breaks and fallbacks."""

import ast
import re
from collections.abc import Sequence

from sotdb._hints import origins
from sotdb._hints.case import Case
from sotdb._hints.syntax import Line, called_name, line_of, nodes_in

BRANCHES = ("data_dependent_branch", "random_branch")
READS = ("array_data_read",)

REPORTING = re.compile(r"print|warn\w*|debug|info|error|critical|exception|log|write|add_scalars?")
TAKES_SIZES = re.compile(r"range|arange|zeros|ones|empty|full|view|reshape|expand|repeat|split|narrow|topk")

# An export has no outside to which work could move, but it keeps conditions and assertions.
UNDER_EXPORT = {
    "compute both sides": "compute both sides and choose with where(), or use torch.cond",
    "make this decision": "use torch.cond, or decide before the export and pass the answer in as a bool",
    "this is only a check": "this is only a check, so write it as torch._check(condition.item())",
    "the data decides when": "the data decides when this loop ends; use torch.while_loop, or export only its body",
}

OPTIMIZER = "PyTorch breaks the graph here on purpose; call the optimizer outside the {function}"

# Dynamo refuses to enter these, so their break is at the user's line from the start.
OPTIMIZER_METHOD = re.compile(r"function `(Optimizer\.zero_grad`|\w+\.step` in file `.*/torch/optim/)")

# For an event inside a library, by the start of its file's path. The first row that matches gives the hint.
LIBRARY_HINTS = {
    ("logging/",): "move the logging call out of the {function}, or return what it reports and log that afterwards",
    ("warnings.py",): "move the warning out of the {function}",
    ("torch/optim/",): OPTIMIZER,
}
IN_LIBRARY = "the cause is inside {package}, which this line calls; make the call outside the {function}"
IN_WRAPPER = "the cause is in the wrapper that a decorator put around what this line calls; move that work out of it"

CHOOSE = "compute both sides and choose with where()"
DECIDE_OUTSIDE = "make this decision before calling the {function}, and pass the answer in as a bool"
CHECK = "this is only a check, so make it outside the {function}"
CHECK_UNDER_DYNAMO = ", or skip it under `if not torch.compiler.is_compiling()`"
LOOP = "the data decides when this loop ends; keep the loop outside, and make its body the {function}"
SHORTCUT = "the data decides whether a value is None; always take the general path, or decide before the call"
DRAW = "this tests a random draw; draw before calling the {function}, and pass the decision in"
DRAW_AGAINST = "this tests a random draw; write `{rate} > 0 and ...` first, so that a rate of 0 breaks nothing"
SIZE = "{maker}() makes a size an array, whose value is unknown while tracing; read the array's .shape instead"
REPORT = "the value is only reported; return the array, and report it after the {function} returns"
USED_AS_SIZE = "the value is used as a size; compute it before calling the {function}, and pass it in as an int"


def _only_reports(statements: Sequence[ast.stmt]) -> bool:
    """Whether a block ends by raising, or does nothing but print and log."""
    calls = (called_name(each.value) if isinstance(each, ast.Expr) else "" for each in statements)
    return bool(statements) and (isinstance(statements[-1], ast.Raise) or all(map(REPORTING.fullmatch, calls)))


def _results(statements: Sequence[ast.stmt]) -> list[ast.expr | None]:
    """What each statement assigns to a name or returns; None for one that does anything else."""
    results: list[ast.expr | None] = []
    for each in statements:
        if isinstance(each, ast.If):
            results += _results([*each.body, *each.orelse])
        elif isinstance(each, ast.Assign | ast.AugAssign):
            target = each.targets[0] if isinstance(each, ast.Assign) else each.target
            results.append(each.value if isinstance(target, ast.Name) else None)
        else:
            results.append((each.value or ast.Constant(None)) if isinstance(each, ast.Return) else None)
    return results


def _can_be_selected(result: ast.expr | None) -> bool:
    """A flag or a text is no array, and a slice or a view may have another shape than the other side's."""
    if result is None or (isinstance(result, ast.Constant) and type(result.value) not in (int, float)):
        return False
    return not any(isinstance(node, ast.Slice) or TAKES_SIZES.fullmatch(called_name(node)) for node in ast.walk(result))


def _only_compares_identity(line: Line, test: ast.expr) -> bool:
    """As `mask is not None` does, which reads no data."""
    test = line.resolved(test)
    if isinstance(test, ast.BoolOp):
        return all(_only_compares_identity(line, value) for value in test.values)
    return isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.IsNot)


def _by_origin(case: Case, line: Line | None) -> str | None:
    values = line.expressions() if line else []
    maker = origins.first_maker(case.operations)
    if line is not None:
        arguments = [each for node in nodes_in(values) if isinstance(node, ast.Call) for each in node.args]
        if sizer := origins.size_maker(line, values if line.branch else values + arguments):
            return SIZE.replace("{maker}", sizer)
    if maker == "shape" and case.translator == "paddle":
        return SIZE.replace("{maker}", "paddle.shape")
    if case.reason not in BRANCHES and (line is None or line.branch is None):
        return None
    is_drawn = line is not None and any(
        origins.is_draw(each) for value in values for each in origins.makers(line, value)
    )
    if is_drawn or case.reason == "random_branch" or origins.DRAWS.fullmatch(maker):
        rate = next(filter(None, (origins.probability(line, value) for value in values)), None) if line else None
        return DRAW_AGAINST.replace("{rate}", rate) if rate else DRAW
    return None


def _for_branch(case: Case, line: Line) -> str | None:
    branch = line.branch
    if branch is None or _only_compares_identity(line, branch.test):
        return None
    if isinstance(branch, ast.While):
        return LOOP
    if not line.has_body:
        return None
    if isinstance(branch, ast.Assert) or (isinstance(branch, ast.If) and _only_reports(branch.orelse or branch.body)):
        return CHECK + (CHECK_UNDER_DYNAMO if case.translator == "dynamo" else "")
    if isinstance(branch, ast.If) and isinstance(branch.body[-1], ast.Break):
        return LOOP
    results = _results([branch]) if isinstance(branch, ast.If) else [branch.body, branch.orelse]
    if all(map(_can_be_selected, results)):
        return CHOOSE
    if any(isinstance(each, ast.Constant) and each.value is None for each in results):
        return SHORTCUT
    return DECIDE_OUTSIDE


def _for_read(case: Case, line: Line) -> str | None:
    values = line.expressions()
    if isinstance(line.statement, ast.Expr) and REPORTING.fullmatch(called_name(line.statement.value)):
        return REPORT
    sizes = [
        node for node in nodes_in(values) if isinstance(node, ast.Slice) or TAKES_SIZES.fullmatch(called_name(node))
    ]
    parts = [part for node in sizes for part in (node.args if isinstance(node, ast.Call) else [node])]
    if any(called_name(node) in ("item", "int", "tolist") for node in nodes_in(parts)):
        return USED_AS_SIZE
    return case.hint


def _for_library(library: str) -> str:
    package = re.split(r"[/.>]", library.removeprefix("<frozen "))[0]
    hints = (hint for starts, hint in LIBRARY_HINTS.items() if library.startswith(starts))
    return next(hints, IN_LIBRARY.replace("{package}", package))


def is_in_library(case: Case) -> bool:
    """Whether the code that broke is none of the user's."""
    return bool(case.library or OPTIMIZER_METHOD.search(case.detail or ""))


def _choose(case: Case) -> str | None:
    if case.event == "BreakGraphError" and is_in_library(case):
        return _for_library(case.library) if case.library else OPTIMIZER
    if case.event == "BreakGraphError" and case.is_in_wrapper:
        return IN_WRAPPER
    if case.reason not in BRANCHES + READS:
        return case.hint
    line = line_of(case)
    if hint := _by_origin(case, line):
        return hint
    if line is None:
        return case.hint if case.reason in READS else None
    is_tested = line.branch is not None and any(
        called_name(node) in ("item", "bool", "float", "int") for node in ast.walk(line.branch.test)
    )
    return _for_branch(case, line) if case.reason in BRANCHES or is_tested else _for_read(case, line)


def hint_for(case: Case) -> str | None:
    hint = _choose(case)
    if hint and case.translator == "export":
        hint = next((own for start, own in UNDER_EXPORT.items() if hint.startswith(start)), hint)
        return hint.replace("{function}", "exported model")
    return hint and hint.replace("{function}", f"{'captured' if case.translator == 'sotdb' else 'compiled'} function")
