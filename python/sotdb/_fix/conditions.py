"""The test of a branch, as Python values that come first and one boolean array."""

import ast

from sotdb._fix.operations import Reading, cast, converted_array, only_computes
from sotdb._fix.site import Site, Unfit, Values, dtype_name, is_floating, library_name
from sotdb._fix.source import expression, operand
from sotdb._hints.syntax import called_name

EXACT_NUMBERS = [quarters / 4 for quarters in range(-256, 257)]  # In every floating dtype.


def _comparison(site: Site, node: ast.Compare, values: Values | None) -> str:
    """Without `.item()` and its like. An array rounds a number to its own dtype, so it may need more digits first."""
    source, sides, edits = site.source, [node.left, node.comparators[0]], []
    for side, other in zip(sides, reversed(sides)):
        if (array := converted_array(side)) and library_name(value := site.value(array, values)):
            if called_name(side) == "int" and is_floating(value):
                raise Unfit("int() of a floating array raises for NaN")
            is_exact = isinstance(other, ast.Constant) and other.value in EXACT_NUMBERS
            text = operand(source.of(array))
            is_wide = is_exact or dtype_name(value) == "float64"
            edits.append(source.replace(side, text if is_wide else cast(text, library_name(value), "float64")))
    return source.of(node, edits)


def array_test(site: Site, node: ast.expr, values: Values | None = None) -> str:
    """The text of a test as a boolean array with no dimensions. Raises Unfit if the test does more than compute."""
    match node:
        case ast.BoolOp(op=operator, values=parts):
            texts = [array_test(site, part, values) for part in parts]
            if not only_computes(site, *map(expression, texts[1:]), values=values):
                raise Unfit("a later part of the test may rely on an earlier one")
            return (" & " if isinstance(operator, ast.And) else " | ").join(map(operand, texts))
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return f"~{operand(array_test(site, part, values))}"
        case ast.Compare(ops=[_]):
            text = _comparison(site, node, values)
        case _:
            text = site.source.of(node if called_name(node) == "int" else converted_array(node) or node)
    Reading(site, values).read(expression(text))
    value = site.value(text, values)
    if library_name(value) is None:
        raise Unfit(f"`{site.source.of(node)}` is a Python value")
    text = text if dtype_name(value) == "bool" else f"{operand(text)} != 0"
    return f"{operand(text)}.reshape([])" if value.ndim else text


def split_test(site: Site, test: ast.expr) -> tuple[list[str], ast.expr]:
    """The Python tests that `and` puts first, and the rest."""
    if not isinstance(test, ast.BoolOp) or isinstance(test.op, ast.Or):
        return [], test
    leading, rest = [], list(test.values)
    while len(rest) > 1 and only_computes(site, rest[0]) and not library_name(site.value(rest[0])):
        leading.append(site.source.of(rest.pop(0)))
    return leading, rest[0] if len(rest) == 1 else ast.BoolOp(ast.And(), rest)
