"""Does one operation on fake tensors, and says whether a run can have it."""

import logging
import operator
import re
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.immutable_collections import immutable_list
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

Function = Callable[..., Any]

# What torch.fx can write into a graph's code.
LITERALS = (bool, int, float, complex, str, types.NoneType, types.EllipsisType)
VALUES = (torch.dtype, torch.device, torch.layout, torch.memory_format)
VIEW_FIELDS = frozenset({"T", "mT", "H", "mH", "real", "imag"})


def tensors_in(value: Any) -> list[torch.Tensor]:
    leaves: list[Any] = []
    map_aggregate(value, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Unfit(Exception):
    """This operation must stay in the replay loop."""


class Screen(TorchDispatchMode):  # type: ignore[misc]
    """Sees the ATen operators beneath one operation, and refuses those that a run cannot have."""

    def __init__(self, input_storages: set[int]) -> None:
        super().__init__()
        self.input_storages = input_storages
        self.operators: list[Any] = []
        self.written: set[int] = set()

    def __torch_dispatch__(self, func: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        formals = func._schema.arguments
        given = dict(zip((formal.name for formal in formals), args)) | (kwargs or {})
        written = [given.get(formal.name) for formal in formals if formal.alias_info and formal.alias_info.is_write]
        if given.get("training") or given.get("use_input_stats"):  # Normalisation's schemas do not own up to this.
            written += [given.get("running_mean"), given.get("running_var")]
        has_idle_dropout = any(formal.name == "dropout_p" for formal in formals) and not given.get("dropout_p")
        if (
            (torch.Tag.nondeterministic_seeded in func.tags and not has_idle_dropout)
            or torch.Tag.data_dependent_output in func.tags
            or torch.Tag.inplace_view in func.tags
            or any(storage_of(tensor) in self.input_storages for tensor in tensors_in(written))
        ):
            raise Unfit
        self.written.update(map(storage_of, tensors_in(written)))
        if func.namespace != "prim":
            self.operators.append(func)
        return func(*args, **(kwargs or {}))


class Operation(NamedTuple):
    target: str | Function  # A method's name, or a function.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    computes: bool  # The operation is more than a view, so it could raise for its data.
    place: dict[str, Any]
    function: Function  # As the program called it.
    written: set[int]  # The storages that the operation changes.

    @property
    def operands(self) -> list[torch.Tensor]:
        return tensors_in((self.args, self.kwargs))

    @property
    def name(self) -> str:
        return self.target if isinstance(self.target, str) else self.target.__name__


def _target(function: Any, arguments: list[Any]) -> str | Function:
    """What to put in the graph for a function: a method's name, the function, or a wrapper of it.

    torch.fx writes a function as its module and name, which for some of torch's C functions is another one. And it
    writes an operator between its operands, which goes wrong in `0 += x` and `-2 ** x`. Those are wrapped.
    """
    name = function.__name__
    if isinstance(function, (types.MethodDescriptorType, types.WrapperDescriptorType)):
        return str(name)
    is_miswritten = (
        function.__module__ == "_operator" and re.fullmatch("i.*|pow", name) and not tensors_in(arguments[0])
    )
    if getattr(sys.modules.get(function.__module__), name, None) is function and not is_miswritten:
        return cast(Function, function)

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    call.__name__ = call.__qualname__ = name or "aten_operator"
    return call


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list, immutable_list, torch.Size):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if type(value) is slice:
        return slice(*map(_plain, (value.start, value.stop, value.step)))
    if type(value) not in LITERALS and not isinstance(value, (torch.Tensor, *VALUES)):
        raise Unfit
    return value


def trace(
    mode: FakeTensorMode,
    input_storages: set[int],
    function: Any,
    arguments: list[Any],
    keywords: tuple[str, ...],
    place: dict[str, Any],
) -> Operation | None:
    name, count = function.__name__, len(arguments) - len(keywords)
    is_custom = isinstance(getattr(function, "__self__", None), torch.autograd.function.FunctionMeta)
    if is_custom or "empty" in name or name == "new" or (function is getattr and arguments[1] not in VIEW_FIELDS):
        return None
    screen, target = Screen(input_storages), _target(function, arguments)
    fake_log = logging.getLogger("torch._subclasses.fake_tensor")
    was_quiet, fake_log.disabled = fake_log.disabled, True
    try:
        values = _plain(arguments)
        args, kwargs = tuple(values[:count]), dict(zip(keywords, values[count:]))
        call = getattr(torch.Tensor, target) if isinstance(target, str) else target
        with warnings.catch_warnings(record=True, action="always") as warned, mode, screen:
            result = call(*args, **kwargs)
    except Exception:
        return None
    finally:
        fake_log.disabled = was_quiet
    # A call with no operator beneath it gives back its argument, or else changes a flag, as requires_grad_() does.
    changes_a_flag = not screen.operators and re.fullmatch(r".*[^_]_", name)
    gives_nothing = result is None and function is not operator.setitem and name != "__setitem__"
    is_unusual = any(each.layout != torch.strided or each.is_meta for each in tensors_in(result))
    if warned or changes_a_flag or gives_nothing or is_unusual or kwargs.get("requires_grad"):
        return None
    computes = not all(each.is_view for each in screen.operators)
    return Operation(target, args, kwargs, result, computes, place, function, screen.written)
