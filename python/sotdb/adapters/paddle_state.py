"""Reads Paddle SOT's variables and its SIR.

Making a variable uses up a name, and containers make theirs on first use. So only what exists is read.
"""

import functools
from collections.abc import Iterator
from typing import Any

from sotdb._core import Placeholder
from sotdb._debugger.traced_array import TracedArray
from sotdb.adapters import paddle_sizes
from sotdb.adapters._common import (
    DEPTH_LIMIT,
    NULL,
    UNBOUND,
    Symbols,
    array_type,
    bound,
    instance_of,
    kinds_of,
)
from sotdb.adapters.holders import copy_with, holders_in


def _size(size: Any) -> Any:
    """A symbolic size's value on this call, if it has one."""
    example = getattr(size, "example_value", size)
    return Placeholder("?") if example is None else example


def type_of(meta: Any) -> str | None:
    """A size that may vary is marked with `~`."""
    meta = getattr(meta, "meta", None)
    sizes = [size if type(size) is int else f"~{_size(size)}" for size in meta.shape] if meta else []
    return array_type(meta.dtype, sizes) if meta else None


class Values:
    """Turns variables into the real objects, or into placeholders for them."""

    def __init__(self, graph: Any, symbols: Symbols) -> None:
        self.graph, self.symbols = graph, symbols
        self.proxies = graph.side_effects.data_id_to_proxy
        self.known: dict[int, Any] = {}
        self.copies: dict[int, Any] = {}  # By the ids of the real objects.
        self.holders = holders_in(graph, frozenset(key for key, proxy in self.proxies.items() if proxy.records))

    def of(self, variable: Any, depth: int = 0) -> Any:
        kinds = kinds_of(variable)
        if "VariableBase" not in kinds:
            return UNBOUND if kinds & {"SotUndefinedVar", "Empty"} else self.current(variable, depth)
        if id(variable) not in self.known:
            self.known[id(variable)] = Placeholder("...")  # For a container that holds itself.
            if depth < DEPTH_LIMIT:
                self.known[id(variable)] = self.convert(variable, depth)
        return self.known[id(variable)]

    def current(self, value: Any, depth: int = 0) -> Any:
        """A real object as the traced code sees it: a copy, if it or anything that it holds has been written to."""
        if not self.holders.is_outdated(value):
            return value
        if id(value) not in self.copies:
            self.copies[id(value)] = Placeholder("...")  # For an object that holds itself.
            if depth < DEPTH_LIMIT:
                self.copies[id(value)] = self.copy(value, self.proxies.get(id(value)), depth)
        return self.copies[id(value)]

    def copy(self, value: Any, proxy: Any, depth: int) -> Any:
        if proxy is not None and "MutableListLikeData" in kinds_of(proxy):
            return [self.of(item, depth + 1) for item in proxy.reproduce()]
        if proxy is not None and type(value) is dict:
            return self.entries(proxy, depth)
        return copy_with(value, lambda part: self.current(part, depth + 1), self.writes(proxy, depth))

    def writes(self, proxy: Any, depth: int = 0) -> dict[Any, Any]:
        records = proxy.records if proxy is not None and "MutableDictLikeData" in kinds_of(proxy) else ()
        return {record.key: self.of(getattr(record, "value", UNBOUND), depth + 1) for record in records}

    def entries(self, proxy: Any, depth: int) -> dict[Any, Any]:
        read = {key: self.of(item, depth + 1) for key, item in {**proxy.original_data, **proxy.read_cache}.items()}
        return bound(read | self.writes(proxy, depth))

    @functools.cached_property
    def symbolic_inputs(self) -> dict[str, Any]:
        return paddle_sizes.symbolic_inputs(self.graph)

    def size(self, size: Any, source: str | None) -> Any:
        variable = None if type(size) is int else self.symbolic_inputs.get(source or "")
        return _size(size) if variable is None else self.symbols.number(variable.var_name, _size(size))

    def convert(self, variable: Any, depth: int) -> Any:
        kinds, fields = kinds_of(variable), vars(variable)
        if "SymbolicVariable" in kinds:
            return self.size(fields["value"], variable.debug_name)
        if "meta" in fields and fields.get("value") is None:
            meta = fields["meta"].meta
            if meta is None:
                return Placeholder(f"{fields['var_name']}: uninitialised")
            shape = [self.size(size, f"{variable.debug_name}.shape[{index}]") for index, size in enumerate(meta.shape)]
            metadata = {"shape": shape, "dtype": meta.dtype, "stop_gradient": meta.stop_gradient}
            return TracedArray(fields["var_name"], type_of(fields["meta"]) or "", **metadata)
        if "NullVariable" in kinds:
            return NULL
        if "CellVariable" in kinds:
            return UNBOUND if fields["value"] is None else self.of(fields["value"], depth)
        if kinds & {"ListVariable", "TupleVariable"}:
            items = [self.of(item, depth + 1) for item in fields["proxy"].reproduce()]
            return items if "ListVariable" in kinds else tuple(items)
        if "DictVariable" in kinds:
            return self.entries(fields["proxy"], depth)
        if "DataClassInstanceVariable" in kinds:
            return instance_of(vars(fields["class_var"])["value"], self.entries(fields["proxy"], depth))
        if "RangeVariable" in kinds:
            bounds = [self.of(fields[name], depth + 1) for name in ("start", "stop", "step")]
            return range(*bounds) if all(type(bound) is int for bound in bounds) else Placeholder("<range>")
        if "MethodVariable" in kinds:
            return self.of(fields["fn"], depth)
        if "value" in fields:
            return self.of(fields["value"], depth)
        return Placeholder(f"<{type(variable).__name__.removesuffix('Variable')}>")


def symbols_in(value: Any) -> Iterator[str]:
    if "Symbol" in kinds_of(value):
        yield value.name
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from symbols_in(item)


def _argument(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_argument, value))}]"
    if kinds_of(value) & {"Symbol", "DataType"}:
        return str(value)
    if type(value) is slice:
        return f"slice({_argument(value.start)}, {_argument(value.stop)}, {_argument(value.step)})"
    is_plain = value is None or type(value) in (int, float, bool, str)
    return repr(value) if is_plain else f"<{type(value).__name__}>"


def statement_row(statement: Any, types: dict[str, str | None]) -> dict[str, Any]:
    positional, named = statement.inputs
    arguments = [*map(_argument, positional), *(f"{key}={_argument(value)}" for key, value in named.items())]
    receiver = f"{arguments.pop(0)}." if statement.type == "method" else ""
    writes = list(symbols_in(statement.outputs))
    return {
        "symbol": ", ".join(writes),
        "type": types.get(writes[0]) if len(writes) == 1 else None,
        "name": statement.name,
        "text": f"{receiver}{statement.name}({', '.join(arguments)})",
        "operands": list(symbols_in(statement.inputs)),
        "results": writes,
    }
