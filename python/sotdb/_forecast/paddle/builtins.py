"""Asks Paddle SOT's dispatcher whether it has a model of a builtin function for some arguments.

The dispatcher goes by the classes of the arguments' variables alone, so it is shown empty instances of those.
"""

import collections
import enum
import functools
import inspect
import types
from collections.abc import Hashable
from typing import Any, cast

import numpy
import paddle
from paddle.jit.sot.opcode_translator.executor import variable_dispatch, variables  # noqa: F401  Fills the dispatcher.
from paddle.jit.sot.opcode_translator.executor.dispatcher import Dispatcher
from paddle.jit.sot.utils import ConstTypes, exceptions, get_obj_stable_repr, is_namedtuple_class
from paddle.jit.sot.utils.magic_methods import magic_method_builtin_dispatch
from paddle.jit.sot.utils.paddle_api_config import is_directly_run_api

from sotdb._forecast.paddle import words
from sotdb._forecast.table import Break
from sotdb._prelude.base import Items, Keys, OrderedItems, OrderedKeys, OrderedValues, Values

# The classes of Paddle's variables for values of exactly these classes.
EXACT_KINDS: dict[type, str] = {
    **dict.fromkeys(ConstTypes, "ConstantVariable"),
    **dict.fromkeys([dict, collections.OrderedDict], "DictVariable"),
    **dict.fromkeys([list, Keys, Values, Items, OrderedKeys, OrderedValues, OrderedItems], "ListVariable"),
    tuple: "TupleVariable",
    range: "RangeVariable",
    slice: "SliceVariable",
    **dict.fromkeys([paddle.Size, paddle.base.core.Size], "SizeVariable"),
    paddle.base.dygraph.math_op_patch.TensorSize: "ConstantVariable",
    types.GeneratorType: "GeneratorVariable",
    types.FunctionType: "UserDefinedFunctionVariable",
    types.BuiltinFunctionType: "BuiltinVariable",
    types.MethodType: "MethodVariable",
}

# The same for their subclasses too. The first row that fits is taken.
KINDS: list[tuple[type | tuple[type, ...], str]] = [
    (paddle.Tensor, "TensorVariable"),
    (paddle.dtype, "TensorDtypeVariable"),
    ((paddle.nn.Sequential, paddle.nn.LayerList), "ContainerLayerVariable"),
    (paddle.nn.Layer, "UserDefinedLayerVariable"),
    (numpy.ndarray, "NumPyArrayVariable"),
    ((numpy.number, numpy.bool_), "NumPyNumberVariable"),
    (types.ModuleType, "ModuleVariable"),
    (enum.Enum, "EnumVariable"),
    (Exception, "ExceptionVariable"),
    (type, "ClassVariable"),
]


@functools.lru_cache(maxsize=1024)
def _variable_class(kind: Any) -> Any:
    name = EXACT_KINDS.get(kind) or next((name for bases, name in KINDS if issubclass(kind, bases)), None)
    if name is None and is_namedtuple_class(kind):
        name = "TupleVariable"
    if name is None and hasattr(kind, "__next__") and kind.__module__.startswith(("builtins", "sotdb")):
        name = "SequenceIterVariable"
    homes = variables.basic, variables.callable, variables.container, variables.iter
    return next(vars(home)[name] for home in homes if name in vars(home)) if name else variables.ObjectVariable


def variable_class(kind: type) -> Any:
    """The class of Paddle's variable for a value of this class."""
    return _variable_class(cast(Hashable, kind))


def _kind_in_words(kind: type) -> str:
    variable = variable_class(kind)
    return f"ObjectVariable[{kind.__qualname__}]" if variable is variables.ObjectVariable else str(variable.__name__)


def _empty_variable(kind: type) -> Any:
    return object.__new__(variable_class(kind))


@functools.lru_cache(maxsize=4096)
def _reason_against(function: Any, kinds: tuple[type, ...], named: tuple[tuple[str, type], ...]) -> Any:
    keywords = {name: _empty_variable(kind) for name, kind in named}
    handler = Dispatcher.dispatch(function, *map(_empty_variable, kinds), **keywords)
    if handler is not None:
        only_breaks = getattr(handler, "__name__", "") == "raise_break_graph_fn"
        return inspect.getclosurevars(handler).nonlocals["reason"] if only_breaks else None
    if is_directly_run_api(function):
        return None
    for method in magic_method_builtin_dispatch(function) if kinds else ():
        ordered = kinds[::-1] if method.is_reverse else kinds
        if (special := getattr(ordered[0], method.name, None)) is not None:
            return None if isinstance(special, types.FunctionType) else _reason_against(special, kinds, ())
        if method.name == "__bool__" and not hasattr(ordered[0], "__len__"):
            return None
    names = ", ".join(map(_kind_in_words, kinds))
    return exceptions.BuiltinFunctionBreak(fn_name=get_obj_stable_repr(function), arg_types=names)


def call(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None = None) -> Break | None:
    """The break at a call of a function that is written in C, if there is one."""
    function = getattr(function, "__func__", function)  # A method of a class that pybind11 has made has no hash.
    if getattr(function, "__objclass__", None) is collections.OrderedDict and function.__name__ != "__init__":
        function = getattr(dict, function.__name__, function)
    named: Any = tuple((name, type(value)) for name, value in (keywords or {}).items())
    reason = _reason_against(function, tuple(map(type, arguments)), named)
    if reason is None:
        return None
    return words.broken(
        reason, subject=next((each for each in arguments if issubclass(type(each), paddle.Tensor)), None)
    )
