"""The rules about calls, and about the attributes of tensors. Paddle's own lists say what it takes as one operation."""

import dataclasses
import functools
import random
import types
from typing import Any

import numpy
import paddle
from paddle.jit.sot import psdb
from paddle.jit.sot.opcode_translator.executor.variables.basic import IMPLEMENTED_TENSOR_PROPERTIES
from paddle.jit.sot.utils import already_unified_in_dynamic_and_static_graph, exceptions, is_namedtuple_class
from paddle.jit.sot.utils import paddle_api_config as config
from paddle.jit.sot.utils.numpy_utils import NUMPY_API_SUPPORTED_DICT

from sotdb._forecast.paddle import builtins, words
from sotdb._forecast.table import Break, Rule, Site, Treatment

# The frames through which a layer is called. Paddle goes straight to its hooks and its `forward`.
LAYER_CALLS = {"Layer.__call__", "Layer._dygraph_call_func"}
# What Paddle has a model of, and does not trace.
MODELLED = {"Layer.__getattr__", "Layer.__setattr__", "Sequential.__iter__", "LayerList.__iter__"}
CLASS_TESTS = (".__instancecheck__", ".__subclasscheck__")

METADATA = {"dtype", "type", "name", "persistable", "stop_gradient", "place"}
ONLY_OF_INPUTS = {"name", "place", "type"}
QUESTIONS = {"dim", "ndimension", "is_tensor", "is_complex", "is_integer", "is_floating_point"}


def is_tensor(value: object) -> bool:
    return issubclass(type(value), paddle.Tensor)


@functools.cache
def _tensor_methods() -> dict[int, str]:
    """The names of a tensor's methods, by their addresses."""
    members = (item for kind in paddle.Tensor.__mro__[:-1] for item in vars(kind).items())
    return {id(getattr(member, "fget", member)): name for name, member in members}


@functools.cache
def _static_methods() -> frozenset[str]:
    return frozenset(config.get_tensor_methods())


def _is_whole_layer(function: types.FunctionType) -> bool:
    """Whether this is a method of one of Paddle's layers that is one statement, or that is made without tracing."""
    owner, _, name = function.__qualname__.rpartition(".")
    is_traced = owner == "Sequential" or any(owner == kind.__name__ for kind in config.not_supported_paddle_layer)
    return function.__module__.startswith("paddle.nn.") and (name == "__init__" or name == "forward" and not is_traced)


def treatment_of(function: types.FunctionType) -> Treatment:
    name, module = function.__code__.co_qualname, str(function.__globals__.get("__name__"))
    is_paddles = module.startswith("paddle.")
    is_no_grad = isinstance(vars(function).get("__decorated_by__"), paddle.no_grad)
    if is_no_grad or (is_paddles and name in LAYER_CALLS):
        return Treatment.PASSED
    if is_paddles and (name in MODELLED or name.startswith(("no_grad", "_DecoratorContextManager."))):
        return Treatment.IGNORED
    is_operation = already_unified_in_dynamic_and_static_graph(function) or id(function) in _tensor_methods()
    if (
        is_operation
        or module in ("random", psdb.__name__)
        or module.startswith("namedtuple_")
        or name.endswith(CLASS_TESTS)
    ):
        return Treatment.IGNORED
    return Treatment.SKIPPED if is_paddles and _is_whole_layer(function) else Treatment.TRACED


def _always(found: Break) -> Rule:
    return Rule(lambda site: found)


# ---- Tensors ----


def _of_an_input(site: Site) -> Break | None:
    tensor = site.arguments[0]
    if not is_tensor(tensor) or site.frame.source_of(tensor) is not None:
        return None
    return words.data_read(tensor, f"This is a middle tensor. Not support to get {site.callee} property.")


def rule_for_attribute(name: str) -> Rule | None:
    if name in ONLY_OF_INPUTS:
        return Rule(_of_an_input)
    if name in METADATA | QUESTIONS or name in IMPLEMENTED_TENSOR_PROPERTIES or name in _static_methods():
        return None
    found = words.broken(exceptions.UnsupportedPaddleAPIBreak(fn_name=f"Tensor.{name}"))
    return Rule(lambda site: found if is_tensor(site.arguments[0]) else None)


def _rule_for_tensor_method(name: str) -> Rule | None:
    if not config.is_break_graph_tensor_methods(name):
        return None
    return Rule(lambda site: words.data_read(site.argument(0), f"Calling `Tensor.{name}` causes breakgraph."))


# ---- Other callables ----


def _builtin(site: Site) -> Break | None:
    """Paddle keeps a range's bound as a tensor, and then cannot count up to it."""
    bound = next(filter(is_tensor, site.arguments), None) if site.callee is range else None
    return (
        builtins.call(site.callee, site.arguments, site.keywords)
        if bound is None
        else words.data_read(bound)._replace(skips_frame=site.frame.coming(2)[1:] == ["GET_ITER"])
    )


def _rule_for_function(function: types.FunctionType) -> Rule | None:
    if function is psdb.breakgraph:
        return _always(words.broken(exceptions.PsdbBreakReason("breakgraph by psdb.breakgraph")))
    if function is psdb.fallback:
        return Rule(_requested_fallback)
    if function in config.break_graph_functions:
        return _always(words.broken(exceptions.ForceBreak(reason_str=f"Force run {function.__qualname__}")))
    if function.__qualname__.startswith("Random.") and hasattr(random.Random, function.__name__):
        return _always(words.broken(exceptions.UnsupportedRandomAPIBreak(fn_name=function.__name__)))
    return None


def _requested_fallback(site: Site) -> Break:
    is_recursive = bool(site.argument(0, "recursive"))
    return words.skipped(f"Fallback by psdb.fallback (recursive={is_recursive})", disables_callee=is_recursive)


def _first_tensor(value: Any) -> Any:
    items = value.values() if type(value) is dict else value if type(value) in (tuple, list) else ()
    return value if is_tensor(value) else next((each for each in map(_first_tensor, items) if each is not None), None)


def _construct(site: Site) -> Break | None:
    """Paddle calls `__new__` for real, and so needs the values of the arguments."""
    kind, tensor = site.callee, _first_tensor([site.arguments, site.keywords])
    if tensor is not None:
        return words.data_read(tensor)
    initializer = kind.__init__
    if initializer is object.__init__ or isinstance(initializer, types.FunctionType):
        return None
    return builtins.call(initializer, (), site.keywords)


def _rule_for_class(kind: type) -> Rule | None:
    if kind.__module__ == "builtins":
        return Rule(_builtin)
    return None if dataclasses.is_dataclass(kind) or is_namedtuple_class(kind) else Rule(_construct)


def _numpy_function(site: Site) -> Break | None:
    are_numbers = all(isinstance(each, int | float | complex | numpy.number) for each in site.arguments)
    if are_numbers or site.callee in NUMPY_API_SUPPORTED_DICT:
        return None
    return words.broken(exceptions.UnsupportedNumPyAPIBreak(fn_name=site.callee.__name__))


def _partial(site: Site) -> Break | None:
    partial = site.callee
    rule = rule_for(partial.func)
    given = {"arguments": (*partial.args, *site.arguments), "keywords": partial.keywords | site.keywords}
    return rule and rule.test(site._replace(callee=partial.func, **given))


def _rule_for_instance(kind: type) -> Rule | None:
    if kind in config.break_graph_layer_classes:
        return _always(words.broken(exceptions.ForceBreak(reason_str=f"Force run Layer({kind.__name__})")))
    if kind is numpy.ufunc:
        return Rule(_numpy_function)
    if kind is functools.partial:
        return Rule(_partial)
    is_traced = isinstance(getattr(kind, "__call__", None), types.FunctionType)  # noqa: B004
    return None if is_traced or kind is functools._lru_cache_wrapper else Rule(_builtin)


def rule_for(callee: Any) -> Rule | None:
    if id(callee) in _tensor_methods():
        return _rule_for_tensor_method(_tensor_methods()[id(callee)])
    if type(callee) is types.FunctionType:
        return _rule_for_function(callee)
    if issubclass(type(callee), type):
        return _rule_for_class(callee)
    return None if getattr(callee, "__module__", None) == "sotdb._core" else _rule_for_instance(type(callee))
