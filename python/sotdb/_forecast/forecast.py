"""What is common to every framework's forecast: how a break splits the frames in progress, and what it then hides.

A framework traces a frame together with the callees that it inlines. A break ends that graph, and each frame on the
stack is from then on a *root*, which is compiled alone. A root either resumes with a new graph after its current
instruction, or is given up and runs eagerly. The framework never sees a break in a frame that it has given up, so that
break is *hidden* behind the first. So is every break after one that ends the call with an error.
"""

import abc
import contextlib
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, ClassVar, NamedTuple

from sotdb._core import ForecastFrame, Reads
from sotdb._forecast.table import Break, Rule, Site, Treatment, Use
from sotdb._native.options import Options

Event = dict[str, Any]  # As an adapter's. It may also name a cause that it "follows" or "repeats", and be "fatal".
FRAME_START = -1


class Reported(NamedTuple):
    """An event that has been reported, at the place where the debugger shows it."""

    cause: int
    file: str | None
    line: int
    reason: str


@dataclass
class Root:
    """The note on a frame that is compiled alone."""

    start: int = FRAME_START  # The offset of the instruction after which its present graph began.
    after: Reported | None = None  # The break that has split it or a caller, or that it was given up for.
    reads: Reads | None = None  # Of its present graph, unless that graph began before the frame was known to be a root.
    state: Any = None  # For the table.


@dataclass
class CodeMemory:
    """What the framework remembers of one code object."""

    code: CodeType
    reported: dict[tuple[int, str], Reported] = field(default_factory=dict)  # By offset and reason.
    hidden: set[int] = field(default_factory=set)  # The offsets of the hidden breaks that have been reported.
    given_up: dict[int, Reported] = field(default_factory=dict)  # By Root.start.
    caches: dict[object, Any] = field(default_factory=dict)  # For the table.


class Forecast(abc.ABC):
    """The forecast of one call. The walk, in C, calls the first two groups of methods."""

    translator: ClassVar[str]  # The name of the framework's adapter.
    # Each table has its own of these two, which last from call to call. The walk keeps its answers in the first.
    answers: ClassVar[dict[int, Any]]
    memories: ClassVar[dict[int, CodeMemory]]
    # By opcode: the rule for each such instruction, which is given the top of the stack.
    opcode_rules: ClassVar[Sequence[Rule | None]] = ()
    described_class: ClassVar[type | None] = None  # Its instances are shown to `facts_of`, like arrays.

    def __init__(self, options: Options) -> None:
        self.options = options
        self.fatal: Reported | None = None
        self.silence = contextlib.ExitStack()

    # ---- The table. The walk asks each question once for a function, a class of callable, or a name. ----

    @abc.abstractmethod
    def treatment_of(self, function: FunctionType) -> Treatment:
        """What the framework does with a function that traced code calls."""

    @abc.abstractmethod
    def rule_for_call(self, callee: Any) -> Rule | None:
        """For an instance, the answer serves every instance of its class."""

    def rule_for_attribute(self, name: str) -> Rule | None:
        """For reading an attribute of an array."""
        return None

    @abc.abstractmethod
    def rule_for_use(self, use: Use) -> Rule | None: ...

    @abc.abstractmethod
    def facts_of(self, array: Any) -> object:
        """What the framework's guards compare of an array. It must not keep the array alive."""

    @abc.abstractmethod
    def compiles_alone(self, frame: ForecastFrame) -> bool:
        """Whether the framework translates a frame that untraced code has called."""

    @abc.abstractmethod
    def giving_up(self, frame: ForecastFrame, found: Break) -> Event | None:
        """The fallback, if the framework cannot resume after a break at or beneath the frame's instruction.

        It is empty where the break itself says all.
        """

    def error_for(self, frame: ForecastFrame, found: Break) -> BaseException | None:
        """The error that the framework raises, where the program has forbidden this break."""
        return None

    def graph_begins(self, frame: ForecastFrame, root: Root) -> None:
        return None

    def graph_ends(self, frame: ForecastFrame, root: Root, at_break: bool) -> None:
        """The place to compare `root.reads` with the framework's cache, and to report a recompile."""
        return None

    # ---- What the walk tells ----

    def begins(self, frame: ForecastFrame) -> None:
        """Code that is not being traced has called this frame."""
        caller = frame.caller
        if frame.treatment == Treatment.OPERATION and caller is not None and caller.treatment == Treatment.EAGER:
            return
        frame.note = Root(after=_break_above(frame))
        if self.compiles_alone(frame):
            self._start_graph(frame)
        else:
            frame.treatment = Treatment.SKIPPED

    def resumes(self, frame: ForecastFrame) -> None:
        """The instruction at a break has run."""
        frame.note.start = frame.offset
        self._start_graph(frame)

    def ends(self, frame: ForecastFrame) -> None:
        self._end_graph(frame, at_break=False)

    def apply(self, test: Any, frame: ForecastFrame, callee: Any, arguments: tuple[Any, ...], keywords: Any) -> None:
        found = test(Site(self, frame, callee, arguments, keywords))
        if found is not None:
            self.meet(frame, found)

    def finish(self) -> None:
        """The call is over, or its forecast has failed."""
        self.silence.close()

    # ---- Breaks ----

    def meet(self, frame: ForecastFrame, found: Break) -> None:
        """The framework would break at the frame's instruction, if it came that far."""
        while frame.treatment == Treatment.OPERATION and frame.caller is not None:
            frame.treatment = Treatment.IGNORED
            frame = frame.caller
        frame.gives_data = False
        frame.disables_callee = found.disables_callee
        if self.fatal is not None or frame.treatment == Treatment.EAGER:
            self._report_hidden(frame, found, self.fatal or frame.note.after)
        elif (error := self.error_for(frame, found)) is not None:
            self.fail(frame, found.as_event(), error, found.subject)
        else:
            self._split(frame, found, self.report_once(frame, found.as_event(), found.subject))

    def report(self, frame: ForecastFrame, event: Event, subject: Any = None) -> Reported:
        return Reported(*frame.report(event | {"translator": self.translator}, subject), event["reason"])

    def fail(self, frame: ForecastFrame, event: Event, error: BaseException, subject: Any = None) -> None:
        """Ends the call with `error`. For a report it first runs on, silently, since the framework runs none of it."""
        self.fatal = self.report(frame, event | {"fatal": True}, subject)
        if frame.fail(error):
            self.silence.enter_context(contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())))

    def memory_of(self, code: CodeType) -> CodeMemory:
        return self.memories.get(id(code)) or self.memories.setdefault(id(code), CodeMemory(code))

    def report_once(self, frame: ForecastFrame, event: Event, subject: Any = None) -> Reported:
        """The framework meets a break only while it compiles. In library code, each caller's line has its own."""
        key = frame.offset, f"{event['reason']} {event.get('follows')} {frame.model_place}"
        reported = self.memory_of(frame.code).reported
        if key not in reported:
            reported[key] = self.report(frame, event, subject)
        return reported[key]

    def _report_hidden(self, frame: ForecastFrame, found: Break, behind: Reported) -> None:
        memory = self.memory_of(frame.code)
        is_the_same_line = frame.model_place == (behind.file, behind.line)
        if is_the_same_line or frame.offset in memory.hidden or any(at == frame.offset for at, _ in memory.reported):
            return
        memory.hidden.add(frame.offset)
        self.report(frame, found.as_event() | {"hidden_behind": f"{behind.file}:{behind.line}"}, found.subject)

    def _split(self, innermost: ForecastFrame, found: Break, reported: Reported) -> None:
        frame: ForecastFrame | None = innermost
        while frame is not None:
            was_root = frame.is_root
            frame.note = frame.note if was_root else Root()
            is_compiled = was_root or self.compiles_alone(frame)
            fallback = self.giving_up(frame, found) if is_compiled else None
            if fallback is not None:
                if fallback:
                    self.report_once(frame, {"follows": reported.cause} | fallback)
                self.memory_of(frame.code).given_up[frame.note.start] = reported
                frame.note.reads = None
            self._end_graph(frame, at_break=True)
            frame.note.after = reported
            frame.is_root = True
            if is_compiled and fallback is None:
                frame.is_interrupted = True
            else:
                frame.treatment = Treatment.EAGER
            found = found._replace(skips_frame=False)
            frame = None if was_root else frame.caller

    # ---- Graphs ----

    def _start_graph(self, frame: ForecastFrame) -> None:
        root: Root = frame.note
        given_up = self.memory_of(frame.code).given_up.get(root.start)
        if given_up is not None:
            root.after, frame.treatment, frame.is_root = given_up, Treatment.EAGER, True
        else:
            root.reads = frame.start_graph()
            self.graph_begins(frame, root)

    def _end_graph(self, frame: ForecastFrame, at_break: bool) -> None:
        root: Root = frame.note
        if root.reads is not None and self.fatal is None:
            self.graph_ends(frame, root, at_break)
        root.reads = None
        frame.end_graph()


def _break_above(frame: ForecastFrame) -> Reported | None:
    """The break because of which a frame is not inlined."""
    caller = frame.caller
    return caller.note.after if caller is not None and caller.note is not None else None


def calling_place(*packages: str) -> dict[str, Any]:
    """The line that made the compiled call: the nearest real frame outside sotdb and these packages."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ("sotdb", *packages):
        frame = frame.f_back
    return {"file": frame.f_code.co_filename, "line": frame.f_lineno, "function": frame.f_code.co_name}
