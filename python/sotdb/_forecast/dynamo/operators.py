"""The rules about torch's operators. Their schemas and tags say which read data, and fake tensors settle the rest."""

import functools
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch.utils._pytree import tree_map_only

from sotdb._forecast.dynamo import reasons, tensors
from sotdb._forecast.dynamo.reasons import broken
from sotdb._forecast.dynamo.tensors import Test, is_array, is_tensor, leaves
from sotdb._forecast.table import Break, Rule, Site, Trigger

# Operators that have no tag, but are made of ones that have.
COMPOSITES = {"combinations", "ctc_loss", "cov", "corrcoef", "nonzero_numpy"}

# Functions that take scalar tensors where their schemas have numbers, or that have no schema.
TAKES_TENSORS = {"tensor", "as_tensor", "asarray", "new_tensor", "full", "scalar_tensor", "to", "type", "apply"}

# What Dynamo refuses by name, whatever the arguments.
REFUSED = {
    "retain_grad": "Tensor.retain_grad() with AOTDispatcher",
    "resize_": "Unsupported Tensor.resize_() call",
    "resize_as_": "Unsupported Tensor.resize_as_() call",
    "is_inference_mode_enabled": "Encountered torch.is_inference_mode_enabled during tracing",
    **dict.fromkeys(["apply_", "map_", "map2_"], reasons.NOT_A_PROXY),
    **dict.fromkeys(
        ["to_sparse", "to_sparse_csr", "to_sparse_csc"], "Attempted to wrap sparse Tensor with VariableTracker"
    ),
    **dict.fromkeys(["storage_offset", "result_type"], reasons.NOT_A_TENSOR),
}


@functools.cache
def _schemas(name: str) -> list[Any]:
    return list(torch._C._jit_get_schemas_for_operator(f"aten::{name}"))


@functools.cache
def _tags(name: str) -> set[Any]:
    overloads = (torch._C._get_operation_overload(schema.name, schema.overload_name) for schema in _schemas(name))
    return {tag for overload in overloads if overload for tag in overload[2]}


@functools.cache
def _takes_tensor(name: str, place: int | str) -> bool:
    """Whether some overload has a tensor, or a list of them, at this position or under this keyword."""
    for schema in _schemas(name):
        positional = [argument for argument in schema.arguments if not argument.kwarg_only]
        named = [argument for argument in schema.arguments if argument.name == {"input": "self"}.get(str(place), place)]
        if any(
            "Tensor" in str(each.type) for each in (positional[place : place + 1] if isinstance(place, int) else named)
        ):
            return True
    return not _schemas(name)


def tensor_as_a_number(site: Site) -> Break | None:
    """Torch's parser of arguments reads a scalar tensor that is given for a number."""
    name = site.callee.__name__
    places: list[tuple[int | str, Any]] = [*enumerate(site.arguments), *site.keywords.items()]
    for place, argument in places:
        for scalar in (leaf for leaf in leaves(argument) if is_array(leaf) and leaf.ndim == 0):
            is_read = not _takes_tensor(name, place) or (name == "narrow" and place != 0)
            if is_read and (found := tensors.as_symbol(site, scalar)):
                return found
    return None


def _outline(value: Any) -> object:
    if type(value) in (tuple, list):
        return tuple(map(_outline, value))
    return (value.dtype, value.dim()) if is_tensor(value) else type(value)


_fake_outcomes: dict[object, tuple[type, str] | None] = {}


def _run_fake(site: Site) -> tuple[type, str] | None:
    mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)
    try:
        arguments, keywords = tree_map_only(torch.Tensor, mode.from_tensor, (site.arguments, site.keywords))
        with mode, torch.no_grad():
            site.callee(*arguments, **keywords)
    except Exception as error:
        return type(error), str(getattr(error, "func", error))
    return None


def ask_fake_tensors(site: Site) -> Break | None:
    """Runs the operator as Dynamo would, once for each outline of its arguments."""
    key = site.callee, _outline(site.arguments), tuple((name, _outline(value)) for name, value in site.keywords.items())
    if key not in _fake_outcomes:
        _fake_outcomes[key] = _run_fake(site)
    error, operator = _fake_outcomes[key] or (None, "")
    if error is fake_tensor.DynamicOutputShapeException:
        return tensors.dynamic_shape(site, operator.removeprefix("aten."))
    if error is fake_tensor.DataDependentOutputException and "_local_scalar_dense" in operator:
        return tensors.as_symbol(site, next(filter(is_tensor, leaves([*site.arguments, *site.keywords.values()]))))
    if error is fake_tensor.DataDependentOutputException:
        return reasons.reads_data(operator)
    if error is fake_tensor.UnsupportedOperatorException:
        return broken(reasons.NO_FAKE_KERNEL, f"unsupported operator: {operator}")
    return None


def _has_no_symbolic_shape(site: Site) -> Break | None:
    return broken(
        reasons.SHAPE_OPERATOR, f"Operator `aten.{site.callee.__name__}`'s output shape depends on input Tensor data."
    )


def _where(site: Site) -> Break | None:
    return tensors.dynamic_shape(site, "nonzero.default") if len(site.arguments) + len(site.keywords) == 1 else None


def _tensor_split(site: Site) -> Break | None:
    places = site.argument(1, "tensor_indices_or_sections")
    return tensors.as_symbol(site, places) if is_tensor(places) else None


def _one_hot(site: Site) -> Break | None:
    if site.argument(1, "num_classes") not in (None, -1):
        return tensor_as_a_number(site)
    return broken("Attempted to use `torch.nn.functional.one_hot` with data-dependent output shape")


def _repeat_interleave(site: Site) -> Break | None:
    repeats = site.argument(1, "repeats") if len(site.arguments) > 1 or "repeats" in site.keywords else site.argument(0)
    is_dynamic = is_tensor(repeats) and site.keywords.get("output_size") is None
    return tensors.dynamic_shape(site, "repeat_interleave.Tensor") if is_dynamic else None


def _with_generator(site: Site) -> Break | None:
    if site.keywords.get("generator") is not None and not tensors.is_in_operation(site):
        return broken(reasons.NOT_A_PROXY, "A torch.Generator cannot be an argument of an operation in a graph.")
    return tensor_as_a_number(site)


def _refused(site: Site) -> Break | None:
    name = site.callee.__name__
    return None if tensors.is_in_operation(site) else broken(REFUSED[name], skips_frame=name == "retain_grad")


def backward(site: Site) -> Break | None:
    return None if tensors.traces_autograd() else broken("Unsupported Tensor.backward() call", disables_callee=True)


SPECIAL: dict[str, Test] = {
    **dict.fromkeys(["item", "__int__", "__float__", "__bool__", "__index__"], tensors.item),
    **dict.fromkeys(["ctc_loss", "linalg_lstsq"], _has_no_symbolic_shape),
    **dict.fromkeys(REFUSED, _refused),
    "requires_grad_": tensors.requires_grad,
    "tolist": tensors.to_list,
    "__getitem__": tensors.get_item,
    "__setitem__": tensors.set_item,
    "is_nonzero": tensors.negate,
    "tensor_split": _tensor_split,
    "where": _where,
    "one_hot": _one_hot,
    "repeat_interleave": _repeat_interleave,
}


def rule_for(name: str) -> Rule:
    """For the C function or method of torch's that has this name."""
    if name in SPECIAL:
        return Rule(SPECIAL[name])
    if name in TAKES_TENSORS:
        return Rule(lambda site: None, Trigger.WITH_SCALAR)
    if name in COMPOSITES:
        return Rule(ask_fake_tensors)
    tags = _tags(name)
    if torch.Tag.dynamic_output_shape in tags:
        return Rule(lambda site: tensors.dynamic_shape(site, f"{name}.default"))
    if torch.Tag.data_dependent_output in tags:
        return Rule(lambda site: reasons.reads_data(f"aten.{name}.default"))
    if torch.Tag.nondeterministic_seeded in tags:
        return Rule(_with_generator)
    return Rule(tensor_as_a_number, Trigger.WITH_SCALAR)


def registered_operator(site: Site) -> Break | None:
    """For `torch.ops.NAMESPACE.NAME`, with or without an overload."""
    site.frame.disables_callee = True
    packet = getattr(site.callee, "overloadpacket", site.callee)
    if not packet._qualified_op_name.startswith("aten::"):
        return ask_fake_tensors(site)
    return rule_for(packet.__name__).test(site._replace(callee=packet))
