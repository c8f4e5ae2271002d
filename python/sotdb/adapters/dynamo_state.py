"""Reads Dynamo's variables and its FX graph.

An input starts as a lazy variable, which almost any use makes real, and that adds guards. So only the fields of a
variable are read, never its methods or properties, and symbolic sizes only through their nodes.
"""

import dis
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

import torch

from sotdb._core import CommandError, Placeholder
from sotdb._debugger.traced_array import TracedArray
from sotdb.adapters import torch_releases
from sotdb.adapters._common import (
    DEPTH_LIMIT,
    NULL,
    UNBOUND,
    ByClass,
    Graph,
    Symbols,
    array_type,
    bound,
    kinds_of,
    place,
    place_of,
)
from sotdb.adapters.holders import copy_with, holders_in

RELEASE = torch_releases.installed()
NODE = torch.fx.Node
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
TRACEBACK_ROW = re.compile(r'File "(.*)", line (\d+), in (\S+)')
RESUME_PREFIX = "torch_dynamo_resume_in_"
RESUME_NAME = re.compile(rf"{RESUME_PREFIX}(.*)_at_\d+")

# Where each kind of variable that stands for one real object keeps it.
OBJECT_FIELDS = ("value", "fn", "_fn")

GUARD_FIELDS = operator.attrgetter("name", "code_list", "user_stack", "create_fn")
FRAME_FIELDS = operator.attrgetter("filename", "lineno", "name")
VARIABLE_OF_KEY = operator.attrgetter("vt")
ONLY_INTEGERS = frozenset({int})
PLAIN_ARGUMENTS = frozenset({int, float, bool, str, type(None), NODE})
UNHASHABLE = frozenset({list, dict, set, slice})
TENSOR_METADATA = ("dtype", "device", "requires_grad", "layout")
CHANNELS_LAST_RANKS = {torch.channels_last: 4, torch.channels_last_3d: 5}
ELLIPSIS = Placeholder("...")


@functools.lru_cache(maxsize=256)
def last_place_in(traceback: str) -> dict[str, Any]:
    """The result is shared, and must not be changed."""
    found = TRACEBACK_ROW.match(traceback, max(traceback.rfind('File "'), 0))
    return place(found[1], int(found[2]), RESUME_NAME.sub(r"\1", found[3])) if found else {}


def places_in(traceback: str) -> list[dict[str, Any]]:
    """From the innermost frame out."""
    rows = reversed(TRACEBACK_ROW.findall(traceback))
    return [place(file, int(line), RESUME_NAME.sub(r"\1", function)) for file, line, function in rows]


def _expression(size: Any) -> str:
    """`.expr` would simplify it first, by what is known so far, and remember the result."""
    return str(size.node._expr) if isinstance(size, SYMBOLIC) else str(size)


def _number(size: Any) -> Any:
    """A symbolic number's value on this call, if it has one."""
    hint = size.node._hint if isinstance(size, SYMBOLIC) else size
    return Placeholder(_expression(size)) if hint is None else hint


def type_of(example: Any) -> str | None:
    if isinstance(example, torch.Tensor):
        return type_and_shape(example)[0]
    return type(example).__name__ if isinstance(example, SYMBOLIC) else None


def result_type(example: Any) -> str | None:
    """A symbolic number has its expression in its type, as a tensor has those of its sizes."""
    return f"{type_of(example)}({_expression(example)})" if isinstance(example, SYMBOLIC) else type_of(example)


_static_type = functools.lru_cache(maxsize=1024)(array_type)


def type_and_shape(tensor: Any) -> tuple[str, tuple[Any, ...]]:
    """The shape is that of this call."""
    if tensor.is_nested:
        return array_type(tensor.dtype, ("nested",)), ()
    sizes = tuple(tensor.shape)
    if ONLY_INTEGERS.issuperset(map(type, sizes)):  # A symbolic size must not be hashed.
        return _static_type(tensor.dtype, sizes), sizes
    return array_type(tensor.dtype, map(_expression, sizes)), tuple(map(_number, sizes))


class TracedTensor(TracedArray):
    """Also answers what Dynamo's guards read of a tensor. Sizes and strides are those of this call."""

    strides: tuple[Any, ...] | None  # None for a sparse or nested tensor.

    def stride(self, dimension: int | None = None) -> Any:
        if self.strides is None:
            raise CommandError(f"{self} has no strides")
        return self.strides if dimension is None else self.strides[dimension]

    def is_contiguous(self, memory_format: torch.memory_format = torch.contiguous_format) -> bool:
        if not ONLY_INTEGERS.issuperset(map(type, (*self.shape, *self.stride()))):
            raise CommandError(f"the layout of {self} depends on sizes that are not known yet")
        if memory_format in CHANNELS_LAST_RANKS:
            if len(self.shape) != CHANNELS_LAST_RANKS[memory_format]:
                return False
            order = [1, *range(len(self.shape) - 1, 1, -1), 0]
        elif 0 in self.shape:
            return True
        else:
            order = list(reversed(range(len(self.shape))))
        expected = itertools.accumulate((self.shape[axis] for axis in order), operator.mul, initial=1)
        return all(self.shape[axis] == 1 or self.stride(axis) == step for axis, step in zip(order, expected))

    def numel(self) -> Any:
        return math.prod(self.shape)


def _strides(tensor: Any) -> tuple[Any, ...] | None:
    is_strided = tensor.layout is torch.strided and not tensor.is_nested
    return tuple(map(_number, tensor.stride())) if is_strided else None


def _traced(symbol: str | None, example: Any) -> TracedArray:
    text, shape = type_and_shape(example)
    metadata = {name: getattr(example, name) for name in TENSOR_METADATA}
    return TracedTensor(symbol, text, shape=shape, strides=_strides(example), **metadata)


def attribute(name: str) -> Placeholder:
    return Placeholder(f"<attribute {name}>")


def can_compute() -> bool:
    """Ctrl-C may stop Dynamo while a mode of its own would see the debugger's operations."""
    return bool(torch._C._len_torch_dispatch_stack() == 0 and torch._C._len_torch_function_stack() == 0)


def source_name(source: Any) -> str:
    return str(source.name if RELEASE.has_name_attributes else source.name())


@functools.lru_cache(maxsize=16)
def _unused_locals(code: CodeType) -> list[str]:
    """Those that no instruction names. An instruction may name two."""
    operands = [each.argval for each in dis.get_instructions(code) if each.opcode in dis.haslocal]
    used = {name for each in operands for name in (each if type(each) is tuple else (each,))}
    return [name for name in code.co_varnames if name not in used]


def _contents(variable: Any) -> Any:
    """The variable for the contents of an instance of a container's subclass; None for any other."""
    for name in RELEASE.contents_fields:
        if name in variable.__dict__:
            return variable.__dict__[name]
    return None


def _is_modified(variable: Any) -> bool:
    """Whether the traced code has changed a container, or the contents of an instance of a container's subclass."""
    fields = vars(variable)
    contents = _contents(variable)
    return getattr(fields.get("mutation_type"), "is_modified", False) or (
        contents is not None and _is_modified(contents)
    )


def written_objects(effects: Any) -> frozenset[int]:
    """The ids of the real objects that the traced code has written to."""
    stores = effects.store_attr_mutations
    return frozenset(key for key, each in effects.id_to_variable.items() if each in stores or _is_modified(each))


class Values:
    """Turns one frame's variables into the real objects, or into placeholders for them."""

    def __init__(self, executor: Any, symbols: Symbols, written: frozenset[int] | None = None) -> None:
        self.executor = executor
        self.effects = executor.output.side_effects
        self.symbols = symbols
        self.known: dict[int, Any] = {}
        self.met: list[Any] = []  # The variables in `known`, so that their ids stay their own.
        self.copies: dict[int, Any] = {}  # By the ids of the real objects.
        self.holders = holders_in(
            executor.output.tracing_context, written_objects(self.effects) if written is None else written
        )

    def of_locals(self) -> dict[str, Any]:
        variables = self.executor.symbolic_locals
        values = {name: self.local(variable) for name, variable in variables.items()}
        if RELEASE.drops_unused_arguments and self.executor.parent is None:
            arguments = self.executor.f_locals
            unused = (name for name in _unused_locals(self.executor.f_code) if name in arguments)
            values |= {name: self.unread(arguments[name], 0) for name in unused if name not in variables}
        return values

    def of_globals(self) -> dict[str, Any]:
        """The globals that are bound."""
        written = {}
        for token in self.executor.symbolic_globals.values():
            written.update(self.writes(self.effects.id_to_variable.get(id(token)), 0))
        return bound({name: self.current(value, 0) for name, value in self.executor.f_globals.items()} | written)

    def local(self, variable: Any) -> Any:
        kinds = kinds_of(variable)
        if "CellVariable" in kinds:
            variable = self.contents(variable)
        return UNBOUND if variable is None or variable is UNBOUND or "NullVariable" in kinds else self.of(variable)

    def contents(self, cell: Any) -> Any:
        """The variable in a cell, or UNBOUND."""
        written = self.effects.store_attr_mutations.get(cell, {})
        variable = written.get("cell_contents", vars(cell)["pre_existing_contents"])
        return UNBOUND if variable is None or "NullVariable" in kinds_of(variable) else variable

    def writes(self, variable: Any, depth: int) -> dict[str, Any]:
        written = self.effects.store_attr_mutations.get(variable)
        return {name: self.of(value, depth + 1) for name, value in written.items()} if written else {}

    def of(self, variable: Any, depth: int = 0) -> Any:
        convert = CONVERTERS[type(variable)]
        if convert is None:
            cache = variable._cache
            return self.unread(cache.value, depth) if cache.vt is None else self.of(cache.vt, depth)
        known, key = self.known, id(variable)
        if key not in known:
            self.met.append(variable)
            known[key] = ELLIPSIS  # For a container that holds itself.
            if depth < DEPTH_LIMIT:
                known[key] = convert(self, variable, depth)
        return known[key]

    def unread(self, value: Any, depth: int) -> Any:
        if (alias := self.effects.id_to_variable.get(id(value))) is not None and depth < DEPTH_LIMIT:
            return self.of(alias, depth + 1)
        if type(value).__name__ == "LazySymNodeFormatString":
            return Placeholder("<text of a symbolic number>")
        return (
            _traced(None, value)
            if issubclass(type(value), torch.Tensor) and not can_compute()
            else self.current(value, depth)
        )

    def current(self, value: Any, depth: int) -> Any:
        """A real object as the traced code sees it: a copy, if it or anything that it holds has been written to."""
        if not self.holders.is_outdated(value) or issubclass(type(value), torch.Tensor):
            return value
        if id(value) in self.holders.written:
            return self.of(self.effects.id_to_variable[id(value)], depth)
        if id(value) not in self.copies:
            self.copies[id(value)] = ELLIPSIS  # For an object that holds itself.
            self.copies[id(value)] = self.copy(value, {}, depth)
        return self.copies[id(value)]

    def copy(self, value: Any, changes: dict[str, Any], depth: int) -> Any:
        return (
            copy_with(value, lambda part: self.current(part, depth + 1), changes) if depth < DEPTH_LIMIT else ELLIPSIS
        )

    def each(self, variables: Iterable[Any], depth: int) -> list[Any]:
        return [self.of(variable, depth) for variable in variables]

    def container(self, shown: Any, variable: Any) -> Any:
        """`shown` holds what `each` has given of the variable's items."""
        return shown

    def items(self, variable: Any, depth: int) -> list[Any]:
        return self.each(variable.__dict__["items"], depth + 1)

    def range(self, variable: Any, depth: int) -> Any:
        items = self.items(variable, depth)
        return range(*items) if all(type(item) is int for item in items) else Placeholder("<range>")

    def keys(self, variable: Any, depth: int) -> list[Any]:
        keys = self.each(map(VARIABLE_OF_KEY, variable.__dict__["items"]), depth + 1)
        if UNHASHABLE.isdisjoint(map(type, keys)):
            return keys
        return [Placeholder(f"<{type(key).__name__}>") if type(key) in UNHASHABLE else key for key in keys]

    def mapping(self, variable: Any, depth: int) -> Any:
        items = variable.__dict__["items"]
        if not issubclass(type(items), dict):
            return self.attributes(vars(items), depth)
        return self.container(dict(zip(self.keys(variable, depth), self.each(items.values(), depth + 1))), variable)

    def attributes(self, view: dict[str, Any], depth: int) -> Any:
        """An object's `__dict__` is a view, whose methods make variables. What has been written comes first in it."""
        owner, effects = view["item"], view["side_effects"]
        written = effects.store_attr_mutations.get(owner, {})
        kinds = vars(effects).get("attr_mutation_kinds", {}).get(owner, {})
        items = {name: written[name] for name in written if name not in kinds or kinds[name].name == "INSTANCE_DICT"}
        items = items | view["item_dict"] | items
        return bound({name: self.of(item, depth + 1) for name, item in items.items()})

    def extended(self, variable: Any, depth: int) -> Any:
        """A subclass of dict, list or tuple shows as its contents."""
        contents = _contents(variable)
        return self.real(variable, depth) if contents is None else self.of(contents, depth + 1)

    def real(self, variable: Any, depth: int) -> Any:
        fields = variable.__dict__
        for name in OBJECT_FIELDS:
            if name in fields:
                value, changes = fields[name], self.writes(variable, depth)
                is_outdated = changes or self.holders.is_outdated(value)
                return self.copy(value, changes, depth) if is_outdated else value
        return Placeholder(f"<{type(variable).__name__.removesuffix('Variable')}>")

    def number(self, number: Any) -> Any:
        is_symbolic = isinstance(number, SYMBOLIC) and not number.node._expr.is_number
        return self.symbols.number(_expression(number), _number(number)) if is_symbolic else _number(number)

    def tensor(self, node: Any) -> Any:
        """An input has its real values, until the graph writes to it."""
        example, argument = node.meta.get("example_value"), node.meta.get("grapharg")
        if not isinstance(example, torch.Tensor):
            return Placeholder(node.name)
        if argument is not None and not example.is_inference() and example._version == 0 and can_compute():
            real = argument.example
            self.symbols[id(real)] = node.name
            return real
        return _traced(node.name, example)


Converter = Callable[[Values, Any, int], Any]

# The first of these that is among a variable's classes says how it is read. A lazy variable has no converter.
CONVERTERS_BY_NAME: dict[str, Converter | None] = {
    "LazyVariableTracker": None,
    "TensorVariable": lambda values, variable, depth: values.tensor(variable.proxy.node),
    "SymNodeVariable": lambda values, variable, depth: values.number(vars(variable)["sym_num"]),
    "NullVariable": lambda values, variable, depth: NULL,
    "DeletedVariable": lambda values, variable, depth: UNBOUND,
    "RangeVariable": Values.range,
    "SliceVariable": lambda values, variable, depth: slice(*values.items(variable, depth)),
    "TupleVariable": lambda values, variable, depth: values.container(tuple(values.items(variable, depth)), variable),
    "BaseListVariable": lambda values, variable, depth: values.container(values.items(variable, depth), variable),
    "SetVariable": lambda values, variable, depth: values.container(set(values.keys(variable, depth)), variable),
    "ConstDictVariable": Values.mapping,
    "GetAttrVariable": lambda values, variable, depth: attribute(variable.name),
    "CallMethodVariable": lambda values, variable, depth: attribute(variable.method_name),
    "NestedUserFunctionVariable": lambda values, variable, depth: Placeholder(
        f"<function {vars(vars(variable)['code'])['value'].co_qualname}>"
    ),
    "UnspecializedNNModuleVariable": Values.real,
    "ConstantVariable": Values.real,
    "object": Values.extended,
}


CONVERTERS = ByClass(CONVERTERS_BY_NAME)


def operation_name(node: Any) -> str:
    return node.target if isinstance(node.target, str) else getattr(node.target, "__name__", type(node.target).__name__)


def _argument(value: Any) -> str:
    if type(value) in PLAIN_ARGUMENTS:
        return repr(value)
    if type(value) is slice:
        return f"slice({_argument(value.start)}, {_argument(value.stop)}, {_argument(value.step)})"
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(_argument, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return _expression(value) if isinstance(value, SYMBOLIC) else repr(value)


def statement_row(node: Any, offset: int | None) -> dict[str, Any]:
    name = operation_name(node)
    arguments = [each.name if type(each) is NODE else _argument(each) for each in node.args]
    for key, value in node.kwargs.items():
        arguments.append(f"{key}={_argument(value)}")
    receiver = f"{arguments.pop(0)}." if node.op == "call_method" else ""
    return {
        "symbol": node.name,
        "type": result_type(node.meta.get("example_value")),
        "name": name,
        "text": f"{receiver}{name}({', '.join(arguments)})",
        "operands": [read.name for read in node.all_input_nodes],
        "results": [node.name],
        "offset": offset,
        **last_place_in(node.meta.get("stack_trace") or ""),
    }


def input_row(node: Any) -> dict[str, Any]:
    source = getattr(node.meta.get("grapharg"), "source", None) or getattr(node, "_dynamo_source", None)
    return {
        "symbol": node.name,
        "source": source_name(source) if source else None,
        "type": type_of(node.meta.get("example_value")) or "object",
    }


def _tensor_check(source: str, tensor: Any) -> str:
    """Dynamo checks these in C++, and leaves them out of the guard's own text."""
    strides = "" if _strides(tensor) is None else f", strides [{','.join(map(_expression, tensor.stride()))}]"
    return f"{source}: {type_of(tensor)}{strides}, device {tensor.device}, requires_grad={tensor.requires_grad}"


def _inputs_on_entry(output: Any) -> dict[str, Any]:
    """The fake tensors by their sources, less those that the graph has written to, and so perhaps reshaped."""
    fakes = (each for each in output.tracked_fakes if isinstance(each.fake, torch.Tensor))
    return {
        source_name(each.source): each.fake for each in fakes if each.fake.is_inference() or each.fake._version == 0
    }


def guard_rows(guards: Iterable[Any], tensors: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """A guard's checks are known once the frame is compiled; until then, only its kind. A model has thousands."""
    rows = []
    for guard in guards:
        source, checks, stack, make = GUARD_FIELDS(guard)
        kind = getattr(make, "func", make).__name__
        if tensors and kind == "TENSOR_MATCH" and source in tensors:
            text = _tensor_check(source, tensors[source])
        else:
            text = (checks and " and ".join(checks)) or f"{kind} {source}".strip()
        if stack:
            file, line, function = FRAME_FIELDS(stack[-1])
            function = RESUME_NAME.sub(r"\1", function) if RESUME_PREFIX in function else function
            rows.append({"text": text, "source": source, "file": file, "line": line, "function": function})
        else:
            rows.append({"text": text, "source": source})
    return rows


def graph_of(output: Any, code: CodeType, offset_of: Callable[[Any], int | None]) -> Graph:
    nodes = list(output.graph.nodes)
    guards = guard_rows(output.guards, _inputs_on_entry(output) if output.should_exit else None)
    return {
        "name": f"FX_{torch._guards.CompileContext.current_compile_id()}",
        **place_of(code),
        "inputs": [input_row(node) for node in nodes if node.op == "placeholder"],
        "statements": [statement_row(node, offset_of(node)) for node in nodes if node.op.startswith("call_")],
        "guards": guards,
    }
