"""Puts a compiled run into the program's autograd graph.

A compiled backward graph serves one pass, with no derivative of its own, and gives zeros where there is no gradient.
So it is kept behind a node of ours. For any other use, that node does the run's operations again: they are pure.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._functorch.config
from torch.autograd.graph import get_gradient_edge


@dataclasses.dataclass
class Differentiable:
    compiled: Callable[..., Any]
    reference: Callable[..., Any]
    sources: list[int]  # For each output, a bit for each input that its gradient can reach.
    autocasts: dict[str, torch.dtype]

    def __call__(self, *inputs: torch.Tensor) -> Any:
        return CompiledRun.apply(self, *inputs)


def _versions(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


def _recompute(ctx: Any) -> tuple[Any, Any]:
    """Each input gets an alias, so that one which was made from another does not pass its gradient on twice."""
    if _versions(ctx.inputs) != ctx.versions:
        raise RuntimeError("a tensor that this backward pass needs has been modified by an inplace operation")
    with torch.enable_grad(), contextlib.ExitStack() as stack:
        for device, dtype in ctx.run.autocasts.items():
            stack.enter_context(torch.autocast(device, dtype))
        aliases = [each.view_as(each) if each.requires_grad else each for each in ctx.inputs]
        return aliases, ctx.run.reference(*aliases)


class CompiledRun(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, run: Differentiable, *inputs: torch.Tensor) -> Any:
        ctx.leaves = [each.detach().requires_grad_() if each.requires_grad else each for each in inputs]
        with torch.enable_grad():
            inner = run.compiled(*ctx.leaves)[: len(run.sources)]
            ctx.roots = [get_gradient_edge(each) if mask else None for each, mask in zip(inner, run.sources)]
        ctx.run, ctx.inputs, ctx.versions, ctx.spent = run, inputs, _versions(inputs), set()
        outputs = tuple(each.detach() for each in inner)
        ctx.mark_non_differentiable(*(each for each, mask in zip(outputs, run.sources) if not mask))
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> Any:
        given = [index for index, gradient in enumerate(gradients) if gradient is not None]
        reached = 0
        for index in given:
            reached |= ctx.run.sources[index]
        wanted = [index for index in range(len(ctx.versions)) if reached >> index & 1]
        if not wanted:
            return (None,) * (1 + len(ctx.versions))
        if not ctx.spent.isdisjoint(given):
            raise RuntimeError("Trying to backward through the graph a second time; specify retain_graph=True")
        is_higher_order, keeps = torch.is_grad_enabled(), torch._C._autograd._get_current_graph_task_keep_graph()
        leaves, roots = _recompute(ctx) if is_higher_order or ctx.spent else (ctx.leaves, ctx.roots)
        with torch._functorch.config.patch(donated_buffer=False) if keeps else contextlib.nullcontext():
            found = torch.autograd.grad(
                [roots[index] for index in given],
                [leaves[index] for index in wanted],
                [gradients[index] for index in given],
                retain_graph=keeps,
                create_graph=is_higher_order,
                allow_unused=True,
            )
        if not keeps:
            ctx.spent.update(given)
            ctx.leaves = ctx.roots = None
            ctx.inputs = ctx.inputs if len(ctx.spent) < sum(map(bool, ctx.run.sources)) else None
        by_input = dict(zip(wanted, found))
        return None, *map(by_input.get, range(len(ctx.versions)))
