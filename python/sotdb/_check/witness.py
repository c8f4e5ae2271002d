"""A trial run that notes all that a call reads, makes and raises, and can stop at any instruction.

Instructions are counted as they run, so a *moment* is a number, and is the same in every trial from the same state.
Each read also has a *key*, a hash of the calls that led to it, which is the same for that read in a call from another
state. Comparing two calls by key shows what changed between them.
"""

import dis
import functools
import itertools
import linecache
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from sotdb._check import comparison, names
from sotdb._core import read_slot
from sotdb._debugger import arrays
from sotdb._debugger.attributes import namespace_of
from sotdb._libraries import library_of, unobserved
from sotdb._trial import bytecode
from sotdb._trial.call import NativeCall
from sotdb._trial.dispatch import Dispatcher
from sotdb._trial.journal import Journal
from sotdb._trial.tracer import EXEMPT, OWN_WORK, Tracer, exempt

READS = (*bytecode.LOADS, "LOAD_ATTR", "LOAD_METHOD", "BINARY_SUBSCR", "FOR_ITER")
GIVES = (*READS, "CALL", "BINARY_", "BUILD_", "UNARY_", "COMPARE_OP", "IS_OP")
CONTAINERS = (list, dict, set, tuple)
UNSET_MEMORY = 77  # What an "empty" array is filled with, so that a result which shows such memory differs.

FrameCopy = tuple[types.CodeType, int, dict[str, Any], dict[str, Any]]  # The code, the offset, locals and globals.


class Site(NamedTuple):
    """One instruction."""

    code: types.CodeType
    instruction: dis.Instruction
    line: int
    top: int  # The slot above its operands.
    pushes_two: bool  # A callable and its `self`, one of which may be missing.
    step: bytecode.Step | None

    @property
    def text(self) -> str:
        """Its expression in the source."""
        span = self.instruction.positions
        source = linecache.getline(self.code.co_filename, self.line).encode()
        if not source or span is None or span.col_offset is None or span.lineno != span.end_lineno:
            return self.instruction.argrepr.rpartition(" ")[2] or "a value"
        return source[span.col_offset : span.end_col_offset].decode(errors="replace")


@functools.lru_cache(maxsize=4096)
def _sites_of(code: types.CodeType) -> dict[int, Site]:
    sites, plan = {}, bytecode.plan_of(code)
    for offsets, instruction, top in bytecode.reachable(code):
        line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        pushed = dis.stack_effect(instruction.opcode, instruction.arg)
        pushes_two = pushed == (1 if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") else 2)
        sites.update(dict.fromkeys(offsets, Site(code, instruction, line, top, pushes_two, plan.get(offsets[-1]))))
    return sites


class Activation:
    """One call of a function."""

    def __init__(self, frame: types.FrameType, caller: "Activation | None") -> None:
        code = frame.f_code
        self.caller = caller
        self.calling_site: Site | None = caller.site if caller else None
        self.key: int = hash((caller.site_key if caller else 0, code.co_filename, code.co_firstlineno, code.co_name))
        self.is_library = names.is_library(frame.f_globals.get("__name__"))
        self.site: Site | None = None  # The instruction that is running, with its key, its moment and its operand.
        self.site_key: int = 0
        self.moment = self.operand = 0
        self.counts: dict[int, int] = {}

    def lines(self, line: int) -> set[tuple[int, int]]:
        """The line that this call is on, and the line that each of its callers is on."""
        outer = self.caller.lines(self.calling_site.line) if self.caller and self.calling_site else set()
        return {(self.key, line)} | outer

    def users_site(self, site: Site) -> Site:
        """The site itself, or in a library, the nearest call from outside the libraries."""
        if self.is_library and self.caller is not None and self.calling_site is not None:
            return self.caller.users_site(self.calling_site)
        return site


class Read(NamedTuple):
    key: int
    moment: int
    site: Site
    activation: Activation
    value: str  # As _described() gives it.
    owner: str | None  # For an attribute that a library reads, the program's name for its object.


class Made(NamedTuple):
    """An array, when it first had these contents."""

    moment: int
    checksum: int
    is_flag: bool


class _FillingDispatcher(Dispatcher):
    def prepared(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> NativeCall:
        call = super().prepared(function, arguments, keywords)
        if "empty" in call.name and call.module.partition(".")[0] in ("torch", "numpy", "paddle"):
            call.function = functools.partial(_call_filling, call.function)
        return call


def _call_filling(make: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    return exempt(_filled, make, arguments, keywords)


def _filled(make: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    array = make(*arguments, **keywords)
    if library_of(array) and arrays.elements_of(array) is not None:
        (array.detach() if hasattr(array, "detach") else array)[...] = UNSET_MEMORY
    return array


def _described(value: Any) -> str:
    """What a translator could have taken for granted about a value. Holds no reference, and runs no code."""
    kind = type(value)
    if comparison.is_atom(value):
        return comparison.shown(value)
    if kind is types.MethodType:
        return _described(value.__func__)
    if kind is types.FunctionType:
        return f"the function {value.__qualname__.rpartition('<locals>.')[2]} of line {value.__code__.co_firstlineno}"
    if kind in (types.BuiltinFunctionType, types.MethodDescriptorType) or issubclass(kind, type):
        return f"the {'class' if issubclass(kind, type) else 'function'} {value.__qualname__}"
    if base := next((each for each in CONTAINERS if issubclass(kind, each)), None):
        count = base.__len__(value)
        return f"{comparison.shown(value)} of {count} item{'s' * (count != 1)}"
    return comparison.shown(value)


def _checksum(array: Any) -> int:
    """Of its elements, and for a tensor, of which of its operands a gradient would reach."""
    node = unobserved(getattr, array, "grad_fn", None) if hasattr(type(array), "grad_fn") else None
    return hash((arrays.checksum(array), *(each is None for each, _ in getattr(node, "next_functions", ()))))


class Witness(Tracer):
    """`stops_at(witness, frame, site)` ends the trial before an instruction, and leaves its frames in `frames`."""

    def __init__(
        self, journal: Journal, notes_arrays: bool = False, stops_at: Callable[..., bool] | None = None
    ) -> None:
        super().__init__(journal)
        self.dispatcher = _FillingDispatcher(journal)
        self.notes_arrays, self.stops_at = notes_arrays, stops_at
        self.moment = 0
        self.last_of_users = 0  # The latest moment that was outside the libraries.
        self.reads: list[Read] = []
        self.arrays: list[Made] = []
        self.births: dict[int, tuple[int, Any]] = {}  # By id: when an array or a container was first seen, and itself.
        self.writes: dict[tuple[int, object], int] = {}  # By the id of its owner and its key: when a place was written.
        self.raises: list[tuple[int, BaseException]] = []
        self.frames: list[FrameCopy] = []
        self._active: dict[int, Activation] = {}  # By the id of the frame.
        self._first_names: dict[int, Site] = {}
        self._saved = self._substituted = 0

    def enter(self, frame: types.FrameType) -> dict[int, Any]:
        plan = OWN_WORK if frame.f_code is _call_filling.__code__ else super().enter(frame)
        if plan is OWN_WORK or plan is EXEMPT:
            return plan
        caller = frame.f_back
        while caller is not None and not _is_watched(caller):
            caller = caller.f_back
        self._active[id(frame)] = Activation(frame, self._active.get(id(caller)))
        return _sites_of(frame.f_code)

    def step(self, frame: types.FrameType, site: Any) -> None:
        activation = self._active[id(frame)]
        if (
            activation.site is not None
            and activation.site is site
            and activation.site.instruction.opname != "JUMP_BACKWARD"
        ):  # After its own prefix.
            return
        self.note_writes()
        if site.step is not None:
            super().step(frame, site.step._replace(checks=()))
        if site.instruction.opname == "PUSH_EXC_INFO":
            self.note_error(read_slot(frame, site.top - 1))
        elif activation.site is not None and activation.site.instruction.opname.startswith(GIVES):
            self._note_result(frame, activation, activation.site, site.top)
        self.moment += 1
        self.last_of_users = self.last_of_users if activation.is_library else self.moment
        offset = site.instruction.offset
        count = activation.counts[offset] = activation.counts.get(offset, 0) + 1
        activation.site, activation.moment, activation.site_key = (
            site,
            self.moment,
            hash((activation.key, offset, count)),
        )
        activation.operand = (
            id(read_slot(frame, site.top - 1)) if site.instruction.opname.startswith(READS[-4:-2]) else 0
        )
        if self.stops_at is not None and not self.frames and self.stops_at(self, frame, site):
            self.frames = [_copied(each) for each in watched_frames(frame)]
            self.journal.refuse("the trial has reached its end")
        if site.step is not None:  # Last, since the checks replace operands.
            super().step(frame, site.step._replace(result=None))

    def note_writes(self) -> None:
        """A place is saved by the instruction that writes it, or just before that instruction."""
        journal = self.journal
        for place in journal.places[self._saved :]:
            self.writes.setdefault((id(place.owner), place.key), self.moment)
        for original in itertools.islice(journal.substitutes, self._substituted, None):
            self.writes.setdefault((original, None), self.moment)
        self._saved, self._substituted = len(journal.places), len(journal.substitutes)

    def note_error(self, error: BaseException) -> None:
        if not any(error is earlier for _, earlier in self.raises):
            self.raises.append((self.moment, error))

    def _note_result(self, frame: types.FrameType, activation: Activation, site: Site, top: int) -> None:
        if top <= bytecode.local_count(site.code):
            return
        value = read_slot(frame, top - 2) if site.pushes_two else None
        value = read_slot(frame, top - 1) if value is None else value
        is_array, description = library_of(value) is not None, _described(value)
        is_old = id(value) not in self.journal.made and not comparison.is_atom(value)
        if is_old and not activation.is_library:
            first = self._first_names.setdefault(id(value), site)
            is_changeable = is_array or issubclass(type(value), CONTAINERS[:-1])
            if is_changeable and first.code is site.code and first.instruction.argval != site.instruction.argval:
                description += f", the same object as `{first.text}`"
        owner = self._first_names.get(activation.operand) if activation.is_library else None
        self.reads.append(
            Read(activation.site_key, activation.moment, site, activation, description, owner and owner.text)
        )
        if not self.notes_arrays:
            return
        is_new = id(value) not in self.births
        if is_new and (is_array or issubclass(type(value), CONTAINERS) or (is_old and namespace_of(value))):
            self.births[id(value)] = activation.moment, value
        if is_array and not is_old and (is_new or not site.instruction.opname.startswith(READS)):
            self.arrays.append(Made(activation.moment, _checksum(value), "bool" in str(value.dtype)))


def _is_watched(frame: types.FrameType) -> bool:
    plan: Any = frame.f_trace
    return type(plan) is dict and bool(plan)


def watched_frames(frame: types.FrameType | None) -> list[types.FrameType]:
    """A trial's frames, from this one out."""
    frames = []
    while frame is not None:
        frames += [frame] if _is_watched(frame) else []
        frame = frame.f_back
    return frames


def _copied(frame: types.FrameType) -> FrameCopy:
    offset = max(each for each in _sites_of(frame.f_code) if each <= frame.f_lasti)
    return frame.f_code, _sites_of(frame.f_code)[offset].instruction.offset, dict(frame.f_locals), frame.f_globals
