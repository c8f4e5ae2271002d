"""Words a constraint on a size, or a question about one, as an event at the line that is responsible.

These functions take only a ledger (shape_env.py), so they serve Dynamo and `torch.export` alike.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy

from sotdb._hints import sizes as hints
from sotdb._hints.syntax import Line, called_name, line_at
from sotdb.adapters._common import Event, kinds_of
from sotdb.adapters.shape_env import Constraint, Ledger, Question, Row, place_in, short_place

DIMENSION = re.compile(r"(.+)\.shape\[(\d+)\]")
OPPOSITES: dict[type, Any] = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Eq: ast.NotEq}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}
MOST_STEPS = 4
MOST_WRAPPINGS = 8


def wrapped_in(error: BaseException | None, kind: str) -> BaseException | None:
    """The exception of this class that `error` is, or was raised in place of."""
    for _ in range(MOST_WRAPPINGS):
        if error is None or kind in kinds_of(error):
            return error
        error = error.__cause__ or error.__context__
    return None


def _line_of(stack: list[Row]) -> Line | None:
    return line_at(place_in(stack)) if stack else None


def _at(ledger: Ledger, constraint: Constraint, name: str) -> Event:
    """What the events about one constraint share. `name` is the size that is at issue."""
    read = DIMENSION.fullmatch(name)
    return {
        "event": "GuardMiss",
        "detail": ledger.fact(constraint),
        "source": read[1] if read else name,
        "dimension": int(read[2]) if read else None,
        "stack": constraint.stack,
        **place_in(constraint.stack),
    }


def constrained(ledger: Ledger, constraint: Constraint, symbol: Any, name: str) -> Event:
    """A recompile that a constraint on `symbol`, of which `name` is a source, makes necessary."""
    line, what = _line_of(constraint.stack), "a size" if DIMENSION.fullmatch(name) else "an integer"
    if constraint.kind == "tie":
        message, hint = "two sizes that were equal, and so were taken for one, now differ", hints.TIE
    elif symbol in constraint.fixed:
        message = hints.FIXES.format(what=what)
        hint = hints.for_fixed(line, constraint.peer)
    else:
        message, hint = f"this line assumed something of {what} that no longer holds", hints.for_bounded(line)
    return _at(ledger, constraint, name) | {"reason": "size_constrained", "message": message, "hint": hint}


def violations(ledger: Ledger, error: BaseException) -> list[Event]:
    """For a ConstraintViolationError: an event at each line that contradicts what was declared of a size."""
    events: dict[object, Event] = {}
    complaints = re.findall(r"(?m)^  - (.*)", str(error)) or [str(error).partition("\n")[0]]
    for complaint in complaints:
        named = [size.symbol for size in ledger.sizes.values() if any(each in complaint for each in size.sources)]
        named.sort(
            key=lambda symbol: min(complaint.find(each) % len(complaint) for each in ledger.sizes[symbol].sources)
        )
        constraint = _contradiction(ledger, named)
        if constraint is not None and constraint.stack:
            name, is_fixed = ledger.name(named[0]), named[0] in constraint.fixed
            event = _at(ledger, constraint, name) | {
                "message": f"this line {'fixes' if is_fixed else 'narrows'} a size that was declared dynamic",
                "hint": hints.for_violation(name, _line_of(constraint.stack), constraint.peer, is_fixed),
            }
        else:
            event = {"event": "GuardMiss", "detail": ledger.spell(complaint)}
            if ledger.refused is not None:
                name = ledger.spell(ledger.refused)
                event |= {"detail": f"{name}: {event['detail']}", "hint": hints.OUT_OF_RANGE.format(size=name)}
        events.setdefault((event.get("file"), event.get("line")), event | {"reason": "constraint_violated"})
    return list(events.values())


def _contradiction(ledger: Ledger, symbols: Sequence[Any]) -> Constraint | None:
    """torch adds no guard that the declared range implies, so any guard on these sizes contradicts it."""
    if not symbols:
        return None
    guards = [each for each in ledger.constraints_on(symbols[:1]) if each.kind != "tie"]
    on_all = [each for each in guards if each.condition.free_symbols >= set(symbols)]
    alone = [each for each in on_all if each.condition.free_symbols == set(symbols)]
    return ledger.fixer_of(symbols[0]) or next(iter(alone or on_all or guards), None)


def _lines_behind(question: Question, statements: Sequence[Row]) -> Iterator[str]:
    """The lines that carried the sizes from their makers to the question, latest first."""
    pattern = re.compile(rf"\b({'|'.join(map(str, question.expression.free_symbols))})\b")
    asking = (row for row in reversed(statements) if (row["type"] or "").endswith(f"({question.expression})"))
    last = statements[-1] if statements and statements[-1]["type"] is None else next(asking, None)
    needed = set(last["operands"] if last else ())
    for row in reversed(statements):
        if not needed.isdisjoint(row["results"]) and pattern.search(row["type"] or "") and row.get("file"):
            needed.update(row["operands"])
            yield short_place(row)


def _test_as_written(line: Line | None) -> tuple[str, str] | None:
    """A branch's own comparison and its opposite. They hold for every shape, where torch's have this call's numbers."""
    test = line.branch.test if line and line.branch else None
    if not isinstance(test, ast.Compare) or len(test.ops) > 1 or type(test.ops[0]) not in OPPOSITES:
        return None
    if not {"", "len", "size", "numel"}.issuperset(map(called_name, ast.walk(test))):  # The callee may be what asks.
        return None
    return ast.unparse(test), ast.unparse(ast.Compare(test.left, [OPPOSITES[type(test.ops[0])]()], test.comparators))


def unanswered(ledger: Ledger, error: BaseException, statements: Callable[[], Sequence[Row]] = list) -> Event | None:
    """For an error of a guard on a size from data; otherwise None. `statements` gives the graph's so far."""
    question, cause = ledger.question, wrapped_in(error, "GuardOnDataDependentSymNode")
    if question is None or cause is None or question.error != id(cause):
        return None
    expression, line = question.expression, _line_of(question.stack)
    symbols = sorted((each for each in expression.free_symbols if ledger.is_from_data(each)), key=str)
    here = short_place(place_in(question.stack)) if question.stack else None
    made = [each for each in symbols if not ledger.sizes[each].sources]  # The others are inputs, and have names.
    makers = {short_place(place_in(stack)) for each in made if (stack := ledger.sizes[each].stack)}
    steps = [each for each in dict.fromkeys(_lines_behind(question, statements())) if each not in {here, *makers}][::-1]
    route = f", and came by way of {', '.join(steps[-MOST_STEPS:])}" if steps else ""

    is_truth = isinstance(expression, sympy.logic.boolalg.Boolean) and not isinstance(expression, sympy.Symbol)
    opposite = ledger.text(sympy.Not(expression), question.names) if is_truth else None
    written = _test_as_written(line) if is_truth and here not in makers else None
    unnamed = [] if written else [str(each) for each in made if each not in question.names]
    condition, opposite = written or (ledger.text(expression, question.names), opposite)
    return {
        "event": "BreakGraphError",
        "reason": "size_from_data",
        "detail": f"{ledger.text(expression)}; {'; '.join(map(ledger.origin, symbols))}{route}",
        "hint": hints.for_question(condition, opposite, line, unnamed),
    }
