"""Shows the symbols of the sizes that an expression such as `x.shape[0]` reads. It is evaluated as any other is."""

import ast
from typing import Any

from sotdb._core import Placeholder
from sotdb._debugger.own_sizes import dimensions_in


def parts_of(text: str) -> str | None:
    """For a read of sizes, an expression that gives the array, and the index or the slice that is read."""
    everything = ast.parse("slice(None)", mode="eval").body
    match ast.parse(text.strip(), mode="eval").body:
        case ast.Attribute(array, "shape") | ast.Call(ast.Attribute(array, "size"), [], []):
            index = everything
        case ast.Subscript(ast.Attribute(array, "shape") | ast.Call(ast.Attribute(array, "size"), [], []), index):
            pass
        case ast.Call(ast.Attribute(array, "size"), [index], []):
            pass
        case ast.Call(ast.Attribute(array, "size"), [], [ast.keyword("dim", index)]):
            pass
        case ast.Call(ast.Name("len"), [array], []):
            index = ast.Constant(0)
        case _:
            return None
    if isinstance(index, ast.Slice):
        bounds = (each or ast.Constant(None) for each in (index.lower, index.upper, index.step))
        index = ast.Call(ast.Name("slice"), list(bounds), [])
    return ast.unparse(ast.Tuple([array, index]))


def _shown(dimension: str, value: Any) -> str:
    """A size from data has no value."""
    return dimension if dimension.isdigit() or type(value) is not int else f"{dimension}: {value}"


def with_symbols(value: Any, type_text: str, index: Any) -> Any:
    """`value` is what was read at `index` of the sizes of an array of this type. Without symbols, it is returned."""
    dimensions = [] if "~" in type_text else dimensions_in(type_text)  # Paddle's types only mark what may vary.
    if type(index) is int and -len(dimensions) <= index < len(dimensions):
        return value if dimensions[index].isdigit() else Placeholder(_shown(dimensions[index], value))
    read = dimensions[index] if type(index) is slice else []
    if all(map(str.isdigit, read)) or not issubclass(type(value), tuple | list) or len(read) != len(value):
        return value
    return Placeholder(f"({', '.join(map(_shown, read, value))}{',' * (len(read) == 1)})")
