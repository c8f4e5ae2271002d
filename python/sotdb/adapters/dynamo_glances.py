"""Reads Dynamo's frames and graph at every step of a recording, and converts only what may have changed."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import torch

from sotdb._core import Placeholder, recall
from sotdb.adapters import dynamo_state
from sotdb.adapters._common import UNBOUND, Graph, TracedArray

CONTAINERS = (list, dict, set, tuple)
CHANGEABLE_ITEMS = (*CONTAINERS, torch.Tensor, TracedArray)
UNCHANGEABLE = frozenset({type(None), bool, int, float, str, Placeholder})

# As a local, one of these shows as its contents. As an operand, all of a class look alike.
OPENED = ("CellVariable", "NullVariable")

# So many variables are read between two sweeps: few enough that the dead go before the garbage collector has aged them.
SWEEP_INTERVAL = 32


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
        self.values: dict[int, Any] = {}  # By the id of a variable, or of its class, how it shows on the stack;
        self.local_values: dict[int, Any] = {}  # and as a local.
        self.variables: dict[int, Any] = {}
        self.recent: list[int] = []  # The keys of those that no sweep has seen.
        self.changeable: list[int] = []
        self.is_stale = False  # What is changeable may have changed.
        self.unread: dict[int, Any] = {}  # The caches of the variables that were lazy when they were read.
        self.objects: dict[int, tuple[int, ...]] = {}  # By the id of a value or a variable, the keys that stand for it.
        self.executor: Any = None  # That of the last glance, like the next two.
        self.locals: dict[str, Any] = {}
        self.operands: list[Any] = []
        self.tensors: dict[Any, tuple[Any, int, TracedArray]] = {}
        self.reader: Any = None
        self.output: Any = None
        self.fx_graph: Any = None
        self.guards_context: Any = None
        self.shape_guards: list[Any] = []
        self.shown: Graph = {}
        self.sizes = (0, 0, 0)
        self.nodes: set[Any] = set()
        self.positions: dict[Any, int] = {}  # Of the nodes among the statements.
        self.last_input: Any = None

    # ---- Values ----

    def read(self, variable: Any) -> Any:
        self.reader.known.clear()
        value = self.reader.of(variable)
        if type(variable).__name__ in OPENED:
            self.values[id(type(variable))] = value
            return value
        key = id(variable)
        self.values[key] = self.local_values[key] = value
        self.keep(key, variable, value)
        return value

    def read_local(self, variable: Any) -> Any:
        if type(variable).__name__ not in OPENED:
            return self.read(variable)
        self.reader.known.clear()
        key = id(variable)
        value = self.local_values[key] = self.reader.local(variable)
        self.keep(key, variable, value)
        if issubclass(type(value), CHANGEABLE_ITEMS):
            self.changeable.append(key)
        return value

    def keep(self, key: int, variable: Any, value: Any) -> None:
        """Notes what would make a value out of date."""
        if key not in self.variables:
            self.variables[key] = variable
            self.recent.append(key)
        if (cache := variable.__dict__.get("_cache")) is not None:
            if cache.vt is None:
                self.unread[key] = cache
            else:
                self.link(cache.vt, key)
        if type(value) not in UNCHANGEABLE:
            self.link(value, key)
            if _can_change(value):
                self.changeable.append(key)

    def link(self, shown: Any, key: int) -> None:
        keys = self.objects.get(id(shown), ())
        if key not in keys:
            self.objects[id(shown)] = (*keys, key)

    def drop(self, key: int) -> None:
        self.values.pop(key, None)
        self.local_values.pop(key, None)

    def sweep(self) -> None:
        """Lets go of the recent variables that nothing else holds. Most last for an instruction or two."""
        variables = self.variables
        variables[0] = object()
        alone = sys.getrefcount(variables[0])
        for key in reversed(self.recent):
            if sys.getrefcount(variables[key]) == alone:
                del variables[key]
                self.unread.pop(key, None)
                self.local_values.pop(key, None)
                if self.objects.get(shown := id(self.values.pop(key, None))) == (key,):
                    del self.objects[shown]
        self.recent.clear()

    def glance(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        """An instruction changes its operands, and what holds them or stands for the same object."""
        if afresh:
            if self.is_stale:
                for key in self.changeable:
                    self.drop(key)
                self.changeable.clear()
                self.is_stale = False
            unread = self.unread
            for operand in self.operands:
                if id(operand) in unread and unread[id(operand)].vt is not None:
                    del unread[id(operand)]
                    self.drop(id(operand))
            if len(self.recent) > SWEEP_INTERVAL:
                self.sweep()
        self.operands = operands
        if executor is not self.executor:
            self.executor, afresh = executor, True
            if self.reader is None or self.reader.effects is not executor.output.side_effects:
                self.reader = RememberingValues(executor, self)
        if afresh:
            self.locals = recall(executor.symbolic_locals, self.local_values, self.read_local, UNBOUND)
        return self.locals, recall(operands, self.values, self.read)

    def note_change(self, variable: Any) -> None:
        """An object whose attribute is written shows as a changed copy, under every variable that stands for it."""
        if self.variables and not type(variable).__name__.endswith("IteratorVariable"):
            self.is_stale = True
            self.changeable.append(id(variable))
            for shown in (variable, self.values.get(id(variable)), vars(variable).get("value")):
                self.changeable += self.objects.pop(id(shown), ()) if shown is not None else ()

    def note_nodes(self) -> None:
        """A tensor may have got a symbol, another name or another shape."""
        self.is_stale = True
        self.changeable += [id(each) for each in self.operands if type(self.values.get(id(each))) is TracedArray]

    # ---- The graph ----

    def start_graph(self, output: Any, graph: Graph) -> Graph:
        nodes = list(output.graph.nodes)
        self.note_nodes()
        self.output, self.fx_graph, self.shown, self.nodes = output, output.graph, graph, set(nodes)
        self.guards_context, self.shape_guards = output.tracing_context.guards_context, output.shape_env.guards
        self.sizes = len(nodes), len(output.guards), len(self.shape_guards)
        self.positions = {node: index for index, node in enumerate(filter(_is_call, nodes))}
        self.last_input = next((node for node in reversed(nodes) if node.op == "placeholder"), None)
        return graph

    def graph(self, output: Any) -> Graph | None:
        """The graph with what has been added at the ends of its parts; None if it has changed in another way."""
        if output is not self.output or output.tracers[-1].graph is not self.fx_graph:
            return None
        guards = self.guards_context.dynamo_guards.inner
        sizes, before = (self.fx_graph._len, len(guards), len(self.shape_guards)), self.sizes
        if sizes != before and (sizes[0] < before[0] or sizes[1] < before[1] or sizes[2] < before[2]):
            return None
        for operand in self.operands[-2:]:
            if "proxy" in operand.__dict__:
                self.follow_renaming(getattr(operand.__dict__["proxy"], "node", None))
        if sizes == before:
            return self.shown
        if sizes[0] > before[0] and not self.add_nodes(sizes[0]):
            return None
        rows = self.shown["guards"]
        if sizes[1] > before[1]:
            latest = list(itertools.islice(reversed(guards), sizes[1] - before[1]))
            rows[before[1] : before[1]] = map(dynamo_state.guard_row, reversed(latest))
        if sizes[2] > before[2]:
            rows += [{"text": str(guard.expr)} for guard in self.shape_guards[before[2] :]]
        self.shown, self.sizes = self.shown.copy(), sizes
        return self.shown

    def follow_renaming(self, node: Any) -> None:
        """Dynamo names a node after the first variable that it is stored in."""
        statements = self.shown["statements"]
        if node in self.positions and statements[self.positions[node]]["symbol"] != node.name:
            for each in filter(self.positions.__contains__, (node, *node.users)):
                statements[self.positions[each]] = dynamo_state.statement_row(each, self.offset_of(each))
            self.shown = self.shown.copy()
            self.note_nodes()

    def add_nodes(self, count: int) -> bool:
        self.note_nodes()
        node = next(iter(self.fx_graph.nodes)) if self.last_input is None else self.last_input.next
        while node.op == "placeholder" and node not in self.nodes:
            self.nodes.add(node)
            self.shown["inputs"].append(dynamo_state.input_row(node))
            self.last_input, node = node, node.next
        others = list(itertools.takewhile(lambda node: node not in self.nodes, reversed(self.fx_graph.nodes)))[::-1]
        self.nodes.update(others)
        for node in filter(_is_call, others):
            self.positions[node] = len(self.positions)
            self.shown["statements"].append(dynamo_state.statement_row(node, self.offset_of(node)))
        return len(self.nodes) == count and all(node.op != "placeholder" for node in others)


def _is_call(node: Any) -> bool:
    return bool(node.op.startswith("call_"))


def _can_change(value: Any) -> bool:
    """Whether it may come to show differently without itself being written to."""
    if not issubclass(type(value), CONTAINERS):
        return issubclass(type(value), torch.Tensor)
    items = dict.values(value) if issubclass(type(value), dict) else value if type(value) in CONTAINERS else [()]
    kinds = set(map(type, items))
    return not kinds <= UNCHANGEABLE and any(issubclass(kind, CHANGEABLE_ITEMS) for kind in kinds)
