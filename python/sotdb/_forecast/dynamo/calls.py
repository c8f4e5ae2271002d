"""The rules about calls. Dynamo's own `trace_rules` say which functions it inlines, takes whole or skips."""

import builtins
import collections
import copy
import functools
import importlib.metadata
import importlib.util
import inspect
import logging
import random
import re
import sys
import types
import warnings
from typing import Any

import torch
import torch.utils.checkpoint
from torch._dynamo import config, trace_rules, variables
from torch._dynamo.variables.builder import handle_traced_output
from torch._dynamo.variables.torch import (
    constant_fold_functions,
    supported_ctx_manager_classes,
    tracing_state_functions,
)

from sotdb import _core
from sotdb._forecast.dynamo import numpy, operators, reasons, tensors
from sotdb._forecast.dynamo.reasons import broken
from sotdb._forecast.dynamo.tensors import Test, is_array, is_tensor
from sotdb._forecast.table import Break, Rule, Site, Treatment, Trigger
from sotdb.adapters import torch_releases

DESCRIPTORS = types.MethodDescriptorType, types.WrapperDescriptorType
PYTHON_APPLY = [torch.autograd.Function.apply.__func__] if torch_releases.installed().has_python_apply else []

NAMED_IN_TRACE_RULES = {"patched_init", "__torch_function__"}
QUERY = re.compile(r"_?(is|get|has|are)_(?!rng_state|default_device)")

# The frames through which a module is called. Dynamo goes straight to its hooks and its `forward`.
MODULE_CALLS = {"Module._wrapped_call_impl", "Module._call_impl", "Module._call_impl.<locals>.inner"}

# The modules whose classes, written in C, Dynamo has models of.
MODELLED_MODULES = {
    *("builtins", "collections", "_collections", "itertools", "functools", "_functools", "operator", "_operator"),
    *("weakref", "_weakref", "re", "torch", "numpy", "typing", "_typing", "abc", "_abc", "enum", "sotdb"),
}

# Functions that `trace_rules` skips, but that Dynamo folds or has a model of.
MODELLED = {
    *(torch.utils.checkpoint.checkpoint, torch.cond, *PYTHON_APPLY),
    *(importlib.util.find_spec, importlib.metadata.version, collections.namedtuple),
    *(warnings.catch_warnings.__enter__, warnings.catch_warnings.__exit__),
    *(re.compile, re.escape, re.findall, re.fullmatch, re.match, re.search, re.split, re.sub),
}

UNTRACED_BUILTINS = {
    "print",
    "open",
    "input",
    "globals",
    "dir",
    "bytearray",
    "memoryview",
    "object",
    "exec",
    "breakpoint",
}


def _in_traced_code(test: Test) -> Test:
    """Inside an operation, Python runs as it is."""
    return lambda site: None if tensors.is_in_operation(site) else test(site)


def _always(kind: str, detail: str | None = None, **more: Any) -> Rule:
    return Rule(_in_traced_code(lambda site: broken(kind, detail, **more)))


def _qualified_name(callee: Any) -> str:
    return ".".join(filter(None, (getattr(callee, "__module__", None), getattr(callee, "__qualname__", None))))


def _variable_class(callee: Any) -> Any:
    """The class of Dynamo's variable for a function."""
    if kind := trace_rules.lookup_callable(callee):
        return kind
    goes_by_file = type(callee) is types.FunctionType and callee.__name__ not in NAMED_IN_TRACE_RULES
    is_listed = callee in trace_rules.get_torch_obj_rule_map() or trace_rules.is_aten_op_or_tensor_method(callee)
    if goes_by_file and not is_listed:
        return _variable_class_in(callee.__code__.co_filename, config.dont_skip_tracing)
    return trace_rules.lookup(callee)


@functools.cache
def _variable_class_in(file: str, traces_everything: bool) -> Any:
    return trace_rules.lookup_inner(None, None, file)


@functools.cache
def _answered_queries() -> set[Any]:
    """The functions that give no tensor and that Dynamo has an answer for; some only by their names."""
    handled = variables.TorchInGraphFunctionVariable._get_handlers()
    return {*handled, *constant_fold_functions, *tracing_state_functions(), *handle_traced_output.__code__.co_names}


def _query(site: Site) -> Break | None:
    """An operation with no arguments that is named like a question gives no tensor, so it cannot be in a graph."""
    callee, name = site.callee, getattr(site.callee, "__name__", "")
    if site.arguments or site.keywords or tensors.is_in_operation(site) or not QUERY.match(name):
        return None
    is_operation = _variable_class(callee) is variables.TorchInGraphFunctionVariable
    if not is_operation or callee in _answered_queries() or name in _answered_queries():
        return None
    return broken(reasons.NOT_A_TENSOR, f"`{_qualified_name(callee)}` gives no tensor.", disables_callee=True)


def _is_allowed_to_log(callee: Any) -> bool:
    ignored = getattr(config, "ignore_logging_functions", None) or getattr(config, "ignore_logger_methods", ())
    allowed = (*config.reorderable_logging_functions, *ignored)
    return any(callee is getattr(each, "__func__", each) for each in allowed)


def _unless_allowed_to_log(kind: str, detail: str | None = None) -> Rule:
    return Rule(_in_traced_code(lambda site: None if _is_allowed_to_log(site.callee) else broken(kind, detail)))


# ---- Python functions ----


def treatment_of(function: types.FunctionType) -> Treatment:
    code, marks = function.__code__, vars(function)
    if code.co_qualname in MODULE_CALLS:
        return Treatment.PASSED
    if function in MODELLED:
        return Treatment.MODELLED
    if marks.get("_dynamo_marked_constant") or (marks.get("_torchdynamo_disable") and _disables_callees(function)):
        return Treatment.IGNORED
    if code.co_qualname == "Module.__getattr__" or numpy.is_numpy_callable(function):
        return Treatment.MODELLED
    kind = _variable_class(function)
    if kind is variables.TorchInGraphFunctionVariable:
        return Treatment.OPERATION
    return Treatment.TRACED if kind is variables.UserFunctionVariable else Treatment.MODELLED


def _disables_callees(function: Any) -> bool:
    return bool(vars(function).get("_torchdynamo_disable_recursive", True))


def _deep_copy(site: Site) -> Break | None:
    value = site.argument(0)
    has_tensor = issubclass(type(value), torch.Tensor | torch.nn.Module)  # A container's items come here in turn.
    return broken("Attempted to copy.deepcopy a tensor", disables_callee=True) if has_tensor else None


def _draw(site: Site) -> Break | None:
    """Dynamo passes these random numbers in as tensors."""
    site.frame.gives_data = not tensors.is_in_operation(site)
    return None


def _note_check(site: Site) -> Break | None:
    site.forecast.has_checked = True
    return None


def _gradient(site: Site) -> Break | None:
    kind = "using `torch.autograd.grad` with `torch._dynamo.config.trace_autograd_ops=False`"
    return None if tensors.traces_autograd() else broken(kind, disables_callee=True)


@functools.cache
def _rules_of_functions() -> dict[Any, Rule | None]:
    return {
        **dict.fromkeys(MODELLED),
        **dict.fromkeys([random.Random.uniform, random.Random.randint, random.Random.randrange], Rule(_draw)),
        **dict.fromkeys(PYTHON_APPLY, Rule(_in_traced_code(_custom_gradient))),
        copy.deepcopy: Rule(_in_traced_code(_deep_copy)),
        torch._check: Rule(_note_check),
        torch.Tensor.backward: Rule(operators.backward),
        torch.Tensor.__contains__: Rule(tensors.contains),
        torch.autograd.grad: Rule(_gradient),
        torch.unique_consecutive: Rule(lambda site: tensors.dynamic_shape(site, "unique_consecutive.default")),
        torch._dynamo.graph_break: _always("Call to `torch._dynamo.graph_break()`", "User-inserted graph break."),
        torch._dynamo.skip_frame: _always("Call to `torch._dynamo.skip_frame()`", skips_frame=True),
    }


def _is_method_of_logger(callee: Any) -> bool:
    """Libraries add methods of their own to the class."""
    return vars(logging.Logger).get(getattr(callee, "__name__", "")) is callee


@functools.cache
def _note_unseen(code: types.CodeType, why: str) -> None:
    if _core.is_model_code(code.co_filename, code.co_firstlineno, code.co_name):
        place = f"{_core.short_file_name(code.co_filename)}:{code.co_firstlineno}"
        _core.note_unseen(f"any break in {code.co_qualname} ({place}), since the forecast does not look inside {why}")


def _code_within(function: Any) -> types.CodeType | None:
    """That of the function beneath any decorators."""
    if type(function) is not types.FunctionType:
        return None
    return _code_within(vars(function).get("__wrapped__")) or function.__code__


def _cached_function(site: Site) -> Break | None:
    """Dynamo traces the function itself. An installed package's mostly just ask what else is installed."""
    if _is_method_of_logger(site.callee):
        return _unless_allowed_to_log(reasons.LOGGER).test(site)
    code = _code_within(vars(site.callee).get("__wrapped__"))
    if code is not None and not _core.is_installed(code.co_filename) and not tensors.is_in_operation(site):
        _note_unseen(code, "a cached function")
    return _query(site)


def _custom_gradient(site: Site) -> Break | None:
    kind, inputs = site.arguments[0], list(filter(is_tensor, site.arguments[1:]))
    if (code := _code_within(kind.forward)) is not None:
        _note_unseen(code, "an autograd.Function")
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)):
        return None
    for name in ("vjp", "jvp"):
        if getattr(kind, name) is not getattr(torch.autograd.Function, name):
            return broken(f"Unsupported custom {name}")
    is_repeated = len(set(map(id, inputs))) < len(inputs)
    return broken("autograd.Function.apply: duplicate tensor input") if is_repeated else None


def _skipped_function(function: types.FunctionType) -> Rule:
    code = function.__code__
    is_method = "." in function.__qualname__.rpartition(">.")[2] and function.__module__ != "random"
    is_method = is_method and code.co_qualname != "Optimizer.profile_hook_step.<locals>.wrapper"
    detail = f"Dynamo skips the function `{function.__qualname__}` in file `{code.co_filename}`."
    return _unless_allowed_to_log(reasons.SKIPPED_METHOD if is_method else reasons.SKIPPED_FUNCTION, detail)


def _rule_for_function(function: types.FunctionType) -> Rule | None:
    if function in _rules_of_functions():
        return _rules_of_functions()[function]
    if vars(function).get("_dynamo_marked_constant") or function.__code__.co_qualname in MODULE_CALLS:
        return None
    if vars(function).get("_torchdynamo_disable"):
        is_recursive = _disables_callees(function)
        is_called = is_recursive and function.__module__.partition(".")[0] != "torch"
        kind = f"Skip {'calling' if is_called else 'inlining'} `torch.compiler.disable()`d function"
        return _always(
            kind, f"`{function.__qualname__}` was wrapped with `torch.compiler.disable`.", disables_callee=is_recursive
        )
    if _is_method_of_logger(function):
        return _unless_allowed_to_log(reasons.LOGGER)
    if numpy.is_numpy_callable(function):
        return Rule(numpy.function)
    variable_class = _variable_class(function)
    is_operation = variable_class is variables.TorchInGraphFunctionVariable
    if (
        is_operation
        and inspect.isgeneratorfunction(vars(function).get("__wrapped__"))
        and function not in supported_ctx_manager_classes
    ):
        return _always(
            reasons.NOT_A_TENSOR,
            f"`{function.__name__}` gives a context manager.",
            skips_frame=True,
            disables_callee=True,
        )
    if is_operation and QUERY.match(function.__name__):
        return Rule(_query)
    if function.__name__ in ("__enter__", "__exit__", "patched_init"):  # Dynamo has models of those that it skips.
        return None
    return _skipped_function(function) if variable_class is variables.SkipFunctionVariable else None


# ---- Builtins ----


def _first(test: Any) -> Rule:
    """For a builtin that reads the contents of its first argument, if that is an array."""
    return Rule(lambda site: test(site, value) if is_array(value := site.argument(0)) else None, Trigger.WITH_ARRAY)


def _range(site: Site) -> Break | None:
    scalar = next(filter(is_array, site.arguments), None)
    if scalar is None or tensors.is_in_operation(site):
        return None if scalar is None else tensors.as_value(site, scalar)
    return broken(
        reasons.BUILTIN,
        "Dynamo does not know how to trace builtin operator `range` with a tensor argument.",
        subject=scalar,
    )


def _truth_of_items(site: Site) -> Break | None:
    if type(site.argument(0)) is types.GeneratorType:
        site.forecast.tests_of_items.append((site.frame.code, site.frame.offset))
    first = next(filter(is_array, tensors.leaves(site.argument(0))), None)
    return None if first is None else tensors.as_condition(site, first)


def _sort(site: Site) -> Break | None:
    has_arrays = site.keywords.get("key") is None and any(map(is_array, tensors.leaves(site.argument(0))))
    return broken("sort with non-constant keys") if has_arrays else None


def _set_attribute(site: Site) -> Break | None:
    return tensors.set_attribute(site) if len(site.arguments) == 3 else None


def _next(site: Site) -> Break | None:
    iterator = site.argument(0)
    is_outside = isinstance(iterator, types.GeneratorType) and site.frame.source_of(iterator) is not None
    return broken("Missing tp_iternext") if is_outside else None


def _map(site: Site) -> Break | None:
    converts = site.argument(0) in (int, float, bool) and is_array(site.argument(1))
    return tensors.as_item(site, site.argument(1)) if converts else None


def _text_of(kind: str) -> Rule:
    return Rule(_in_traced_code(lambda site: broken(kind) if is_tensor(site.argument(0)) else None), Trigger.WITH_ARRAY)


BUILTINS: dict[Any, Rule | None] = {
    **dict.fromkeys([sys.exc_info, sys.exception, functools.cmp_to_key]),
    **dict.fromkeys([int, float, bool], _first(tensors.as_item)),
    **dict.fromkeys([any, all], Rule(_truth_of_items)),
    **dict.fromkeys([sorted, list.sort], Rule(_in_traced_code(_sort), Trigger.WITH_ARRAY)),
    range: Rule(_range, Trigger.WITH_ARRAY),
    map: Rule(_map, Trigger.WITH_ARRAY),
    str: _text_of(reasons.BUILTIN),
    repr: _text_of("repr() on tensor"),
    setattr: Rule(_set_attribute, Trigger.WITH_ARRAY),
    next: Rule(_in_traced_code(_next)),
    builtins.__build_class__: Rule(_in_traced_code(lambda site: broken("Invalid call to __build_class__"))),
}


def _untraced_builtin(name: str) -> Rule:
    return _unless_allowed_to_log(reasons.BUILTIN, f"Dynamo does not know how to trace builtin operator `{name}`.")


def _mathematics(site: Site) -> Break | None:
    return next(filter(None, (tensors.as_value(site, value) for value in site.arguments if is_array(value))), None)


def _is_modelled(owner: type) -> bool:
    return owner.__module__.partition(".")[0] in MODELLED_MODULES


def _rule_for_descriptor(method: Any) -> Rule | None:
    owner, name = method.__objclass__, method.__name__
    if owner is torch._C.TensorBase:
        return operators.rule_for(name)
    if owner.__module__ == "numpy":
        return numpy.rule_for_method(name)
    if name == "random" and issubclass(random.Random, owner):
        return Rule(_in_traced_code(_random_number))
    if _is_modelled(owner) and not owner.__module__.startswith("numpy.random"):
        return None
    return _always(reasons.METHOD, f"Dynamo does not know how to trace method `{name}` of class `{owner.__name__}`")


def _random_number(site: Site) -> Break | None:
    """Dynamo has a model of a generator of the program's own, but not of the module's."""
    if site.argument(0) is vars(random)["_inst"]:
        return broken(reasons.SKIPPED_FUNCTION, "Dynamo does not know how to trace the builtin `Random.random`.")
    return _draw(site)


def _rule_for_builtin(function: Any) -> Rule | None:
    module, name = function.__module__ or "", function.__name__
    if getattr(builtins, name, None) is function and name in UNTRACED_BUILTINS:
        return _untraced_builtin(name)
    if (
        name == "apply"
        and not PYTHON_APPLY
        and isinstance(owner := function.__self__, torch.autograd.function.FunctionMeta)
    ):
        return Rule(_in_traced_code(lambda site: _custom_gradient(site._replace(arguments=(owner, *site.arguments)))))
    if module == "math":
        return Rule(_mathematics, Trigger.WITH_ARRAY)
    if numpy.is_numpy_callable(function):
        return Rule(numpy.function)
    if isinstance(function.__self__, type) and not module.startswith("torch"):  # A class method.
        owner = function.__self__
        is_known = any(_is_modelled(base) and name in vars(base) for base in (*owner.__mro__, type))
        return (
            None
            if is_known
            else _always(reasons.METHOD, f"Dynamo does not know how to trace `{function.__qualname__}`")
        )
    kind = _variable_class(function)
    if kind is variables.SkipFunctionVariable and module != "sotdb._core":
        detail = f"Dynamo does not know how to trace the builtin `{_qualified_name(function)}`."
        return _unless_allowed_to_log(reasons.SKIPPED_FUNCTION, detail)
    if QUERY.match(name) and module == "torch._C" or name == "get_num_threads":
        return Rule(_query)
    return operators.rule_for(name) if module.startswith("torch") else None


# ---- Classes and their instances ----


def _rule_for_class(kind: type) -> Rule | None:
    if kind.__module__ == "builtins" and kind.__name__ in UNTRACED_BUILTINS:
        return _untraced_builtin(kind.__name__)
    if kind is torch.nn.Parameter and getattr(config, "graph_break_on_nn_param_ctor", False):
        return _always("Attempted to use `torch.nn.Parameter()` constructor with Dynamo")
    if kind is torch.Generator:
        return _always("An opaque object was created in the middle of the program.")
    if _is_modelled(kind) and kind is not types.SimpleNamespace or issubclass(kind, BaseException):
        return None
    initializer = getattr(kind, "__init__", None)
    if isinstance(initializer, types.FunctionType):
        is_skipped = _variable_class(
            initializer
        ) is variables.SkipFunctionVariable and not kind.__init__.__module__.startswith("torch")
        return _skipped_function(initializer) if is_skipped else None
    is_written_in_c = kind.__flags__ & IMMUTABLE_TYPE
    return (
        _always(reasons.FUNCTION, f"Dynamo does not know how to trace the function `{kind.__name__}`")
        if is_written_in_c
        else None
    )


IMMUTABLE_TYPE = 1 << 8


def _partial(site: Site) -> Break | None:
    partial = site.callee
    callee: Any = partial.func
    arguments = (*partial.args, *site.arguments)
    if isinstance(callee, types.MethodType):
        arguments, callee = (callee.__self__, *arguments), callee.__func__
    rule = rule_for(callee)
    return rule and rule.test(
        site._replace(callee=callee, arguments=arguments, keywords=partial.keywords | site.keywords)
    )


def _recurrent(site: Site) -> Break | None:
    return (
        None
        if config.allow_rnn
        else broken("Attempted to wrap RNN, GRU, or LSTM", skips_frame=True, disables_callee=True)
    )


def _rule_for_instance(kind: type) -> Rule | None:
    if issubclass(kind, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return Rule(operators.registered_operator)
    if issubclass(kind, torch.nn.RNN | torch.nn.GRU | torch.nn.LSTM):
        return Rule(_in_traced_code(_recurrent))
    if kind is functools._lru_cache_wrapper:
        return Rule(_cached_function)
    if kind is functools.partial:
        return Rule(_partial)
    if kind.__module__.startswith("numpy") or kind.__name__ == "cython_function_or_method":
        return Rule(_compiled_function)
    return None


def _compiled_function(site: Site) -> Break | None:
    name = site.callee.__name__
    if name == "seed":
        return None
    if getattr(site.callee, "__qualname__", "").startswith("RandomState."):
        return numpy.function(
            site._replace(callee=getattr(sys.modules["numpy"].random, name), arguments=site.arguments[1:])
        )
    if type(site.callee).__module__.startswith("numpy"):
        return numpy.function(site)
    return broken(reasons.METHOD, f"Dynamo does not know how to trace `{site.callee.__qualname__}`")


def rule_for(callee: Any) -> Rule | None:
    kind = type(callee)
    if kind is types.FunctionType:
        return _rule_for_function(callee)
    is_builtin = issubclass(kind, (types.BuiltinFunctionType, *DESCRIPTORS))
    if (is_builtin or kind is type) and callee in BUILTINS:
        return BUILTINS[callee]
    if is_builtin:
        return _rule_for_descriptor(callee) if kind in DESCRIPTORS else _rule_for_builtin(callee)
    return _rule_for_class(callee) if issubclass(kind, type) else _rule_for_instance(kind)


def prepare() -> None:
    """Has torch build the tables that it builds on first use, as Dynamo does when it starts."""
    functions: list[Any] = [prepare, torch.is_tensor]
    for function in functions:
        treatment_of(function)
        rule_for(function)
    _answered_queries()
