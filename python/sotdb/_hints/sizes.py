"""Hints for what happens to symbolic sizes. Only a live run knows enough to choose among them."""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from sotdb._hints.syntax import Line, called_name, nodes_in

MOST_MARKS = 4
CONFIG = "torch._dynamo.config"

ZERO_OR_ONE = (
    "the sizes 0 and 1 are always fixed, so each gets a graph of its own; accept that graph, or pad the input to 2"
)

# Why a size or an integer never becomes symbolic, and what makes it so.
NEVER_SYMBOLIC = {
    "parameter": "the sizes of a Parameter or a buffer never become symbolic; "
    f"set {CONFIG}.force_parameter_static_shapes = False",
    "module tensor": "the sizes of a tensor on one of torch's own modules never become symbolic; "
    f"set {CONFIG}.force_nn_module_property_static_shapes = False",
    "module parameter": "the sizes of a Parameter or a buffer of one of torch's own modules never become symbolic; "
    f"set force_parameter_static_shapes and force_nn_module_property_static_shapes to False in {CONFIG}",
    "marked": "this size never becomes symbolic, because mark_static() was called on it; remove that call",
    "switched off": "no size becomes symbolic under dynamic=False, or with automatic_dynamic_shapes off; remove that "
    "setting, or pad inputs to a few fixed shapes",
    "module integer": "an integer on a module never becomes symbolic; keep the number in an array, pass it as an "
    f"argument, or set {CONFIG}.allow_unspec_int_on_nn_module = True",
    "outside integer": "an integer in a global or a default never becomes symbolic; keep the number in an array, or "
    "pass it as an argument",
    "integer switched off": "no integer becomes symbolic under dynamic=False, or with automatic_dynamic_shapes off; "
    "remove that setting, or keep the number in an array",
}

RANK = "a size can be symbolic, but the number of dimensions cannot; give every call the same, as with unsqueeze()"

FIXES = "this line fixes {what}, so each new value needs another graph"

LOOP = (
    "a Python loop is unrolled, so it needs its length as a constant; write it as operations on the whole tensor, or "
    "keep the loop outside and compile its body"
)
PIECES = "{call}() gives a Python sequence, whose length must be a constant; work on the whole tensor instead"
PLAIN_NUMBER = "{call}() needs a plain number; keep to arithmetic on the size, or compute this from an array"
EQUALITY = "the test holds for this value only; remove it, or make it outside the compiled function"
CONSTANT = "this line needs the size as a constant; work on the whole array instead, or pad inputs to a few fixed sizes"
BRANCH = "each side of this test gets a graph; keep every call on one side, or accept one more graph"
OPERATION = "an operation on this line works differently when this does not hold, so each case gets a graph"
TIE = (
    "under dynamic=True, sizes that happen to be equal share a symbol; give the first call different sizes, or set "
    "torch.fx.experimental._config.use_duck_shape = False"
)

OUT_OF_RANGE = "this call is outside the range that was declared for {size}; widen the range"

SEQUENCE_MAKERS = ("unbind", "split", "chunk", "tolist", "list", "tuple")
NUMBER_TAKERS = ("str", "repr", "format", "hash", "log", "log2", "log10", "exp", "bit_length", "isqrt", "gcd")


class Peer(NamedTuple):
    """A constant size of an input, which an operation needed a symbolic size to equal."""

    array: str
    source: str  # The same, in torch's spelling.
    dimensions: list[int]  # Those that have the value, the likeliest first.
    is_weight: bool


def mark_call(array: str, dimension: int) -> str:
    return f"torch._dynamo.mark_dynamic({array}, {dimension})"


def for_recompile(changed: Sequence[tuple[str, int, set[Any]]]) -> str:
    """`changed` has every size that did, with its two values. One that was left unmarked could fix the others."""
    for array, dimension, values in changed:
        if values & {"0", "1"}:
            return f"{array}.shape[{dimension}] changed too; {ZERO_OR_ONE}"
    calls = [mark_call(array, dimension) for array, dimension, _ in changed[:MOST_MARKS]]
    more = f", and the same for {len(changed) - MOST_MARKS} more" if len(changed) > MOST_MARKS else ""
    marks = " and ".join(calls) if len(calls) < 3 else ", ".join(calls)
    return f"the size is symbolic from now on; to avoid this recompile, call {marks}{more} before the first call"


def for_fixed(line: Line | None, peer: Peer | None) -> str:
    if peer is not None:
        match = f"it must match {peer.array}.shape[{peer.dimensions[0]}]"
        if peer.is_weight:
            return f"{match}, which belongs to the model, so only this value can work"
        return f"{match}, which is not symbolic; call {mark_call(peer.array, peer.dimensions[0])} too"
    nodes = list(nodes_in(line.expressions())) if line else []
    if line and (isinstance(line.statement, ast.For) or any(isinstance(node, ast.comprehension) for node in nodes)):
        return LOOP
    for call in map(called_name, nodes):
        if call == "range":
            return LOOP
        if call in SEQUENCE_MAKERS + NUMBER_TAKERS:
            return (PIECES if call in SEQUENCE_MAKERS else PLAIN_NUMBER).format(call=call)
    return EQUALITY if line and line.branch and _compares_equal(line.branch.test) else CONSTANT


def _compares_equal(test: ast.expr) -> bool:
    return any(isinstance(node, ast.Eq | ast.NotEq | ast.In | ast.NotIn) for node in ast.walk(test))


def for_bounded(line: Line | None) -> str:
    if line and isinstance(line.branch, ast.While):
        return LOOP
    return BRANCH if line and line.branch else OPERATION


def for_violation(size: str, line: Line | None, peer: Peer | None, is_fixed: bool) -> str:
    if not is_fixed:
        return f"this line holds for only part of the range that was declared for {size}; narrow the range to that part"
    if peer is not None and peer.is_weight:
        return f"{for_fixed(line, peer)}; do not mark {size} as dynamic"
    return f"{for_fixed(line, peer)}. If {size} need not vary, do not mark it as dynamic"


def for_question(condition: str, opposite: str | None, line: Line | None, unnamed: Sequence[str]) -> str:
    """`opposite` is None if a number was needed, and no truth. `unnamed` are the symbols that no variable holds."""
    if opposite is None:
        return (
            f"this needs {condition} as a plain number, so no torch._check can settle it unless it has one value; work "
            "on the whole tensor with a mask, or read the number before the call and pass it in"
        )
    naming = f"keep {' and '.join(unnamed)} in a variable; then " if unnamed else ""
    checks = (
        f"{naming}if it always holds, put torch._check({condition}) before this line, and if it never does, "
        f"torch._check({opposite})"
    )
    return f"{checks}. If both happen, use torch.cond or where()" if line and line.branch else checks
