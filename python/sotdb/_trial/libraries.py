"""What the native functions of the array libraries write. It imports none of the libraries.

Memory that an operation writes is saved first, and put back at the end. A tensor is written through an alias that is
outside autograd, since neither its history nor its version could be put back.
"""

import contextlib
import functools
import mmap
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from sotdb._debugger import arrays
from sotdb._debugger.attributes import class_member
from sotdb._trial.bytecode import IN_PLACE_OPERATORS
from sotdb._trial.call import NativeCall
from sotdb._trial.journal import Journal

WRITING_OPERATORS = frozenset({"__setitem__", "__delitem__", "__setstate__", "__idiv__", *IN_PLACE_OPERATORS.values()})

# Operations on tensors that update running statistics, though their names do not say so.
UPDATES_STATISTICS = re.compile("batch_norm|instance_norm|spectral_norm|fake_quant|rrelu_with_noise")

# The frameworks' other native functions are taken to only read if they are named as questions are.
QUERY = re.compile("_*([a-z]+_)?(is|get|has|len|are|in|can|peek|current|check|parse|infer)(_|[A-Z]|$)")

# The attributes that an array keeps natively, and that can be put back by assignment.
RESTORABLE_ATTRIBUTES = {
    "numpy": ("shape", "dtype", "strides"),
    "torch": ("data", "grad", "requires_grad"),
    "paddle": ("stop_gradient",),
}


def _library_name(value: object) -> str | None:
    library = arrays.library_of(value)
    return next((name for name, each in arrays.LIBRARIES.items() if each is library), None)


def save_attribute(journal: Journal, owner: object, name: str, is_deleted: bool) -> None:
    library = _library_name(owner)
    is_native = type(class_member(type(owner), name)) is types.GetSetDescriptorType
    if library == "numpy" and name in ("flat", "real", "imag"):
        writable(journal, owner)
    elif library is not None and is_native and name not in RESTORABLE_ATTRIBUTES[library]:
        journal.refuse(f"that would set an array's {name}, which could not be undone")
    else:
        journal.save_attribute(owner, name, is_deleted)


def writable(journal: Journal, value: Any) -> Any:
    """What to give an operation that will write to `value`, an array or a sequence of them."""
    value = journal.current(value)
    if type(value) in (list, tuple):
        return type(value)(writable(journal, item) for item in value)
    library = _library_name(value)
    if library is None or not journal.is_first("array", id(value)):
        return value
    journal.has_written_arrays = True
    journal.on_undo(id, value)  # Keeps its address from being used again.
    alias = arrays.unobserved(SAVERS[library], journal, value)
    if alias is not value:
        journal.is_first("array", id(journal.stand_in_for(value, alias)))
    return alias


def _write_arguments(journal: Journal, call: NativeCall) -> None:
    """The conventions that PyTorch and Paddle share."""
    is_in_place = call.name in WRITING_OPERATORS or (call.name.endswith("_") and not call.name.endswith("__"))
    if UPDATES_STATISTICS.search(call.name):
        call.replace(functools.partial(writable, journal), start=0 if is_in_place else 1)
    elif is_in_place and (not call.arguments or (call.name.startswith("_") and not call.is_method)):
        call.replace(functools.partial(writable, journal))  # Such as a fused optimizer's step.
    elif is_in_place:
        call.arguments[0] = writable(journal, call.arguments[0])
    if "out" in call.keywords:
        call.keywords["out"] = writable(journal, call.keywords["out"])


def _save_generator(journal: Journal, generator: Any) -> None:
    if journal.is_first("generator", id(generator)):
        journal.on_undo(generator.set_state, arrays.unobserved(generator.get_state))


# ---- NumPy ----

NUMPY_WRITERS = WRITING_OPERATORS | {
    *("byteswap", "copyto", "fill", "itemset", "partition", "put", "putmask", "_place", "setfield", "sort"),
}
NUMPY_NEVER = re.compile("tofile|dump|resize|setflags|spawn|add_docstring|_?set_(?!state)")


def _save_ndarray(journal: Journal, array: Any) -> Any:
    numpy = sys.modules["numpy"]
    if issubclass(type(array), numpy.generic):
        if issubclass(type(array), numpy.void):
            journal.refuse("that would write to an array through one of its records")
        return array
    view = base = numpy.ndarray.view(array, numpy.ndarray)
    while issubclass(type(base), numpy.ndarray):
        base = base.base
    if view.flags.writeable and type(base) is mmap.mmap:
        journal.refuse("that would write to a file")
    if view.flags.writeable:
        journal.on_undo(numpy.copyto, view, view.copy())
    return array


def _watch_ndarray(journal: Journal, call: NativeCall, array: Any) -> None:
    """For an argument that may be an `out` given by position. An array that is only read is never written back."""
    numpy = sys.modules["numpy"]
    view = numpy.ndarray.view(array, numpy.ndarray)
    before = view.copy()

    def compare() -> None:
        if view.tobytes() != before.tobytes():
            journal.has_written_arrays = True
            journal.on_undo(numpy.copyto, view, before)

    call.afterwards.append(compare)


def _save_numpy_random(journal: Journal, call: NativeCall) -> None:
    random = sys.modules["numpy.random"]
    kinds = (random.RandomState, random.Generator, random.BitGenerator)
    source = next((each for each in call.arguments[:1] if issubclass(type(each), kinds)), random.mtrand._rand)
    source = source.bit_generator if issubclass(type(source), random.Generator) else source
    if not journal.is_first("generator", id(source)):
        return
    if issubclass(type(source), random.RandomState):  # It has a normal deviate in hand, besides its bits.
        journal.on_undo(random.RandomState.set_state, source, random.RandomState.get_state(source, legacy=False))
    else:
        journal.on_undo(setattr, source, "state", source.state)


def _prepare_numpy(journal: Journal, call: NativeCall) -> bool:
    numpy = sys.modules["numpy"]
    if type(getattr(call.function, "_implementation", None)) is types.FunctionType:
        return True  # The function only passes its arguments on to Python code, which is traced.
    if NUMPY_NEVER.match(call.name):
        return False
    written = [call.keywords.get("out"), call.keywords.get("dst")]
    if call.module.startswith("numpy.random"):
        _save_numpy_random(journal, call)
        if call.name == "shuffle":
            shuffled = call.keywords.get("x", call.arguments[-1])
            if arrays.library_of(shuffled):
                written.append(shuffled)
            else:
                call.replace(lambda given: journal.writable(given) if given is shuffled else given)
    if type(call.function) is numpy.ufunc:
        written += call.arguments[call.function.nin :]
    elif call.name == "at":
        written += call.arguments[1:2]
    elif call.name in NUMPY_WRITERS and call.arguments:
        target = call.arguments[0]
        written.append(target.base if type(target) is numpy.flatiter else target)
        if not arrays.library_of(written[-1]):
            return False
    else:
        for argument in call.arguments[1:]:
            if issubclass(type(argument), numpy.ndarray) and numpy.ndarray.flags.__get__(argument).writeable:
                _watch_ndarray(journal, call, argument)
    writable(journal, written)
    return True


# ---- PyTorch ----

TORCH_OPERATION_MODULES = re.compile(r"torch(\._C\._(nn|linalg|fft|special|sparse|nested)|\._ops\.(aten|prims?))?$")
TORCH_NEVER = re.compile(
    "_?set_(?!$)|_?(disable|enable|freeze|init|clear|register|share)_|retain_grad|record_stream|backward|from_file"
    "|_cufft_|_fix_weakref|_use_count|_sync"
)
# Values, questions with other names, and guards that last only as long as a `with` statement.
TORCH_HARMLESS = re.compile(
    "_?Disable|_InferenceMode|_AutoDispatch|[A-Za-z_]*DispatchKeyGuard|DispatchKey|Generator|_log_api|_dispatch_(keys|tls_)"
    "|_functionalization_reapply|_are_functorch|unwrap_if_dead|maybe_get|_add_docstr|_to_dlpack|_cuda_get"
    "|autocast_(in|de)crement_nesting|_Preserve|_(push_on|pop)_torch_(function|dispatch)_stack"
)
# Without these, autocast has no cache, and a compiled function runs as it was written.
TORCH_HELD_BACK = (
    *("set_autocast_cache_enabled", "clear_autocast_cache"),
    *("set_eval_frame", "set_eval_frame_isolate_recompiles_id", "set_skip_guard_eval_unsafe"),
    *("set_is_in_mode_without_ignore_compile_internals", "pop_dynamic_layer_stack_and_undo_to_depth"),
)
# setter: getter. Any arguments before the setter's last are the getter's.
TORCH_SETTINGS = {
    "_set_grad_enabled": "is_grad_enabled",
    "set_autocast_enabled": "is_autocast_enabled",
    "set_autocast_dtype": "get_autocast_dtype",
}


def _restore_tensor(alias: Any, saved: Any) -> None:
    with sys.modules["torch"].inference_mode(alias.is_inference()):
        alias.copy_(saved)


def _save_tensor(journal: Journal, tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        journal.refuse(f"that would write to a {type(tensor).__name__} whose contents could not be put back")
    saved = tensor.data.clone()
    _restore_tensor(tensor.data, saved)  # Fails now if it would later, as for an expanded tensor.
    journal.on_undo(arrays.unobserved, _restore_tensor, tensor.data, saved)
    return tensor.data


def torch_generators(torch: Any, call: NativeCall) -> list[Any]:
    """The generators that a call may draw from."""
    operands = [*call.arguments, *call.keywords.values()]
    generators = [torch.default_generator, *(each for each in operands if issubclass(type(each), torch.Generator))]
    generators += arrays.device_generators(torch)
    devices = [each.device if issubclass(type(each), torch.Tensor) else each for each in operands]
    if any(type(each) in (str, torch.device) and str(each).partition(":")[0] == "mps" for each in devices):
        generators.append(torch.mps._get_default_mps_generator())
    return generators


def _prepare_torch(journal: Journal, call: NativeCall) -> bool:
    torch = sys.modules["torch"]
    receiver = type(call.arguments[0]) if call.is_method and call.arguments else type(None)
    if call.name in TORCH_SETTINGS and call.arguments:
        keys = call.arguments[:-1]
        journal.on_undo(call.function, *keys, getattr(torch, TORCH_SETTINGS[call.name])(*keys))
    elif call.name in TORCH_HELD_BACK:
        call.hold_back()
    elif call.name in ("_stash_obj_in_tls", "run_backward"):
        journal.refuse("that would run a backward pass, which frees the program's graph and calls its hooks")
    elif issubclass(receiver, torch.Generator):
        _save_generator(journal, call.arguments[0])
    elif TORCH_HARMLESS.match(
        type(call.arguments[0]).__name__ if call.name in ("__enter__", "__exit__") else call.name
    ):
        return True
    elif TORCH_NEVER.match(call.name) or issubclass(receiver, torch._C.StorageBase):
        return call.name in ("nbytes", "data_ptr", "element_size", "size")
    elif issubclass(receiver, torch.Tensor) or TORCH_OPERATION_MODULES.match(call.module) or call.name == "__new__":
        for generator in arrays.unobserved(torch_generators, torch, call):
            _save_generator(journal, generator)
        _write_arguments(journal, call)
    else:
        return bool(QUERY.match(call.name)) or call.name in ("name", "__repr__", "__str__")
    return True


def _take_modes(native: Any) -> tuple[list[Any], list[Any]]:
    """Empties the stacks of function modes and of dispatch modes, and gives what they held, outermost first."""
    function_modes = [native._pop_torch_function_stack() for _ in range(native._len_torch_function_stack())]
    dispatch_modes = [native._pop_torch_dispatch_stack(None) for _ in range(native._len_torch_dispatch_stack())]
    return function_modes[::-1], dispatch_modes[::-1]


def _set_modes(native: Any, function_modes: list[Any], dispatch_modes: list[Any]) -> None:
    _take_modes(native)
    for mode in function_modes:
        native._push_on_torch_function_stack(mode)
    for mode in dispatch_modes:
        native._push_on_torch_dispatch_stack(mode)


def suspend_autograd_effects(journal: Journal) -> None:
    """Keeps a trial's tensors from autocast's cache, and from the program's saved-tensors hooks and dispatch modes,
    which count on meeting the same operations again. PyTorch's own modes, which have a key, stay."""
    graph = sys.modules.get("torch.autograd.graph")
    if not hasattr(graph, "saved_tensors_hooks"):
        return
    torch = sys.modules["torch"]
    function_modes, dispatch_modes = _take_modes(torch._C)
    journal.on_undo(_set_modes, torch._C, function_modes, dispatch_modes)
    _set_modes(torch._C, function_modes, [mode for mode in dispatch_modes if hasattr(mode, "_mode_key")])
    journal.on_undo(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
    torch.set_autocast_cache_enabled(False)
    hooks = torch.autograd.graph.saved_tensors_hooks(id, id)  # No backward pass will ask for what is dropped.
    with contextlib.suppress(RuntimeError):  # Hooks are disabled, so the program has none.
        hooks.__enter__()
        journal.on_undo(hooks.__exit__)


# ---- Paddle ----

PADDLE_COLLECTIVES = re.compile(
    "c_|mp_|p_|partial_(send|recv|allgather)|all_(gather|reduce|to_all)|(barrier|broadcast|reduce|reduce_scatter)_?$"
    "|send_v2|recv_v2|global_|sync_|print|save|run_program"
)
PADDLE_HARMLESS = re.compile(
    r"__\w+__$|numpy|clone|detach$|contiguous|stride|element_size|data_ptr|_copy_to|_getitem_|_inplace_version$|_offset"
    r"|_grad_(ivar|value|name)|_local_value|copy_$|_setitem_dygraph|nnz|indices|broadcast_shape|size_of_dtype|[if]info"
    r"|\w*Place$|Size$|Tensor$|Scalar$|numel|_equals|_type$|\w+_device_id|globals|name$|value$|set_place|_dtype|_place"
)


def _paddle_alias(tensor: Any) -> Any:
    alias = sys.modules["paddle"].Tensor()
    alias.get_tensor()._share_data_nocheck_with(tensor.get_tensor())
    return alias


def _save_paddle_tensor(journal: Journal, tensor: Any) -> Any:
    if not tensor.is_dense() or not tensor._is_initialized():
        journal.refuse("that would write to a tensor whose contents could not be put back")
    alias = _paddle_alias(tensor)
    journal.on_undo(alias.__setitem__, ..., alias.clone())
    return _paddle_alias(tensor)


def paddle_generators(paddle: Any, call: NativeCall) -> dict[str, Any]:
    """By place: the generator of the CPU, and those of the devices that a call names or has tensors on."""
    core = paddle.base.core
    places = [each.place if issubclass(type(each), paddle.Tensor) else each for each in call.arguments]
    generators = {"cpu": core.default_cpu_generator()}
    for given in (*places, paddle.framework._current_expected_place()):
        if not type(given).__name__.endswith("Place"):
            continue
        place = core.Place()
        place.set_place(given)
        if place.is_gpu_place():
            generators[str(place)] = core.default_cuda_generator(place.gpu_device_id())
        elif place.is_xpu_place():
            generators[str(place)] = core.default_xpu_generator(place.xpu_device_id())
        elif place.is_custom_place():
            custom = core.CustomPlace(place.custom_device_type(), place.custom_device_id())
            generators[str(place)] = core.default_custom_device_generator(custom)
    return generators


def _prepare_paddle(journal: Journal, call: NativeCall) -> bool:
    paddle = sys.modules["paddle"]
    if call.name == "_set_has_grad":
        journal.on_undo(call.function, paddle.base.core._has_grad())
    elif call.name == "set_eval_frame":
        call.hold_back()
    elif ".ops" in call.module:
        if PADDLE_COLLECTIVES.match(call.name):
            return False
        for place, generator in paddle_generators(paddle, call).items():
            if journal.is_first("generator", place):
                journal.on_undo(generator.set_state, generator.get_state())
        _write_arguments(journal, call)
    elif call.name in ("copy_", "_setitem_dygraph"):
        call.arguments[0] = writable(journal, call.arguments[0])
    elif call.name in (*WRITING_OPERATORS, "__init__", "set_place"):
        return id(call.arguments[0]) in journal.made and call.name not in WRITING_OPERATORS
    else:
        return bool(PADDLE_HARMLESS.match(call.name) or QUERY.match(call.name))
    return True


SAVERS: dict[str, Callable[[Journal, Any], Any]] = {
    "numpy": _save_ndarray,
    "torch": _save_tensor,
    "paddle": _save_paddle_tensor,
}

# Each prepares a call of one of the package's native functions, or returns False if the call must be refused.
RULES: dict[str, Callable[[Journal, NativeCall], bool]] = {
    "numpy": _prepare_numpy,
    "torch": _prepare_torch,
    "paddle": _prepare_paddle,
}
