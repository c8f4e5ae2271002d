"""Reads Dynamo's frames and graph at every step of a recording, and converts only what may have changed."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from sotdb.adapters import dynamo_state
from sotdb.adapters._common import UNBOUND, Graph, TracedArray

# Values of these types come from variables that can change without being replaced.
CHANGEABLE = (list, dict, set, tuple)


class RememberingValues(dynamo_state.Values):
    """Keeps the stand-in for each tensor for as long as nothing has written to it."""

    def __init__(self, executor: Any, memory: "Memory") -> None:
        super().__init__(executor, memory.symbols)
        self.tensors = memory.tensors

    def tensor(self, node: Any) -> Any:
        known = self.tensors.get(node)
        if known is not None and known[0]._version == known[1] and known[2].symbol == node.name:
            return known[2]
        value, example = super().tensor(node), node.meta.get("example_value")
        if type(value) is TracedArray and node.op != "placeholder" and not example.is_inference():
            self.tensors[node] = example, example._version, value
        return value


class Memory:
    """What has been read of one translation. It keeps the variables alive, so their ids stay their own."""

    def __init__(self, symbols: dynamo_state.Symbols, offset_of: Callable[[Any], int | None]) -> None:
        self.symbols = symbols
        self.offset_of = offset_of
        self.forget()

    def forget(self) -> None:
        self.values: dict[int, Any] = {}
        self.variables: list[Any] = []
        self.changeable: list[int] = []
        self.operands: list[Any] = []
        self.tensors: dict[Any, tuple[Any, int, TracedArray]] = {}
        self.reader: RememberingValues | None = None
        self.fx_graph: Any = None
        self.shown: Graph = {}
        self.sizes = (0, 0, 0)
        self.nodes: set[Any] = set()
        self.positions: dict[Any, int] = {}  # Of the nodes among the statements.
        self.last_input: Any = None

    # ---- Values ----

    def read(self, executor: Any, variable: Any, is_local: bool) -> Any:
        if self.reader is None or self.reader.executor is not executor:
            self.reader = RememberingValues(executor, self)
        self.reader.known.clear()
        value = self.reader.of(variable)
        kind = type(variable).__name__
        if kind in ("CellVariable", "NullVariable"):  # As locals, they show as something else.
            return self.reader.local(variable) if is_local else value
        self.values[id(variable)] = value
        self.variables.append(variable)
        if isinstance(value, torch.Tensor) or (isinstance(value, CHANGEABLE) and not _is_settled(value)):
            self.changeable.append(id(variable))
        return value

    def glance(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        """An instruction changes its operands, and what holds them or stands for the same object."""
        values = self.values
        if afresh:
            effects = executor.output.side_effects
            if effects.store_attr_mutations:
                self.forget_written(effects)
            for key in self.changeable:
                values.pop(key, None)
            self.changeable.clear()
            for operand in self.operands:
                if type(values.get(id(operand))) is TracedArray:
                    del values[id(operand)]
        self.operands = operands
        locals_ = {
            name: values[key] if (key := id(each)) in values else self.read(executor, each, True)
            for name, each in executor.symbolic_locals.items()
        }
        stack = [values[key] if (key := id(each)) in values else self.read(executor, each, False) for each in operands]
        return locals_, stack

    def forget_written(self, effects: Any) -> None:
        """An object whose attribute is written shows as a changed copy, under every variable that stands for it."""
        written = effects.store_attr_mutations
        for operand in self.operands:
            cache = vars(operand).get("_cache")
            real = operand if cache is None else cache.vt
            if real in written:
                shown = self.values.get(id(operand), UNBOUND)
                self.changeable += [key for key, value in self.values.items() if value is shown]

    # ---- The graph ----

    def sizes_of(self, output: Any) -> tuple[int, int, int]:
        return len(output.graph.nodes), len(output.guards), len(output.shape_env.guards)

    def start_graph(self, output: Any, graph: Graph) -> Graph:
        nodes = list(output.graph.nodes)
        self.fx_graph, self.shown, self.sizes, self.nodes = output.graph, graph, self.sizes_of(output), set(nodes)
        self.positions = {node: index for index, node in enumerate(filter(_is_call, nodes))}
        self.last_input = next((node for node in reversed(nodes) if node.op == "placeholder"), None)
        return graph

    def graph(self, output: Any) -> Graph | None:
        """The graph with what has been added at the ends of its parts; None if it has changed in another way."""
        sizes = self.sizes_of(output)
        if output.graph is not self.fx_graph or any(now < before for now, before in zip(sizes, self.sizes)):
            return None
        self.follow_renaming()
        if sizes == self.sizes:
            return self.shown
        graph = dict(self.shown)
        if sizes[0] > self.sizes[0] and not self.add_nodes(graph, sizes[0]):
            return None
        if sizes[1:] != self.sizes[1:]:
            latest = itertools.islice(output.guards, self.sizes[1], None)
            graph["guards"] = [
                *graph["guards"][: self.sizes[1]],
                *map(dynamo_state.guard_row, latest),
                *graph["guards"][self.sizes[1] :],
                *({"text": str(guard.expr)} for guard in output.shape_env.guards[self.sizes[2] :]),
            ]
        self.shown, self.sizes = graph, sizes
        return graph

    def follow_renaming(self) -> None:
        """Dynamo names a node after the first variable that it is stored in."""
        for operand in self.operands[-2:]:
            node: Any = getattr(vars(operand).get("proxy"), "node", None)
            if node in self.positions and self.shown["statements"][self.positions[node]]["symbol"] != node.name:
                statements = self.shown["statements"].copy()
                for each in filter(self.positions.__contains__, (node, *node.users)):
                    statements[self.positions[each]] = dynamo_state.statement_row(each, self.offset_of(each))
                self.shown = self.shown | {"statements": statements}

    def add_nodes(self, graph: Graph, count: int) -> bool:
        inputs = []
        node = next(iter(self.fx_graph.nodes)) if self.last_input is None else self.last_input.next
        while node.op == "placeholder" and node not in self.nodes:
            inputs.append(node)
            node = node.next
        self.nodes.update(inputs)
        others = list(itertools.takewhile(lambda node: node not in self.nodes, reversed(self.fx_graph.nodes)))[::-1]
        self.nodes.update(others)
        self.last_input = inputs[-1] if inputs else self.last_input
        calls = []
        for node in filter(_is_call, others):
            self.positions[node] = len(self.positions)
            calls.append(dynamo_state.statement_row(node, self.offset_of(node)))
        graph["inputs"] = graph["inputs"] + list(map(dynamo_state.input_row, inputs)) if inputs else graph["inputs"]
        graph["statements"] = graph["statements"] + calls if calls else graph["statements"]
        return len(self.nodes) == count and all(node.op != "placeholder" for node in others)


def _is_call(node: Any) -> bool:
    return bool(node.op.startswith("call_"))


def _is_settled(value: Any) -> bool:
    """A tuple of constants shows the same whatever happens."""
    return type(value) is tuple and all(item is None or type(item) in (int, float, str, bool) for item in value)
