"""How the debugger reads PyTorch's tensors, and what PyTorch's native functions write."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sotdb._libraries import torch_autograd
from sotdb._libraries.table import Library, unobserved
from sotdb._libraries.writes import QUERY, UPDATES_STATISTICS, writable, write_arguments

if TYPE_CHECKING:
    from sotdb._trial.call import NativeCall
    from sotdb._trial.journal import Journal


OPERATION_MODULES = re.compile(r"torch(\._C\._(nn|linalg|fft|special|sparse|nested)|\._ops\.(aten|prims?))?$")
# Operators from outside ATen, less those that talk to other processes.
CUSTOM_OPERATOR = re.compile(r"torch\._ops\.(?!(aten|prims?)$|.*(c10d|_dtensor|symm_mem|fsdp))")
NEVER = re.compile(
    "_?set_(?!$)|_?(disable|enable|freeze|init|clear|register|share)_|retain_grad|record_stream|backward|from_file"
    "|_cufft_|_fix_weakref|_use_count|_sync"
)
# Values, questions with other names, and guards that last only as long as a `with` statement.
HARMLESS = re.compile(
    "_?Disable|_InferenceMode|_AutoDispatch|[A-Za-z_]*DispatchKeyGuard|DispatchKey|Generator|_log_api|_dispatch_(keys|tls_)"
    "|_functionalization_reapply|_are_functorch|unwrap_if_dead|maybe_get|_add_docstr|_to_dlpack|_cuda_get"
    "|autocast_(in|de)crement_nesting|_top_saved_tensors|_Preserve|_(push_on|pop)_torch_(function|dispatch)_stack"
    "|_dynamo_(save|restore)_local_dispatch_key_set"
)
BACKEND_FLAG = re.compile("(_cuda)?_set_(cudnn|cublas|mkldnn|onednn|nnpack|sdp|fp32_precision|float32_matmul)")
# Without these, autocast has no cache, and a compiled function runs as it was written.
HELD_BACK = (
    *("set_autocast_cache_enabled", "clear_autocast_cache"),
    *("set_eval_frame", "set_eval_frame_isolate_recompiles_id", "set_skip_guard_eval_unsafe"),
    *("set_is_in_mode_without_ignore_compile_internals", "pop_dynamic_layer_stack_and_undo_to_depth"),
    "set_fullgraph_error_on_nested_compile",
)
# setter: getter. Any arguments before the setter's last are the getter's.
SETTINGS = {
    "_set_grad_enabled": "is_grad_enabled",
    "set_autocast_enabled": "is_autocast_enabled",
    "set_autocast_dtype": "get_autocast_dtype",
}


def _torch_elements(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.is_nested or tensor.layout != torch.strided:
        return None
    tensor = tensor.detach()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 2 else tensor


def _as_numpy_bytes(elements: Any) -> Any:
    flat = elements.resolve_conj().resolve_neg().reshape(-1).contiguous().cpu()
    return flat.view(sys.modules["torch"].uint8).numpy() if flat.numel() else None


def _call_unobserved(function: Callable[..., Any], *arguments: Any) -> Any:
    """Makes a call that no `__torch_function__`, and none of the program's modes, hears of."""
    if "torch.autograd" not in sys.modules:  # PyTorch is absent, or only partly imported.
        return function(*arguments)
    native = sys.modules["torch"]._C
    with native.DisableTorchFunction(), contextlib.ExitStack() as stack:
        if native._dispatch_tls_is_dispatch_key_included(native.DispatchKey.PreDispatch):  # An export's own modes.
            stack.enter_context(native._ExcludeDispatchKeyGuard(native.DispatchKeySet(native.DispatchKey.PreDispatch)))
        for _ in range(native._len_torch_dispatch_stack()):
            stack.callback(native._push_on_torch_dispatch_stack, native._pop_torch_dispatch_stack(None))
        return function(*arguments)


def device_generators(torch: Any) -> list[Any]:
    """PyTorch's default generators for the accelerators in use. Asking one that is not would initialise it."""
    devices: list[Any] = [
        vars(torch).get(name) for name in ("cuda", "xpu", "mtia", torch._C._get_privateuse1_backend_name())
    ]
    in_use = [device for device in devices if hasattr(device, "is_initialized") and device.is_initialized()]
    return [generator for device in in_use for generator in getattr(device, "default_generators", ())]


def _save_generator(journal: Journal, generator: Any) -> None:
    journal.save_stream(generator, functools.partial(unobserved, generator.get_state), generator.set_state)


def _restore_tensor(alias: Any, saved: Any) -> None:
    with sys.modules["torch"].inference_mode(alias.is_inference()):
        alias.copy_(saved)


def _save_tensor(journal: Journal, tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        journal.refuse(f"that would write to a {type(tensor).__name__} whose contents could not be put back")
    alias = tensor.data
    if not alias.is_contiguous():
        _restore_tensor(alias, alias.clone())  # Fails now if it would later, as for an expanded tensor.
    read, write = functools.partial(unobserved, alias.clone), functools.partial(unobserved, _restore_tensor, alias)
    journal.save_elements(tensor, read, write)
    return tensor.data


def _writable_tensor(journal: Journal, call: NativeCall, value: Any) -> Any:
    if journal.mirrors_call:
        return unobserved(torch_autograd.writable, journal, call, value, _save_tensor)
    return writable(journal, value)


def torch_generators(torch: Any, call: NativeCall) -> list[Any]:
    """The generators that a call may draw from."""
    operands = [*call.arguments, *call.keywords.values()]
    generators = [torch.default_generator, *(each for each in operands if issubclass(type(each), torch.Generator))]
    generators += device_generators(torch)
    devices = [each.device if issubclass(type(each), torch.Tensor) else each for each in operands]
    if any(type(each) in (str, torch.device) and str(each).partition(":")[0] == "mps" for each in devices):
        generators.append(torch.mps._get_default_mps_generator())
    return generators


def _prepare_custom_operator(journal: Journal, call: NativeCall) -> None:
    """An operator's schemas say what it writes. If it is written in Python, its code is traced as well."""
    torch = sys.modules["torch"]
    packet = getattr(getattr(torch.ops, call.module.rpartition(".")[2]), call.name)
    for overload in packet.overloads():
        for index, formal in enumerate(getattr(packet, overload)._schema.arguments):
            if formal.alias_info is None or not formal.alias_info.is_write:
                continue
            if formal.name in call.keywords:
                call.keywords[formal.name] = _writable_tensor(journal, call, call.keywords[formal.name])
            elif index < len(call.arguments):
                call.arguments[index] = _writable_tensor(journal, call, call.arguments[index])
    for generator in unobserved(torch_generators, torch, call):
        _save_generator(journal, generator)


def _getter_of_flag(torch: Any, call: NativeCall) -> Any:
    """For a call that sets one of the flags of `torch.backends`, the function that reads it; otherwise None."""
    if call.is_method or not call.arguments or not BACKEND_FLAG.match(call.name):
        return None
    name = re.sub(r"sdp_use_(\w+)", r"\1_sdp_enabled", call.name).replace("_set_", "_get_").replace("setter", "getter")
    return getattr(torch._C, name, None)


def _prepare_torch(journal: Journal, call: NativeCall) -> bool:
    torch = sys.modules["torch"]
    receiver = type(call.arguments[0]) if call.is_method and call.arguments else type(None)
    if call.name in SETTINGS and call.arguments:
        keys = call.arguments[:-1]
        journal.on_undo(call.function, *keys, getattr(torch, SETTINGS[call.name])(*keys))
    elif getter := _getter_of_flag(torch, call):
        journal.on_undo(call.function, *call.arguments[:-1], getter(*call.arguments[:-1]))
    elif call.name in HELD_BACK:
        call.hold_back()
    elif call.name == "set_fullgraph_compiled_frame_count":
        call.hold_back(1)  # As if a caller were counting, so that torch does not demand a compiled frame.
    elif journal.mirrors_call and call.name in torch_autograd.PASS_FUNCTIONS:
        torch_autograd.prepare_pass(journal, call, _save_tensor)
    elif journal.mirrors_call and CUSTOM_OPERATOR.match(call.module):
        if call.name:  # What an operator then calls has none.
            _prepare_custom_operator(journal, call)
    elif call.name in ("_stash_obj_in_tls", "run_backward"):
        journal.refuse("that would run a backward pass, which frees the program's graph and calls its hooks")
    elif receiver.__name__ in ("DispatchKey", "DispatchKeySet", "FunctionSchema"):  # Values, which never change.
        return True
    elif issubclass(receiver, torch.Generator):
        _save_generator(journal, call.arguments[0])
    elif HARMLESS.match(type(call.arguments[0]).__name__ if call.name in ("__enter__", "__exit__") else call.name):
        return True
    elif NEVER.match(call.name) or issubclass(receiver, torch._C.StorageBase):
        return call.name in ("nbytes", "data_ptr", "element_size", "size")
    elif issubclass(receiver, torch.Tensor) or OPERATION_MODULES.match(call.module) or call.name == "__new__":
        for generator in unobserved(torch_generators, torch, call):
            _save_generator(journal, generator)
        write_arguments(journal, call, _writable_tensor)
        is_saved = not torch._C._has_mps  # Every other default generator is saved when a trial begins.
        call.only_reads = is_saved and not call.name.endswith("_") and not UPDATES_STATISTICS.search(call.name)
    else:
        call.only_reads = bool(QUERY.match(call.name))
        return call.only_reads or call.name in ("name", "__repr__", "__str__")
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
    # Native code changes these too, as in a backward pass, so undoing only what Python code has set is not enough.
    journal.on_undo(unobserved, torch._C._set_grad_enabled, torch.is_grad_enabled())
    for device in ("cpu", "cuda"):
        journal.on_undo(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
    journal.first_node = torch._C._autograd._get_sequence_nr()
    for generator in (torch.default_generator, *device_generators(torch)) if journal.mirrors_call else ():
        _save_generator(journal, generator)
    if journal.mirrors_call and not torch_autograd.has_saved_tensors_hooks():
        return
    hooks = torch.autograd.graph.saved_tensors_hooks(id, id)  # No backward pass will ask for what is dropped.
    with contextlib.suppress(RuntimeError):  # Hooks are disabled, so the program has none.
        hooks.__enter__()
        journal.on_undo(hooks.__exit__)


LIBRARY = Library(
    name="torch",
    classes=("Tensor",),
    copy=lambda tensor: tensor.detach().clone().requires_grad_(tensor.requires_grad),
    elements=_torch_elements,
    random_state=("torch", "get_rng_state", "set_rng_state"),
    save_array=_save_tensor,
    prepare_call=_prepare_torch,
    restorable_attributes=("data", "grad", "requires_grad"),
    begin_trial=suspend_autograd_effects,
    as_numpy_bytes=_as_numpy_bytes,
    device_generators=device_generators,
    call_unobserved=_call_unobserved,
)
