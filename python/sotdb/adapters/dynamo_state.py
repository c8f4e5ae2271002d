"""Reads Dynamo's variables and its FX graph.

An input starts as a lazy variable, which almost any use makes real, and that adds guards. So variables are read only
through their `__dict__`, and symbolic sizes only through their nodes.
"""

import re
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch

from sotdb._core import Placeholder
from sotdb.adapters._common import (
    DEPTH_LIMIT,
    NULL,
    UNBOUND,
    Graph,
    TracedArray,
    array_type,
    changed_copy,
    kinds_of,
    place,
    place_of,
)

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
TRACEBACK_ROW = re.compile(r'File "(.*)", line (\d+), in (\S+)')
RESUME_NAME = re.compile(r"torch_dynamo_resume_in_(.*)_at_\d+")

# Where each kind of variable that stands for one real object keeps it.
OBJECT_FIELDS = ("value", "fn", "_fn")


# The symbols of the real tensors that have been shown, by their ids.
Symbols = dict[int, str]


def _place(file: str, line: int, function: str) -> dict[str, Any]:
    return place(file, line, RESUME_NAME.sub(r"\1", function))


def last_place_in(traceback: str) -> dict[str, Any]:
    found = TRACEBACK_ROW.match(traceback, max(traceback.rfind('File "'), 0))
    return _place(found[1], int(found[2]), found[3]) if found else {}


def _expression(size: Any) -> str:
    """`.expr` would simplify it first, by what is known so far, and remember the result."""
    return str(size.node._expr) if isinstance(size, SYMBOLIC) else str(size)


def _number(size: Any) -> Any:
    """A symbolic number's value on this call, if it has one."""
    hint = size.node._hint if isinstance(size, SYMBOLIC) else size
    return Placeholder(_expression(size)) if hint is None else hint


def _type(example: Any) -> str | None:
    if isinstance(example, torch.Tensor):
        return array_type(example.dtype, ["nested"] if example.is_nested else map(_expression, example.shape))
    return type(example).__name__ if isinstance(example, SYMBOLIC) else None


def _traced(symbol: str | None, example: Any) -> TracedArray:
    shape = () if example.is_nested else tuple(map(_number, example.shape))
    metadata = {"dtype": example.dtype, "device": example.device, "requires_grad": example.requires_grad}
    return TracedArray(symbol, _type(example) or "", shape=shape, **metadata)


def _can_compute() -> bool:
    """Ctrl-C may stop Dynamo while a mode of its own would see the debugger's operations."""
    return bool(torch._C._len_torch_dispatch_stack() == 0 and torch._C._len_torch_function_stack() == 0)


class Values:
    """Turns one frame's variables into the real objects, or into stand-ins for them."""

    def __init__(self, executor: Any, symbols: Symbols) -> None:
        self.executor = executor
        self.effects = executor.output.side_effects
        self.symbols = symbols
        self.known: dict[int, Any] = {}

    def of_locals(self) -> dict[str, Any]:
        return {name: self.local(variable) for name, variable in self.executor.symbolic_locals.items()}

    def of_globals(self) -> dict[str, Any]:
        written = {}
        for token in self.executor.symbolic_globals.values():
            written.update(self.writes(self.effects.id_to_variable.get(id(token)), 0))
        return {**self.executor.f_globals, **written}

    def local(self, variable: Any) -> Any:
        if "CellVariable" in kinds_of(variable):
            written = self.effects.store_attr_mutations.get(variable, {})
            variable = written.get("cell_contents", vars(variable)["pre_existing_contents"])
        return UNBOUND if variable is None or "NullVariable" in kinds_of(variable) else self.of(variable)

    def writes(self, variable: Any, depth: int) -> dict[str, Any]:
        written = self.effects.store_attr_mutations.get(variable, {})
        return {name: self.of(value, depth + 1) for name, value in written.items()}

    def of(self, variable: Any, depth: int = 0) -> Any:
        if "LazyVariableTracker" in kinds_of(variable):
            cache = vars(variable)["_cache"]
            if cache.vt is None:
                return self.unread(cache.value, depth)
            variable = cache.vt
        if id(variable) not in self.known:
            self.known[id(variable)] = Placeholder("...")  # For a container that holds itself.
            if depth < DEPTH_LIMIT:
                self.known[id(variable)] = self.convert(variable, depth)
        return self.known[id(variable)]

    def unread(self, value: Any, depth: int) -> Any:
        if (alias := self.effects.id_to_variable.get(id(value))) is not None and depth < DEPTH_LIMIT:
            return self.of(alias, depth + 1)
        if "LazySymNodeFormatString" in kinds_of(value):
            return Placeholder("<text of a symbolic number>")
        return _traced(None, value) if issubclass(type(value), torch.Tensor) and not _can_compute() else value

    def convert(self, variable: Any, depth: int) -> Any:
        kinds, fields = kinds_of(variable), vars(variable)
        if "TensorVariable" in kinds:
            return self.tensor(fields["proxy"].node)
        if "SymNodeVariable" in kinds:
            return _number(fields["sym_num"])
        if "NullVariable" in kinds:
            return NULL
        if "DeletedVariable" in kinds:
            return UNBOUND
        if kinds & {"BaseListVariable", "SliceVariable"}:
            items = [self.of(item, depth + 1) for item in fields["items"]]
            if "RangeVariable" in kinds:
                return range(*items) if all(type(item) is int for item in items) else Placeholder("<range>")
            return slice(*items) if "SliceVariable" in kinds else tuple(items) if "TupleVariable" in kinds else items
        if "SetVariable" in kinds:
            return {self.key(key, depth) for key in fields["items"]}
        if "ConstDictVariable" in kinds:
            return {self.key(key, depth): self.of(item, depth + 1) for key, item in fields["items"].items()}
        if "GetAttrVariable" in kinds:
            return Placeholder(f"<attribute {fields['name']}>")
        if "NestedUserFunctionVariable" in kinds:
            return Placeholder(f"<function {vars(fields['code'])['value'].co_qualname}>")
        if fields.get("_base_vt") is not None and not kinds & {"UnspecializedNNModuleVariable"}:
            return self.of(fields["_base_vt"], depth + 1)  # The contents of a subclass of dict, list or tuple.
        for name in OBJECT_FIELDS:
            if name in fields:
                return changed_copy(fields[name], self.writes(variable, depth))
        return Placeholder(f"<{type(variable).__name__.removesuffix('Variable')}>")

    def key(self, key: Any, depth: int) -> Any:
        value = self.of(key.vt, depth + 1)
        return Placeholder(f"<{type(value).__name__}>") if type(value) in (list, dict, set, slice) else value

    def tensor(self, node: Any) -> Any:
        """An input has its real values, until the graph writes to it."""
        example, argument = node.meta.get("example_value"), node.meta.get("grapharg")
        if not isinstance(example, torch.Tensor):
            return Placeholder(node.name)
        if argument is not None and not example.is_inference() and example._version == 0 and _can_compute():
            real = argument.example
            self.symbols[id(real)] = node.name
            return real
        return _traced(node.name, example)


def operation_name(node: Any) -> str:
    return node.target if isinstance(node.target, str) else getattr(node.target, "__name__", type(node.target).__name__)


def _argument(value: Any) -> str:
    if type(value) is slice:
        return f"slice({_argument(value.start)}, {_argument(value.stop)}, {_argument(value.step)})"
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(_argument, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return _expression(value) if isinstance(value, SYMBOLIC) else repr(value)


def statement_row(node: Any, offset: int | None) -> dict[str, Any]:
    name = operation_name(node)
    arguments = [*map(_argument, node.args), *(f"{key}={_argument(value)}" for key, value in node.kwargs.items())]
    receiver = f"{arguments.pop(0)}." if node.op == "call_method" else ""
    return {
        "symbol": node.name,
        "type": _type(node.meta.get("example_value")),
        "name": name,
        "text": f"{receiver}{name}({', '.join(arguments)})",
        "operands": [read.name for read in node.all_input_nodes],
        "results": [node.name],
        "offset": offset,
        **last_place_in(node.meta.get("stack_trace") or ""),
    }


def input_row(node: Any) -> dict[str, Any]:
    source = getattr(node.meta.get("grapharg"), "source", None) or getattr(node, "_dynamo_source", None)
    name = source.name if source else None
    return {
        "symbol": node.name,
        "source": name() if callable(name) else name,
        "type": _type(node.meta.get("example_value")) or "object",
    }


def guard_row(guard: Any) -> dict[str, Any]:
    """Its checks are known once the frame is compiled; until then, only its kind."""
    text = " and ".join(guard.code_list or ()) or f"{guard.create_fn_name()} {guard.name}".strip()
    made = guard.user_stack[-1] if guard.user_stack else None
    return {"text": text, "source": guard.name, **(_place(made.filename, made.lineno, made.name) if made else {})}


def graph_of(output: Any, code: CodeType, offset_of: Callable[[Any], int | None]) -> Graph:
    nodes = list(output.graph.nodes)
    return {
        "name": f"FX_{torch._guards.CompileContext.current_compile_id()}",
        **place_of(code),
        "inputs": [input_row(node) for node in nodes if node.op == "placeholder"],
        "statements": [statement_row(node, offset_of(node)) for node in nodes if node.op.startswith("call_")],
        "guards": [*map(guard_row, output.guards), *({"text": str(guard.expr)} for guard in output.shape_env.guards)],
    }
