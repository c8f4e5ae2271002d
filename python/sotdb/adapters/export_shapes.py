"""Writes and reads the `dynamic_shapes` argument of an export, as the source text that a user would paste."""

import dataclasses
import re
import sys
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.export import Dim, ShapesCollection
from torch.export.dynamic_shapes import refine_dynamic_shapes_from_suggested_fixes
from torch.utils import _pytree as pytree

from sotdb.adapters.export_call import ExportCall

VIOLATED = re.compile(r"(?:Constraints violated|Specializations unexpectedly required) \((.*?)\)!")
LEAST_SIZE = 2  # torch gives every symbolic size this bound, though the program that it exports takes 0 and 1 too.


@dataclasses.dataclass(repr=False, frozen=True)
class Source:
    text: str

    def __repr__(self) -> str:
        return self.text


def evaluate(call: ExportCall, text: str) -> Any:
    """torch wants a named tuple among the inputs to be described by one of the same class."""
    names: dict[str, Any] = {"Dim": Dim}

    def note_class(part: Any) -> bool:
        if pytree.is_namedtuple_instance(part):
            names[type(part).__name__] = type(part)
        return False

    pytree.tree_leaves((call.args, call.kwargs), is_leaf=note_class)
    return eval(text, names)


def _root_text(name: str, low: Any, high: Any) -> str:
    bounds = f", min={low}" * bool(low > LEAST_SIZE) + f", max={high}" * bool(high < sys.maxsize - 1)
    return f'Dim("{name}"{bounds})'


def _linear_text(expression: Any, root: str) -> str | None:
    """torch takes only `a * dim + b`."""
    (symbol,) = expression.free_symbols
    offset, multiple = expression.as_coeff_Add()
    factor, rest = multiple.as_coeff_Mul()
    if rest != symbol or not (factor.is_Integer and factor > 0 and offset.is_Integer):
        return None
    return (
        f"{factor} * " * bool(factor != 1) + root + f" {'+' if offset > 0 else '-'} {abs(offset)}" * bool(offset != 0)
    )


def _dim_text(dim: Any) -> str | None:
    if dim is None or type(dim) is int:
        return None
    if not isinstance(dim, Dim):
        return f"Dim.{dim.type.name}"
    root = getattr(dim, "root", dim)
    text = _root_text(root.__name__, root.min, root.max)
    return text if root is dim else _linear_text(dim.fn(sympy.Symbol("root")), text)


def _plain(shapes: Any) -> Any:
    """With the containers that `repr` writes as literals."""
    if isinstance(shapes, dict):
        return {Source(f'"{key}"') if str(key).isidentifier() else key: _plain(part) for key, part in shapes.items()}
    if pytree.is_namedtuple_instance(shapes):
        return shapes._make(map(_plain, shapes))
    if isinstance(shapes, list | tuple):
        return (list if isinstance(shapes, list) else tuple)(map(_plain, shapes))
    return shapes


def _text_of(call: ExportCall, dims: dict[tuple[int, int], str | None]) -> str | None:
    """`dims` has the text for each dynamic size, by the index of its input and its dimension. None if there is none."""
    collection, inputs = ShapesCollection(), call.inputs()
    for (index, dimension), text in dims.items():
        if text is not None:
            collection[inputs[index][1]][dimension] = Source(text)
    return repr(_plain(collection.dynamic_shapes(call.model, call.args, call.kwargs))) if len(collection) else None


def sizes_of(call: ExportCall) -> Iterator[tuple[int, int, str, Any]]:
    """For each size of each tensor among the inputs: the input's index, the dimension, its name and its value."""
    for index, (source, value) in enumerate(call.inputs()):
        if isinstance(value, torch.Tensor) and not value.is_nested:
            for dimension, size in enumerate(value.shape):
                yield index, dimension, f"{source}.shape[{dimension}]", size


def automatic(call: ExportCall, rank: int) -> str | None:
    """Leaves it to the code which of the first `rank` sizes of each input stay dynamic."""
    return _text_of(call, {(index, at): "Dim.AUTO" for index, at, _, _ in sizes_of(call) if at < rank})


def _dims_in(call: ExportCall, shapes: Any) -> dict[tuple[int, int], Any]:
    """What an argument that torch accepts gives each size."""
    module = torch.export.dynamic_shapes
    indices = {id(value): index for index, (_, value) in enumerate(call.inputs())}
    dims = {}

    def note(path: Any, value: Any, shape: Any) -> None:
        if isinstance(value, torch.Tensor) and shape is not None:
            for dimension, dim in shape.items() if isinstance(shape, dict) else enumerate(shape):
                dims[indices[id(value)], dimension] = dim

    arguments: Any = module._combine_args(call.model, call.args, call.kwargs)
    module._tree_map_with_path(
        note, arguments if isinstance(shapes, dict) else type(shapes)(arguments.values()), shapes
    )
    return dims


def _given_names(call: ExportCall) -> dict[tuple[int, int], str]:
    try:
        dims = _dims_in(call, call.dynamic_shapes) if call.dynamic_shapes else {}
    except Exception:  # The argument may be the very thing that torch refused.
        return {}
    return {key: dim.__name__ for key, dim in dims.items() if type(dim) is Dim}


def as_exported(call: ExportCall, program: Any) -> str | None:
    """Names the sizes that an exported program has kept symbolic, with their ranges and their ties."""
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = program.graph_signature.input_specs
    values = [node.meta.get("val") for node, spec in zip(placeholders, specs) if spec.kind.name == "USER_INPUT"]
    given, roots, expressions = _given_names(call), dict[Any, str](), {}
    for index, dimension, name, _ in sizes_of(call):
        size = values[index].shape[dimension]
        if isinstance(size, torch.SymInt) and not size.node.expr.is_number:
            expressions[index, dimension] = size.node.expr, re.sub(r"(\.shape|\W)+", "_", name).rstrip("_")
    names = {each: name for each, name in reversed(expressions.values())}
    names |= {expressions[key][0]: name for key, name in reversed(given.items()) if key in expressions}
    for symbol in filter(lambda each: each.is_Symbol and each in program.range_constraints, names):
        # The program may give one name to sizes that the code does not tie. They keep it, with the range of both.
        ranges = [each for other, each in program.range_constraints.items() if names.get(other) == names[symbol]]
        roots[symbol] = _root_text(
            names[symbol], max(each.lower for each in ranges), min(each.upper for each in ranges)
        )

    def text(expression: Any) -> str:
        root, *others = expression.free_symbols
        return (not others and root in roots and _linear_text(expression, roots[root])) or "Dim.DYNAMIC"

    return _text_of(call, {key: text(expression) for key, (expression, _) in expressions.items()})


def loosened(call: ExportCall, text: str, complaint: str) -> str | None:
    """What to try after torch has refused `text`: its own suggestion, unless that fixes a size; or else no name, and so
    no promise, for the sizes that it complains of."""
    dims = _dims_in(call, evaluate(call, text))
    texts = {key: _dim_text(dim) for key, dim in dims.items()}
    try:
        refined = _dims_in(call, refine_dynamic_shapes_from_suggested_fixes(complaint, evaluate(call, text)))
        suggested = {key: _dim_text(dim) for key, dim in refined.items()}
    except Exception:  # torch has no suggestion, or cannot read its own.
        suggested = texts
    if suggested != texts and all(suggested.values()):
        return _text_of(call, suggested)
    violated = VIOLATED.search(complaint)
    names = violated[1].split(", ") if violated else []
    blamed = [key for key, dim in dims.items() if isinstance(dim, Dim) and getattr(dim, "root", dim).__name__ in names]
    blamed = blamed or [key for key, dim in dims.items() if isinstance(dim, Dim)]
    return _text_of(call, texts | dict.fromkeys(blamed, "Dim.DYNAMIC")) if blamed else None
