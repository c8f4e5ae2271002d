"""Cuts a run where autograd must be able to see into it.

Compiled code is one node for autograd. If the program gets both a tensor and something made from it, then a hook on
the first, its `retain_grad()` or `autograd.grad` with respect to it would miss the path between the two. So such a
tensor ends its stage, and is an input of the stages that read it.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sotdb._fx.tracing import Function, Operation, storage_of, tensors_in

Tensors = Sequence[torch.Tensor]


@dataclasses.dataclass
class Stage:
    """A part of a run that is compiled as one. Its tensors are the run's fake ones."""

    operations: list[Operation] = dataclasses.field(default_factory=list)
    writes_to_an_input: bool = False
    inputs: list[torch.Tensor] = dataclasses.field(default_factory=list)
    outputs: list[torch.Tensor] = dataclasses.field(default_factory=list)
    last_read: list[int] = dataclasses.field(default_factory=list)  # The ids of the inputs that nothing needs later.

    @property
    def is_worth_compiling(self) -> bool:
        return not self.writes_to_an_input and bool(self.outputs) and any(each.computes for each in self.operations)


def _made_by(operation: Operation) -> list[torch.Tensor]:
    operands = set(map(id, operation.operands))
    return [fake for fake in tensors_in(operation.result) if id(fake) not in operands]


def _cut(operations: Sequence[Operation], outputs: Tensors) -> list[Stage]:
    visible = {id(fake) for fake in outputs if fake.requires_grad}
    stages = [Stage()]
    exposed: set[int] = set()  # The visible tensors that the last stage makes.
    own: set[int] = set()  # The storages that the last stage allocates.
    for each in operations:
        derives = bool(each.written) or any(fake.requires_grad for fake in _made_by(each))
        read = {id(fake) for fake in each.operands if storage_of(fake) not in each.written}
        if stages[-1].writes_to_an_input or not each.written <= own or (derives and not exposed.isdisjoint(read)):
            stages.append(Stage(writes_to_an_input=bool(each.written)))
            exposed, own = set(), set()
        stages[-1].operations.append(each)
        exposed.update(visible.intersection(map(id, _made_by(each))))
        own.update(set(map(storage_of, _made_by(each))).difference(map(storage_of, each.operands)))
    return stages


def split(operations: Sequence[Operation], outputs: Tensors) -> list[Stage]:
    stages = _cut(operations, outputs)
    needed = set(map(id, outputs))
    for stage in reversed(stages):
        made = {id(fake): fake for each in stage.operations for fake in _made_by(each)}
        read = {id(fake): fake for each in stage.operations for fake in each.operands if id(fake) not in made}
        stage.inputs = list(read.values())
        stage.outputs = [fake for key, fake in made.items() if key in needed]
        stage.last_read = [key for key in read if key not in needed]
        needed.update(read)
    return stages


def chained(
    inputs: Tensors, stages: list[Stage], outputs: Tensors, compile_stage: Callable[[Stage, Tensors], Function]
) -> Function:
    """Code for the whole run. Each stage is compiled when it is first reached, since only then are its inputs known."""
    compiled: dict[int, Function] = {}

    def run(*given: torch.Tensor) -> Any:
        values = dict(zip(map(id, inputs), given))
        for index, stage in enumerate(stages):
            arguments = [values[id(fake)] for fake in stage.inputs]
            if index not in compiled:
                compiled[index] = compile_stage(stage, arguments)
            values.update(zip(map(id, stage.outputs), compiled[index](*arguments)))
            for key in stage.last_read:
                del values[key]
        return tuple(values[id(fake)] for fake in outputs)

    return run
