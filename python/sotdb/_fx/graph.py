"""One run as a torch.fx graph."""

import collections
import functools
import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.node import map_aggregate

from sotdb._debugger import closeness
from sotdb._fx import checking
from sotdb._fx.compiling import compile_graph, compiling
from sotdb._fx.gradients import Differentiable
from sotdb._fx.stages import Stage, chained, split
from sotdb._fx.tracing import Function, Operation, storage_of, tensors_in, trace

Tensors = Sequence[torch.Tensor]


def is_transformed() -> bool:
    """Under a mode, vmap, forward gradients or checkpointing, it matters which operations run."""
    return bool(
        torch._C._len_torch_function_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
    )


def _autocasts(devices: set[str]) -> dict[str, torch.dtype]:
    return {each: torch.get_autocast_dtype(each) for each in devices if torch.is_autocast_enabled(each)}


def _module(inputs: Tensors, operations: Sequence[Operation], outputs: Tensors) -> torch.fx.GraphModule:
    """The operations as a module. What nothing reads is returned after `outputs`, or an error in making it would be
    lost.
    """
    graph = torch.fx.Graph()
    nodes = {id(fake): graph.placeholder(f"input_{index}") for index, fake in enumerate(inputs)}
    read: set[torch.fx.Node] = set()
    computed = []

    def nodes_for(value: Any) -> Any:
        return map_aggregate(value, lambda leaf: nodes[id(leaf)] if isinstance(leaf, torch.Tensor) else leaf)

    def bind(value: Any, node: torch.fx.Node) -> None:
        if isinstance(value, torch.Tensor):
            nodes[id(value)] = node
        elif value is not None:
            for index, item in enumerate(value):
                bind(item, graph.call_function(operator.getitem, (node, index)))

    for each in operations:
        kind = "call_method" if isinstance(each.target, str) else "call_function"
        node = graph.create_node(kind, each.target, nodes_for(each.args), nodes_for(each.kwargs))
        node.stack_trace = '  File "{file}", line {line}, in {function}\n'.format_map(each.place)
        read.update(() if re.search("^new_|_like$", each.name) else node.all_input_nodes)
        bind(each.result, node)
        computed.append(nodes_for(tensors_in(each.result)) if each.computes else [])
    read.update(returned := nodes_for(list(outputs)))
    unread = [graph.call_method("detach", (made[0],)) for made in computed if made and read.isdisjoint(made)]
    graph.output((*returned, *unread))
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def _vetted(compiled: Function, module: torch.fx.GraphModule, outputs: Tensors) -> Function:
    """Wraps compiled code to check its first results, so that tensors of the wrong kind never reach the program."""
    count, kinds = len(module.graph.output_node().args[0]), [(fake.dtype, fake.shape) for fake in outputs]

    def call(*inputs: torch.Tensor) -> Any:
        results = compiled(*inputs)
        if kinds:
            checking.require_count(results, count)
            for index, (result, kind) in enumerate(zip(results, kinds)):
                if difference := closeness.wrong_kind(result, *kind):
                    raise TypeError(f"output {index} {difference}")
            kinds.clear()
        return results

    return call


class Graph:
    """The operations of one run. It holds only fake tensors."""

    def __init__(self) -> None:
        self.mode = FakeTensorMode(allow_fallback_kernels=False)
        self.inputs: list[torch.Tensor] = []
        self.input_storages: set[int] = set()
        self.originals: set[int] = set()
        self.operations: list[Operation] = []
        self.outputs: list[torch.Tensor] = []
        self.reference: Function | None = None

    # ---- Tracing ----

    def input(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """A fake tensor for an input, or None if a run cannot take that tensor."""
        is_special = tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor.is_meta
        if is_special or tensor.is_conj() or tensor.is_neg() or id(tensor) in self.originals:
            return None
        with self.mode:
            fake = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
        self.originals.add(id(tensor))
        self.input_storages.add(storage_of(fake))
        self.inputs.append(fake.requires_grad_(tensor.requires_grad))
        return fake

    def has(self, value: object) -> bool:
        return getattr(value, "fake_mode", None) is self.mode

    def is_idle(self, function: Function, arguments: list[Any], keywords: tuple[str, ...], place: Any) -> bool:
        return function is torch._C._set_grad_enabled and arguments == [torch.is_grad_enabled()]

    def operation(self, function: Any, arguments: list[Any], keywords: tuple[str, ...], place: dict[str, Any]) -> Any:
        """The operation's fake result, or NotImplemented if a run cannot have the operation."""
        with compiling:
            traced = trace(self.mode, self.input_storages, function, arguments, keywords, place)
        self.operations += [traced] if traced else []
        return traced.result if traced else NotImplemented

    def close(self, count: int, inputs: Tensors, outputs: list[torch.Tensor]) -> Function:
        """Keeps the first operations and inputs, and gives the guard on those."""
        del self.operations[count:], self.inputs[len(inputs) :]
        self.outputs = outputs
        guards: Any = torch._C._dynamo.guards
        settings = guards.GlobalStateGuard().check
        tensors = guards.TensorGuards(*inputs, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        devices = {tensor.device.type for tensor in (*inputs, *outputs)}
        casts = _autocasts(devices)
        return lambda *given: not is_transformed() and settings() and tensors(*given) and _autocasts(devices) == casts

    # ---- Compiling ----

    def compile(self, backend: str | Function, inputs: Tensors, is_checked: bool) -> Function:
        if is_checked:
            return compile_graph(backend, _module(self.inputs, self.operations, self.outputs), checking.copies(inputs))
        stages = split(self.operations, self.outputs) if torch.is_grad_enabled() else []
        if len(stages) > 1:
            return chained(self.inputs, stages, self.outputs, functools.partial(_compile_stage, backend))
        return self.compile_whole(backend, inputs)

    def compile_whole(self, backend: str | Function, inputs: Tensors) -> Function:
        outputs, views = self.without_aliases()
        module = _module(self.inputs, self.operations, outputs)
        has_gradient = torch.is_grad_enabled() and any(fake.requires_grad for fake in outputs)
        examples = [each.detach().requires_grad_() if has_gradient and each.requires_grad else each for each in inputs]
        run = _vetted(compile_graph(backend, module, examples), module, outputs)
        if has_gradient:
            autocasts = _autocasts({fake.device.type for fake in (*self.inputs, *outputs)})
            reference = _module(self.inputs, self.operations, outputs).forward
            run = Differentiable(run, reference, self.sources_of(outputs), autocasts)
        if not views:
            return run
        make_views, count = _module([*self.inputs, *outputs], views, self.outputs).forward, len(outputs)
        return lambda *given: make_views(*given, *run(*given)[:count])

    def without_aliases(self) -> tuple[list[torch.Tensor], list[Operation]]:
        """Outputs that share memory are made by the real view operations. Gives their bases, and those operations."""
        sharers = collections.Counter(map(storage_of, (*self.inputs, *self.outputs)))
        outputs = [fake for fake in self.outputs if sharers[storage_of(fake)] == 1]
        wanted = {id(fake) for fake in self.outputs if sharers[storage_of(fake)] > 1}
        views: list[Operation] = []
        for each in reversed(self.operations):
            operands = each.operands
            made = [fake for fake in tensors_in(each.result) if id(fake) in wanted.difference(map(id, operands))]
            if made and not each.computes:
                views.insert(0, each)
                wanted.update(map(id, operands))
            else:
                outputs += made
        return outputs, views

    def sources_of(self, outputs: Tensors) -> list[int]:
        """For each output, a bit for each input that its gradient can reach, by the fake tensors' autograd graph."""
        bits = {id(fake): 1 << index for index, fake in enumerate(self.inputs)}
        masks: dict[Any, int] = {None: 0}
        pending = [fake.grad_fn for fake in outputs if fake.grad_fn is not None]
        while pending:
            earlier = [node for node, _ in pending[-1].next_functions]
            if unknown := [node for node in earlier if node not in masks]:
                pending += unknown
            else:
                own = bits.get(id(getattr(pending[-1], "variable", None)), 0)
                masks[pending.pop()] = functools.reduce(operator.or_, map(masks.__getitem__, earlier), own)
        return [masks[fake.grad_fn] for fake in outputs]

    # ---- Checking ----

    def compare(self, compiled: Function, inputs: Tensors, tolerance: float) -> str | None:
        self.reference = self.reference or _module(self.inputs, self.operations, self.outputs).forward
        return checking.compare(self.reference, compiled, inputs, tolerance)

    def probe(
        self, backend: str | Function, inputs: Tensors, count: int, everything: bool, tolerance: float
    ) -> str | None:
        """Compiles and compares the first operations, which return all that they make, or what is read later."""
        first, rest = self.operations[:count], self.operations[count:]
        needed = set(map(id, tensors_in([self.outputs, *((each.args, each.kwargs) for each in rest)])))
        made = {id(fake): fake for each in reversed(first) for fake in tensors_in(each.result)}
        outputs = [fake for key, fake in made.items() if everything or key in needed]
        compiled = compile_graph(backend, _module(self.inputs, first, outputs), checking.copies(inputs))
        return checking.compare(_module(self.inputs, first, outputs).forward, compiled, inputs, tolerance)


def _compile_stage(backend: str | Function, stage: Stage, inputs: Tensors) -> Function:
    """Compiles one stage. It is traced afresh, so that what earlier stages made are its leaves."""
    graph = Graph()
    fakes = {id(earlier): graph.input(tensor) for earlier, tensor in zip(stage.inputs, inputs)}
    if not stage.is_worth_compiling or any(fake is None for fake in fakes.values()):
        uncompiled: Function = _module(stage.inputs, stage.operations, stage.outputs).forward
        return uncompiled
    for each in stage.operations:
        arguments = map_aggregate([*each.args, *each.kwargs.values()], lambda leaf: fakes.get(id(leaf), leaf))
        result = graph.operation(each.function, list(arguments), tuple(each.kwargs), each.place)
        fakes.update(zip(map(id, tensors_in(each.result)), tensors_in(result), strict=True))
    graph.outputs = tensors_in([fakes[id(earlier)] for earlier in stage.outputs])
    return graph.compile_whole(backend, inputs)
