"""A trial run with a translator at work in it."""

import collections
import contextlib
import os
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import sotdb
from sotdb import _trial
from sotdb._core import CommandError, is_model_code
from sotdb._trial.bytecode import Step
from sotdb._trial.call import NativeCall, native_call
from sotdb._trial.dispatch import Dispatcher
from sotdb._trial.journal import COPIED_ON_WRITE, Journal
from sotdb._trial.tracer import EXEMPT, OWN_WORK, Tracer

Attempt = Callable[[Callable[[], Any]], Any]

PACKAGE = os.path.dirname(sotdb.__file__) + os.sep
GUARD_MAKER = "___make_guard_fn"  # Dynamo's guards in Python are functions inside this generated one.


class Finished(BaseException):
    """Ends a call that has nothing left to translate."""


def _contents(base: Any, container: Any) -> list[Any]:
    return list(base.items(container) if base is collections.OrderedDict else base.__iter__(container))


def _refill(base: Any, container: Any, contents: list[Any]) -> None:
    base.clear(container)
    if base is collections.OrderedDict:
        for key, value in contents:
            base.__setitem__(container, key, value)
    else:
        (set.update if base is set else base.extend)(container, contents)


class RetryJournal(Journal):
    """Writes to every container in place, since a translator reads the real one and would not see a substitute."""

    def __init__(self) -> None:
        super().__init__(mirrors_call=True)

    def writable(self, container: Any) -> Any:
        base = next((base for base in COPIED_ON_WRITE if issubclass(type(container), base)), None)
        if base is None or id(container) in self.made:
            return super().writable(container)
        if self.is_first(id(container)):
            self.on_undo(_refill, base, container, _contents(base, container))
        return container


class _Dispatcher(Dispatcher):
    def prepared(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> NativeCall:
        """Generated code turns its translator off and on, which other trials hold back."""
        if getattr(function, "__name__", None) == "set_eval_frame":
            return native_call(function, list(arguments), keywords)
        return super().prepared(function, arguments, keywords)


class RetryTracer(Tracer):
    """Frames whose files start with one of `passed` are the translator's, and call the program's code. Those of
    `exempt` call none, or only code that has no effects.
    """

    def __init__(self, passed: tuple[str, ...] = (), exempt: tuple[str, ...] = ()) -> None:
        super().__init__(RetryJournal())
        self.dispatcher = _Dispatcher(self.journal)
        self.is_entering = False
        self.passed, self.exempt = (os.path.dirname(__file__), *passed), (PACKAGE + "adapters", *exempt)

    @property
    def is_at_work(self) -> bool:
        """Whether a frame that begins now is the trial's own, which no translator may take."""
        return self.is_entering or self.dispatcher.is_paused

    def enter(self, frame: FrameType) -> dict[int, Step]:
        self.is_entering = True
        try:
            return self._plan_for(frame)
        finally:
            self.is_entering = False

    def _plan_for(self, frame: FrameType) -> dict[int, Step]:
        file = frame.f_code.co_filename
        if file.startswith(self.exempt) or frame.f_code.co_qualname.startswith(GUARD_MAKER):
            return EXEMPT
        is_exempt = frame.f_back is not None and frame.f_back.f_trace is EXEMPT  # type: ignore[comparison-overlap]
        return OWN_WORK if file.startswith(self.passed) and not is_exempt else super().enter(frame)


def _last_place(error: BaseException | None) -> tuple[str, int] | None:
    """The innermost line in a traceback that is not sotdb's, the standard library's or a framework's."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__ if error else None)
        if not frame.f_code.co_filename.startswith((PACKAGE, "<"))
        and is_model_code(frame.f_code.co_filename, 0, frame.f_code.co_name)
    ]
    return places[-1] if places else None


def run(tracer: RetryTracer, call: Callable[[Attempt], object]) -> tuple[bool, str, tuple[str, int] | None] | None:
    """Makes a call and undoes it. Unless the call ran to its end, gives whether it raised, why it ended, and where."""
    ending = None
    with contextlib.suppress(CommandError), _trial.begin(tracer) as attempt:
        try:
            call(attempt)
        except Finished:
            pass
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            summary = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            ending = True, summary, _last_place(error)
    if tracer.journal.refusal is not None:
        return False, tracer.journal.refusal, ending and ending[2]
    return ending
