"""Finds the symbolic sizes of a graph of sotdb's own translator, and their constraints, in the text of its rows.

The translator keeps no table of them. A symbolic dimension is in an input's type, `f64[s0,4]`; a statement such as
`(s1, 4) = x.shape` reads it; and a guard that is checked in place, such as `gt(s1, 3) == True`, constrains it. Since
only text is read, and none is run, a recording gives the same answer.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

Row = dict[str, Any]  # As the parts of a graph in debugger/target/target.h.

OPERATORS: dict[str, Any] = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "floordiv": ast.FloorDiv,
    "truediv": ast.Div,
    "mod": ast.Mod,
    "pow": ast.Pow,
}

# Each comparison, and its opposite.
COMPARISONS: dict[str, Any] = {
    "lt": (ast.Lt, ast.GtE),
    "le": (ast.LtE, ast.Gt),
    "gt": (ast.Gt, ast.LtE),
    "ge": (ast.GtE, ast.Lt),
    "eq": (ast.Eq, ast.NotEq),
    "ne": (ast.NotEq, ast.Eq),
}

SIZE_READ = re.compile(r"(?P<array>.+)\.(?:shape|size\(\)|size\((?P<dimension>-?\d+)\)|(?P<length>__len__\(\)))")
BOUND = re.compile(r"(?P<name>.+) (?P<operator>[<>]=?|==) (?P<number>-?\d{1,19})")
LONGEST_FORMULA = 200


def dimensions_in(type_text: str | None) -> list[str]:
    """["s0", "4"] for `f64[s0,4]`. A dimension's own commas, as in `Max(1, u0)`, are inside parentheses."""
    dimensions, depth = [""], 0
    for character in (type_text or "").partition("[")[2].removesuffix("]"):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            dimensions.append("")
        else:
            dimensions[-1] += character
    return list(filter(None, dimensions))


def _parsed(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _place_of(row: Row) -> Row:
    return {key: row.get(key) for key in ("file", "line", "function")}


class _Sizes(ast.NodeTransformer):
    """As a transformer, it rewrites a statement on scalars as the formula that a user would write."""

    def __init__(self, inputs: list[Row], statements: list[Row]) -> None:
        self.rows: dict[str, Row] = {}
        self.types = {row["symbol"]: dimensions_in(row["type"]) for row in (*statements, *inputs)}
        self.formulas: dict[str, ast.expr] = {}  # Of the scalars that come from sizes.
        self.depends: dict[str, set[str]] = {}  # For each array and such scalar, the sizes behind it.
        for row in inputs:
            values = dict(re.findall(r"(s\d+) = (\d+)", row.get("sizes") or ""))
            self.depends[row["symbol"]] = set(values)
            for index, symbol in enumerate(self.types[row["symbol"]]):
                if symbol in values:
                    self.add(symbol, f"{row['source']}.shape[{index}]", values[symbol])
        for row in statements if self.rows else ():
            self.follow(row)

    def add(self, symbol: str, source: str, value: str | None) -> None:
        self.rows[symbol] = {"symbol": symbol, "source": source, "value": value, "range": "any"}

    def reads(self, text: str, results: str) -> Iterator[tuple[str, int, str]]:
        """For a read of an array's sizes: the array, each dimension, and the symbol or the number that it gave."""
        read = SIZE_READ.fullmatch(text)
        if read and (rank := len(self.types.get(read["array"], ()))):
            first = int(read["dimension"] or 0) % rank
            for index, result in enumerate(re.findall(r"s?\d+", results)[: rank - first], first):
                yield read["array"], index, result

    def follow(self, row: Row) -> None:
        behind = {size for operand in row["operands"] for size in self.depends.get(operand, ())}
        self.depends.update((result, behind) for result in row["results"] if behind)
        for array, index, scalar in self.reads(row["text"], row["symbol"] or ""):
            if not scalar.isdigit():
                size = self.types[array][index]
                if size not in self.rows:  # The size of a result has a symbol of its own.
                    self.add(scalar, f"{array}.shape[{index}]", size)
                    size = scalar
                self.formulas[scalar], self.depends[scalar] = ast.Name(self.rows[size]["source"]), {size}
        if row["type"] in ("int", "float", "bool") and row["symbol"] not in self.formulas and behind:
            formula = self.formula(row["text"])
            if formula is not None and not self.formulas.keys().isdisjoint(row["operands"]):
                is_short = len(ast.unparse(formula)) < LONGEST_FORMULA
                self.formulas[row["symbol"]] = formula if is_short else ast.Name(row["symbol"])

    def formula(self, text: str) -> ast.expr | None:
        tree = _parsed(text)
        return self.visit(tree) if tree else None

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.formulas.get(node.id, node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match getattr(node.func, "id", ""), node.args:
            case "pos" | "index", [operand]:
                return operand
            case name, [left, right] if name in OPERATORS:
                return ast.BinOp(left, OPERATORS[name](), right)
            case name, [left, right] if name in COMPARISONS:
                return ast.Compare(left, [COMPARISONS[name][0]()], [right])
        return node

    def facts(self, guard: Row) -> Iterator[tuple[str, set[str]]]:
        """What a guard that is checked in place says, with the sizes that it is about."""
        text, _, result = guard["text"].rpartition(" == ")
        for array, index, number in self.reads(text, result):
            size = self.types[array][index]
            alike = {each for each in self.depends.get(array, ()) if self.rows[each]["value"] == number}
            if number.isdigit() and size in self.rows:
                yield f"{self.rows[size]['source']} == {number}", {size}
            elif number.isdigit() and alike and not self.is_input(array):
                yield f"{array}.shape[{index}] == {number}", alike
        scalars = [name for name in re.findall(r"(?<![\w.])s\d+\b", text) if name in self.formulas]
        if scalars and (formula := self.formula(text)):
            if isinstance(formula, ast.Compare) and result == "False":
                opposites = dict(COMPARISONS.values())
                formula = ast.Compare(formula.left, [opposites[type(formula.ops[0])]()], formula.comparators)
            suffix = "" if isinstance(formula, ast.Compare) else f" == {result}"
            yield ast.unparse(formula) + suffix, {size for name in scalars for size in self.depends.get(name, ())}

    def is_input(self, array: str) -> bool:
        return not self.rows.keys().isdisjoint(self.types[array])

    def constraints(self, guards: list[Row]) -> list[Row]:
        """A loop may check one fact many times, and it is listed once for each line."""
        rows = {
            (text, guard.get("file"), guard.get("line")): {"symbols": " ".join(sorted(sizes)), "text": text}
            | _place_of(guard)
            for guard in (guards if self.rows else ())
            if guard.get("in_place")
            for text, sizes in self.facts(guard)
        }
        return list(rows.values())


def range_of(name: str, constraints: list[Row]) -> str:
    """As far as the constraints compare the size itself with a number."""
    lows, highs = [], []
    for bound in filter(None, (BOUND.fullmatch(row["text"]) for row in constraints)):
        operator, number = bound["operator"], int(bound["number"])
        if bound["name"] == name:
            lows += [number + (operator == ">")] if operator[0] != "<" else []
            highs += [number - (operator == "<")] if operator[0] != ">" else []
    return range_text(max(lows, default=None), min(highs, default=None))


def range_text(low: object, high: object) -> str:
    """The "range" of a row of GRAPH_SIZES, for every translator. None is no bound."""
    if low is None:
        return "any" if high is None else f"at most {high}"
    if high is None:
        return f"at least {low}"
    return "fixed" if low == high else f"from {low} to {high}"


def find(inputs: list[Row], statements: list[Row], guards: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows of GRAPH_SIZES and of GRAPH_CONSTRAINTS."""
    sizes = _Sizes(inputs, statements)
    constraints = sizes.constraints(guards)
    for symbol, row in sizes.rows.items():
        row["range"] = range_of(row["source"], constraints)
        row["scalars"] = [scalar for scalar in sizes.formulas if symbol in sizes.depends.get(scalar, ())]
    return list(sizes.rows.values()), constraints
