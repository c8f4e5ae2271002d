"""The rules about tensors and NumPy's arrays, which Dynamo traces with fake tensors that have no contents."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo import config

from sotdb._forecast.dynamo import reasons
from sotdb._forecast.dynamo.reasons import broken, unguardable
from sotdb._forecast.table import Break, Site, Treatment
from sotdb.adapters import torch_releases

Test = Callable[[Site], Break | None]

# The dtypes of the scalar inputs whose values Dynamo's fake tensors remember.
REMEMBERED = {"int8", "int16", "int32", "int64", "float64"}

ONE_NUMBER = re.compile(r"\[[01]?\]$")  # In the type of a statement's result.
SEVERAL_NUMBERS = re.compile(r"\(.*[(\[]-?[\d.]+, ")  # Among the arguments in its text.


def traces_autograd() -> bool:
    return torch_releases.installed().can_trace_autograd and bool(config.trace_autograd_ops)


def is_tensor(value: object) -> bool:
    return issubclass(type(value), torch.Tensor)


def is_numpy_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), numpy.ndarray | numpy.generic)


def is_array(value: object) -> bool:
    return is_tensor(value) or is_numpy_array(value)


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def leaves(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def is_known(site: Site, scalar: Any) -> bool:
    """Whether a fake tensor would have this value: it is an input of the graph, or is made from constants."""
    if scalar.ndim == 0 and site.frame.source_of(scalar) is not None:
        return dtype_name(scalar) in REMEMBERED
    return _is_constant(site.frame.origin(scalar)) and not site.forecast.follows_a_size(site.frame, scalar)


def _is_constant(origin: dict[str, Any]) -> bool:
    """Fake tensors work out a value if it, and each that it is made from, is one number."""
    made = origin["statements"]
    is_small = all(ONE_NUMBER.search(str(row["type"])) and not SEVERAL_NUMBERS.search(row["text"]) for row in made)
    return bool(made) and is_small and not origin["guards"] and not any("rand" in row["name"] for row in made)


def is_in_operation(site: Site) -> bool:
    return site.frame.treatment == Treatment.OPERATION


# ---- Reading the contents ----


def as_symbol(site: Site, scalar: Any) -> Break | None:
    """An operation reads a number, and a symbol would do."""
    if is_known(site, scalar):
        return None
    if site.forecast.captures_scalars:
        site.frame.gives_data = True
        return None
    return reasons.reads_data("aten._local_scalar_dense.default", scalar)


def as_value(site: Site, scalar: Any) -> Break | None:
    """An operation reads a number, and needs its value."""
    if site.forecast.captures_scalars and not is_known(site, scalar):
        return None if site.forecast.has_checked else unguardable(scalar)
    return as_symbol(site, scalar)


def as_item(site: Site, scalar: Any) -> Break | None:
    """Python reads a number, which Dynamo does through `item`."""
    if is_in_operation(site) or is_numpy_array(scalar) or site.forecast.captures_scalars:
        return as_symbol(site, scalar)
    return broken(reasons.ITEM, subject=scalar)


def as_condition(site: Site, value: Any) -> Break | None:
    if not is_array(value):
        return (
            None
            if site.forecast.has_checked
            else unguardable()
            if site.forecast.captures_scalars
            else broken(reasons.BRANCH)
        )
    return as_value(site, value) if is_in_operation(site) else broken(reasons.BRANCH, subject=value)


def dynamic_shape(site: Site, name: str) -> Break | None:
    if site.forecast.captures_shapes:
        return None
    detail = f"Operator `aten.{name}`'s output shape depends on input Tensor data."
    return broken(reasons.SHAPE_OPERATOR, detail, subject=next(filter(is_array, site.arguments), None))


def item(site: Site) -> Break | None:
    return as_item(site, site.arguments[0])


def to_list(site: Site) -> Break | None:
    array = site.arguments[0]
    if is_tensor(array) and not dtype_name(array).startswith("int") and not is_in_operation(site):
        return broken("Tensor.tolist() with non-integer tensor", subject=array)
    return as_symbol(site, array) if 0 not in array.shape else None


# ---- Instructions ----


def _is_plain_assert(site: Site) -> bool:
    """Dynamo turns an `assert` with no message, or a constant one, into an operation."""
    names = [
        name for name in site.frame.coming(8) if "JUMP" not in name and name not in ("TO_BOOL", "PRECALL", "NOT_TAKEN")
    ]
    is_assert = names[:1] in (["LOAD_ASSERTION_ERROR"], ["LOAD_COMMON_CONSTANT"])
    is_plain = names[1:2] == ["RAISE_VARARGS"] or names[1:4] == ["LOAD_CONST", "CALL", "RAISE_VARARGS"]
    return is_assert and is_plain and config.rewrite_assert_with_torch_assert


def branch(site: Site) -> Break | None:
    return None if _is_plain_assert(site) and not is_in_operation(site) else as_condition(site, site.arguments[0])


def negate(site: Site) -> Break | None:
    value = site.arguments[0]
    if not is_array(value):
        return None
    return (
        broken(reasons.NOT_A_TENSOR) if is_known(site, value) and not is_in_operation(site) else as_value(site, value)
    )


def _index(site: Site, allows_masks: bool) -> Break | None:
    container, key = site.arguments[:2]
    if not is_array(container):
        return as_item(site, key) if is_array(key) and isinstance(container, list | tuple | torch.nn.Module) else None
    for part in key if type(key) is tuple else (key,):
        if is_array(part) and part.ndim == 0 and (found := as_value(site, part)):
            return found
        if is_array(part) and part.ndim > 0 and dtype_name(part) in ("bool", "uint8") and not allows_masks:
            return dynamic_shape(site, "nonzero.default")
    return None


def get_item(site: Site) -> Break | None:
    return _index(site, allows_masks=False)


def set_item(site: Site) -> Break | None:
    return _index(site, allows_masks=True)


def bounds(site: Site) -> Break | None:
    return next(filter(None, (as_item(site, bound) for bound in site.arguments if is_array(bound))), None)


def contains(site: Site) -> Break | None:
    container = site.arguments[0]
    return as_item(site, container) if is_array(container) else None


def set_attribute(site: Site) -> Break | None:
    owner, name = site.arguments[:2]
    if not is_tensor(owner) or is_in_operation(site):
        return None
    if name == "requires_grad":
        return broken("setattr() on Tensor.requires_grad")
    if name == "data" and site.frame.source_of(owner) is None:
        return broken("Failed to mutate tensor data attribute")
    return None


def yielded(site: Site) -> Break | None:
    """`any` and `all` branch on each item."""
    caller = site.frame.caller
    is_tested = caller is not None and (caller.code, caller.offset) in site.forecast.tests_of_items
    return as_condition(site, site.arguments[0]) if is_tested else None


def requires_grad(site: Site) -> Break | None:
    """Dynamo follows a change only to a tensor that it made, and only while nothing made from that leaves the graph."""
    tensor, wanted = site.arguments[0], site.argument(1, "requires_grad") is not False
    if tensor.requires_grad == wanted or is_in_operation(site):
        return None
    if site.frame.source_of(tensor) is not None:
        return broken("Unsupported Tensor.requires_grad_() call")
    leaks = wanted and not traces_autograd() and not site.forecast.options.fullgraph
    return broken("requires_grad_() intermediate leaked as output") if leaks else None
