"""Reads Dynamo's frames and graph at every step of a recording, and converts only what may have changed."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from sotdb.adapters import dynamo_state
from sotdb.adapters._common import Graph, TracedArray

CONTAINERS = (list, dict, set, tuple)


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
        self.is_stale = False  # What is changeable may have changed.
        self.unread: set[int] = set()
        self.objects: dict[int, list[int]] = {}  # By the id of a value or a variable, the keys that stand for it.
        self.executor: Any = None  # That of the last glance, like the next two.
        self.locals: dict[str, Any] = {}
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
        """A cell, or a NULL, shows as something else when it is a local, and is then kept under its negated id."""
        is_opened = is_local and type(variable).__name__ in ("CellVariable", "NullVariable")
        key = -id(variable) if is_opened else id(variable)
        if key in self.values:
            return self.values[key]
        if self.reader is None or self.reader.executor is not executor:
            self.reader = RememberingValues(executor, self)
        self.reader.known.clear()
        value = self.reader.local(variable) if is_opened else self.reader.of(variable)
        if is_local or type(variable).__name__ not in ("CellVariable", "NullVariable"):
            self.values[key] = value
            self.variables.append(variable)
            self.objects.setdefault(id(value), []).append(key)
        if (cache := vars(variable).get("_cache")) is not None and cache.vt is None:
            self.unread.add(key)
        elif cache is not None:
            self.objects.setdefault(id(cache.vt), []).append(key)
        if _can_change(value) or (is_opened and issubclass(type(value), (*CONTAINERS, TracedArray))):
            self.changeable.append(key)
        return value

    def glance(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        """An instruction changes its operands, and what holds them or stands for the same object."""
        values = self.values
        if afresh and self.is_stale:
            for key in self.changeable:
                values.pop(key, None)
            self.changeable.clear()
            self.is_stale = False
        for operand in self.operands if afresh else ():
            if (key := id(operand)) in self.unread and vars(operand)["_cache"].vt is not None:
                self.unread.remove(key)
                values.pop(key, None)
        self.operands = operands
        if afresh or executor is not self.executor:
            self.executor = executor
            self.locals = {
                name: values[key]
                if (key := id(each)) in values or (key := -key) in values
                else self.read(executor, each, True)
                for name, each in executor.symbolic_locals.items()
            }
        stack = [values[key] if (key := id(each)) in values else self.read(executor, each, False) for each in operands]
        return self.locals, stack

    def note_change(self, variable: Any) -> None:
        """An object whose attribute is written shows as a changed copy, under every variable that stands for it."""
        if self.values and not type(variable).__name__.endswith("IteratorVariable"):
            self.is_stale = True
            self.changeable += (id(variable), -id(variable))
            for shown in (variable, self.values.get(id(variable)), vars(variable).get("value")):
                self.changeable += self.objects.pop(id(shown), ()) if shown is not None else ()

    def note_nodes(self) -> None:
        """A tensor may have got a symbol, another name or another shape."""
        self.is_stale = True
        self.changeable += (id(each) for each in self.operands if type(self.values.get(id(each))) is TracedArray)

    # ---- The graph ----

    def sizes_of(self, output: Any) -> tuple[int, int, int]:
        return len(output.graph.nodes), len(output.guards), len(output.shape_env.guards)

    def start_graph(self, output: Any, graph: Graph) -> Graph:
        nodes = list(output.graph.nodes)
        self.note_nodes()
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
                self.note_nodes()

    def add_nodes(self, graph: Graph, count: int) -> bool:
        self.note_nodes()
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


def _can_change(value: Any) -> bool:
    """Whether it may come to show differently without itself being written to."""
    if not issubclass(type(value), CONTAINERS):
        return issubclass(type(value), torch.Tensor)
    items = dict.values(value) if issubclass(type(value), dict) else value if type(value) in CONTAINERS else [()]
    return any(issubclass(kind, (*CONTAINERS, torch.Tensor, TracedArray)) for kind in set(map(type, items)))
