"""Where the value that a line tests or reads came from: by its function's source, or by the graph's operations."""

import ast
import re
from collections.abc import Iterator, Sequence

from sotdb._hints.syntax import MOST_ASSIGNMENTS, Line, called_name, dotted_name

DRAWS = re.compile(r"rand|randn|randint|random|random_sample|uniform|bernoulli")
CONVERSIONS = re.compile(r"item|float|int|bool|tolist|numpy|cpu|detach|to|cast|astype|tensor|to_tensor|as_tensor")

# Operations that only pass a scalar on, or compare it.
GLUE = re.compile(
    rf"{CONVERSIONS.pattern}|getitem|slice|[lg][te]|eq|ne|(less|greater|not)(_than|_equal)?|equal"
    r"|r?(add|sub|mul|floordiv|truediv|mod)|(logical_)?(and|or|not)|invert"
)


def first_maker(operations: Sequence[str]) -> str:
    """The last operation that does more than pass a value on."""
    names = (name.rpartition(".")[2].strip("_") for name in reversed(operations))
    return next((name for name in names if not GLUE.fullmatch(name)), "")


def makers(line: Line, node: ast.expr, depth: int = 0) -> Iterator[ast.expr]:
    """The expressions that give a value, beneath its names, comparisons, arithmetic, indexing and conversions."""
    node = line.resolved(node)
    parts: list[ast.expr] = []
    if isinstance(node, ast.BoolOp | ast.Compare | ast.BinOp | ast.UnaryOp | ast.IfExp):
        parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    elif isinstance(node, ast.Subscript):
        parts = [node.value]
    elif isinstance(node, ast.Call) and CONVERSIONS.fullmatch(called_name(node)) and not _is_size_as_array(node):
        is_method = isinstance(node.func, ast.Attribute) and "tensor" not in node.func.attr
        parts = [node.func.value] if is_method and isinstance(node.func, ast.Attribute) else node.args[:1]
    if not parts or depth > 2 * MOST_ASSIGNMENTS:
        yield node
        return
    for part in parts:
        yield from makers(line, part, depth + 1)


def is_draw(node: ast.expr) -> bool:
    return bool(DRAWS.fullmatch(called_name(node)))


def _is_size_as_array(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call) or not node.args:
        return False
    if dotted_name(node.func) in ("paddle.shape", "paddle.numel", "torch._shape_as_tensor"):
        return True
    argument = node.args[0].value if isinstance(node.args[0], ast.Subscript) else node.args[0]
    is_size = called_name(argument) in ("size", "len", "numel") or getattr(argument, "attr", "") == "shape"
    return is_size and called_name(node) in ("tensor", "to_tensor", "as_tensor")


def size_maker(line: Line, values: Sequence[ast.expr]) -> str | None:
    """The function that turned a size into an array, if one of the values comes from one."""
    found = (maker for value in values for maker in makers(line, value) if _is_size_as_array(maker))
    return next((dotted_name(maker.func) for maker in found if isinstance(maker, ast.Call)), None)


def probability(line: Line, test: ast.expr) -> str | None:
    """The name of what a random draw is found to be less than."""
    for node in ast.walk(line.resolved(test)):
        node = line.resolved(node) if isinstance(node, ast.Name) else node
        for comparison in (each for each in ast.walk(node) if isinstance(each, ast.Compare)):
            low, high = comparison.left, comparison.comparators[0]
            low, high = (high, low) if isinstance(comparison.ops[0], ast.Gt) else (low, high)
            if isinstance(comparison.ops[0], ast.Lt | ast.Gt) and any(map(is_draw, makers(line, low))):
                return dotted_name(high)
    return None
