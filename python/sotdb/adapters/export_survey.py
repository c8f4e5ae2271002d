"""Tries an export again, to find all of its obstacles and the `dynamic_shapes` that its code allows.

torch stops at the first obstacle. A *draft* goes on past each by consulting the example's real data, as `draft_export`
does; and Dynamo, when it may break the graph, goes on past what it cannot trace. For the sizes, one try makes them all
`Dim.AUTO`, and the program that it gives says which stayed symbolic. Those are written out with names and ranges, and
that very text is tried. Every try runs in a copy of the process as it was before the program's own export.
"""

import functools
import math
import sys
import time
from typing import Any, TypedDict

from sotdb.adapters import export_failures, export_tries
from sotdb.adapters._common import Event
from sotdb.adapters.export_call import ExportCall
from sotdb.adapters.export_tries import Outcome, Way
from sotdb.adapters.process_copy import CopyError, ProcessCopy

# A try may take this long, or this many times as long as the export did.
LEAST_SECONDS, SLOWEST_RATIO = 120, 20
MOST_REFINEMENTS = 4

# If the code fails with every size symbolic, only so many of each input's first sizes are made so.
RANKS = (sys.maxsize, 2, 1)

TRIED = {
    Way.AS_ASKED: "and it exports",
    Way.NOT_STRICT: "and it exports with strict=False",
    Way.DRAFT: "with the example's data deciding at each obstacle",
}


class Findings(TypedDict, total=False):
    """An item of a report's "exports": see docs/formats.md."""

    file: str
    line: int
    function: str
    model: str
    strict: bool
    exported: bool
    obstacles: int
    unseen: str | None
    limits: list[dict[str, Any]]
    dynamic_shapes: str | None
    tried: str | None


def _line(event: Event) -> tuple[Any, ...]:
    return event.get("file"), event.get("line")


class Survey:
    def __init__(self, call: ExportCall) -> None:
        self.call = call
        self.copy = ProcessCopy(
            functools.partial(export_tries.prepare, call), functools.partial(export_tries.run, call)
        )
        self.began = time.monotonic()
        self.seconds = LEAST_SECONDS
        self.findings: Any = {**call.place, "model": type(call.model).__name__, "strict": call.is_strict}
        self.findings |= {"unseen": None, "limits": [], "dynamic_shapes": None, "tried": None}
        self.obstacles: dict[tuple[Any, ...], Event] = {}

    def close(self) -> None:
        self.copy.close()

    def attempt(self, way: Way, shapes: str | int | None = None) -> Outcome:
        outcome: Outcome = self.copy.call(way, shapes, seconds=self.seconds)
        return outcome

    def conclude(self, known: list[Event]) -> tuple[list[Event], Findings]:
        """`known` has what the program's own export failed on, if it did. Returns the other obstacles too."""
        self.seconds = max(LEAST_SECONDS, math.ceil(SLOWEST_RATIO * (time.monotonic() - self.began)))
        self.obstacles = {_line(event): event for event in known}
        count = len(self.obstacles)
        try:
            is_only_sizes = all(event["reason"] in export_failures.ABOUT_SHAPES_ARGUMENT for event in known)
            self.find_sizes(Way.AS_ASKED if is_only_sizes and not self.call.is_draft else self.find_obstacles())
        except CopyError as error:
            self.findings["unseen"] = str(error)
        self.findings |= {"exported": not known, "obstacles": len(self.obstacles)}
        return list(self.obstacles.values())[count:], self.findings

    def note(self, events: list[Event]) -> None:
        for event in events:
            self.obstacles.setdefault(_line(event), event)

    def find_obstacles(self) -> Way:
        """Returns the way in which the model can be exported in spite of them."""
        if self.call.is_strict:
            self.note(self.attempt(Way.WITH_BREAKS).obstacles)
        draft = self.attempt(Way.DRAFT)
        self.note(
            [event for event in draft.obstacles if not self.call.is_strict or export_failures.stops_dynamo(event)]
        )
        if draft.failure is not None and _line(draft.failed_at) in self.obstacles:
            raise CopyError("the model cannot go on past its last obstacle")
        if draft.failure is not None:
            raise CopyError(f"even with the example's data, the export fails: {draft.failure}")
        needs_data = any(event["reason"] not in export_failures.ABOUT_SHAPES_ARGUMENT for event in draft.obstacles)
        return Way.NOT_STRICT if self.call.is_strict and not needs_data else Way.DRAFT

    def find_sizes(self, way: Way) -> None:
        failures = []
        for rank in RANKS:
            outcome = self.attempt(way, rank)
            if outcome.failure is None:
                break
            failures.append(outcome.failure)
        else:
            raise CopyError(f"with symbolic sizes, the export fails: {failures[-1]}")
        self.findings["limits"] = outcome.limits
        if failures:
            self.findings["unseen"] = f"with more sizes symbolic, the export fails: {failures[-1]}"
        if outcome.proposal is None:
            self.findings |= {"dynamic_shapes": "None", "tried": TRIED[way]}
            return
        automatic, shapes = outcome.shapes, outcome.proposal
        for _ in range(MOST_REFINEMENTS):
            outcome = self.attempt(way, shapes)
            if outcome.is_accepted or outcome.proposal is None:
                break
            shapes = outcome.proposal
        self.findings |= {"dynamic_shapes": outcome.shapes if outcome.is_accepted else automatic, "tried": TRIED[way]}
