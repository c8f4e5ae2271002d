"""Decides what a difference between a compiled call and the plain one means: a stage and a line, or nothing.

The program's state is rewound, and the call is tried again in other ways.

1. With each graph run operation by operation. If that agrees with plain Python then tracing is right, and each graph
   is compared with its compiled code, where rounding and random numbers can be judged.
2. As plain Python again. What differs from the first plain call is not deterministic, and is left out.
3. What is left is a fault of tracing. Its line is where plain Python first makes an array that the translated call
   never has, raises what that call does not, or makes a write that it loses. If something that was read on the way
   there has changed since the graph was traced, the graph is stale.
"""

import contextlib
import functools
import logging
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from sotdb import _trial
from sotdb._check import changes, hooks, names
from sotdb._check.comparison import Comparison
from sotdb._check.outcome import NUMPY_STREAM, Aspect, Difference, Ending, Outcome, Shares
from sotdb._check.translator import Compiled, Fault, Gap, Mismatch
from sotdb._check.witness import FrameCopy, Site, Witness, watched_frames
from sotdb._core import CommandError, is_installed
from sotdb._trial.journal import Part
from sotdb._trial.tracer import Tracer

DIFFERENCES_SHOWN = 2
LOG = logging.getLogger("sotdb.check")


class Retrial(NamedTuple):
    ending: Ending
    comparison: Comparison
    differences: list[Difference]


def gradient_differences(outcome: Outcome, comparison: Comparison) -> list[Difference]:
    return [Difference(Aspect.GRADIENT, subject, text) for subject, text in outcome.gradients.differences(comparison)]


def _retry(
    outcome: Outcome, function: Callable[[], Any], tracer: Tracer, shares: Shares | None = None
) -> Retrial | None:
    """Compares another trial with the plain call, or gives None if that trial is refused."""
    try:
        with _trial.begin(tracer) as attempt:
            ending = Ending.of(functools.partial(attempt, function))
            comparison = outcome.comparison(tracer.journal)
            differences = outcome.differences(ending, comparison, shares)
            differences += outcome.further_writes(tracer.journal, shares) if shares else []
            return Retrial(ending, comparison, differences or gradient_differences(outcome, comparison))
    except CommandError as refusal:
        LOG.debug("a second trial was refused: %s", refusal)
        return None


def _watch(outcome: Outcome, witness: Witness) -> Witness:
    with contextlib.suppress(CommandError), _trial.begin(witness) as attempt:
        Ending.of(functools.partial(attempt, outcome.call.through(outcome.call.function)))
    return witness


def baseline_of(outcome: Outcome) -> changes.Baseline:
    with outcome.rewound():
        return changes.baseline_of(_watch(outcome, Witness(outcome.new_journal())).reads)


# ---- Frames ----


def _entry_frames(compiled: Compiled) -> list[FrameCopy]:
    """The start of the function, for when no line can be reached."""
    call = compiled.call
    function = names.users_function(call.function)[0]
    arguments = {name.text: name.value for name in names.named_arguments(call.function, call.arguments, call.keywords)}
    return [(function.__code__, 0, arguments, function.__globals__)] if hasattr(function, "__code__") else []


def _frames_at(outcome: Outcome, moment: int) -> list[FrameCopy]:
    return _watch(outcome, Witness(outcome.new_journal(), stops_at=lambda witness, *_: witness.moment >= moment)).frames


def _frames_of_fault(outcome: Outcome, fault: Fault) -> list[FrameCopy]:
    """Those at the end of plain Python's visit to the operation's line, when its operands have been computed."""
    visits: list[list[int]] = []
    latest: list[object] = [None]

    def note(witness: Witness, frame: types.FrameType, site: Site) -> bool:
        if (site.code.co_filename, site.line) != fault.lines[-1]:
            latest[0] = None if latest[0] == id(frame) else latest[0]
            return False
        lines = {(each.f_code.co_filename, each.f_lineno) for each in watched_frames(frame)}
        if lines.issuperset(fault.lines):
            if latest[0] != id(frame) or site.instruction.offset < visits[-1][2]:
                visits.append([witness.moment, 0, 0])
            latest[0], visits[-1][2] = id(frame), site.instruction.offset
            if site.instruction.opname.startswith(("CALL", "BINARY_", "COMPARE", "UNARY_", "STORE_SUBSCR")):
                visits[-1][1] = witness.moment
        return False

    if fault.lines:
        _watch(outcome, Witness(outcome.new_journal(), stops_at=note))
    first, last, _ = visits[min(fault.visit, len(visits) - 1)] if visits else (0, 0, 0)
    return _frames_at(outcome, last or first) if visits else []


def mismatch_of_fault(compiled: Compiled, outcome: Outcome | None, fault: Fault) -> Mismatch:
    event: dict[str, Any] = {"reason": fault.reason, "detail": fault.detail}
    frames: list[FrameCopy] = []
    if outcome is not None:
        with outcome.rewound():
            frames = _frames_of_fault(outcome, fault)
    if not frames and fault.lines:
        (file, line), function = fault.lines[-1], fault.function
        return Mismatch(event | {"file": file, "line": line, "function": function}, [])
    return Mismatch(event, frames or _entry_frames(compiled))


# ---- The first wrong moment ----


def _raise_moment(plain: Witness, error: BaseException | None) -> int | None:
    """When plain Python raised what the translated call let through, if it did."""
    alike = [
        moment for moment, each in plain.raises if type(each).__name__.strip("_") == type(error).__name__.strip("_")
    ]
    return alike[-1] if alike else None


def _write_moment(plain: Witness, difference: Difference) -> int | None:
    place = difference.place
    if place is None:
        return None
    if place.key is Part.ELEMENTS:  # Each trial writes through views of its own.
        memory = names.memory_of(place.owner)
        saved = (each for each in plain.journal.places if each.key is Part.ELEMENTS)
        place = next((each for each in saved if names.memory_of(each.owner) == memory), place)
    return plain.writes.get((id(place.owner), place.key)) or plain.writes.get((id(place.owner), None))


def _unmatched_moment(plain: Witness, translated: Witness) -> int | None:
    """When plain Python first makes an array that the translated call never has.

    Tests of a condition come last, since a translator may leave them out.
    """
    had = {each.checksum for each in translated.arrays}
    unmatched = [each for each in plain.arrays if each.checksum not in had]
    return min(unmatched, key=lambda each: each.is_flag).moment if unmatched else None


class _Inquiry:
    """About one call, while it is rewound."""

    def __init__(self, compiled: Compiled, outcome: Outcome, real: Ending) -> None:
        self.compiled, self.outcome, self.real = compiled, outcome, real

    def translated(self, tracer: Tracer) -> Retrial | None:
        with self.compiled.without_backend() as function:
            retrial = function and _retry(self.outcome, function, tracer, self.compiled.shares)
        return retrial if retrial and self.compiled.has_run_alike() else None

    def wrong_moment(self, plain: Witness, again: Retrial, difference: Difference) -> int:
        if again.ending.error is not None:
            plain.note_error(again.ending.error)
        plain.note_writes()
        if moment := _raise_moment(plain, self.real.error):
            return moment
        if difference.aspect is Aspect.EXCEPTION and again.ending.error is not None:
            return next(moment for moment, error in plain.raises if error is again.ending.error)
        written = _write_moment(plain, difference)
        partner = again.comparison.partners.get(id(difference.value), difference.value)
        born = plain.births.get(id(partner), (None,))[0] if id(partner) in plain.journal.made else None
        is_wrong_array = born is not None and difference.is_numerical
        last = born if is_wrong_array else written or born
        translated = Witness(self.outcome.new_journal(), notes_arrays=True)
        unmatched = _unmatched_moment(plain, translated) if self.translated(translated) else None
        return min(filter(None, (unmatched, last)), default=plain.last_of_users)

    def stale(self, plain: Witness, moment: int, older: list[changes.Baseline]) -> changes.Change | None:
        inputs = self.compiled.number_inputs()
        found = (changes.culprit(baseline, plain.reads, moment, inputs) for baseline in older)
        return next(filter(None, found), None)

    def is_own_doing(self, change: changes.Change) -> bool:
        """Whether the function itself makes the change, from one call to the next."""
        return change.source.endswith(")") or self.outcome.writes(change.read.site.instruction.argval)

    def is_deliberate(self, plain: Witness, differences: list[Difference]) -> bool:
        """Whether only side effects differ, in code that asks whether it is being compiled."""
        asks = any(read.site.code.co_name in ("is_compiling", "is_dynamo_compiling") for read in plain.reads)
        if not (asks and "torch" in sys.modules) or any(each.aspect is not Aspect.EFFECT for each in differences):
            return False
        compiler = sys.modules["torch"].compiler
        was, compiler._is_compiling_flag = compiler._is_compiling_flag, True
        try:
            call = self.outcome.call
            told = _retry(self.outcome, call.through(call.function), Tracer(self.outcome.new_journal()))
        finally:
            compiler._is_compiling_flag = was
        return told is not None and set(map(str, differences)) <= set(map(str, told.differences))

    def numpy_gap(self, plain: Witness, differences: list[Difference]) -> Gap | None:
        """Dynamo replaces NumPy's random numbers with PyTorch's. That matters only to code that has seeded NumPy."""
        stream = next((each for each in differences if each.subject == NUMPY_STREAM), None)
        if stream is None:
            return None
        frames = _frames_at(self.outcome, _write_moment(plain, stream) or 0)
        is_seeded = sys.modules["numpy.random"].get_bit_generator()._seed_seq is None
        if is_seeded and frames and not is_installed(frames[0][0].co_filename):
            return None
        return Gap("it draws from NumPy's random generator, and its graph draws from PyTorch's")

    def tracing(self, differences: list[Difference], older: list[changes.Baseline]) -> Mismatch | Gap:
        call, plain = self.outcome.call, Witness(self.outcome.new_journal(), notes_arrays=True)
        again = _retry(self.outcome, call.through(call.function), plain)
        if again is None:
            return Gap("it differs, and the plain call could not be repeated")
        unsteady = {each.subject for each in again.differences}
        steady = [each for each in differences if each.subject not in unsteady]
        if unsteady and not any(each.aspect in (Aspect.RESULT, Aspect.EFFECT) for each in steady):
            is_all = "the result" in unsteady or "the call" in unsteady
            return Gap(
                f"{again.differences[0].subject} differs between two plain calls from the same state", not is_all
            )
        if gap := self.numpy_gap(plain, steady):
            return gap
        if self.is_deliberate(plain, steady):
            return Gap(f"{steady[0].subject} depends on torch.compiler.is_compiling()", partly=True)
        moment = self.wrong_moment(plain, again, steady[0])
        event: dict[str, Any] = {
            "reason": "wrong_tracing",
            "detail": detail_of(steady),
            "hint": self.compiled.hint(None),
        }
        change = None if _raise_moment(plain, self.real.error) else self.stale(plain, moment, older)
        if change is not None and not (self.compiled.has_guards or self.is_own_doing(change)):
            return Gap(f"{change.words} after the export")
        if change is not None:
            moment = change.read.moment
            event |= {
                "reason": "stale_graph",
                "message": f"{change.words}, and {self.compiled.graph_words} does not check it",
                "source": change.source,
                "old": change.old,
                "new": change.read.value,
                "hint": self.compiled.hint(change.source),
            }
        return Mismatch(event, _frames_at(self.outcome, moment) or _entry_frames(self.compiled))


def detail_of(differences: list[Difference]) -> str:
    more = len(differences) - DIFFERENCES_SHOWN
    return "; and ".join(map(str, differences[:DIFFERENCES_SHOWN])) + (f"; and {more} more" if more > 0 else "")


def diagnose(
    compiled: Compiled, outcome: Outcome, real: Ending, differences: list[Difference], older: list[changes.Baseline]
) -> Mismatch | Gap | None:
    """None if rounding explains the differences. `older` has the baselines that the call's graphs may be stale from."""
    LOG.debug("at first sight: %s", detail_of(differences))
    inquiry = _Inquiry(compiled, outcome, real)
    may_be_rounding = False
    if not compiled.is_exact():
        with outcome.rewound():
            translated = inquiry.translated(hooks.GraphsTracer(outcome.new_journal()))
        if translated is not None and translated.differences:
            differences = translated.differences
        elif isinstance(verdict := compiled.check_graphs(), Fault):
            return mismatch_of_fault(compiled, outcome, verdict)
        elif translated is not None or verdict is not None:
            return verdict
        elif not differences:
            return Gap("what it gave could not be tried")
        else:
            may_be_rounding = compiled.excuses_rounding and all(each.is_numerical for each in differences)
    with outcome.rewound():
        found = inquiry.tracing(differences, older)
    if may_be_rounding and isinstance(found, Mismatch) and found.event["reason"] != "stale_graph":
        return Gap("it differs, and could not be run with no backend to see whether that is rounding")
    return found
