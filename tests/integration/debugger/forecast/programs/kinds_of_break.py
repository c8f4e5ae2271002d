"""One function for each kind of break, and for its near misses. Run it without --native to check the comments.

A line's comment has the reason that Dynamo gives there, and then what becomes of the frame; or says that it is hidden.
"""

import contextlib
import copy
import decimal
import io
import logging
import os
import random
import re
import threading
import time
import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

log, lock, stream = logging.getLogger("model"), threading.Lock(), io.StringIO()
linear, lstm, generator = nn.Linear(4, 4), nn.LSTM(4, 4), torch.Generator()
optimizer = torch.optim.SGD(linear.parameters(), lr=0.0)
array, numpy_int, items = np.arange(4), np.int64(3), [1, 2, 3, 4]
started = (number for number in items)
generated_manager = contextlib.contextmanager(lambda: (yield))
disabled = torch.compiler.disable(lambda x: x + 1)
allowed = torch.compiler.allow_in_graph(lambda x: x + 0 * time.time())
constant = torch.compiler.assume_constant_result(lambda x: bool(x.sum() > 0))


class Manager:
    def __enter__(self):
        return self

    def __exit__(self, *error):
        return False


@torch.library.custom_op("kinds::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * x.sum().item()


twice.register_fake(torch.empty_like)


def case(function):
    torch.compile(function, backend="eager")(torch.ones(4, 4), torch.tensor([0, 1, 1, 3]), torch.tensor(2))


@case
def _(x, i, n):
    x = x + 1
    _ = x.sum().item()  # array_data_read
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = i.tolist()  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.tolist()  # tensor_tolist_with_non_integer_tensor
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = int(n)  # array_data_read
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = n and x  # data_dependent_branch
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.numpy()
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.equal(x, x)  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = 1 in i  # array_data_read frame_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = items[n]  # array_data_read
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x[n]
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x[:n]  # array_data_read frame_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x[i]
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x[i > 0]  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    x[i > 0] = 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = range(n)  # failed_to_trace_builtin_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    for k in i:
        x = x + x[k]  # data_dependent_operator frame_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.zeros(n)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.nonzero()  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.where(x > 0)  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.where(x > 0, x, n)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.masked_select(x > 0)  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.unique(i)  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.repeat_interleave(2, 0)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.repeat_interleave(i, 0)  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = F.one_hot(i)  # attempted_to_use_torch_nn_functional_one_hot_with_data_dependent_output_shape
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = F.one_hot(i, 4)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.cov(x)  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = F.ctc_loss(x[:, None].log_softmax(-1), i[None, 1:3], n[None], n[None])  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = lstm(x)  # attempted_to_wrap_rnn_gru_or_lstm frame_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = any(i)  # data_dependent_branch
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = sorted([n, n + 1])  # sort_with_non_constant_keys
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = str(x)  # failed_to_trace_builtin_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    assert n > 0
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    assert (x > 0).all(), f"bad {x.shape}"  # data_dependent_branch
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    if n > 0:  # data_dependent_branch
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.zeros(torch.tensor(3))
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    if random.random() < 2:  # attempted_to_call_function_marked_as_skipped
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = random.randint(0, 3)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    if random.uniform(0, 1) < 2:  # data_dependent_branch
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = np.random.rand()  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = np.random.permutation(4)  # attempted_to_trace_numpy_function_unsupported_by_py_torch
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    x = x / np.sqrt(4)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x.view(np.prod(x.shape))  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    if numpy_int > 1:  # data_dependent_branch
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = array[array > 1]  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    print("a", file=stream)  # failed_to_trace_builtin_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    log.info("a")  # logging_logger_method_not_supported_for_non_export_cases
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    warnings.warn("a", stacklevel=1)  # attempted_to_call_function_marked_as_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with warnings.catch_warnings():
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = time.time()  # attempted_to_call_function_marked_as_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with lock:  # unsupported_context_manager frame_skipped
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = copy.deepcopy(x)  # attempted_to_copy_deepcopy_a_tensor
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = copy.deepcopy(items)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = os.environ.get("A")
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    stream.write("a")  # unsupported_method_call
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = re.match("a", "a")
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = decimal.Decimal(1)  # unsupported_function_call
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = next(started)  # missing_tp_iternext
    return x * 2


@case
def _(x, i, n):
    x = x + 1

    class Local:  # invalid_call_to_build_class
        pass

    return x * 2


@case
def _(x, i, n):
    x = x + 1
    x.requires_grad = True  # setattr_on_tensor_requires_grad
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    linear(x).sum().backward()  # unsupported_tensor_backward_call
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    optimizer.zero_grad()  # attempted_to_inline_function_marked_as_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = nn.Parameter(x)  # attempted_to_use_torch_nn_parameter_constructor_with_dynamo
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = nn.ReLU()(x)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    torch.manual_seed(0)  # attempted_to_call_function_marked_as_skipped
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.rand(2, generator=generator)  # failed_to_convert_args_kwargs_to_proxy
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.distributions.Normal(x, 1).sample()
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = checkpoint(linear, linear(x), use_reentrant=True)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = disabled(x)  # skip_calling_torch_compiler_disable_d_function
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = allowed(x)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    if constant(x):
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = twice(x)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.ops.aten.nonzero(x)  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    torch._dynamo.graph_break()  # call_to_torch_dynamo_graph_break
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with torch.no_grad():
        _ = n.item()  # array_data_read
        _ = n.tolist()
    _ = x.nonzero()  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with generated_manager():
        _ = n.item()  # array_data_read frame_skipped
    _ = x.nonzero()  # hidden
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with Manager():
        _ = n.item()  # array_data_read frame_skipped
    _ = x.nonzero()  # hidden
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with contextlib.nullcontext():
        _ = n.item()  # array_data_read
    _ = x.nonzero()  # dynamic_shape_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with torch.backends.cudnn.flags(enabled=False):  # torch_op_returned_non_tensor frame_skipped
        x = x + 1
    _ = x.nonzero()  # hidden
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    try:
        _ = n.item()  # array_data_read frame_skipped
    finally:
        x = x + 1
    _ = x.nonzero()  # hidden
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    for _ in range(2):
        if n > 0:  # data_dependent_branch frame_skipped
            break
    _ = x.nonzero()  # hidden
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    n = i.max() - 1
    _ = x[n]  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    n = i.max() - 1
    _ = x[:n]  # array_data_read frame_abandoned
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    n = i.max() - 1
    _ = torch.zeros(n)  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    n = i.max() - 1
    _ = x.view(n, -1)  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    n = i.max() - 1
    _ = x.masked_fill(x > 0, n)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    n = i.max() - 1
    _ = torch.tensor([n, n])
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x[i[1]]  # data_dependent_operator
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = torch.zeros(torch.tensor(3) + 1)
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    _ = x[torch.tensor(1)]
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with torch.inference_mode():
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        x = x + 1
    return x * 2


@case
def _(x, i, n):
    x = x + 1
    with torch.profiler.record_function("a"):
        _ = n.item()  # array_data_read
    _ = x.nonzero()  # dynamic_shape_operator
    return x * 2
