"""Reads Dynamo's frames and graph at every step of a recording, in a time that does not grow with their size."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from sotdb._debugger.traced_array import TracedArray
from sotdb.adapters import dynamo_state, shape_env
from sotdb.adapters._common import Excerpt, Graph, Symbols, bound

MOST_ITEMS = 100  # As in debugger/trace/write/value_snapshot.h.

# For each list of the graph that has changed, how many of its first rows have not.
Kept = dict[str, int]


class KnownTensor(NamedTuple):
    example: Any
    version: int
    traced: TracedArray


class RecordedValues(dynamo_state.Values):
    """Gives only what a recording keeps, and the same placeholder for a tensor for as long as nothing writes to it."""

    def __init__(
        self, executor: Any, symbols: Symbols, tensors: dict[Any, KnownTensor], written: frozenset[int]
    ) -> None:
        super().__init__(executor, symbols, written)
        self.tensors = tensors

    def each(self, variables: Iterable[Any], depth: int) -> list[Any]:
        return [self.of(variable, depth) for variable in itertools.islice(variables, MOST_ITEMS)]

    def container(self, shown: Any, variable: Any) -> Any:
        length = len(variable.__dict__["items"])
        return shown if length <= MOST_ITEMS else Excerpt(shown, length)

    def tensor(self, node: Any) -> Any:
        known, example = self.tensors.get(node), node.meta.get("example_value")
        if known and known.example is example and known.version == example._version:
            if known.traced.symbol == node.name:
                return known.traced
        value = super().tensor(node)
        if issubclass(type(value), TracedArray) and node.op != "placeholder" and not example.is_inference():
            self.tensors[node] = KnownTensor(example, example._version, value)
        return value


class History:
    """What has been read of one translation. The graph's rows are read once, while its parts grow at their ends."""

    def __init__(
        self, symbols: Symbols, offset_of: Callable[[Any], int | None], graph_of: Callable[[Any], Graph]
    ) -> None:
        self.symbols = symbols
        self.graph_of = graph_of
        self.offset_of = offset_of
        self.forget()

    def forget(self) -> None:
        self.tensors: dict[Any, KnownTensor] = {}  # By their nodes.
        self.values: RecordedValues | None = None  # Remembers each variable, until anything is written or computed.
        self.written: tuple[Any, frozenset[int]] | None = None  # Side effects, and their written objects.
        self.locals: dict[str, Any] = {}
        self.fx_graph: Any = None
        self.guards: Any = None
        self.ordered: tuple[Any, dict[Any, None]] = None, {}  # A plain set of guards, and its items as they were met.
        self.shown: Graph = {}
        self.sizes = (
            0,
            0,
            0,
            0,
        )  # Of the graph's nodes, its guards and its guards on shapes; and its ledger's revision.
        self.nodes: set[Any] = set()
        self.positions: dict[Any, int] = {}  # Of the nodes among the inputs or the statements.
        self.first_nodes: dict[int, Any] = {}  # By the id of a tensor, which its node keeps alive.
        self.last_input: Any = None
        self.renamed: list[Any] = []  # The nodes that may have got another name since the last look.

    def frame(self, executor: Any, operands: list[Any], afresh: bool) -> tuple[dict[str, Any], list[Any]]:
        values = self.values
        if values is None or values.effects is not executor.output.side_effects:
            effects = executor.output.side_effects
            if self.written is None or self.written[0] is not effects:
                self.written = effects, dynamo_state.written_objects(effects)
            values = self.values = RecordedValues(executor, self.symbols, self.tensors, self.written[1])
            afresh = True
        if afresh or executor is not values.executor:
            values.executor = executor
            self.locals = bound(values.of_locals())
        return self.locals, list(map(values.of, operands))

    def note_change(self, effects: Any, variable: Any, *rest: Any, **named: Any) -> None:
        """An iterator shows as its class alone, so its progress changes no value."""
        if not type(variable).__name__.endswith("IteratorVariable"):
            self.values = self.written = None

    def note_name(self, variable: Any, *rest: Any, **named: Any) -> None:
        """Dynamo names a node after the first variable that it is stored in."""
        if self.fx_graph is not None:
            self.renamed.append(variable.proxy.node)

    def guards_in_order(self, guards: Any) -> Any:
        """A dict whose keys are the guards, with the newest last. It is the same dict for the same set."""
        if dynamo_state.RELEASE.orders_guards:
            return guards._dict
        if self.ordered[0] is not guards or len(guards) < len(self.ordered[1]):
            self.ordered = guards, {}
        if len(guards) > len(self.ordered[1]):
            self.ordered[1].update(dict.fromkeys(guards))
        return self.ordered[1]

    def graph(self, executor: Any) -> Graph:
        output = executor.output
        fx_graph, guards, env = output.graph, self.guards_in_order(output.guards.inner), output.shape_env
        had, sizes = self.sizes, (fx_graph._len, len(guards), len(env.guards), shape_env.ledger_of(env).revision)
        is_same_graph = fx_graph is self.fx_graph and guards is self.guards
        if is_same_graph and sizes == had and not self.renamed:
            return self.shown
        self.fx_graph, self.guards, self.sizes = fx_graph, guards, sizes
        if not is_same_graph or sizes[0] != had[0] or self.renamed:
            self.values = None
        kept: Kept = {}
        if is_same_graph and all(now >= before for now, before in zip(sizes, had)) and self.add_nodes(kept):
            self.follow_renamings(kept)
            self.add_guards(had, env, kept)
            if sizes[3] != had[3]:
                kept |= {"sizes": 0, "constraints": len(self.shown["constraints"])}
                self.shown = self.shown | shape_env.graph_parts(env)
            self.shown = self.shown | {"kept": kept}
        else:
            self.read_whole(executor)
        return self.shown

    def read_whole(self, executor: Any) -> None:
        self.shown, nodes = self.graph_of(executor), list(self.fx_graph.nodes)
        inputs, calls = [node for node in nodes if node.op == "placeholder"], filter(_is_call, nodes)
        self.positions = {node: index for part in (inputs, calls) for index, node in enumerate(part)}
        self.first_nodes = {id(node.meta.get("example_value")): node for node in reversed(self.positions)}
        self.nodes, self.last_input = set(nodes), inputs[-1] if inputs else None
        self.tensors.clear()
        self.renamed.clear()

    def add_guards(self, had: tuple[int, ...], env: Any, kept: Kept) -> None:
        """The rows of the guards on shapes come last."""
        if self.sizes[1:3] != had[1:3]:
            rows, latest = self.shown["guards"], itertools.islice(reversed(self.guards), self.sizes[1] - had[1])
            kept["guards"] = had[1]
            rows[had[1] : had[1]] = dynamo_state.guard_rows(latest)[::-1]
            rows += shape_env.guard_rows(env, had[2])

    def follow_renamings(self, kept: Kept) -> None:
        statements, positions = self.shown["statements"], self.positions
        while self.renamed:
            node = self.renamed.pop()
            if node in positions and _is_call(node) and statements[positions[node]]["symbol"] != node.name:
                kept["statements"] = min(positions[node], kept.get("statements", len(statements)))
                for each in filter(positions.__contains__, (node, *node.users)):
                    statements[positions[each]] = dynamo_state.statement_row(each, self.offset_of(each))

    def add_row(self, node: Any, kept: Kept) -> bool:
        """Returns False if an operation in place, such as `unsqueeze_`, has given earlier nodes another shape."""
        part, example = _part_of(node), node.meta.get("example_value")
        rows = self.shown[part]
        row = dynamo_state.statement_row(node, self.offset_of(node)) if _is_call(node) else dynamo_state.input_row(node)
        self.positions[node] = len(rows)
        kept.setdefault(part, len(rows))
        rows.append(row)
        first = self.first_nodes.setdefault(id(example), node) if isinstance(example, torch.Tensor) else node
        return bool(self.shown[_part_of(first)][self.positions[first]]["type"] == row["type"])

    def add_nodes(self, kept: Kept) -> bool:
        """Returns False unless the new inputs follow the old ones, and the other new nodes are at the end."""
        root, inputs, others = self.fx_graph._root, [], []
        node = (root if self.last_input is None else self.last_input)._next
        while node.op == "placeholder" and node not in self.nodes:
            inputs.append(node)
            self.last_input, node = node, node._next
        self.nodes.update(inputs)
        node = root._prev
        while node is not root and node not in self.nodes and node.op != "placeholder":
            others.append(node)
            node = node._prev
        self.nodes.update(others)
        added = [*inputs, *filter(_is_call, reversed(others))]
        return len(self.nodes) == self.sizes[0] and all(self.add_row(node, kept) for node in added)


def _is_call(node: Any) -> bool:
    return bool(node.op.startswith("call_"))


def _part_of(node: Any) -> str:
    return "statements" if _is_call(node) else "inputs"
