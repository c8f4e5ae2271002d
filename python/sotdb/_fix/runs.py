"""One run of the program: what to ask of it, and what it showed."""

import contextlib
import hashlib
import json
import math
import os
import pickle
import random
import re
import sys
import threading
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NamedTuple

from sotdb import _imports
from sotdb._fix.patches import Patch
from sotdb._patch import overlay

NUMBER = re.compile(r"(-?(?:\d+\.?\d*(?:e[-+]?\d+)?|\bnan\b|\binf\b))")
TOLERANCE = 1e-2  # For printed numbers, which have few digits, and in which rounding has had a whole run to grow.
COMPILED_GRADIENT = re.compile(r"grad_fn=<\w+>|\s+")


class Totals(NamedTuple):
    breaks: int
    graphs: int
    recompiles: int
    eager: int  # The functions that a cause left uncompiled.
    operations: int
    seconds: float


class Witness(NamedTuple):
    """What the program's process says of itself as it ends."""

    script: str | None = None
    streams: str | None = None  # A digest of the random streams' states.
    has_own_streams: bool = False  # Inductor draws from a generator of its own.
    changes: dict[str, Any] = {}  # What --patch applied.


class Run(NamedTuple):
    status: int
    seconds: float
    report: dict[str, Any] | None
    output: str
    errors: str
    witness: Witness

    @property
    def causes(self) -> list[dict[str, Any]]:
        return self.report["causes"] if self.report else []

    def totals(self) -> Totals:
        # A line that fixes a size is listed beneath a change of shape, whose own count has those recompiles.
        led_to = (
            each for cause in self.causes for each in cause["consequences"] if each["reason"] != "size_constrained"
        )
        events = [*self.causes, *led_to]
        report = self.report or {}
        return Totals(
            breaks=sum(cause["event"] == "BreakGraphError" for cause in self.causes),
            graphs=report.get("graphs", 0),
            recompiles=sum(event["count"] for event in events if event["event"] == "GuardMiss"),
            eager=sum(len(cause["eager"]) for cause in self.causes),
            operations=report.get("operations", 0),
            seconds=report.get("seconds", 0.0),
        )

    def troubles(self) -> set[str]:
        """The messages of the events that are worse than a break."""
        events = (event for cause in self.causes for event in (cause, *cause["consequences"]))
        return {
            each["message"] for each in events if each["event"] == "InnerError" or each["reason"] == "recompile_limit"
        }

    def last_error(self) -> str:
        lines = [
            line for line in self.errors.splitlines() if re.match(r"[\w.]+(Error|Exception|Failed|Unsupported)\b", line)
        ]
        return (lines or [f"status {self.status}", *self.errors.strip().splitlines()])[-1][:160]


def _words_and_numbers(output: str) -> tuple[list[str], list[float]]:
    pieces = NUMBER.split(output)
    return [COMPILED_GRADIENT.sub("", words) for words in pieces[::2]], list(map(float, pieces[1::2]))


def _are_close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10) or (
        math.isnan(one) and math.isnan(other)
    )


def departure(plain: Run, before: Run, after: Run) -> str | None:
    """How the program behaves differently in `after`. A thing counts only if `plain` and `before` agree on it, which
    leaves out timings, and whatever else varies from run to run.
    """
    (plain_words, plain_numbers), (words, numbers), (new_words, new_numbers) = (
        _words_and_numbers(run.output) for run in (plain, before, after)
    )
    streams = [run.witness.streams for run in (plain, before, after)]
    moves_streams = streams[0] == streams[1] != streams[2] and None not in streams
    if moves_streams and not after.witness.has_own_streams:
        return "moves the random stream"
    if plain_words == words != new_words:
        return "prints other text"
    if plain.output == before.output and not moves_streams and not all(map(_are_close, numbers, new_numbers)):
        return "prints other numbers"
    return None


def seed() -> None:
    """So that runs of a program that sets no seed can be compared."""
    random.seed(0)
    _imports.when_imported("numpy.random", lambda module: module.seed(0))
    _imports.when_imported("torch", lambda torch: torch.default_generator.manual_seed(0))
    _imports.when_imported("paddle", lambda paddle: paddle.seed(0))


def watch_for_reading(outputs: list[str], note: Path) -> None:
    """Writes to `note` the name of an output that the program opens as one of its inputs."""
    known = {os.stat(each)[1:3]: each for each in outputs if os.path.isfile(each)}  # By inode and device.

    def notice(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            with contextlib.suppress(OSError, KeyError, TypeError, ValueError):
                note.write_bytes(os.fsencode(known[os.stat(arguments[0])[1:3]]))

    if known:
        sys.addaudithook(notice)


def _testify(path: Path, process: int) -> None:
    if os.getpid() != process:
        return
    states = []
    if torch := sys.modules.get("torch"):
        states.append(bytes(torch.get_rng_state().tolist()))
    if numpy := sys.modules.get("numpy.random"):
        states.append(pickle.dumps(numpy.get_state()))
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    script = getattr(sys.modules["__main__"], "__file__", None)
    digest = hashlib.sha256(b"".join(states)).hexdigest()
    witness = Witness(script and os.path.realpath(script), digest, bool(counters.get("inductor")), overlay.changes)
    path.write_bytes(pickle.dumps(witness))


Job = dict[str, Any]  # See debugger/cli/fix.c.
Running = Generator[Job, tuple[int, float], Run]


def run(folder: str, patch: Patch, label: str, mode: str, prepare: Callable[[], None] | None = None) -> Running:
    """Has the program run under a patch. `mode` is "real", "forecast" or "plain"."""
    diff, report, output, errors, testimony = (
        Path(folder, name) for name in ("diff", "report", "output", "errors", "witness")
    )
    for path in (report, testimony):
        path.unlink(missing_ok=True)
    diff.write_bytes(patch.diff(absolute=True))

    def begin() -> None:
        seed()
        vars(threading)["_register_atexit"](_testify, testimony, os.getpid())  # While `__main__` is the program.
        if prepare:
            prepare()

    files = {
        "patch": str(diff) if patch.paths() else None,
        "report": str(report),
        "output": str(output),
        "errors": str(errors),
    }
    status, seconds = yield {"label": label, "mode": mode, "begin": begin, **files}
    return Run(
        status,
        seconds,
        json.loads(report.read_bytes()) if report.exists() else None,
        output.read_text(errors="replace"),
        errors.read_text(errors="replace"),
        pickle.loads(testimony.read_bytes()) if testimony.exists() else Witness(),
    )
