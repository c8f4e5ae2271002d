"""Reads Paddle SOT's variables, its SIR and its guards.

Making a variable uses up a name, and containers make theirs on first use. So only what exists is read.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

from sotdb._core import Placeholder
from sotdb._debugger.traced_array import TracedArray
from sotdb.adapters._common import (
    DEPTH_LIMIT,
    NULL,
    UNBOUND,
    Event,
    array_type,
    bound,
    changed_copy,
    instance_of,
    kinds_of,
)

FRAME_READ = re.compile(r"frame\.f_(?:locals|globals)\['([^']*)'\]")

# The first that matches the left side of a failed guard gives its reason.
GUARD_PATTERNS = [
    (r"(?P<source>.*)\.shape\[(?P<dimension>\d+)\]", "shape_changed"),
    (r"len\((?P<source>.*)\.shape\)", "shape_changed"),
    (r"(?P<source>.*)\.dtype", "dtype_changed"),
    (r"(?:id\()?type\((?P<source>.*?)\)+", "type_changed"),
    (r"id\((?P<source>.*)\)", "identity_changed"),
    (r"(?P<source>.*)", "value_changed"),
]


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

    def __init__(self, graph: Any) -> None:
        self.proxies = graph.side_effects.data_id_to_proxy
        self.known: dict[int, Any] = {}

    def of(self, variable: Any, depth: int = 0) -> Any:
        kinds = kinds_of(variable)
        if "VariableBase" not in kinds:
            return UNBOUND if kinds & {"SotUndefinedVar", "Empty"} else variable
        if id(variable) not in self.known:
            self.known[id(variable)] = Placeholder("...")  # For a container that holds itself.
            if depth < DEPTH_LIMIT:
                self.known[id(variable)] = self.convert(variable, depth)
        return self.known[id(variable)]

    def writes(self, proxy: Any, depth: int = 0) -> dict[Any, Any]:
        records = proxy.records if proxy is not None and "MutableDictLikeData" in kinds_of(proxy) else ()
        return {record.key: self.of(getattr(record, "value", UNBOUND), depth + 1) for record in records}

    def entries(self, proxy: Any, depth: int) -> dict[Any, Any]:
        read = {key: self.of(item, depth + 1) for key, item in {**proxy.original_data, **proxy.read_cache}.items()}
        return bound(read | self.writes(proxy, depth))

    def convert(self, variable: Any, depth: int) -> Any:
        kinds, fields = kinds_of(variable), vars(variable)
        if "SymbolicVariable" in kinds:
            return _size(fields["value"])
        if "meta" in fields and fields.get("value") is None:
            meta = fields["meta"].meta
            if meta is None:
                return Placeholder(f"{fields['var_name']}: uninitialised")
            metadata = {"shape": list(map(_size, meta.shape)), "dtype": meta.dtype, "stop_gradient": meta.stop_gradient}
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
            value = self.of(fields["value"], depth)
            return changed_copy(value, self.writes(self.proxies.get(id(value)), depth))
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


def clauses_of(guard: Any) -> list[str]:
    """A guard is one lambda of clauses joined by `and`. Parsing all of it would cost as much as compiling it did."""
    clauses: list[str] = []
    unfinished = False
    for piece in getattr(guard, "inlined_expr", "").removeprefix("lambda frame: ").split(" and "):
        clauses.append(f"{clauses.pop()} and {piece}" if unfinished else piece)
        bare = re.sub(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", "", clauses[-1])
        unfinished = bare.count("(") > bare.count(")") or "'" in bare or '"' in bare
    return [clause for clause in clauses if clause]


def readable(clause: str) -> str:
    return FRAME_READ.sub(r"\1", clause)


def guard_miss(guard: Any, frame: Any) -> Event:
    """Finds the first clause that fails, as Paddle's own log does."""

    def evaluate(expression: str) -> Any:
        try:
            return eval(expression, dict(guard.__globals__), {"frame": frame})
        except Exception:
            return None

    failed = next((clause for clause in clauses_of(guard) if not evaluate(clause)), None)
    event: Event = {"event": "GuardMiss", "reason": "guard_failed", "message": "a guard failed"}
    if failed is None:
        return event
    event["detail"] = readable(failed)
    test = ast.parse(failed, mode="eval").body
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return event
    left, right = ast.unparse(test.left), ast.unparse(test.comparators[0])
    for pattern, reason in GUARD_PATTERNS:
        if found := re.fullmatch(pattern, readable(left)):
            event.update(found.groupdict(), reason=reason, message=None)
            break
    if "dimension" in event:
        event["dimension"] = int(event["dimension"])
    if event["reason"] not in ("type_changed", "identity_changed"):
        event.update(old=_argument(evaluate(right)), new=_argument(evaluate(left)))
    return event
