"""Dynamo's guards on what a graph has read, and which sizes and numbers it makes dynamic.

A failed guard is worded as Dynamo words it, so that the debugger reads it as it does a real one.
"""

import enum
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._dynamo import config

from sotdb._forecast.dynamo.tensors import is_tensor

Facts = dict[str, Any]  # By source, as in Reads.facts.
WRITTEN = Ellipsis
NUMBER = -1  # Among the dynamic dimensions of a source: the source is itself a dynamic number.
STRIDES = -2  # Likewise: its strides are dynamic.

# As ATen prints them.
DTYPE_NAMES = {
    "float32": "Float", "float64": "Double", "float16": "Half", "bfloat16": "BFloat16", "int64": "Long",
    "int32": "Int", "int16": "Short", "int8": "Char", "uint8": "Byte", "bool": "Bool",
    "complex64": "ComplexFloat", "complex128": "ComplexDouble",
}  # fmt: skip


class TensorFacts(NamedTuple):
    kind: type
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: Any = "cpu"
    requires_grad: bool = False
    is_inference: bool = False
    marked_dynamic: frozenset[int] = frozenset()
    marked_static: frozenset[int] = frozenset()


def facts_of(array: Any) -> TensorFacts:
    if not is_tensor(array):
        return TensorFacts(type(array), array.dtype, array.shape, ())
    is_dense = array.layout is torch.strided and not array.is_nested
    shape, strides = (tuple(array.shape), array.stride()) if is_dense else ((), ())
    facts = TensorFacts(
        type(array), array.dtype, shape, strides, array.device, array.requires_grad, array.is_inference()
    )
    if not (marks := vars(array)):
        return facts
    names = "_dynamo_dynamic_indices", "_dynamo_weak_dynamic_indices", "_dynamo_unbacked_indices"
    dynamic = frozenset(index for name in names for index in marks.get(name, ()))
    return facts._replace(marked_dynamic=dynamic, marked_static=frozenset(marks.get("_dynamo_static_indices", ())))


def is_module(fact: Any) -> bool:
    return isinstance(fact, type) and issubclass(fact, torch.nn.Module)


def is_on_module(source: str, facts: Facts) -> bool:
    """Whether a source is reached through a module."""
    owners = (facts.get(source[: step.start()]) for step in re.finditer(r"[.\[]", source))
    return any(map(is_module, owners))


def can_be_dynamic(source: str, facts: Facts) -> bool:
    fact = facts[source]
    if type(fact) is TensorFacts:
        return not (config.force_parameter_static_shapes and issubclass(fact.kind, torch.nn.Parameter))
    if type(fact) is float:
        return not config.specialize_float
    if type(fact) is not int or config.specialize_int or source.startswith(("len(", "G[")):
        return False
    return config.allow_unspec_int_on_nn_module or not is_on_module(source, facts)


def _changes(old: Any, new: Any) -> set[int]:
    """What has differed between two values of one source."""
    if type(old) is not TensorFacts or type(new) is not TensorFacts:
        return {NUMBER}
    if len(old.shape) != len(new.shape):
        return set(range(len(new.shape)))
    sizes = {index for index, (before, now) in enumerate(zip(old.shape, new.shape)) if before != now}
    return sizes or ({STRIDES} if old.strides != new.strides else set())


@dataclass
class History:
    """What one frame's sources have been in its compilations: Dynamo makes dynamic whatever has differed."""

    first: Facts = field(default_factory=dict)
    changed: dict[str, set[int]] = field(default_factory=dict)

    def dynamic_parts(self, facts: Facts, dynamic: bool | None) -> dict[str, set[int]]:
        """For a new compilation: the dynamic dimensions of each source that has any."""
        parts = {}
        for source, fact in facts.items():
            kind = type(fact)
            if kind is not TensorFacts and kind is not int and kind is not float:
                continue
            if (first := self.first.setdefault(source, fact)) != fact:
                self.changed.setdefault(source, set()).update(_changes(first, fact))
            is_automatic = dynamic is None and config.automatic_dynamic_shapes
            found = self.changed.get(source, set()) if is_automatic else set()
            if dynamic or not config.assume_static_by_default:
                found = set(range(len(fact.shape))) if kind is TensorFacts else {NUMBER}
            found = found if found and can_be_dynamic(source, facts) else set()
            if kind is TensorFacts and (found or fact.marked_dynamic):
                # Dynamo fixes a size of 0 or 1 even so.
                chosen = (found | fact.marked_dynamic) - fact.marked_static
                found = {
                    index
                    for index in chosen
                    if index == STRIDES or (0 <= index < len(fact.shape) and fact.shape[index] > 1)
                }
            if found:
                parts[source] = found
        return parts


def equal_sizes(facts: Facts, dynamic: dict[str, set[int]]) -> list[list[tuple[str, int]]]:
    """Under dynamic=True, Dynamo gives one symbol to all the sizes that are equal, and guards that they stay so."""
    groups: dict[int, list[tuple[str, int]]] = {}
    for source, dimensions in dynamic.items():
        for index in sorted(dimensions - {NUMBER, STRIDES} - getattr(facts[source], "marked_dynamic", set())):
            groups.setdefault(facts[source].shape[index], []).append((source, index))
    return [group for group in groups.values() if len(group) > 1]


def unequal_size(groups: list[list[tuple[str, int]]], facts: Facts) -> tuple[str, str] | None:
    """The guard on such sizes that fails, and its source."""
    for group in groups:
        known = [(source, index) for source, index in group if type(facts.get(source)) is TensorFacts]
        for (first, place), (source, index) in zip(known, known[1:]):
            if facts[first].shape[place] != facts[source].shape[index]:
                return f"{source}.size()[{index}] == {first}.size()[{place}]", source
    return None


def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return DTYPE_NAMES.get(name, name)


def _dispatch_keys(facts: TensorFacts) -> str:
    backend = str(facts.device).partition(":")[0].upper()
    return f"DispatchKeySet({backend}, BackendSelect{'' if facts.is_inference else f', Autograd{backend}'})"


def _order_of_strides(facts: TensorFacts, dimensions: list[int]) -> list[int]:
    return sorted(dimensions, key=lambda index: -facts.strides[index])


def _tensor_failures(source: str, old: TensorFacts, new: TensorFacts, dynamic: set[int]) -> Iterator[str]:
    """In the order of Dynamo's checks."""
    tensor = f"tensor '{source}'"
    if old.kind is not new.kind:
        yield f"expected type of '{source}' to be {old.kind!r}, but found {new.kind!r}"
    if _dispatch_keys(old) != _dispatch_keys(new):
        yield f"{tensor} dispatch key set mismatch. expected {_dispatch_keys(old)}, actual {_dispatch_keys(new)}"
    if old.dtype != new.dtype:
        yield f"{tensor} dtype mismatch. expected {_dtype_name(old.dtype)}, actual {_dtype_name(new.dtype)}"
    if old.device != new.device:
        indices = f"{old.device.index}, actual {new.device.index}"
        yield f"{tensor} Tensor device index mismatch. Expected device index to be {indices}"
    if old.requires_grad != new.requires_grad:
        yield f"{tensor} requires_grad mismatch. expected requires_grad={int(old.requires_grad)}"
    if len(old.shape) != len(new.shape):
        yield f"{tensor} rank mismatch. expected {len(old.shape)}, actual {len(new.shape)}"
        return
    advice = ""
    if issubclass(old.kind, torch.nn.Parameter):
        advice = ". Guard failed on a parameter, consider torch._dynamo.config.force_parameter_static_shapes = False"
    for index, (before, now) in enumerate(zip(old.shape, new.shape)):
        if before != now and index not in dynamic:
            yield f"{tensor} size mismatch at index {index}. expected {before}, actual {now}{advice}"
    yield from (f"2 <= {source}.size()[{index}]" for index in sorted(dynamic) if index >= 0 and new.shape[index] < 2)
    wide = [index for index in range(len(old.strides)) if old.shape[index] > 1 and new.shape[index] > 1]
    is_same_order = _order_of_strides(old, wide) == _order_of_strides(new, wide)
    if STRIDES not in dynamic and not (dynamic and is_same_order):
        for index in wide:
            if old.strides[index] != new.strides[index]:
                strides = f"expected {old.strides[index]}, actual {new.strides[index]}"
                yield f"{tensor} stride mismatch at index {index}. {strides}"
    if not new.marked_dynamic <= old.marked_dynamic:
        yield f"hasattr({source}, '_dynamo_dynamic_indices') == False"


def _class_of(fact: Any) -> type:
    return fact.kind if type(fact) is TensorFacts else fact if isinstance(fact, type) else type(fact)


def described(fact: Any, reason: str) -> str | None:
    """The new value, for an event whose guard does not give it."""
    if reason == "type_changed":
        return _class_of(fact).__name__
    if reason == "value_appeared":
        return "present"
    if type(fact) is TensorFacts:
        return "a tensor" if reason == "none_changed" else None
    return repr(fact) if type(fact) in (int, float, bool, str, bytes, type(None), torch.dtype, torch.device) else None


def failure(source: str, old: Any, new: Any, dynamic: set[int]) -> str | None:
    """The guard that fails for two facts that differ, if any does."""
    if old is WRITTEN or new is WRITTEN:
        return None
    if type(old) is tuple:
        return f"{old[0]} is {source}"
    if type(new) is tuple and type(old) is TensorFacts:
        return f'Duplicate tensors found: ["{new[0]}", "{source}"]'
    if type(old) is TensorFacts:
        if type(new) is not TensorFacts:
            return f"expected type of '{source}' to be a tensor type, but found {_class_of(new)!r}"
        return next(_tensor_failures(source, old, new, dynamic), None)
    if old is None:
        return f"{source} is None"
    if (
        type(old) is bool
        and type(new) is bool
        and (test := re.fullmatch(r"(hasattr\(.*\))|(.*?)( not|) in (.*)", source))
    ):
        check = test[1] or f"___dict_contains({test[2]}, {test[4]})"
        return check if old != bool(test[3]) else f"not {check}"
    if type(old) is types.CodeType:
        return f"___check_obj_id({source}.__code__, 0), type=<class 'code'>"
    if isinstance(old, enum.Enum | types.BuiltinFunctionType):
        return f"___check_obj_id({source}, 0), type={type(old)!r}"
    if isinstance(old, type) or (NUMBER in dynamic and type(old) is not type(new)):
        return f"___check_type_id({source}, 0), type={_class_of(old)!r}"
    if NUMBER in dynamic or (old != old and new != new):
        return None
    return f"not {source[4:-1]}" if old == 0 and source.startswith("len(") else f"{source} == {old!r}"
