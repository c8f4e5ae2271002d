"""Runs a torch workload plain and captured, and compares every bit."""

import random
import warnings
from dataclasses import dataclass

import numpy
import torch

import sotdb
from support.compare import difference

CALLS = 4


@dataclass(frozen=True)
class Result:
    difference: str | None
    first_call: dict  # sotdb.stats() after it
    all_calls: dict

    @property
    def one_graph(self):
        return self.first_call["translations"] == 1 and self.first_call["breaks"] == self.first_call["fallbacks"] == 0


def snapshot(value):
    """Containers and copies of tensors, for a value that may hold caches and other objects."""
    if isinstance(value, torch.Tensor):
        return value.clone()
    if isinstance(value, dict):
        return type(value).__name__, {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value).__name__, [snapshot(item) for item in value]
    if isinstance(value, type) or callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return (type(value).__name__, snapshot(vars(value))) if hasattr(value, "__dict__") else value


def seed(number):
    random.seed(number)
    numpy.random.seed(number)
    torch.default_generator.manual_seed(number)


def calls(build, capture, count):
    """Yield what each call of a newly built workload returns and leaves in its model."""
    seed(0)
    workload = build()
    workload.model.train(workload.training)
    run = capture(workload.run)
    for number in range(count):
        seed(number)
        inputs = workload.inputs()
        with torch.set_grad_enabled(workload.training):
            output = run(workload.model, **inputs)
        gradients = [parameter.grad for parameter in workload.model.parameters()]
        yield snapshot([output, inputs, workload.model.state_dict(), gradients, torch.rand(1)])


def check(build):
    with warnings.catch_warnings(action="ignore"):
        want = list(calls(build, lambda function: function, CALLS))
        sotdb.reset()
        captured = calls(build, sotdb.capture, CALLS)
        got = [next(captured)]
        first_call = sotdb.stats()
        got += captured
    fault = difference(want, got, "calls") or ("an InnerError" if sotdb.stats()["inner_errors"] else None)
    return Result(fault, first_call, sotdb.stats())


def causes(build):
    """The breaks and fallbacks of a first call."""
    reports = []

    def explaining(function):
        return lambda *arguments, **inputs: reports.append(sotdb.explain(function, *arguments, **inputs))

    with warnings.catch_warnings(action="ignore"):
        sotdb.reset()
        next(calls(build, explaining, 1))
    return [cause for cause in reports[0].causes if cause["event"] != "GuardMiss"]
