"""How the debugger reads Paddle's tensors, and what Paddle's native functions write."""

from __future__ import annotations

import functools
import re
import sys
from typing import TYPE_CHECKING, Any

from sotdb._libraries.table import Library
from sotdb._libraries.writes import QUERY, UPDATES_STATISTICS, WRITING_OPERATORS, writable, write_arguments

if TYPE_CHECKING:
    from sotdb._trial.call import NativeCall
    from sotdb._trial.journal import Journal


COLLECTIVES = re.compile(
    "c_|mp_|p_|partial_(send|recv|allgather)|all_(gather|reduce|to_all)|(barrier|broadcast|reduce|reduce_scatter)_?$"
    "|send_v2|recv_v2|global_|sync_|print|save|run_program"
)
HARMLESS = re.compile(
    r"__\w+__$|numpy|clone|detach$|contiguous|stride|element_size|data_ptr|_copy_to|_getitem_|_inplace_version$|_offset"
    r"|_grad_(ivar|value|name)|_local_value|copy_$|_setitem_dygraph|nnz|indices|broadcast_shape|size_of_dtype|[if]info"
    r"|\w*Place$|Size$|Tensor$|Scalar$|numel|_equals|_type$|\w+_device_id|globals|name$|value$|set_place|_dtype|_place"
)


def _paddle_copy(tensor: Any) -> Any:
    copied = tensor.detach().clone().detach()
    copied.stop_gradient = tensor.stop_gradient
    return copied


def _paddle_elements(tensor: Any) -> Any:
    narrow = tensor.dtype == sys.modules["paddle"].bfloat16
    return (tensor.detach().astype("float32") if narrow else tensor).numpy()


def _paddle_alias(tensor: Any) -> Any:
    alias = sys.modules["paddle"].Tensor()
    alias.get_tensor()._share_data_nocheck_with(tensor.get_tensor())
    return alias


def _save_paddle_tensor(journal: Journal, tensor: Any) -> Any:
    if not tensor.is_dense() or not tensor._is_initialized():
        journal.refuse("that would write to a tensor whose contents could not be put back")
    alias = _paddle_alias(tensor)
    journal.save_elements(tensor, alias.clone, functools.partial(alias.__setitem__, ...))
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


def _writable_tensor(journal: Journal, call: NativeCall, value: Any) -> Any:
    paddle = sys.modules["paddle"]
    if UPDATES_STATISTICS.search(call.name) and not getattr(value, "stop_gradient", True):
        return value  # A scale or a bias, which is only read.
    operands = [each for each in call.arguments if issubclass(type(each), paddle.Tensor)]
    if paddle.is_grad_enabled() and not UPDATES_STATISTICS.search(call.name):
        journal.has_cut_history |= not all(each.stop_gradient for each in operands)
    return writable(journal, value)


def _prepare_paddle(journal: Journal, call: NativeCall) -> bool:
    paddle = sys.modules["paddle"]
    if call.name == "_set_has_grad":
        journal.on_undo(call.function, paddle.base.core._has_grad())
    elif call.name == "set_eval_frame":
        call.hold_back()
    elif ".ops" in call.module:
        if COLLECTIVES.match(call.name):
            return False
        for place, generator in paddle_generators(paddle, call).items():
            if journal.is_first("generator", place):
                journal.save_stream(generator, generator.get_state, generator.set_state)
        write_arguments(journal, call, _writable_tensor)
    elif call.name in ("copy_", "_setitem_dygraph", "_inplace_assign"):
        call.arguments[0] = _writable_tensor(journal, call, call.arguments[0])
    elif call.name in (*WRITING_OPERATORS, "__init__", "set_place"):
        return id(call.arguments[0]) in journal.made and call.name not in WRITING_OPERATORS
    else:
        return bool(HARMLESS.match(call.name) or QUERY.match(call.name))
    return True


LIBRARY = Library(
    name="paddle",
    classes=("Tensor",),
    copy=_paddle_copy,
    elements=_paddle_elements,
    random_state=("paddle", "get_rng_state", "set_rng_state"),
    save_array=_save_paddle_tensor,
    prepare_call=_prepare_paddle,
    restorable_attributes=("stop_gradient",),
)
