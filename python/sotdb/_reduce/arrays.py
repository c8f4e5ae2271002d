"""Writes an array as an expression of the same shape and dtype, with its own elements only on request."""

import math
import re
from typing import Any

from sotdb._libraries import library_of

MOST_VALUES = 4096  # Of one array. Of a larger one, the largest in size are kept, and those that are not finite.

# What a script that needs some of the program's values has. tidy.py takes out all the pairs that it can.
WITH_VALUES = [
    "import math",
    "def with_values(array, pairs):",
    "    flat = array.reshape([-1])",
    "    for index, value in pairs:",
    "        flat[index] = value",
    "    return flat.reshape(array.shape)",
]


def _dtype(array: Any) -> str:
    return str(array.dtype).rpartition(".")[2]


def _maker(array: Any) -> str:
    """Masks and indices of only ones or zeros stay so. Other integers become zeros and ones, which index anything."""
    if any(word in _dtype(array) for word in ("float", "complex")):
        return "randn"
    try:
        return "zeros" if not bool((array != 0).any()) else "ones" if bool((array == 1).all()) else "randint"
    except (RuntimeError, TypeError, ValueError):  # It has no elements to look at.
        return "zeros"


def _seeded(library: str, array: Any) -> str:
    shape, dtype, maker = [int(size) for size in array.shape], _dtype(array), _maker(array)
    if library == "numpy":
        drawn = {"randn": f"random.standard_normal({shape})", "randint": f"random.randint(0, 2, {shape})"}
        return f"numpy.{drawn.get(maker, f'{maker}({shape})')}" + (f".astype({dtype!r})" if dtype != "float64" else "")
    sizes = f"0, 2, {shape}" if maker == "randint" else str(shape)
    is_usual = dtype == ("int64" if maker == "randint" else "float32")
    if library == "paddle":
        return f"paddle.{maker}({sizes})" + ("" if is_usual else f".astype({dtype!r})")
    options = "" if is_usual else f", dtype=torch.{dtype}"
    options += "" if array.device.type == "cpu" else f", device={array.device.type!r}"
    return f"torch.{maker}({sizes}{options})"


def _number(value: Any) -> str:
    return (
        re.sub("inf|nan", r"math.\g<0>", str(value))
        if isinstance(value, float) and not math.isfinite(value)
        else repr(value)
    )


def _pairs(array: Any) -> str:
    pairs = list(enumerate(array.reshape([-1]).tolist()))
    if len(pairs) > MOST_VALUES:
        pairs = sorted(sorted(pairs, key=lambda pair: (pair[1] == pair[1], -abs(pair[1])))[:MOST_VALUES])
    return ", ".join(f"({index}, {_number(value)})" for index, value in pairs)


def expression(array: Any, has_values: bool) -> str:
    library = library_of(array)
    assert library is not None
    text = _seeded(library.name, array)
    if has_values:
        text = f"with_values({text}, [{_pairs(array)}])"
    if library.name == "numpy":
        return text + ("" if type(array).__name__ == "ndarray" else "[()]")
    if library.name == "paddle":
        return text if array.stop_gradient else f"paddle.to_tensor({text}, stop_gradient=False)"
    if array.layout == array.new_empty(0).layout and not array.is_contiguous() and 0 not in array.stride():
        options = f"{list(array.shape)}, {list(array.stride())}, dtype={array.dtype}, device={array.device.type!r}"
        text = f"torch.empty_strided({options}).copy_({text})"
    if type(array).__name__ == "Parameter":
        return f"torch.nn.Parameter({text}{'' if array.requires_grad else ', requires_grad=False'})"
    if array.requires_grad:
        return f"{text}.requires_grad_(){'' if array.is_leaf else '.clone()'}"
    return text


def marks(array: Any, name: str) -> list[str]:
    """The statements that tell Dynamo what the program has told it of an array's sizes."""
    kinds = {"dynamic": "mark_dynamic", "weak_dynamic": "maybe_mark_dynamic", "static": "mark_static"}
    return [
        f"torch._dynamo.{function}({name}, {dimension})"
        for kind, function in kinds.items()
        for dimension in sorted(getattr(array, f"_dynamo_{kind}_indices", ()))
    ]
