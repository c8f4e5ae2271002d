"""Follows Paddle SOT's symbolic integers, and the lines that constrain them.

Paddle makes a size or an integer of an input symbolic once it has had two values. A branch on it adds a constraint. Any
use that needs a plain number fixes it: for this graph, or, where an operator refused the symbol, for later ones too.
"""

import ast
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from sotdb._core import Port
from sotdb._debugger.own_sizes import COMPARISONS, range_of
from sotdb._hints import sizes as hints
from sotdb._hints.syntax import line_at
from sotdb.adapters._common import Event, Hook, kinds_of

VARIABLE = "opcode_translator.executor.variables.basic.SymbolicVariable"  # Beneath paddle.jit.sot.

Row = dict[str, Any]  # As GRAPH_SIZES and GRAPH_CONSTRAINTS in debugger/target/target.h; or a place.


@dataclasses.dataclass
class Constraint:
    text: str
    names: dict[str, str]  # The sources of its symbols, by their names.
    clause: str | None  # As the guard has it, normalised. None for one that fixes a symbol.
    place: Row
    stands: Callable[[], bool]  # False once Paddle has undone the call that made it.


def _is_input(variable: Any) -> bool:
    return "SymbolicVariable" in kinds_of(variable) and getattr(variable.value, "example_value", None) is not None


def _source(variable: Any) -> str:
    return str(variable.debug_name or variable.var_name)


def _formula(node: Any, names: dict[str, str]) -> str:
    operands = [f"({_formula(each, names)})" for each in node.inputs]
    if not operands:
        return names.get(node.name, node.name) if hasattr(node, "name") else repr(node.value)
    return node.READABLE_SYMBOL + operands[0] if len(operands) == 1 else f" {node.READABLE_SYMBOL} ".join(operands)


def _fact(node: Any, names: dict[str, str]) -> str:
    """`x.shape[0] <= 3`, where Paddle has `not(bool((x.shape[0] > 3)))`."""
    holds = True
    while getattr(node, "READABLE_SYMBOL", None) in ("not", "bool"):
        node, holds = node.input, holds != (node.READABLE_SYMBOL == "not")
    try:
        tree = ast.parse(_formula(node, names), mode="eval").body
    except SyntaxError:  # A key of a container need not be Python.
        return f"{'' if holds else 'not '}{_formula(node, names)}"
    if not isinstance(tree, ast.Compare):
        tree = ast.Compare(tree, [ast.NotEq()], [ast.Constant(0)])
    if not holds:
        tree.ops = [dict(COMPARISONS.values())[type(tree.ops[0])]()]
    return ast.unparse(tree)


def _normal(clause: str) -> str:
    try:
        return ast.unparse(ast.parse(clause, mode="eval"))
    except SyntaxError:
        return clause


def _has_constraint(variable: Any, constraint: object) -> bool:
    return any(each is constraint for each in variable.constraints)


def _first_bound(variable: Any, source: str) -> list[Row]:
    return [{"text": _fact(node, {variable.var_name: source})} for node, _ in variable.constraints[:1]]


def symbolic_inputs(graph: Any) -> dict[str, Any]:
    """By their sources. Paddle makes a variable at each read of a size, and the first stands for them all."""
    inputs: dict[str, Any] = {}
    for variable in filter(_is_input, graph.side_effects.mutable_variables):
        if variable.debug_name:
            inputs.setdefault(variable.debug_name, variable)
    return inputs


class Sizes:
    def __init__(self, port: Port, place_here: Callable[[], Row]) -> None:
        self.port = port
        self.place_here = place_here
        self.constraints: list[Constraint] = []  # Of the translation in progress.
        self.earlier: dict[CodeType, list[Constraint]] = {}  # Of the finished translations of each frame's code.
        # By a line that fixes a size: the cause that the first change of that size has begun.
        self.causes: dict[tuple[object, object], int] = {}

    def hooks(self) -> Iterator[Hook]:
        yield Hook(f"{VARIABLE}.add_constraint", self.port.hook, (self.branch_taken,))
        yield Hook(f"{VARIABLE}.get_py_value", self.port.hook, (self.value_needed,))

    def translation_begins(self, code: CodeType, miss: Event | None, reported: Event | None) -> None:
        """`miss` is as the frame saw it, and `reported` is the event for it, to which the port adds its "cause"."""
        self.constraints, self.miss, self.reported = [], miss or {}, reported or {}
        self.kept = self.earlier.setdefault(code, [])

    def translation_ends(self) -> None:
        """If a line has fixed the size that was just made symbolic, that line is the real cause of the recompile."""
        standing, self.constraints = self.standing(), []
        self.kept[:0] = [dataclasses.replace(each, stands=bool) for each in standing]  # Lets go of Paddle's frames.
        cause, size = self.reported.get("cause"), _size_read(self.miss)
        fixer = next((each for each in standing if each.clause is None and size in each.names.values()), None)
        if fixer is not None and cause and self.miss["reason"] != "size_constrained":
            event = _event_at(fixer, self.miss) | {"detail": fixer.text, "follows": cause}
            self.causes.setdefault((event.get("file"), event.get("line")), cause)
            self.port.report([event])

    def standing(self) -> list[Constraint]:
        return [each for each in self.constraints if each.stands()]

    def add(self, text: str, names: dict[str, str], clause: str | None, stands: Callable[[], bool]) -> None:
        if self.port.innermost() is not None:
            self.constraints = self.standing()
            if not any(each.text == text for each in self.constraints):
                self.constraints.append(Constraint(text, names, clause, self.place_here(), stands))
                self.port.constrained(len(self.constraints) - 1)

    def branch_taken(self, variable: Any, constraint: tuple[Any, dict[str, Any]]) -> None:
        """A new variable gives itself a constraint, that it is not 0 or 1, before it has any other."""
        if variable.constraints:
            names = {name: _source(each) for name, each in constraint[1].items()}
            stands = functools.partial(_has_constraint, variable, constraint)
            self.add(_fact(constraint[0], names), names, _normal(_formula(constraint[0], names)), stands)

    def value_needed(self, variable: Any, *rest: Any, **named: Any) -> None:
        if _is_input(variable) and not variable.need_guard_value:
            source, value = _source(variable), variable.value.example_value
            stands = functools.partial(operator.attrgetter("need_guard_value"), variable)
            self.add(f"{source} == {value}", {variable.var_name: source}, None, stands)

    def graph_parts(self, graph: Any) -> dict[str, list[Row]]:
        inputs = symbolic_inputs(graph)
        constraints = [
            {"symbols": " ".join(inputs[name].var_name for name in each.names.values() if name in inputs)}
            | {"text": each.text, **each.place}
            for each in self.standing()
        ]
        sizes = [
            {"symbol": variable.var_name, "source": source, "value": str(variable.value.example_value)}
            | {"range": range_of(source, [*constraints, *_first_bound(variable, source)])}
            for source, variable in inputs.items()
        ]
        return {"sizes": sizes, "constraints": constraints}

    def constraint_behind(self, miss: Event, code: CodeType) -> Event | None:
        """The event to report in place of `miss`, if a line made the clause of the guard that has failed."""
        clause, size = _normal(miss.get("detail") or ""), _size_read(miss)
        is_constant = (miss.get("old") or "").isdigit()
        for each in self.earlier.get(code, ()):
            if each.clause == clause or (each.clause is None and is_constant and size in each.names.values()):
                event = _event_at(each, miss)
                return event | {"repeats": self.causes.get((event.get("file"), event.get("line")), 0)}
        return None


def _size_read(miss: Event) -> str | None:
    return miss.get("source") if miss.get("dimension") is None else f"{miss['source']}.shape[{miss['dimension']}]"


def _event_at(constraint: Constraint, miss: Event) -> Event:
    line = line_at(constraint.place) if constraint.place.get("file") else None
    event = miss | constraint.place | {"reason": "size_constrained", "at_function": False}
    if constraint.clause is None:
        return event | {"message": hints.FIXES.format(what="a size"), "hint": hints.for_fixed(line, None)}
    return event | {"message": None, "detail": constraint.text, "hint": hints.for_bounded(line)}
