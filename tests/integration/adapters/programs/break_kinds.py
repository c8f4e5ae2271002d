"""Each way in which Dynamo meets a break, one call deep. With the argument `nested`, it resumes inside the callee."""

import sys

import torch

torch._dynamo.config.nested_graph_breaks = sys.argv[1:] == ["nested"]


class Guarded:
    def __enter__(self):
        return self

    def __exit__(self, *failure):
        return False


def branch(x):
    if x.sum() > 0:  # cause: data_dependent_branch
        x = x + 1
    return x * 2


def call(x):
    x = x + 1
    print(end="")  # cause: failed_to_trace_builtin_operator
    return x * 3


def loop(x):
    for _ in range(2):
        x = x + 1
        torch._dynamo.graph_break()  # cause: call_to_torch_dynamo_graph_break, frame_skipped
    return x


def branch_in_loop(x):
    for _ in range(2):
        x = x + 1
        if x.sum() > 0:  # cause: data_dependent_branch, frame_skipped
            x = x * 2
    return x


def managed(x):
    with Guarded():
        print(end="")  # cause: failed_to_trace_builtin_operator, frame_skipped
    return x + 1


def handled(x):
    x = x.sin().cos()
    try:
        print(end="")  # cause: failed_to_trace_builtin_operator, frame_abandoned
    finally:
        x = x + 1
    return x


def assignment(x):
    x = x + 1
    x.requires_grad = True  # cause: setattr_on_tensor_requires_grad
    return x * 2


def caller(callee, x):
    y = callee(x + 1)
    return y - 1


for each in (branch, call, loop, branch_in_loop, managed, handled, assignment):
    torch._dynamo.reset()
    print(torch.compile(caller, backend="eager")(each, torch.ones(2)).tolist())
