"""A tracer that learns which code and which native functions are harmless, so that C can pass them without it.

debugger/session/trial_shortcuts.h has the other half. What is learnt holds for every later trial that mirrors a call.
"""

import enum
import types
from typing import Any, NamedTuple

from sotdb._core import native_key
from sotdb._trial import natives
from sotdb._trial.bytecode import Step
from sotdb._trial.call import NativeCall
from sotdb._trial.dispatch import CALLED_IN_PLACE, Dispatcher, is_traced
from sotdb._trial.journal import Journal
from sotdb._trial.tracer import EXEMPT, OWN_WORK, Tracer

ENTRIES_LIMIT = 20_000  # A program that keeps making functions must not fill the tables for ever.
RECEIVERS = (list, dict, set)


class NativeKind(enum.IntEnum):
    READS = 1  # It writes nothing, unless it is given an iterator, an `out` or a `generator`.
    WRITES_RECEIVER = 2
    READS_ATTRIBUTE = 3
    IN_PLACE = 4  # It is called with no check at all.
    SLOT = 5  # A special method of a native class, of which only `__getattribute__` passes.


class Shortcuts(NamedTuple):
    made: set[int]
    substitutes: dict[int, Any]
    plans: dict[int, tuple[types.CodeType, dict[int, Step]]]
    natives: dict[int, tuple[Any, NativeKind]]
    own_work: dict[int, Step] = OWN_WORK
    exempt: dict[int, Step] = EXEMPT


_plans: dict[int, tuple[types.CodeType, dict[int, Step]]] = {}
_natives: dict[int, tuple[Any, NativeKind]] = {
    **{native_key(each): (each, NativeKind.READS_ATTRIBUTE) for each in (getattr, hasattr)},
    **{native_key(each): (each, NativeKind.IN_PLACE) for each in CALLED_IN_PLACE.values()},
    **{id(kind) + 1: (kind, NativeKind.SLOT) for kind in (types.MethodWrapperType, types.WrapperDescriptorType)},
}


def _learn(function: Any, kind: NativeKind, key: int | None = None) -> None:
    if len(_natives) < ENTRIES_LIMIT:
        _natives[key or native_key(function)] = function, kind


class _LearningDispatcher(Dispatcher):
    def checked(self, function: Any) -> Any:
        kind = type(function)
        if kind not in (types.FunctionType, types.MethodType) and is_traced(function):
            _learn(kind, NativeKind.IN_PLACE, id(kind) + 1)  # No object has an odd address.
        return super().checked(function)

    def prepared(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> NativeCall:
        call = super().prepared(function, arguments, keywords)
        is_usual = not call.name.startswith("__") and call.name not in natives.CALLERS and not call.is_held_back
        if is_usual and call.only_reads and call.name not in ("format_map", "itemgetter", "translate"):
            _learn(call.function, NativeKind.READS)
        elif is_usual and call.name in natives.WRITERS and getattr(call.function, "__objclass__", None) in RECEIVERS:
            _learn(call.function, NativeKind.WRITES_RECEIVER)
        return call


class QuickTracer(Tracer):
    """For a journal that mirrors a call."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.dispatcher = _LearningDispatcher(journal)
        self.shortcuts = Shortcuts(journal.made, journal.substitutes, _plans, _natives)

    def enter(self, frame: types.FrameType) -> dict[int, Step]:
        plan = super().enter(frame)
        if plan is not EXEMPT and len(_plans) < ENTRIES_LIMIT:
            _plans[id(frame.f_code)] = frame.f_code, plan
        return plan
