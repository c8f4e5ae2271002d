"""The rules about NumPy, whose functions Dynamo replaces with those of torch._numpy."""

from typing import Any

from torch._dynamo import config
from torch._dynamo.variables.misc import get_np_to_tnp_map

from sotdb._forecast.dynamo import reasons, tensors
from sotdb._forecast.dynamo.reasons import broken
from sotdb._forecast.table import Break, Rule, Site, Trigger

DYNAMIC_SHAPES = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount"}
READS_DATA = {"pad", "choice", "array_equal", "allclose", "array_equiv"}
TAKES_SIZES = {"zeros", "ones", "empty", "full", "arange", "eye", "reshape", "tile", "broadcast_to", "linspace"}

# The random functions that give a Python number unless they are given a size, with the position of that size.
SIZE_POSITIONS = {"rand": 0, "randn": 0, "random": 0, "random_sample": 0, "uniform": 2, "normal": 2, "randint": 2}


def _reads_data(site: Site) -> Break:
    return (
        reasons.unguardable()
        if site.forecast.captures_scalars
        else broken(reasons.DATA_OPERATOR, f"`numpy.{site.callee.__name__}` turns a tensor into a Python value.")
    )


def _operation(site: Site, is_method: bool) -> Break | None:
    name = site.callee.__name__
    if name in DYNAMIC_SHAPES or (name == "where" and len(site.arguments) == 1):
        return tensors.dynamic_shape(site, "nonzero.default")
    if name in READS_DATA or (name in SIZE_POSITIONS and site.argument(SIZE_POSITIONS[name], "size") is None):
        return _reads_data(site)
    if name in TAKES_SIZES:
        sizes = (
            site.arguments[1:]
            if is_method or name in ("reshape", "tile", "broadcast_to")
            else site.arguments[:1]
            if name == "full"
            else site.arguments
        )
        scalars = (leaf for leaf in tensors.leaves(sizes) if tensors.is_array(leaf) and leaf.ndim == 0)
        return next(filter(None, (tensors.as_symbol(site, scalar) for scalar in scalars)), None)
    return None


def function(site: Site) -> Break | None:
    if tensors.is_in_operation(site):
        return None
    if not config.trace_numpy:
        return broken("attempted to trace numpy function with config.trace_numpy=False")
    if site.callee not in get_np_to_tnp_map():
        return broken(reasons.NUMPY_FUNCTION, f"Can't find numpy function {site.callee.__name__} in torch._numpy.")
    return _operation(site, is_method=False)


def _method(site: Site) -> Break | None:
    return _operation(site, is_method=True)


def rule_for_method(name: str) -> Rule:
    """For a method of an array or of a scalar."""
    if name in ("item", "tolist"):
        return Rule(tensors.item)
    return Rule(_method, Trigger.ALWAYS if name in DYNAMIC_SHAPES else Trigger.WITH_SCALAR)


def is_numpy_callable(callee: Any) -> bool:
    owner = getattr(callee, "__self__", None)
    modules = getattr(callee, "__module__", None), type(callee).__module__, type(owner).__module__
    return any(isinstance(name, str) and name.partition(".")[0] == "numpy" for name in modules)
