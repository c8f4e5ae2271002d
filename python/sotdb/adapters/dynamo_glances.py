"""Reads Dynamo's frames and graph at every step of a recording, and converts only what may have changed."""

import enum
import itertools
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
    # The same, but the glancer can read one that holds no other container.
    TUPLE = 5
    LIST = 6
    DICT = 7


class Rules(ByClass):
    def __missing__(self, kind: type) -> Any:
        """Reading `items` must not run a property."""
        rule = super().__missing__(kind)
        if rule in (Rule.TUPLE, Rule.LIST, Rule.DICT) and hasattr(kind, "items"):
            rule = self[kind] = Rule.CONTAINER
        return rule


class Attributes(dict[str, Placeholder]):
    def __missing__(self, name: str) -> Placeholder:
        return self.setdefault(name, dynamo_state.attribute(name))


ATTRIBUTES = Attributes()

# These agree with dynamo_state.CONVERTERS. A value that is too cheap to remember has a tuple for its rule: of the
# value, if all are alike; or of the field that decides it, and a table to look that up in or None.
OPERAND_RULES = {
    "LazyVariableTracker": Rule.LAZY,
    "ConstantVariable": ("value", None),
    "NullVariable": (NULL,),
    "CellVariable": (Placeholder("<Cell>"),),
    "DunderDictVariable": Rule.VIEW,
    "SuperVariable": (Placeholder("<Super>"),),
    "RangeVariable": Rule.CONTAINER,
    "SliceVariable": Rule.PLAIN,
    "TupleVariable": Rule.TUPLE,
    "BaseListVariable": Rule.LIST,
    "SetVariable": Rule.VIEW,
    "ConstDictVariable": Rule.DICT,
    "GetAttrVariable": ("name", ATTRIBUTES),
    "CallMethodVariable": ("method_name", ATTRIBUTES),
    "object": Rule.PLAIN,
}
LOCAL_RULES = OPERAND_RULES | {"NullVariable": (UNBOUND,), "CellVariable": Rule.CELL}

# For each list of the graph that has changed, how many of its first rows have not.
Kept = dict[str, int]


class RememberingValues(dynamo_state.Values):
    """Takes what it can from what has been read of the graph, and gives only what a recording keeps."""

    def __init__(self, executor: Any, memory: "Memory") -> None:
        super().__init__(executor, memory.symbols)
        self.results, self.inputs = memory.results, memory.inputs
        self.glancer = memory.glancer

    def each(self, variables: Iterable[Any], depth: int) -> list[Any]:
        return self.glancer.items(variables, self.of, depth) if depth < DEPTH_LIMIT else super().each(variables, depth)

    def tensor(self, node: Any) -> Any:
        known, example = self.results.get(node), node.meta.get("example_value")
        if known is None or known.example is not example or example._version != known.version:
            if node.op == "placeholder":
                return self.input(node, example)
            if not _has_version(example):
                return super().tensor(node)
            known = self.results[node] = Result(example)
        if known.symbol is not node.name:
            known.symbol = node.name
            known.stand_in = Placeholder.__new__(TracedArray, f"{node.name}: {known.type}")
            known.stand_in.symbol, known.stand_in.shape = node.name, known.shape
        return known.stand_in

    def input(self, node: Any, example: Any) -> Any:
        """Whether it still has its real values is asked again after every change to anything."""
        if known := self.inputs.get(node):
            name, known_example, real = known
            is_named = name is node.name and self.symbols.get(id(real)) == name
            if is_named and known_example is example and example._version == 0 and dynamo_state.can_compute():
                return real
        value = super().tensor(node)
        if not issubclass(type(value), Placeholder):
            self.inputs[node] = node.name, example, value
        return value

    def name(self, real: Any, symbol: str) -> None:
        if self.symbols.get(id(real)) != symbol:
            self.symbols[id(real)] = symbol
            self.glancer.note_symbol()


class Result:
    """The tensor that a statement gives, for as long as nothing has written to it."""

    __slots__ = ("example", "shape", "stand_in", "symbol", "type", "version")
    stand_in: TracedArray

    def __init__(self, example: Any) -> None:
        self.example, self.version = example, example._version
        self.type, self.shape = dynamo_state.type_and_shape(example)
        self.symbol: str | None = None  # That of the stand-in, once there is one.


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
            Rules(LOCAL_RULES),
            Rules(OPERAND_RULES),
            locals_name="symbolic_locals",
            cache_name="_cache",
            real_name="vt",
            items_name="items",
            key_name="vt",
            unbound=UNBOUND,
            array_class=torch.Tensor,
            stand_in_class=TracedArray,
            read_graph=self.read_graph,
            builder_name="output",
        )
        self.forget()

    def forget(self) -> None:
        self.glancer.forget()
        ATTRIBUTES.clear()
        self.results: dict[Any, Result] = {}  # By their nodes.
        self.inputs: dict[Any, tuple[str, Any, Any]] = {}  # The same: a name, an example and the real tensor.
        self.reader: RememberingValues | None = None
        self.tracer: Any = None
        self.guards: dict[Any, None] = {}
        self.shape_guards: list[Any] = []
        self.shown: Graph = {}
        self.guard_count = 0  # Of the rows, those that are not for shapes.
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
        return reader.contents(variable) if is_cell else reader.of(variable)

    def note_change(self, effects: Any, variable: Any, *rest: Any, **named: Any) -> None:
        """An object whose attribute is written shows as a changed copy, under every variable that stands for it."""
        if not type(variable).__name__.endswith("IteratorVariable"):
            self.glancer.touch(variable, vars(variable).get("value"))

    def note_name(self, variable: Any, *rest: Any, **named: Any) -> None:
        """Dynamo names a node after the first variable that it is stored in."""
        if self.tracer is not None:
            self.renamed.append(variable.proxy.node)

    # ---- The graph ----

    def read_graph(self, executor: Any) -> tuple[Graph, tuple[Any, ...]]:
        """The graph as it is, and the signs by which it is followed while its parts only grow at their ends."""
        output, self.shown = executor.output, self.graph_of(executor)
        context, nodes = output.tracing_context.guards_context, list(output.graph.nodes)
        self.glancer.touch_arrays()
        self.tracer, self.nodes, self.renamed = output.tracers[-1], set(nodes), []
        self.guards, self.shape_guards = context.dynamo_guards.inner._dict, output.shape_env.guards
        self.guard_count = len(self.guards)
        inputs = [node for node in nodes if node.op == "placeholder"]
        self.positions = {node: index for part in (inputs, filter(_is_call, nodes)) for index, node in enumerate(part)}
        self.last_input, self.aliases = inputs[-1] if inputs else None, {}
        for node in self.positions:
            self.note_tensor(node)
        return self.shown, (
            (output.tracers, None, None),
            (context, "dynamo_guards", None),
            (context.dynamo_guards, "inner", None),
            (self.renamed, None, self.follow_renamings),
            (output.graph, "_len", self.add_nodes),
            (self.guards, None, self.add_guards),
            (self.shape_guards, None, self.add_shape_guards),
        )

    def add_guards(self, kept: Kept) -> bool:
        had, self.guard_count = self.guard_count, len(self.guards)
        if self.guard_count < had:
            return False
        latest = itertools.islice(reversed(self.guards), self.guard_count - had)
        self.shown["guards"][had:had] = dynamo_state.guard_rows(latest)[::-1]
        kept["guards"] = had
        return True

    def add_shape_guards(self, kept: Kept) -> bool:
        rows = self.shown["guards"]
        had = len(rows) - self.guard_count
        kept.setdefault("guards", len(rows))
        rows += [{"text": str(guard.expr)} for guard in self.shape_guards[had:]]
        return len(self.shape_guards) > had

    def replace_row(self, node: Any, kept: Kept, field: str, value: str | None) -> None:
        part, position = "inputs" if node.op == "placeholder" else "statements", self.positions[node]
        rows = self.shown[part]
        rows[position] = {**rows[position], field: value}
        kept[part] = min(position, kept.get(part, position))

    def follow_renamings(self, kept: Kept) -> bool:
        statements, positions = self.shown["statements"], self.positions
        while self.renamed:
            node = self.renamed.pop()
            if node in positions and node.op != "placeholder" and statements[positions[node]]["symbol"] != node.name:
                self.replace_row(node, kept, "symbol", node.name)
                for user in node.users:
                    if user in positions:
                        statements[positions[user]] = dynamo_state.statement_row(user, self.offset_of(user))
                self.glancer.touch_arrays()
        return True

    def note_tensor(self, node: Any) -> list[Any]:
        """Returns the nodes that stand for its very tensor, such as the operand of a `contiguous` that does nothing."""
        example = node.meta.get("example_value")
        aliases = self.aliases.setdefault(id(example), []) if isinstance(example, torch.Tensor) else []
        aliases.append(node)
        return aliases

    def follow_write(self, aliases: list[Any], type_text: str | None, kept: Kept) -> None:
        """An operation in place, such as `unsqueeze_`, may give the tensor of earlier nodes another shape."""
        first = aliases[0]
        if (
            self.shown["inputs" if first.op == "placeholder" else "statements"][self.positions[first]]["type"]
            != type_text
        ):
            for alias in aliases:
                self.replace_row(alias, kept, "type", type_text)
                self.results.pop(alias, None)
            self.glancer.forget_values()

    def add_statement(self, node: Any, kept: Kept) -> None:
        example, statements = node.meta.get("example_value"), self.shown["statements"]
        if _has_version(example):
            result = self.results[node] = Result(example)
            type_text: str | None = result.type
        else:
            type_text = dynamo_state.type_of(example)
        self.positions[node] = len(statements)
        kept.setdefault("statements", len(statements))
        statements.append(dynamo_state.brief_statement_row(node, type_text, self.offset_of(node)))
        aliases = self.note_tensor(node)
        if len(aliases) > 1:
            self.follow_write(aliases, type_text, kept)

    def add_nodes(self, kept: Kept) -> bool:
        self.glancer.touch_arrays()
        graph, nodes, inputs = self.tracer.graph, self.nodes, self.shown["inputs"]
        node = (graph._root if self.last_input is None else self.last_input)._next
        while node.op == "placeholder" and node not in nodes:
            nodes.add(node)
            self.positions[node] = len(inputs)
            kept.setdefault("inputs", len(inputs))
            inputs.append(dynamo_state.input_row(node))
            self.note_tensor(node)
            self.last_input, node = node, node._next
        others, node = [], graph._root._prev
        while node is not graph._root and node not in nodes:
            others.append(node)
            node = node._prev
        nodes.update(others)
        for node in reversed(others):
            if node.op == "placeholder":
                return False
            if _is_call(node):
                self.add_statement(node, kept)
        return bool(len(nodes) == graph._len)


def _has_version(example: Any) -> bool:
    return isinstance(example, torch.Tensor) and not example.is_inference()


def _is_call(node: Any) -> bool:
    return bool(node.op.startswith("call_"))
