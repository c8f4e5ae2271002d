"""Finds what a recompile follows from: a break, an input that changed, another recompile, or nothing else.

A *call* is the outermost call of a compiled function. A frame in it is *exposed* if it is compiled alone only because a
break split or gave up one of its callers. The frame's *site* is the lines that lead to it and its `self`, since one
wrapper or one class of layer serves many. Of the cache's entries, the one that was compiled nearest to this site tells
what changed; the others fail only because they were made for someone else.

The recompile of an exposed frame is a consequence where the unbroken function would not have had it:
- The entry was compiled in this same call, so one frame has several callers. That follows from the break.
- The guard reads data that flows through the call, and an input has changed. That follows from the input.
- The guard reads such data, and a break has let the contents of an array into it. That follows from that break.
A guard on lasting state, such as a counter or a global, stays a cause.
"""

import os
import re
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

from sotdb._core import Port
from sotdb.adapters._common import Event, place
from sotdb.adapters.inputs import ArrayReader, Aspect, Change, Input, changes_between, read_inputs, read_variables

# The reasons of the breaks that let the contents of an array decide a value, a size or a path.
READS_DATA = re.compile(r"data_dependen|array_data|dynamic_shape|dynamic_slic|random|item|tolist|numpy")

# In the text of a guard: state that outlasts a call; what the instruction at a break gave; and sizes.
LASTING_STATE = re.compile(r"\bG\[|GLOBAL_STATE|\bself\b|\._(modules|parameters|buffers|sub_layers)\b|f_globals")
RESULT_OF_BREAK = re.compile(r"___stack\d|resume_\d+_stack")
SIZE = re.compile(r"\.(size|stride)\(\)\[|\.shape\b")


@dataclass
class Call:
    frame_id: int  # Of the framework's frame that has the arguments.
    place: dict[str, Any]
    inputs: dict[str, Input]
    # The recompiles that are causes, each with the input that it is about. The port gives each event its "cause".
    misses: list[tuple[Event, Change | None]] = field(default_factory=list)


class Entry(NamedTuple):
    """The circumstances in which a frame was compiled."""

    call: Call
    lines: tuple[tuple[str, int], ...]
    owner: int  # The id of its `self`.


def _frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _guard_text(miss: Event) -> str:
    return f"{miss.get('source') or ''} {miss.get('detail') or ''}"


def _aspect(miss: Event) -> Aspect:
    if miss["reason"] == "dtype_changed":
        return "dtype"
    if miss["reason"] == "shape_changed" or SIZE.search(_guard_text(miss)):
        return "shape"
    return "layout" if (miss.get("detail") or "").startswith("tensor '") else "value"


def _objects_read(miss: Event, variables: dict[str, Input]) -> set[int]:
    """The ids of the frame's values that a guard names."""
    text = _guard_text(miss)
    names = (name for name in variables if name in text)
    return {
        variables[name].identity
        for name in names
        if re.search(rf"(?<![\w.])(?<!\[')({re.escape(name)})(?![\w\[])", text)
    }


def _has_values(miss: Event, change: Change) -> bool:
    return miss.get("old") == change.old and miss.get("new") in (change.new, None)


def _change(miss: Event) -> tuple[object, ...]:
    return miss["reason"], miss.get("old"), miss.get("new")


def _attribute(miss: Event) -> list[str]:
    """The last name in what a guard read: `training`, whichever module's it is."""
    return re.findall(r"[A-Za-z_]\w*", miss.get("source") or "")[-1:]


def _same_property(miss: Event, name: str) -> str:
    """What a guard read, such as `y.stride(0)`, said of the array that has this name."""
    form = r"(inference mode for |)(?:.*?)(\.(?:stride\(\d+\)|requires_grad|device|device\.index|layout)|)"
    words = re.fullmatch(form, miss.get("source") or "")
    return f"{words[1]}{name}{words[2]}" if words else name


def _at_call(miss: Event, change: Change, call: Call, is_read: bool) -> Event:
    """A shape or a dtype is worded as the input's, at the call that passed it. Other guards keep their place."""
    if miss["reason"] not in ("shape_changed", "dtype_changed"):
        return dict(miss)
    event = miss | call.place | {"source": _same_property(miss, change.name), "at_function": False}
    event |= dict.fromkeys(event.keys() & {"end_line", "column", "end_column"})
    if change.aspect == "shape" and miss["reason"] == "shape_changed" and not is_read:
        event |= {"dimension": change.dimension, "old": change.old, "new": change.new}
    return event


class Recompiles:
    def __init__(self, port: Port, framework: Any, read_array: ArrayReader) -> None:
        self.port = port
        self.folder = os.path.dirname(framework.__file__) + os.sep
        self.read_array = read_array
        self.entry_points: set[int] = set()  # The ids of the framework's code that calls a compiled function.
        self.thread = threading.local()
        # By the id of a frame's code, and then by the translator's name for an entry of its cache.
        self.entries: dict[int, dict[object, Entry]] = {}

    def call_begins(self, frame: FrameType) -> None:
        """`frame` is the framework's, and has the variables `fn`, `args` and `kwargs`. This runs at every call."""
        self.entry_points.add(id(frame.f_code))
        call = getattr(self.thread, "call", None)
        if call is not None and call.frame_id == id(frame):
            self.thread.call = None

    def is_outermost(self) -> bool:
        """Whether no other call of a compiled function encloses the one that has just begun."""
        return sum(id(frame.f_code) in self.entry_points for frame in _frames_from(sys._getframe())) == 1

    def current_call(self, frame: FrameType) -> Call:
        call: Call | None = getattr(self.thread, "call", None)
        if call is None or call.frame_id != id(frame):
            variables = frame.f_locals
            outside = (each for each in _frames_from(frame) if not each.f_code.co_filename.startswith(self.folder))
            caller = next(outside, frame)
            call = self.thread.call = Call(
                id(frame),
                place(caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name),
                read_inputs(
                    variables.get("fn"), variables.get("args", ()), variables.get("kwargs", {}), self.read_array
                ),
            )
        return call

    def frame_begins(self, code: CodeType, name: object, variables: dict[str, Any]) -> None:
        """The translator starts to compile the entry `name` of the cache of `code`."""
        frames = list(_frames_from(sys._getframe(1)))
        while frames and id(frames[-1].f_code) not in self.entry_points:
            frames.pop()
        self.thread.entry = None
        if frames:
            lines = tuple((each.f_code.co_filename, each.f_lineno) for each in frames)
            if id(code) not in self.entries:
                weakref.finalize(code, self.entries.pop, id(code)).atexit = False
            self.thread.entry = Entry(self.current_call(frames[-1]), lines, id(variables.get("self")))
            self.entries.setdefault(id(code), {})[name] = self.thread.entry

    def nearest(self, code: CodeType, names: list[Any]) -> Any:
        """The one of these entries whose failure tells what changed. The first wins a tie."""
        here, entries = self.thread.entry, self.entries.get(id(code), {})

        def likeness(name: object) -> tuple[bool, ...]:
            entry = entries.get(name)
            if entry is None or here is None:
                return ()
            return entry.lines == here.lines, entry.owner == here.owner, entry.call is here.call

        return max(names, key=likeness)

    def explain(self, miss: Event, code: CodeType, name: object, variables: dict[str, Any]) -> Event:
        """The event for the failed guard of the entry `name`. It may name a cause that it "follows" or "repeats"."""
        here, entry = self.thread.entry, self.entries.get(id(code), {}).get(name)
        if here is None or entry is None:
            return miss
        call, breaks = here.call, self.port.breaks_above()
        if breaks and entry.call is call:
            return miss | {"follows": breaks[0][0]}
        data_break = next((cause for cause, reason in breaks if READS_DATA.search(reason)), 0)
        change, read = None, _objects_read(miss, read_variables(variables, self.read_array))
        if LASTING_STATE.search(_guard_text(miss)):
            same = (event for event, _ in call.misses if event["reason"] == miss["reason"])
            follows = next((event.get("cause") for event in same if _attribute(event) == _attribute(miss)), 0)
            if not follows and entry.owner != here.owner:  # The call may have taken a new path, to another layer.
                follows = self.cause_of_data(miss, call, breaks, data_break)
        else:
            change = self.changed_input(miss, read, self.changes_since(code, name), bool(breaks))
            follows = (
                self.cause_of_change(change, call) if change else self.cause_of_data(miss, call, breaks, data_break)
            )
        if breaks and follows:
            is_repeat = any(
                event.get("cause") == follows and _change(event) == _change(miss) for event, _ in call.misses
            )
            return miss | {"repeats" if is_repeat else "follows": follows}
        event = _at_call(miss, change, call, change.identity in read) if change else dict(miss)
        call.misses.append((event, change))
        return event

    def inputs(self) -> dict[str, Input]:
        """Those of the call in which a frame has just begun to be compiled."""
        return dict(self.thread.entry.call.inputs) if self.thread.entry else {}

    def changes_since(self, code: CodeType, name: object) -> list[Change]:
        """How this call's inputs differ from those of the call that compiled the entry `name`."""
        here, entry = self.thread.entry, self.entries.get(id(code), {}).get(name)
        return list(changes_between(entry.call.inputs, here.call.inputs)) if here and entry else []

    def changed_input(self, miss: Event, read: set[int], changes: list[Change], is_exposed: bool) -> Change | None:
        alike = [change for change in changes if change.aspect == _aspect(miss)]
        named = [change for change in alike if change.identity in read]
        if not is_exposed:
            return next((change for change in named if _has_values(miss, change)), named[0] if named else None)
        exact = [change for change in (*named, *changes) if _has_values(miss, change)]
        if exact or _aspect(miss) == "value":
            return next(iter(exact or named), None)
        # A size that is derived from an input belongs with the input that this call has been seen to change.
        blamed = [change for _, change in self.thread.entry.call.misses if change and change.aspect == _aspect(miss)]
        return next(iter(blamed or alike), None)

    @staticmethod
    def cause_of_change(change: Change, call: Call) -> int:
        """Inputs that change alike, as tokens and their mask do, are one cause."""
        for event, known in call.misses:
            if known and (known.name == change.name or (known.old, known.new) == (change.old, change.new)):
                return int(event.get("cause", 0))
        return 0

    @staticmethod
    def cause_of_data(miss: Event, call: Call, breaks: list[tuple[int, str]], data_break: int) -> int:
        """For data that differs though no input is known to account for it."""
        is_result = bool(breaks and RESULT_OF_BREAK.search(_guard_text(miss)))
        if call.misses and not (is_result and data_break):
            return int(call.misses[0][0].get("cause", 0))
        return data_break or (breaks[0][0] if is_result else 0)
