"""Dynamo's cache, which it keeps for each code object, and what each recompile follows from.

A recompile of a frame that a break has exposed is a consequence where the unbroken function would not have had it, as
sotdb/adapters/recompiles.py decides for the real ones.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._dynamo import config, eval_frame, exc

from sotdb import _core
from sotdb._core import ForecastFrame, Reads
from sotdb._forecast.dynamo import guards
from sotdb._forecast.dynamo.guards import Facts, TensorFacts
from sotdb._forecast.forecast import Event, Forecast, Reported, Root, calling_place
from sotdb.adapters import dynamo_guards, dynamo_words
from sotdb.adapters.recompiles import LASTING_STATE, READS_DATA

MODES = "the torch function modes"


def current_settings() -> dynamo_guards.Settings:
    modes = [type(mode).__name__ for mode in torch.overrides._get_current_function_mode_stack()]
    return dynamo_guards.current_settings() | {MODES: modes}


class Entry(NamedTuple):
    facts: Facts
    places: dict[str, Any]
    path: int
    dynamic: dict[str, set[int]]
    equal_sizes: list[list[tuple[str, int]]]
    settings: dynamo_guards.Settings
    backend: Any
    call: object  # Stands for the call in which it was compiled.


class Miss(NamedTuple):
    guard: str
    source: str | None = None


@dataclass
class Cache:
    entries: list[Entry] = field(default_factory=list)  # The one that was used last comes first.
    history: guards.History = field(default_factory=guards.History)
    is_full: bool = False


def _miss(entry: Entry, reads: Reads, settings: dynamo_guards.Settings, backend: Any) -> Miss | None:
    """The first guard of an entry that fails. What only one of two calls read follows from what both did."""
    if entry.backend is not backend and entry.backend != backend:
        return Miss("BACKEND_MATCH failure")
    if entry.settings[MODES] != settings[MODES]:
        return Miss("___check_torch_function_mode_stack()")
    if entry.settings != settings:
        return Miss(
            "GLOBAL_STATE changed: " + " ".join(name for name in settings if settings[name] != entry.settings[name])
        )
    varied = None
    for source, new in reads.facts.items():
        old = entry.facts.get(source, new)
        if old is not new and (type(old) is not type(new) or old != new):
            if guard := guards.failure(source, old, new, entry.dynamic.get(source, set())):
                return Miss(guard, source)
            varied = varied or (source if source in entry.dynamic else None)
    if unequal := guards.unequal_size(entry.equal_sizes, reads.facts):
        return Miss(*unequal)
    if varied is None or entry.path == reads.path:
        return None
    # A dynamic value has led the code another way, so the graph assumed something of it.
    old = entry.facts[varied]
    if type(old) is not TensorFacts:
        return Miss(f"{varied} == {old!r}", varied)
    index = max(entry.dynamic[varied])
    return Miss(f"{varied}.size()[{index}] == {old.shape[index]}", varied) if index >= 0 else None


def _as_dynamo_has_it(guard: str, source: str, facts: Facts) -> str:
    """Dynamo's sources name the dicts in which a module keeps its submodules and its parameters."""
    spelled, owner = "", None
    for step in re.finditer(r"[.\[]?[^.\[]+", source):
        fact = facts.get(source[: step.end()])
        is_parameter = type(fact) is TensorFacts and issubclass(fact.kind, torch.nn.Parameter)
        if step[0].startswith(".") and guards.is_module(owner) and (is_parameter or guards.is_module(fact)):
            spelled += f".{'_parameters' if is_parameter else '_modules'}['{step[0][1:]}']"
        else:
            spelled += step[0]
        owner = fact
    return guard.replace(source, spelled)


def _event_of(miss: Miss, entry: Entry, frame: ForecastFrame, root: Root) -> Event:
    event: Event = _core.read_guard("dynamo", _as_dynamo_has_it(miss.guard, miss.source or "", entry.facts))
    code = frame.code
    event["stack"] = [{"file": code.co_filename, "line": frame.line, "function": code.co_name}]
    start = {"file": code.co_filename, "line": code.co_firstlineno, "function": code.co_name, "at_function": True}
    if miss.source is None or root.reads is None:
        if miss.guard.startswith("GLOBAL_STATE"):
            for key, values in (("old", entry.settings), ("new", root.state)):
                event[key] = ", ".join(str(values[name]) for name in event["source"].split())
        return event | start
    new = root.reads.facts[miss.source]
    if event["new"] is None and event["dimension"] is None:
        event["new"] = guards.described(new, event["reason"])
    if type(new) is TensorFacts and event["reason"] in ("shape_changed", "dtype_changed"):
        if event["new"] is None and event["dimension"] is not None:
            event["new"] = str(new.shape[event["dimension"]])
        return event | (start if guards.is_on_module(miss.source, entry.facts) else calling_place("torch"))
    if type(entry.facts[miss.source]) in (TensorFacts, tuple):
        return event | start
    if type(new) is int and entry.path != root.reads.path and guards.can_be_dynamic(miss.source, root.reads.facts):
        event |= {"reason": "size_constrained", "message": "this line makes the graph depend on a number", "hint": None}
    code, line = entry.places[miss.source]
    return event | {"file": code.co_filename, "line": line, "function": code.co_name}


def _last_name(event: Event) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*", event["source"] or "")[-1:]


class Recompiles:
    """Those of one call."""

    def __init__(self, forecast: Forecast) -> None:
        self.forecast = forecast
        self.call = object()
        self.causes: list[tuple[Event, Reported]] = []

    def look_up(self, frame: ForecastFrame, root: Root, reads: Reads) -> None:
        """Does what Dynamo did when the graph that has now ended began."""
        options = self.forecast.options
        key = root.start, options if options.isolate_recompiles else None
        cache: Cache = self.forecast.memory_of(frame.code).caches.setdefault(key, Cache())
        misses = []
        for index, entry in enumerate(cache.entries):
            if (miss := _miss(entry, reads, root.state, options.backend)) is None:
                cache.entries.insert(0, cache.entries.pop(index))
                return
            misses.append(miss)
        if cache.is_full or eval_frame._stance.stance == "eager_on_recompile":
            return
        if misses and not self._recompile(frame, root, cache, misses):
            return
        dynamic = cache.history.dynamic_parts(reads.facts, options.dynamic)
        equal = guards.equal_sizes(reads.facts, dynamic) if options.dynamic else []
        cache.entries.insert(
            0, Entry(reads.facts, reads.places, reads.path, dynamic, equal, root.state, options.backend, self.call)
        )
        frame.charge_graph(root.after.cause if root.after else 0)

    def _recompile(self, frame: ForecastFrame, root: Root, cache: Cache, misses: list[Miss]) -> bool:
        """Reports a miss. Returns whether Dynamo then compiles the frame again."""
        forecast, entry = self.forecast, cache.entries[0]
        event = _event_of(misses[0], entry, frame, root)
        if config.error_on_recompile or eval_frame._stance.stance == "fail_on_recompile":
            error = exc.RecompileError if config.error_on_recompile else RuntimeError
            text = f"Detected recompile of {frame.code.co_name}, triggered by the guard failure: {misses[0].guard}"
            forecast.fail(frame, event, error(text))
            return False
        follows = self._origin(event, entry, root)
        reported = forecast.report(frame, event | {"follows": follows})
        if not follows:
            self.causes.append((event, reported))
        cache.is_full = len(cache.entries) >= (forecast.options.recompile_limit or config.recompile_limit)
        if cache.is_full:
            code = frame.code
            place = {"file": code.co_filename, "line": code.co_firstlineno, "function": code.co_name}
            fallback = dynamo_words.recompile_limit() | place | {"follows": reported.cause, "at_function": True}
            if forecast.options.fullgraph or config.fail_on_recompile_limit_hit:
                cache.is_full = False
                forecast.fail(frame, fallback, exc.FailOnRecompileLimitHit("recompile_limit reached"))
                return False
            forecast.report(frame, fallback)
        return not cache.is_full

    def _origin(self, event: Event, entry: Entry, root: Root) -> int:
        """The cause that a recompile follows from, or 0."""
        if root.after is None:
            return 0
        if entry.call is self.call:
            return root.after.cause
        text = f"{event['source']} {event['detail']}"
        if LASTING_STATE.search(text):
            alike = (
                reported
                for known, reported in self.causes
                if (known["reason"], _last_name(known)) == (event["reason"], _last_name(event))
            )
            return next((reported.cause for reported in alike), 0)
        is_result, reads_data = "___stack" in text, READS_DATA.search(root.after.reason)
        if self.causes and not (is_result and reads_data):
            return self.causes[0][1].cause
        return root.after.cause if is_result or reads_data else 0
