"""Each way in which a compile can go wrong. The program handles them all."""

import torch
from torch._dynamo.comptime import comptime


def keep_positive(x):
    if x.min() < 0:
        return x.abs()
    return x


def strict(x):
    return keep_positive(x - 1).mean()


def no_erf(module, inputs):
    raise NotImplementedError("no lowering for erf")


def activate(x):
    return x * torch.erf(x)


def project(x):
    return x @ torch.ones(5, 5)


def mismatched(x):
    return project(x + 1)


def idle(x):
    return x


def moody(x):
    return x + 1


def sabotaged(x):
    comptime(lambda context: 1 / 0)
    return x + 1


def attempt(function, **options):
    try:
        torch.compile(function, **{"backend": "eager", **options})(torch.ones(3))
    except Exception as error:
        print("caught", type(error).__name__)


attempt(strict, fullgraph=True)
attempt(activate, backend=no_erf)
attempt(mismatched)
attempt(sabotaged)
attempt(idle)
attempt(moody)
with torch.no_grad():
    attempt(moody)
