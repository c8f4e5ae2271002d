"""Chooses the calls to check, checks them, and keeps the count."""

import collections
import dataclasses
import random
import threading
import types
from collections.abc import Callable
from typing import Any

from sotdb import _trial
from sotdb._check import changes, diagnosis, names
from sotdb._check.comparison import describe
from sotdb._check.outcome import Call, Ending, Outcome
from sotdb._check.translator import Compiled, Fault, Gap, Mismatch, Scrutiny
from sotdb._check.witness import FrameCopy
from sotdb._core import CommandError
from sotdb._libraries import library_of
from sotdb._trial.journal import Journal, Part, Place

# By default a function's first calls are all checked. Then one in SAMPLE is, and the first call with each of a
# limited number of kinds of arguments, since that is when new graphs are made.
FIRST_CALLS, SAMPLE, KINDS_LIMIT = 100, 20, 64
CALLS_LISTED = 5

Report = Callable[[str, dict[str, Any], list[FrameCopy]], None]  # See debugger/targets/adapter/mismatch.c.

SAMPLED = Gap("not in the sample; --sample 1 checks every call")
CONCURRENT = Gap("another thread was in a compiled call")
UNCOMPILED = Gap("it ran no graph, so there was nothing to compare with plain Python")
OUT_OF_REACH = Gap(
    f"it reaches over {names.OBJECTS_LIMIT:,} objects, and its effects on the others were not compared", True
)


@dataclasses.dataclass
class Function:
    """What is known of the calls of one compiled function."""

    place: dict[str, Any]
    calls: int = 0
    is_due: bool = False  # An unchecked call has made a graph.
    kinds: set[object] = dataclasses.field(default_factory=set)
    baseline: changes.Baseline | None = None  # Of the latest call that made a graph.
    written: set[tuple[str, object]] = dataclasses.field(default_factory=set)  # The Python places that call wrote.
    gaps: dict[Gap, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def note(self, gap: Gap, number: int) -> None:
        row = self.gaps.setdefault(gap, self.place | gap._asdict() | {"count": 0, "calls": []})
        row["count"] += 1
        row["calls"] += [number] if row["count"] <= CALLS_LISTED else []


def _kind_of(call: Call) -> object:
    given = (*names.users_function(call.function)[1], *call.arguments, *call.keywords.values())
    return tuple(
        (str(each.dtype), *each.shape)
        if library_of(each)
        else (type(each), getattr(each, "__dict__", {}).get("training"))
        for each in given
    )


def _python_places(outcome: Outcome) -> list[Place]:
    return [each.place for each in outcome.effects if each.place.key not in (Part.ELEMENTS, Part.STREAM)]


def _watch_old_writes(function: Function, outcome: Outcome) -> None:
    """A stale graph may go on writing where plain Python has ceased to."""
    places = _python_places(outcome)
    if len(places) >= len(function.written):
        return
    written, journal = {(id(place.owner), place.key) for place in places}, Journal()
    owners = collections.defaultdict(list)
    for name in outcome.call.names.values():
        owners[name.text].append(name.value)
    for text, key in function.written:
        for owner in (each for each in owners[text] if (id(each), key) not in written):
            if type(owner) is types.CellType and key == "cell_contents":
                journal.save_through(vars(types.CellType)[key], owner)
            elif type(owner) in (list, dict) and key is Part.CONTENTS:
                journal.writable(owner)
            elif type(owner) is dict and key in owner:
                journal.save_item(owner, key)
    for place in journal.places:
        outcome.watch(place)


def _scrutiny_for(plain: Outcome | Gap) -> Scrutiny:
    if isinstance(plain, Outcome):
        return Scrutiny.CALL
    return Scrutiny.NEW_GRAPHS if plain in (SAMPLED, CONCURRENT) else Scrutiny.GRAPHS


class Checker:
    def __init__(self, report: Report, tolerance: float, one_in: int) -> None:
        self.report, self.tolerance, self.one_in = report, tolerance, one_in
        self.functions: dict[tuple[Any, ...], Function] = {}
        self.compared = self.differed = 0
        self._chance = random.Random(0)
        self._thread = threading.local()
        # A trial changes the program's state for a while, so no other thread's compiled call starts meanwhile.
        self._turn = threading.Lock()
        self._running = self._begun = 0

    def is_busy(self) -> bool:
        """Whether a compiled call now is only a part of another, or of a trial."""
        return _trial.is_running() or getattr(self._thread, "is_in_call", False)

    def function_of(self, compiled: Compiled) -> Function:
        plain = names.users_function(compiled.call.function)[0]
        code = getattr(plain, "__code__", None)
        name = code.co_qualname.rpartition("<locals>.")[2] if code else getattr(plain, "__name__", type(plain).__name__)
        place = {"function": name, "file": code and code.co_filename, "line": code and code.co_firstlineno}
        return self.functions.setdefault((compiled.translator, *place.values()), Function(place))

    def _is_chosen(self, function: Function, call: Call) -> bool:
        is_due, function.is_due = function.is_due or function.calls == 1, False
        if len(function.kinds) < KINDS_LIMIT and (kind := _kind_of(call)) not in function.kinds:
            function.kinds.add(kind)
            return True
        is_early = not self.one_in and function.calls <= FIRST_CALLS
        return is_due or is_early or self._chance.randrange(self.one_in or SAMPLE) == 0

    def _try_plain(self, function: Function, compiled: Compiled) -> Outcome | Gap:
        try:
            if self._running > 1 or not self._is_chosen(function, compiled.call):
                return CONCURRENT if self._running > 1 else SAMPLED
            outcome = Outcome(compiled.call, self.tolerance)
            _watch_old_writes(function, outcome)
            return outcome
        except CommandError as refusal:
            return Gap(str(refusal).replace("that would", "a trial of it would", 1))
        except Exception as error:
            return _failure(error)

    def call(self, compiled: Compiled) -> Any:
        """Makes the program's call, and checks it if it is chosen. A fault of the check never reaches the program."""
        self._thread.is_in_call, function = True, self.function_of(compiled)
        try:
            with self._turn:
                self._running, self._begun, function.calls = self._running + 1, self._begun + 1, function.calls + 1
                number, begun = function.calls, self._begun
                plain = self._try_plain(function, compiled)
            ending = Ending.of(lambda: compiled.run(_scrutiny_for(plain)))
            with self._turn:
                verdicts: list[Mismatch | Gap] = (
                    [CONCURRENT] if self._begun != begun else self._judge(function, compiled, plain, ending)
                )
            self._conclude(function, number, compiled, verdicts)
            if ending.error is not None:
                raise ending.error
            return ending.result
        finally:
            self._thread.is_in_call, self._running = False, self._running - 1
            plain = ending = verdicts = None  # type: ignore[assignment]  # A traceback keeps this frame.

    def _conclude(self, function: Function, number: int, compiled: Compiled, verdicts: list[Mismatch | Gap]) -> None:
        mismatches = [each for each in verdicts if isinstance(each, Mismatch)]
        gaps = [each for each in verdicts if isinstance(each, Gap) and not mismatches]
        self.compared += all(gap.partly for gap in gaps)
        self.differed += bool(mismatches)
        for gap in gaps:
            function.note(gap, number)
        for event, frames in mismatches:
            detail = f"in call {number} of {function.place['function']}, {event['detail']}"
            self.report(compiled.translator, event | {"event": "Mismatch", "detail": detail}, frames)

    def _judge(
        self, function: Function, compiled: Compiled, plain: Outcome | Gap, ending: Ending
    ) -> list[Mismatch | Gap]:
        try:
            if ending.error is not None and compiled.is_own_failure(ending.error):
                return [Gap(f"the compiled call failed with {type(ending.error).__name__}; see 'sotdb explain'")]
            if isinstance(plain, Outcome):
                return self._compare(function, compiled, plain, ending)
            function.is_due |= compiled.has_compiled
            if isinstance(found := compiled.check_graphs(), Fault):
                return [diagnosis.mismatch_of_fault(compiled, None, found)]
            if _scrutiny_for(plain) is Scrutiny.NEW_GRAPHS or compiled.is_exact() or (found and not found.partly):
                return [plain]
            return [Gap(f"only its graphs were compared, since {plain.why}", partly=True)]
        except Exception as error:
            return [_failure(error)]

    def _compare(
        self, function: Function, compiled: Compiled, outcome: Outcome, ending: Ending
    ) -> list[Mismatch | Gap]:
        comparison, differences = outcome.comparison(None), []
        if compiled.is_made:
            differences += outcome.differences(ending, comparison, compiled.shares)
            differences += compiled.stray_writes(outcome)
            differences = differences or diagnosis.gradient_differences(outcome, comparison)
        older = compiled.baselines() or ([function.baseline] if function.baseline and not compiled.has_compiled else [])
        verdicts: list[Mismatch | Gap | None] = [None]
        if differences or not compiled.is_made:
            verdicts = [diagnosis.diagnose(compiled, outcome, ending, differences, older)]
        elif compiled.has_unchecked_gradients() and (found := compiled.check_graphs()):
            verdicts = [
                diagnosis.mismatch_of_fault(compiled, outcome, found)
                if isinstance(found, Fault)
                else found._replace(partly=True)
            ]
        elif not compiled.has_run_a_graph():
            verdicts = [UNCOMPILED]
        if compiled.has_compiled and outcome.has_writes_out_of_reach():
            verdicts.append(OUT_OF_REACH)
        if outcome.gradients.gap:
            verdicts.append(Gap(f"gradients were not compared, since {outcome.gradients.gap}", partly=True))
        if compiled.has_compiled:
            is_right = not isinstance(verdicts[0], Mismatch)  # What is wrong from the start is not stale later.
            function.baseline = diagnosis.baseline_of(outcome) if is_right else {}
            compiled.remember(function.baseline)
            named = ((outcome.name_of(place), place.key) for place in _python_places(outcome))
            function.written = {(name.text, key) for name, key in named if name and isinstance(key, (str, int, Part))}
        return [each for each in verdicts if each is not None]


def _failure(error: Exception) -> Gap:
    diagnosis.LOG.debug("the check failed", exc_info=error)
    return Gap(f"the check itself failed with {describe(error)}")
