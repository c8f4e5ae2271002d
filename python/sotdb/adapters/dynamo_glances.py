"""Reads Dynamo's frames and graph at every step of a recording, and converts only what may have changed."""

import enum
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch

from sotdb._core import Glancer, Placeholder
from sotdb._traced_array import TracedArray
from sotdb.adapters import dynamo_state
from sotdb.adapters._common import DEPTH_LIMIT, NULL, UNBOUND, ByClass, Graph


class Rule(enum.IntEnum):
    """As in debugger/targets/adapter/glancer.c."""

    PLAIN = 0
    LAZY = 1
    CELL = 2
    VIEW = 3  # Of another object, with which it changes.
    CONTAINER = 4  # Of variables, all of which are read through `Glancer.items`.


# A value that is too cheap to remember has a function for its rule; or a tuple of itself, if all are alike.
OPERAND_RULES = {
    "LazyVariableTracker": Rule.LAZY,
    "ConstantVariable": operator.attrgetter("value"),
    "NullVariable": (NULL,),
    "CellVariable": (Placeholder("<Cell>"),),
    "DunderDictVariable": Rule.VIEW,
    "SuperVariable": (Placeholder("<Super>"),),
    "BaseListVariable": Rule.CONTAINER,
    "ConstDictVariable": Rule.CONTAINER,
    "object": Rule.PLAIN,
}
LOCAL_RULES = OPERAND_RULES | {"NullVariable": (UNBOUND,), "CellVariable": Rule.CELL}

GUARDS = operator.attrgetter("dynamo_guards.inner._dict")


class RememberingValues(dynamo_state.Values):
    """Keeps the stand-in for each tensor for as long as nothing has written to it."""

    def __init__(self, executor: Any, memory: "Memory") -> None:
        super().__init__(executor, memory.symbols)
        self.tensors = memory.tensors
        self.glancer = memory.glancer

    def each(self, variables: Iterable[Any], depth: int) -> list[Any]:
        return self.glancer.items(variables, self.of, depth) if depth < DEPTH_LIMIT else super().each(variables, depth)

    def tensor(self, node: Any) -> Any:
        known = self.tensors.get(node)
        if known is not None and known[0]._version == known[1] and known[2].symbol == node.name:
            return known[2]
        value, example = super().tensor(node), node.meta.get("example_value")
        if type(value) is TracedArray and node.op != "placeholder" and not example.is_inference():
            self.tensors[node] = example, example._version, value
        return value


class Memory:
    """What has been read of one translation."""

    def __init__(
        self, symbols: dynamo_state.Symbols, offset_of: Callable[[Any], int | None], graph_of: Callable[[Any], Graph]
    ) -> None:
        self.symbols = symbols
        self.graph_of = graph_of
        self.offset_of = offset_of
        self.glancer = Glancer(
            self.read,
            ByClass(LOCAL_RULES),
            ByClass(OPERAND_RULES),
            locals_name="symbolic_locals",
            cache_name="_cache",
            real_name="vt",
            unbound=UNBOUND,
            array_class=torch.Tensor,
            stand_in_class=TracedArray,
            read_graph=self.read_graph,
            builder_name="output",
        )
        self.forget()

    def forget(self) -> None:
        self.glancer.forget()
        self.tensors: dict[Any, tuple[Any, int, TracedArray]] = {}
        self.reader: RememberingValues | None = None
        self.output: Any = None
        self.fx_graph: Any = None
        self.guards_context: Any = None
        self.shape_guards: list[Any] = []
        self.shown: Graph = {}
        self.sizes = (0, 0, 0)
        self.nodes: set[Any] = set()
        self.positions: dict[Any, int] = {}  # Of the nodes among the inputs or the statements.
        self.aliases: dict[int, list[Any]] = {}  # By the id of a tensor that the nodes keep alive.
        self.last_input: Any = None
        self.renamed: list[Any] = []  # The nodes that may have got another name since the last look.

    # ---- Values ----

    def read(self, executor: Any, variable: Any, is_cell: bool) -> Any:
        reader = self.reader
        if reader is None or reader.effects is not executor.output.side_effects:
            reader = self.reader = RememberingValues(executor, self)
        reader.known = {}
        return reader.local(variable) if is_cell else reader.of(variable)

    def note_change(self, effects: Any, variable: Any, *rest: Any, **named: Any) -> None:
        """An object whose attribute is written shows as a changed copy, under every variable that stands for it."""
        if not type(variable).__name__.endswith("IteratorVariable"):
            self.glancer.touch(variable, vars(variable).get("value"))

    def note_name(self, variable: Any, *rest: Any, **named: Any) -> None:
        """Dynamo names a node after the first variable that it is stored in."""
        if self.output is not None:
            self.renamed.append(variable.proxy.node)

    # ---- The graph ----

    def read_graph(self, executor: Any) -> tuple[Graph, tuple[tuple[object, str], ...]]:
        graph = self.graph(executor.output) or self.start_graph(executor.output, self.graph_of(executor))
        guards = self.guards_context.dynamo_guards
        return graph, (
            (self.fx_graph, "_len"),
            (self.output, "tracers"),
            (self.guards_context, "dynamo_guards"),
            (guards, "inner"),
            (guards.inner, "_dict"),
            (self, "shape_guards"),
            (self, "renamed"),
        )

    def start_graph(self, output: Any, graph: Graph) -> Graph:
        nodes = list(output.graph.nodes)
        self.glancer.touch_arrays()
        self.output, self.fx_graph, self.shown, self.nodes = output, output.graph, graph, set(nodes)
        self.guards_context, self.shape_guards = output.tracing_context.guards_context, output.shape_env.guards
        self.sizes = len(nodes), len(output.guards), len(self.shape_guards)
        inputs = [node for node in nodes if node.op == "placeholder"]
        self.positions = {node: index for part in (inputs, filter(_is_call, nodes)) for index, node in enumerate(part)}
        self.last_input, self.aliases = inputs[-1] if inputs else None, {}
        for node in self.positions:
            self.note_tensor(node)
        return graph

    def graph(self, output: Any) -> Graph | None:
        """The graph with what has been added at the ends of its parts; None if it has changed in another way."""
        if output is not self.output or output.tracers[-1].graph is not self.fx_graph:
            return None
        guards = GUARDS(self.guards_context)
        sizes, before = (self.fx_graph._len, len(guards), len(self.shape_guards)), self.sizes
        if sizes == before and not self.renamed:
            return self.shown
        if sizes[0] < before[0] or sizes[1] < before[1] or sizes[2] < before[2]:
            return None
        while self.renamed:
            self.follow_renaming(self.renamed.pop())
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
        statements = self.shown["statements"]
        if _is_call(node) and node in self.positions and statements[self.positions[node]]["symbol"] != node.name:
            position = self.positions[node]
            statements[position] = statements[position] | {"symbol": node.name, "results": [node.name]}
            for each in filter(self.positions.__contains__, node.users):
                statements[self.positions[each]] = dynamo_state.statement_row(each, self.offset_of(each))
            self.glancer.touch_arrays()

    def note_tensor(self, node: Any) -> list[Any]:
        """Returns the nodes that stand for its very tensor, such as the operand of a `contiguous` that does nothing."""
        example = node.meta.get("example_value")
        aliases = self.aliases.setdefault(id(example), []) if isinstance(example, torch.Tensor) else []
        aliases.append(node)
        return aliases

    def follow_write(self, node: Any) -> None:
        """An operation in place, such as `unsqueeze_`, may give the tensor of earlier nodes another shape."""
        aliases = self.note_tensor(node)
        row = self.shown["statements"][self.positions[node]]
        rows, position = self.place_of_row(aliases[0])
        if rows[position]["type"] != row["type"]:
            for alias in aliases:
                rows, position = self.place_of_row(alias)
                rows[position] = rows[position] | {"type": row["type"]}
                self.tensors.pop(alias, None)
            self.glancer.forget()

    def place_of_row(self, node: Any) -> tuple[list[Any], int]:
        return self.shown["inputs" if node.op == "placeholder" else "statements"], self.positions[node]

    def add_nodes(self, count: int) -> bool:
        self.glancer.touch_arrays()
        node = next(iter(self.fx_graph.nodes)) if self.last_input is None else self.last_input.next
        while node.op == "placeholder" and node not in self.nodes:
            self.nodes.add(node)
            self.positions[node] = len(self.shown["inputs"])
            self.shown["inputs"].append(dynamo_state.input_row(node))
            self.note_tensor(node)
            self.last_input, node = node, node.next
        others = list(itertools.takewhile(lambda node: node not in self.nodes, reversed(self.fx_graph.nodes)))[::-1]
        self.nodes.update(others)
        for node in filter(_is_call, others):
            self.positions[node] = len(self.shown["statements"])
            self.shown["statements"].append(dynamo_state.statement_row(node, self.offset_of(node)))
            self.follow_write(node)
        return len(self.nodes) == count and all(node.op != "placeholder" for node in others)


def _is_call(node: Any) -> bool:
    return bool(node.op.startswith("call_"))
