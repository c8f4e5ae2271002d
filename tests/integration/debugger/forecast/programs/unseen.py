"""Two functions that Dynamo traces and the executor runs natively, each with a break."""

import functools

import torch


class Rescale(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(context, x):
        return x / x.max().item()


@functools.cache
def announce(text):
    print(text)


@torch.compile(backend="eager")
def step(x):
    announce("started")
    return Rescale.apply(x + 1)


for _ in range(2):
    step(torch.ones(2))
