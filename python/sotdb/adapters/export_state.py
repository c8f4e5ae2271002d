"""Reads the values and the graph of an export that runs the model's own code.

The frames hold fake tensors and symbolic numbers. Almost any use of one adds a node or a guard, so the debugger is
never given them: it gets placeholders, and copies of whatever holds one.
"""

import collections
import contextlib
import gc
import itertools
import re
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes

from sotdb._core import Placeholder
from sotdb._libraries import unobserved
from sotdb.adapters import dynamo_state, shape_env
from sotdb.adapters._common import Excerpt, Graph, Symbols, place, place_of
from sotdb.adapters.dynamo_history import MOST_ITEMS
from sotdb.adapters.export_call import ExportCall
from sotdb.adapters.holders import ATOMS, UNEXAMINED, copy_with

INPUT_NAME = re.compile(r"\barg\d+_1\b")
RESENT = {"guards": 0, "sizes": 0, "constraints": 0}


@contextlib.contextmanager
def without_modes() -> Iterator[None]:
    """Lets operations on real tensors run as they would outside the export."""
    with torch._C.DisableTorchFunction(), torch._C._DisablePythonDispatcher(), _disable_current_modes():
        yield


def operation_name(node: Any) -> str:
    """`add`, for `aten.add.Tensor`."""
    return str(getattr(getattr(node.target, "overloadpacket", None), "__name__", dynamo_state.operation_name(node)))


class GraphReader:
    """While torch traces, it calls the inputs `arg0_1` and so on. They are shown with the names that they will get."""

    def __init__(self, call: ExportCall) -> None:
        self.call = call
        self.tracer: Any = None
        self.env: Any = None
        self.symbols = Symbols()
        self.places = weakref.WeakKeyDictionary[Any, dict[str, Any]]()
        self.inputs: dict[str, tuple[str, str]] = {}  # By torch's name: the symbol and the source.
        self.shown: Graph = {}
        self.revision = -1  # The ledger's, when `shown` was read.
        self.last: Any = None  # The last node whose row is final.
        self.settled = {"inputs": 0, "statements": 0}  # How many such rows there are.

    def begin(self, tracer: Any) -> bool:
        """Returns False for the tracer of a subgraph, such as a branch of `torch.cond`."""
        if self.tracer is not None:
            return False
        self.tracer, model = tracer, self.call.model
        self.env = torch._guards.detect_fake_mode().shape_env
        parts = [("p_", model.named_parameters(remove_duplicate=False)), ("b_", model.named_buffers("", True, False))]
        named = [(prefix + name, f"self.{name}") for prefix, tensors in parts for name, _ in tensors]
        with contextlib.suppress(ValueError):  # A container of the program's may have no names for its parts.
            named += [(source, source) for source, _ in self.call.inputs()]
        for index, (name, source) in enumerate(named):
            self.inputs[f"arg{index}_1"] = re.sub(r"\W+", "_", name).rstrip("_"), source
        return True

    def note_place(self, node: Any, frame: FrameType, offset: int) -> None:
        self.places[node] = place(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) | {"offset": offset}

    def named(self, text: str) -> str:
        return INPUT_NAME.sub(lambda found: self.inputs.get(found[0], (found[0], ""))[0], text)

    def symbol_of(self, tensor: Any) -> str | None:
        tracked = self.tracer.tensor_tracker.get(tensor) if self.tracer else None
        return self.named(tracked.proxy.node.name) if tracked else None

    def input_row(self, node: Any, source: str | None) -> dict[str, Any]:
        value = node.meta.get("val")
        kind = dynamo_state.type_of(value) or type(value).__name__
        return {"symbol": self.named(node.name), "source": source, "type": kind}

    def statement_row(self, node: Any) -> dict[str, Any]:
        row, name = dynamo_state.statement_row(node, None), operation_name(node)
        return row | {
            "name": name,
            "type": dynamo_state.result_type(node.meta.get("val")),
            "text": self.named(row["text"].replace(row["name"], name, 1)),
            "operands": list(map(self.named, row["operands"])),
            **self.places.get(node, {}),
        }

    def read(self, nodes: Iterable[Any], sources: Iterable[str], earlier: Graph) -> Graph:
        inputs, statements, sources = earlier.get("inputs", []), earlier.get("statements", []), iter(sources)
        for node in nodes:
            if node.op == "placeholder":
                inputs.append(self.input_row(node, next(sources, None)))
            elif node.op.startswith("call_"):
                statements.append(self.statement_row(node))
        name = f"export_{type(self.call.model).__name__}"
        sizes = shape_env.graph_parts(self.env) if self.env else {"sizes": [], "constraints": []}
        guards = [{key: row.get(key) for key in ("text", "file", "line", "function")} for row in sizes["constraints"]]
        rows = {"inputs": inputs, "statements": statements, "guards": guards}
        return {"name": name, **place_of(self.call.code), **rows, **sizes}

    def so_far(self) -> Graph:
        """Reads only what is new, and gives the same dict while nothing is, as Reader.snapshot_graph asks."""
        root, revision = self.tracer.graph._root, shape_env.ledger_of(self.env).revision
        if self.last is root._prev and revision == self.revision:
            return self.shown
        nodes, node = [], (self.last or root)._next
        while node is not root:
            nodes.append(node)
            node = node._next
        for part, count in self.settled.items():
            del self.shown.get(part, [])[count:]
        sources = [source for _, source in self.inputs.values()][self.settled["inputs"] :]
        self.shown = unobserved(self.read, nodes, sources, self.shown) | {"kept": self.settled | RESENT}
        # The last node has no value while torch is still at work on it, and is then read again.
        is_open = bool(nodes) and nodes[-1].op.startswith("call_") and "val" not in nodes[-1].meta
        self.last, self.revision = root._prev._prev if is_open else root._prev, revision
        self.settled = {"inputs": len(self.shown["inputs"]), "statements": len(self.shown["statements"]) - is_open}
        return self.shown

    def finished(self, program: Any) -> Graph:
        specs = program.graph_signature.input_specs
        sources = [f"self.{spec.target}" if spec.target else spec.arg.name for spec in specs]
        return self.read(program.graph.nodes, sources, {})


class Values:
    """Remembers each answer until `forget`, so that one object has one copy in all the frames of a stop."""

    depth_limit = 64

    def __init__(self, graph: GraphReader) -> None:
        self.graph = graph
        self.known: dict[int, tuple[Any, Any]] = {}  # By the id of a value: the value itself, and what is shown.

    def forget(self) -> None:
        self.known.clear()

    def of_names(self, names: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(names, self.of_each(list(names.values()))))

    def of_each(self, values: list[Any]) -> list[Any]:
        if all(type(value) in ATOMS or id(value) in self.known for value in values):
            return [self.of(value, 0) for value in values]
        return unobserved(lambda: [self.of(value, 0) for value in values])

    def of(self, value: Any, depth: int) -> Any:
        if type(value) in ATOMS or issubclass(type(value), UNEXAMINED):
            return value
        if id(value) not in self.known:
            self.known[id(value)] = value, value  # For an object that holds itself.
            self.known[id(value)] = value, self.convert(value, depth)
        return self.known[id(value)][1]

    def convert(self, value: Any, depth: int) -> Any:
        if issubclass(type(value), torch.Tensor):
            return self.tensor(value)
        if issubclass(type(value), dynamo_state.SYMBOLIC):
            number, expression = dynamo_state._number(value), dynamo_state._expression(value)
            return number if value.node._expr.is_number else self.graph.symbols.number(expression, number)
        if depth >= self.depth_limit:
            return value
        parts = tuple.__iter__(value) if issubclass(type(value), tuple) else gc.get_referents(value)
        if all([self.of(part, depth + 1) is part for part in parts]):  # noqa: C419 (Each part is converted, for the copy.)
            return value
        return self.copy(value, depth + 1)

    def tensor(self, tensor: Any) -> Any:
        return dynamo_state._traced(self.graph.symbol_of(tensor), tensor) if is_fake(tensor) else tensor

    def copy(self, holder: Any, depth: int) -> Any:
        kind = type(holder)
        if issubclass(kind, tuple) and "_fields" not in vars(kind):  # A torch.Size, or the results of an operation.
            return tuple(self.of(item, depth) for item in tuple.__iter__(holder))
        if issubclass(kind, collections.OrderedDict) and kind is not collections.OrderedDict:  # A model's output.
            copy: Any = collections.OrderedDict.__new__(kind)
            for key, item in collections.OrderedDict.items(holder):
                collections.OrderedDict.__setitem__(copy, key, self.of(item, depth))
            vars(copy).update({name: self.of(field, depth) for name, field in vars(holder).items()})
            return copy
        return copy_with(holder, lambda part: self.of(part, depth), {})


class RecordedValues(Values):
    """Looks no deeper than a recording does, which asks at every step. It reads no tensor's contents.

    The writer takes the same object to be unchanged, so whatever the code could change is copied.
    """

    depth_limit = 4

    def convert(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in (list, tuple, set, dict) and len(value) > MOST_ITEMS:
            first = kind(itertools.islice(value.items() if kind is dict else value, MOST_ITEMS))
            return Excerpt(self.convert(first, depth), len(value))
        shown = super().convert(value, depth)
        if shown is not value or depth >= self.depth_limit or kind is tuple:
            return shown
        copy = value.copy() if kind is set else self.copy(value, depth + 1)
        return value if type(copy) is Placeholder else copy

    def tensor(self, tensor: Any) -> Any:
        return dynamo_state._traced(self.graph.symbol_of(tensor), tensor)
