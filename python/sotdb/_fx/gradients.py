"""Puts a compiled run into the program's autograd graph.

A compiled backward graph serves one pass, with no derivative of its own, and gives zeros where there is no gradient.
So it is kept behind nodes of ours. For any other use, those do the run's operations again: they are pure.

One node for the whole run would lead from every output to every input, and autograd would call hooks, and free saved
tensors, that a pass does not reach in plain Python. So each output has a node, which only puts its gradient aside. It
leads to a node for each group of inputs that it depends on, and the first of those to run does the work for all.
"""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._functorch.config
from torch.autograd.graph import get_gradient_edge

Tensors = Sequence[torch.Tensor]
Gradients = dict[int, torch.Tensor]


@dataclasses.dataclass
class Differentiable:
    compiled: Callable[..., Any]
    reference: Callable[..., Any]
    sources: list[int]  # For each output, a bit for each input that its gradient can reach.
    autocasts: dict[str, torch.dtype]

    @functools.cached_property
    def groups(self) -> list[list[int]]:
        """The inputs that a gradient can reach, by the outputs from which it does."""
        groups = collections.defaultdict(list)
        for index in range(max(self.sources).bit_length()):
            groups[tuple(mask >> index & 1 for mask in self.sources)].append(index)
        return [group for reaching, group in groups.items() if any(reaching)]

    def __call__(self, *inputs: torch.Tensor) -> Any:
        leaves = [each.detach().requires_grad_() if each.requires_grad else each for each in inputs]
        inner = self.compiled(*leaves)[: len(self.sources)]
        roots = [get_gradient_edge(each) if mask else None for each, mask in zip(inner, self.sources)]
        call = _Call(self, inputs, _versions(inputs), leaves, roots)
        links = {group[0]: CompiledInputs.apply(call, group, *(inputs[i] for i in group)) for group in self.groups}
        return tuple(
            CompiledOutput.apply(call, index, [each], *(link for first, link in links.items() if mask >> first & 1))
            for index, (each, mask) in enumerate(zip(inner, self.sources))
        )


def _versions(tensors: Tensors) -> list[int]:
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


@dataclasses.dataclass
class _Pass:
    """One backward pass through one call."""

    given: Gradients = dataclasses.field(default_factory=dict)  # By output; not yet carried to the inputs.
    found: Gradients = dataclasses.field(default_factory=dict)  # By input; not yet handed on.


@dataclasses.dataclass
class _Call:
    run: Differentiable
    inputs: Tensors
    versions: list[int]
    leaves: Tensors
    roots: Sequence[Any]
    spent: set[int] = dataclasses.field(default_factory=set)  # The outputs that a pass has used up.
    passes: dict[int, _Pass] = dataclasses.field(default_factory=dict)

    def current_pass(self) -> _Pass:
        number = torch._C._current_graph_task_id()
        if number not in self.passes:
            self.passes[number] = _Pass()
            torch.autograd.Variable._execution_engine.queue_callback(lambda: self.passes.pop(number))
        return self.passes[number]

    def recompute(self) -> tuple[Any, Any]:
        """Does the run's operations again, and gives their inputs and outputs.

        Each input gets an alias, so that one which was made from another does not pass its gradient on twice.
        """
        if _versions(self.inputs) != self.versions:
            raise RuntimeError("a tensor that this backward pass needs has been modified by an inplace operation")
        with torch.enable_grad(), contextlib.ExitStack() as stack:
            for device, dtype in self.run.autocasts.items():
                stack.enter_context(torch.autocast(device, dtype))
            aliases = [each.view_as(each) if each.requires_grad else each for each in self.inputs]
            return aliases, self.run.reference(*aliases)

    def differentiate(self, given: Gradients) -> Gradients:
        if not self.spent.isdisjoint(given):
            raise RuntimeError("Trying to backward through the graph a second time; specify retain_graph=True")
        reached = 0
        for index in given:
            reached |= self.run.sources[index]
        wanted = [index for index in range(len(self.versions)) if reached >> index & 1]
        is_higher_order, keeps = torch.is_grad_enabled(), torch._C._autograd._get_current_graph_task_keep_graph()
        leaves, roots = self.recompute() if is_higher_order or self.spent else (self.leaves, self.roots)
        with torch._functorch.config.patch(donated_buffer=False) if keeps else contextlib.nullcontext():
            found = torch.autograd.grad(
                [roots[index] for index in given],
                [leaves[index] for index in wanted],
                list(given.values()),
                retain_graph=keeps,
                create_graph=is_higher_order,
                allow_unused=True,
            )
        if not keeps:
            self.spent.update(given)
            self.leaves = self.roots = ()
            self.inputs = self.inputs if len(self.spent) < sum(map(bool, self.run.sources)) else ()
        return {index: gradient for index, gradient in zip(wanted, found) if gradient is not None}


class CompiledOutput(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: _Call, index: int, boxed: Tensors, *links: torch.Tensor) -> Any:
        ctx.call, ctx.index = call, index
        ctx.set_materialize_grads(False)
        return boxed[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor | None) -> Any:
        if gradient is not None:
            ctx.call.current_pass().given[ctx.index] = gradient
        return (None,) * len(ctx.needs_input_grad)


class CompiledInputs(torch.autograd.Function):  # type: ignore[misc]
    """The node of a group of inputs. Autograd runs it after the newer nodes of the outputs.

    Its result is an empty tensor, which only links nodes.
    """

    @staticmethod
    def forward(ctx: Any, call: _Call, group: list[int], *inputs: torch.Tensor) -> Any:
        ctx.call, ctx.group = call, group
        ctx.set_materialize_grads(False)
        return torch.empty(0, device=inputs[0].device)

    @staticmethod
    def backward(ctx: Any, _: None) -> Any:
        current = ctx.call.current_pass()
        given, current.given = current.given, {}
        for index, gradient in ctx.call.differentiate(given).items() if given else ():
            current.found[index] = current.found[index] + gradient if index in current.found else gradient
        return None, None, *(current.found.pop(index, None) for index in ctx.group)
