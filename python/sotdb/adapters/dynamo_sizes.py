"""Says why a change of size made Dynamo recompile: a line had constrained the size, or it was never symbolic.

Each compilation leaves its ledger (shape_env.py). At a guard miss, the ledger's constraints are tried on the new call's
sizes, since Dynamo's own text for a size that a line has fixed is the same as for one that was always constant.
"""

import functools
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import sympy
import torch

from sotdb._hints import sizes as hints
from sotdb.adapters import dynamo_guards, shape_env, size_events
from sotdb.adapters._common import Event, Hook, Reader
from sotdb.adapters.dynamo_breaks import RELEASE
from sotdb.adapters.inputs import Change, Input
from sotdb.adapters.shape_env import Constraint, Ledger, source_name, user_name

BUILDER = "variables.builder"
MEASURE = re.compile(r"(.+)\.(?:(size|stride)\(\)\[(\d+)\]|(storage_offset)\(\))")
LOCAL = re.compile(r"\bL\['(\w+)'\]")
FIRST_SUBSCRIPT = re.compile(r"^\w+\[[^][]*\]")
WEIGHT = re.compile(r"\._(parameters|buffers)\[")
MOST_NODES_SEARCHED = 200


@dataclass
class Compilation:
    ledger: Ledger = field(default_factory=Ledger)
    # The inputs that Dynamo keeps constant, by their user's names, each with a key of hints.NEVER_SYMBOLIC.
    constants: dict[str, str] = field(default_factory=dict)
    # If the frame is a decorator's wrapper: the names of the parameters for which it has `args[0]` and the like.
    aliases: dict[str, str] = field(default_factory=dict)
    # The sizes of the other input tensors that the graph has as constants, by their sources; None for a symbolic one.
    shapes: dict[str, list[int | None]] = field(default_factory=dict)

    def changes(self, frame: Any) -> Iterator[Change]:
        """Dynamo's guard names only the first of the constant sizes that differ in the frame."""
        for source, shape in self.shapes.items():
            for dimension, old in enumerate(shape):
                now = None if old is None else _value_now(f"{source}.size()[{dimension}]", frame)
                if now not in (None, old):
                    yield Change(_spell(self.aliases, source), 0, "shape", dimension, str(old), str(now))


def _aliases(code: CodeType, variables: dict[str, Any], inputs: dict[str, Input]) -> dict[str, str]:
    """`inputs` are those of the call, by the names that the function beneath its decorators has for them."""
    names = iter(code.co_varnames[code.co_argcount + code.co_kwonlyargcount :])
    positional, named = (
        next(names) if code.co_flags & flag else "" for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
    )
    by_identity = {
        each.identity: name for name, each in inputs.items() if name.isidentifier() and "shape" in each.facts
    }
    aliases = {f"{named}[{key!r}]": key for key in variables[named]} if type(variables.get(named)) is dict else {}
    for index, value in enumerate(variables[positional] if type(variables.get(positional)) is tuple else ()):
        is_self = index == 0 and "self" not in variables and issubclass(type(value), torch.nn.Module)
        if name := "self" if is_self else by_identity.get(id(value)):
            aliases[f"{positional}[{index}]"] = name
    return aliases


def _spell(aliases: dict[str, str], source: str) -> str:
    return FIRST_SUBSCRIPT.sub(lambda found: aliases.get(found[0], found[0]), user_name(source))


def _value_now(source: str, frame: Any) -> int | None:
    """A symbol's source, read in the frame that the cache has refused."""
    read = MEASURE.fullmatch(source)
    value = dynamo_guards.value_of(LOCAL.sub(r"\1", read[1] if read else source), frame)
    if read and issubclass(type(value), torch.Tensor):
        with torch._C.DisableTorchFunction():
            if value.is_nested or value.layout is not torch.strided:
                return None
            numbers = [value.storage_offset()] if read[4] else getattr(torch.Tensor, read[2])(value)
        value = dict(enumerate(numbers)).get(int(read[3] or 0))
    return value if type(value) is int else None


def _is_broken(constraint: Constraint, ledger: Ledger, frame: Any) -> bool:
    symbols = [each for each in constraint.condition.free_symbols if not ledger.is_from_data(each)]
    values = {each: _value_now(ledger.sizes[each].sources[0], frame) for each in symbols if each in ledger.sizes}
    if None in values.values():
        return False
    if constraint.source is not None:
        return _value_now(constraint.source, frame) not in (None, *values.values())
    try:
        return constraint.condition.xreplace({key: sympy.Integer(n) for key, n in values.items()}) is sympy.false
    except (ZeroDivisionError, AssertionError, TypeError):  # As for a remainder by a size that is now 0.
        return False


def _size_read(miss: Event) -> str:
    source = user_name(miss.get("source") or "")
    return source if miss.get("dimension") is None else f"{source}.shape[{miss['dimension']}]"


def _sources_in(miss: Event, ledger: Ledger) -> Iterator[tuple[Any, str]]:
    """The symbols that a failed guard is about, each with the source under which the guard has it."""
    text = f"{_size_read(miss)} {user_name(miss.get('detail') or '')}"
    for size in ledger.sizes.values():
        for source in size.sources if type(size.value) is int else ():
            if re.search(rf"(?<![\w.']){re.escape(user_name(source))}(?![\w.\['])", text):
                yield size.symbol, source


def _shape_of(node: Any) -> Sequence[Any]:
    example = node.meta.get("example_value")
    return example.shape if isinstance(example, torch.Tensor) and not example.is_nested else ()


def _find_peer(node: Any, size: shape_env.Size, ledger: Ledger) -> hints.Peer | None:
    """The nearest input from which an operand of `node` has a constant size with the value of `size`."""
    pending = list(node.all_input_nodes)
    # Broadcasting lines dimensions up from the last.
    from_last = {
        len(shape) - index
        for shape in map(_shape_of, pending)
        for index, each in enumerate(shape)
        if type(each) is torch.SymInt and each.node._expr == size.symbol
    }
    for each in pending:
        shape, source = _shape_of(each), getattr(each.meta.get("grapharg"), "source", None)
        dimensions = [index for index, value in enumerate(shape) if type(value) is int and value == size.value]
        if dimensions and source is not None:
            name, rank = source_name(source), len(shape)
            is_weight = isinstance(each.meta["example_value"], torch.nn.Parameter) or bool(WEIGHT.search(name))
            dimensions.sort(key=lambda index: rank - index not in from_last)
            return hints.Peer(ledger.spell(name), name, dimensions, is_weight)
        if dimensions and len(pending) < MOST_NODES_SEARCHED:
            pending += each.all_input_nodes
    return None


def _miss_of_peer(peer: hints.Peer, old: int, frame: Any) -> Event | None:
    """A size that had to match a constant one, which has changed with it, is no cause. The constant one is."""
    for dimension in peer.dimensions:
        now = _value_now(f"{peer.source}.size()[{dimension}]", frame)
        if now not in (None, old):
            change = {"source": LOCAL.sub(r"\1", peer.source), "dimension": dimension, "old": str(old), "new": str(now)}
            detail = f"{peer.array}.shape[{dimension}] == {old}"
            return {"event": "GuardMiss", "reason": "shape_changed", "detail": detail} | change
    return None


class Sizes:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.port = reader.port
        self.compilations: dict[str, Compilation] = {}  # By their ids.
        self.current = Compilation()
        # The miss that began this compilation, if it is the first change of a size or an integer; and that size.
        self.first_change: tuple[Event, str] | None = None
        # By a line that fixes a size: the cause that the first change of that size has begun.
        self.causes: dict[tuple[object, object], int] = {}
        shape_env.listeners.append(self.constraint_added)

    def hooks(self) -> Iterator[Hook]:
        yield from shape_env.hooks(self.reader)
        notes = {"tensor_always_has_static_shape": self.tensor_judged, "is_int_specialization_case": self.int_judged}
        for name, note in notes.items():
            if hasattr(self.reader.find(BUILDER), name):
                yield Hook(f"{BUILDER}.{name}", self.port.hook, (None, note))

    # ---- While a frame is compiled ----

    def compile_begins(self, compile_id: str) -> None:
        self.current = self.compilations[compile_id] = Compilation()
        self.first_change = None

    def note_call(self, code: CodeType, variables: dict[str, Any], inputs: dict[str, Input]) -> None:
        self.current.aliases = _aliases(code, variables, inputs)

    def attempt_begins(self, env: Any) -> None:
        ledger = shape_env.ledger_of(env)
        if self.current.aliases and ledger.spell is user_name:
            ledger.spell = functools.partial(_spell, self.current.aliases)

    def tensor_judged(self, outcome: Any, tensor: Any, is_tensor: bool, tensor_source: Any) -> None:
        if isinstance(outcome, tuple) and outcome[0] and is_tensor:
            source = source_name(tensor_source)
            is_weight = type(tensor) is torch.nn.Parameter or WEIGHT.search(source)
            kind = "parameter"
            if outcome[1].name == "NN_MODULE_PROPERTY":
                kind = "module parameter" if is_weight else "module tensor"
            self.current.constants[LOCAL.sub(r"\1", source)] = kind

    def int_judged(self, is_constant: Any, value: int, source: Any) -> None:
        if is_constant is True:
            origin = str(source.guard_source if RELEASE.has_name_attributes else source.guard_source())
            is_on_module = "NN_MODULE" in origin and "LOCAL" in origin
            kind = "module integer" if is_on_module else "outside integer"
            self.current.constants[LOCAL.sub(r"\1", source_name(source))] = kind

    def constraint_added(self, env: Any, row: shape_env.Row) -> None:
        """An operation's node is in the graph before its sizes are worked out."""
        executor, ledger = self.port.innermost(), shape_env.ledger_of(env)
        if executor is None or executor.output.shape_env is not env:
            return
        constraint, node = ledger.constraints[ledger.announced - 1], executor.output.graph._root._prev
        if any(symbol.is_integer or ledger.is_from_data(symbol) for symbol in constraint.condition.free_symbols):
            self.port.constrained(ledger.announced - 1)  # Under dynamic=True every float is a symbol too, but no size.
        fixed = [ledger.sizes[symbol] for symbol in constraint.fixed if symbol in ledger.sizes]
        if fixed and node.op.startswith("call_") and "example_value" not in node.meta:
            constraint.peer = _find_peer(node, fixed[0], ledger)

    def compiled(self, env: Any) -> None:
        """If a line has fixed the size that was just made symbolic, that line is the real cause of the recompile."""
        ledger = self.current.ledger = shape_env.ledger_of(env)
        tensors = ((source_name(each.source), each.fake) for each in env.tracked_fakes or ())
        self.current.shapes = {
            source: [size if type(size) is int else None for size in fake.shape]
            for source, fake in tensors
            if isinstance(fake, torch.Tensor)
            and not fake.is_nested
            and LOCAL.sub(r"\1", source) not in self.current.constants
        }
        miss, name = self.first_change or ({}, "")
        symbol = ledger.symbol_of(name) if miss.get("cause") else None
        if symbol is not None and (fixer := ledger.fixer_of(symbol)) and fixer.stack:
            event = size_events.constrained(ledger, fixer, symbol, ledger.spell(name))
            self.causes.setdefault((event["file"], event["line"]), miss["cause"])
            self.port.report([event | {"old": miss["old"], "new": miss["new"], "follows": miss["cause"]}])

    # ---- At a guard miss ----

    def constraint_behind(self, miss: Event, entry: str, frame: Any) -> Event | None:
        """The event to report in place of `miss`, if a line of the compilation `entry` made the guard that failed."""
        ledger = self.compilations.get(entry, Compilation()).ledger
        if miss["reason"] not in ("shape_changed", "stride_changed", "value_changed"):
            return None
        for symbol, source in _sources_in(miss, ledger):
            size, now, fixer = ledger.sizes[symbol], _value_now(source, frame), ledger.fixer_of(symbol)
            if now is None or now == size.value or (fixer is None and now not in size.first_range):
                continue
            broken = (each for each in ledger.constraints_on([symbol]) if _is_broken(each, ledger, frame))
            constraint = fixer or next(broken, None)
            if fixer and fixer.peer and (event := _miss_of_peer(fixer.peer, size.value, frame)):
                return event
            if constraint is not None and constraint.stack:
                event = size_events.constrained(ledger, constraint, symbol, ledger.spell(source))
                cause = self.causes.get((event["file"], event["line"]), 0)
                return event | {"old": str(size.value), "new": str(now), "repeats": cause}
        return None

    def advise(self, event: Event, miss: Event, entry: str, frame: Any, changes: Sequence[Change]) -> None:
        """Gives `event` its hint. `miss` is the event as the frame saw it; `changes` are of the call's inputs."""
        config, source, values = self.reader.find("config"), miss.get("source"), {miss.get("old"), miss.get("new")}
        is_size = miss["reason"] == "shape_changed" and source is not None
        is_integer = miss["reason"] == "value_changed" and all(re.fullmatch(r"-?\d+", each or "") for each in values)
        if not (is_size or is_integer):
            return
        compilation = self.compilations.get(entry, Compilation())
        constant = compilation.constants.get(source or "")
        if is_size and miss["dimension"] in dynamo_guards.marked_static(source or "", frame):
            constant = "marked"
        elif constant is None and config.assume_static_by_default and not config.automatic_dynamic_shapes:
            constant = "switched off" if is_size else "integer switched off"
        if is_size and miss["dimension"] is None:
            hint = hints.RANK
        elif constant is not None:
            hint, event["advice"] = hints.NEVER_SYMBOLIC[constant], None  # Dynamo's advice names the same setting.
        elif is_size and values & {"0", "1"}:
            hint = hints.ZERO_OR_ONE
        elif is_integer or (miss["old"] or "").isdigit():
            self.first_change = event, _size_read(miss)
            if is_integer:
                return
            # Behind a break, the frame's own tensors are none that the program could mark.
            own = [] if changes and self.port.breaks_above() else list(compilation.changes(frame))
            changed = [
                (each.name, each.dimension, {each.old, each.new})
                for each in own or changes
                if each.dimension is not None
            ]
            hint = hints.for_recompile(changed or [(user_name(source or ""), miss["dimension"], values)])
        else:
            return
        event["hint"] = hint
