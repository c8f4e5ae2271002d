"""What the check needs to know of a translator, and what it concludes about a call."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from sotdb._check.changes import Baseline
from sotdb._check.outcome import Call, Difference, Outcome
from sotdb._check.witness import FrameCopy
from sotdb._trial.journal import Place


class Fault(NamedTuple):
    """A graph that its backend has compiled wrongly."""

    reason: str
    detail: str
    lines: tuple[tuple[str, int], ...]  # The file and line of each call that made the operation, from the outermost in.
    function: str | None  # That of the innermost line.
    visit: int  # How often the program had been there before.


class Mismatch(NamedTuple):
    event: dict[str, Any]
    frames: list[FrameCopy]


class Gap(NamedTuple):
    """Why a call was not compared, or only `partly`."""

    why: str
    partly: bool = False


RANDOM = Gap("it draws random numbers, and its compiled code draws others")


class Scrutiny(enum.Enum):
    """What will be checked of a call that is about to be made."""

    CALL = enum.auto()
    GRAPHS = enum.auto()  # The plain call could not be tried.
    NEW_GRAPHS = enum.auto()  # The call is not in the sample.


class Compiled:
    """One call through a translator. A subclass notes the graphs that the call runs; by default it has none."""

    translator = ""  # As in events.
    graph_words = ""  # "Dynamo's graph"
    has_guards: bool = True
    is_made: bool = True  # The program makes the call. Otherwise it can only be tried, `without_backend`.
    excuses_rounding: bool = False  # check_graphs() passes graphs whose results are out of tolerance, but as accurate.
    has_compiled: bool = False  # This call has made a new graph.

    def __init__(self, call: Call, function: Callable[..., Any]) -> None:
        self.call = call
        self.function = function  # Makes the call as the program would have.

    def run(self, scrutiny: Scrutiny) -> Any:
        """Makes the program's call."""
        return self.call.through(self.function)()

    def shares(self, place: Place) -> bool:
        """Whether the call is meant to change this place as the plain call does."""
        return True

    def is_own_failure(self, error: BaseException) -> bool:
        """Whether the translator, and not the program, has raised this."""
        return False

    def stray_writes(self, outcome: Outcome) -> Iterator[Difference]:
        """The arrays that the graphs have written and the plain call has not."""
        return iter(())

    @contextlib.contextmanager
    def without_backend(self) -> Iterator[Callable[[], Any] | None]:
        """The same call, for a trial, with each graph run operation by operation; or None if there is no such call."""
        yield None

    def has_run_alike(self) -> bool:
        """Whether the latest call `without_backend` ran the graphs that the program's call did."""
        return True

    def has_run_a_graph(self) -> bool:
        return True

    def is_exact(self) -> bool:
        """Whether no backend had a part in the call."""
        return False

    def check_graphs(self) -> Fault | Gap | None:
        """Compares each graph that the call ran with its compiled code."""
        return None

    def has_unchecked_gradients(self) -> bool:
        """Whether check_graphs() is the only way to compare the call's gradients."""
        return False

    def number_inputs(self) -> Collection[str]:
        """The repr of each number that a graph took as an input."""
        return ()

    def baselines(self) -> list[Baseline]:
        """What plain Python read when each of the call's older graphs was traced."""
        return []

    def remember(self, baseline: Baseline) -> None:
        """Keeps a baseline for the graphs that this call has made."""

    def hint(self, changed: str | None) -> str | None:
        """For a fault of tracing, or for a graph that is stale since this has changed. None for the reason's own."""
        return None
