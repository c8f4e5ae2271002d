"""The search for a patch: examine the causes, try their remedies, keep those that gain, and repeat.

`search` is a generator. It yields each run of the program that it needs, and returns the outcome.

Edits of different lines are tried together in one run, and one at a time only if that run goes wrong. A remedy may
remove its cause and yet gain nothing, because another cause was hidden behind the first. The search then goes on with
the uncovered causes alone, and takes the remedy back if they too bring no gain.
"""

import dataclasses
import functools
import os
import pickle
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sotdb._fix import patches, probe, remedies, runs
from sotdb._fix.patches import Patch
from sotdb._fix.remedies import BY_NAME, MISS, Kind
from sotdb._fix.runs import Run, Totals
from sotdb._fix.site import Proposal, Site, Unfit
from sotdb._patch import overlay

Result = TypeVar("Result")
Searching = Generator[runs.Job, tuple[int, float], Result]
Cause = dict[str, Any]

CHANGES_BEHAVIOUR = 2  # Its turn among the kinds of remedy.
NO_GAIN = "was tried, and gains nothing"


@dataclasses.dataclass(eq=False)
class Row:
    """One cause, through all the runs. Its place is in the original file."""

    cause: Cause
    path: str
    line: int
    signatures: set[str] = dataclasses.field(default_factory=set)  # An edit nearby may give it another.
    answers: remedies.Answers = dataclasses.field(default_factory=dict)
    examined: Patch | None = None  # The patch whose text the answers edit.
    tried: dict[str, str | None] = dataclasses.field(default_factory=dict)  # By remedy: why it was dropped.
    note: str | None = None  # Why remedies could not look at it.


class Attempt(NamedTuple):
    row: Row
    remedy: str
    proposal: Proposal
    base: Patch

    @property
    def turn(self) -> int:
        return CHANGES_BEHAVIOUR if self.proposal.change else BY_NAME[self.remedy].kind


class State(NamedTuple):
    patch: Patch
    run: Run
    causes: dict[Row, Cause]  # What the run showed.
    kept: tuple[Attempt, ...] = ()


def _gains(after: Totals, before: Totals) -> bool:
    if after.breaks < before.breaks or after.eager < before.eager or after.recompiles < before.recompiles:
        return True
    return bool(before.eager) and after.graphs != before.graphs and after.operations > before.operations


def _is_same_kind(one: Cause, other: Cause) -> bool:
    if one["event"] != other["event"] or one["event"] != MISS:
        return bool(one["event"] == other["event"])
    is_same_change = one["source"] == other["source"] or (one["old"], one["new"]) == (other["old"], other["new"])
    return bool(one["reason"] == other["reason"] and is_same_change)


def _likeness(one: Cause, other: Cause) -> int:
    return sum(one[key] == other[key] for key in ("signature", "reason", "source", "dimension"))


def _troubles(run: Run) -> set[str]:
    events = (event for cause in run.causes for event in (cause, *cause["consequences"]))
    return {
        event["message"] for event in events if event["event"] == "InnerError" or event["reason"] == "recompile_limit"
    }


class Search:
    def __init__(self, folder: str, asked: list[str]) -> None:
        self.folder, self.asked = folder, asked
        self.rows: list[Row] = []
        self.script: str | None = None
        self.reference: tuple[Run, Run] | None = None  # A plain run and a real one, of the same code.

    # ---- Causes ----

    def row_of(self, cause: Cause, patch: Patch) -> Row:
        """The row of a cause from any run. A break that an edit turned into another at the same line is the same row."""
        path = os.path.realpath(cause["file"]) if cause["file"] else ""
        lines = patch.origin(path, cause["line"] or 0)
        alike = [row for row in self.rows if row.path == path and row.line in lines and _is_same_kind(row.cause, cause)]
        return max(alike, key=lambda row: _likeness(row.cause, cause), default=None) or Row(cause, path, lines.start)

    def state_of(self, patch: Patch, run: Run, kept: tuple[Attempt, ...] = ()) -> State:
        causes: dict[Row, Cause] = {}
        for cause in run.causes:
            places = [
                {**place, "file": place["file"] and os.path.realpath(place["file"])}
                for place in (cause, *cause["eager"], *cause["stack"])
            ]
            row, count = self.row_of(cause, patch), len(cause["eager"])
            row.signatures.add(cause["signature"])
            causes.setdefault(row, places[0] | {"eager": places[1 : 1 + count], "stack": places[1 + count :]})
        return State(patch, run, causes, kept)

    def adopt(self, state: State) -> State:
        self.rows += [row for row in state.causes if row not in self.rows]
        return state

    def is_asked(self, row: Row) -> bool:
        return any(signature.startswith(tuple(self.asked)) for signature in row.signatures)

    # ---- Proposals ----

    def attempts(self, row: Row) -> list[Attempt]:
        found = [
            Attempt(row, name, answer, row.examined)
            for name in BY_NAME
            if isinstance(answer := row.answers.get(name), Proposal) and name not in row.tried and row.examined
        ]
        return sorted(
            (each for each in found if not each.proposal.change or self.is_asked(row)), key=lambda each: each.turn
        )

    def examine(self, state: State, rows: list[Row]) -> Searching[None]:
        """Brings the rows' answers up to the state's text. The program runs only if some remedy needs its values."""
        sites: dict[Row, Site] = {}
        for row in (row for row in rows if row.examined is not state.patch):
            needs_values = row.examined is None or any(BY_NAME[each.remedy].needs_values for each in self.attempts(row))
            try:
                site = Site(state.causes[row], state.patch, self.script)
            except Unfit as reason:
                row.note, row.examined, row.answers = str(reason), state.patch, {}
                continue
            row.answers = {
                name: each for name, each in row.answers.items() if name in row.tried or BY_NAME[name].needs_values
            }
            row.answers |= {name: each for name, each in remedies.consult(site, False).items() if name not in row.tried}
            row.examined = state.patch
            if needs_values and remedies.suited_to(site.cause):
                sites[row] = site
        if not sites:
            return
        path, listed = Path(self.folder, "answers"), list(sites.values())
        path.unlink(missing_ok=True)
        install = functools.partial(probe.install, listed, str(path))
        label = "uncompiled, to try remedies on its values"
        plain = yield from runs.run(
            self.folder, state.patch.plus(probe.edits_for(listed)), label, mode="plain", prepare=install
        )
        self.reference = plain, state.run
        answers = pickle.loads(path.read_bytes()) if path.exists() else {}
        for number, row in enumerate(sites):
            row.answers = {
                name: each for name, each in row.answers.items() if name in row.tried or not BY_NAME[name].needs_values
            }
            row.answers |= {name: each for name, each in answers.get(number, {}).items() if name not in row.tried}
            if number not in answers and hasattr(sites[row].line.statement, "value") + hasattr(
                sites[row].line.statement, "test"
            ):
                row.note = "uncompiled, the program " + (
                    f"fails first ({plain.last_error()})" if plain.status else "does not reach the line"
                )

    # ---- Trials ----

    def batch(self, rows: list[Row], alone: bool, doubted: set[tuple[Row, str]]) -> list[Attempt]:
        """The first attempt of each row, as far as they can be tried together."""
        firsts = [
            min(found, key=lambda each: (max(each.turn, Kind.SETTING), (each.row, each.remedy) in doubted, each.turn))
            for row in rows
            if (found := self.attempts(row))
        ]
        chosen: list[Attempt] = []
        for attempt in sorted(firsts, key=lambda each: each.turn):
            edits = attempt.proposal.edits
            is_same = any(edits == each.proposal.edits for each in chosen)
            collides = any(edit.overlaps(other) for each in chosen for other in each.proposal.edits for edit in edits)
            if not chosen or is_same or not (alone or collides or attempt.turn != Kind.EDIT):
                chosen.append(attempt)
        return chosen

    def harm(self, before: State, after: State, batch: list[Attempt]) -> str | None:
        if after.run.report is None or after.run.status not in (0, before.run.status):
            return f"makes the program fail ({after.run.last_error()})"
        if troubles := _troubles(after.run) - _troubles(before.run):
            return f"leads to worse: {min(troubles)}"
        if (
            all(each.row.cause["event"] == MISS for each in batch)
            and after.run.totals().breaks > before.run.totals().breaks
        ):
            return "adds a break"
        is_comparable = not before.run.status and not any(each.proposal.change for each in batch)
        return runs.departure(*self.reference, after.run) if self.reference and is_comparable else None

    def helps(self, attempt: Attempt, before: State, after: State) -> bool:
        old, new = before.causes[attempt.row], after.causes.get(attempt.row)
        if attempt.turn == Kind.FENCE:
            totals, earlier = after.run.totals(), before.run.totals()
            return totals.operations > earlier.operations if old["eager"] else totals.graphs < earlier.graphs
        if old["event"] == MISS:
            return (
                new is None or new["count"] < old["count"]
            ) and after.run.totals().recompiles < before.run.totals().recompiles
        return new is None

    def run_with(self, state: State, batch: list[Attempt], mode: str) -> Searching[State]:
        patch = state.patch.plus(edit for attempt in batch for edit in attempt.proposal.edits)
        count = len({tuple(each.proposal.edits) for each in batch})
        what = f"{count} remedies" if count > 1 else f"a remedy: {batch[0].proposal.summary}"
        run = yield from runs.run(self.folder, patch, f"{'as a forecast, ' * (mode != 'real')}with {what}", mode=mode)
        return self.state_of(patch, run, (*state.kept, *batch))

    def doubts(self, state: State, rows: list[Row]) -> Searching[set[tuple[Row, str]]]:
        """The remedies that the forecast expects to fail, which are then tried after their alternatives. A forecast is
        made only where there is a choice, and where compiling is most of a run's time.
        """
        batch = self.batch(rows, False, set())
        others = (other for each in batch for other in self.attempts(each.row) if other.remedy != each.remedy)
        has_choice = any(
            other.turn < CHANGES_BEHAVIOUR and not BY_NAME[other.remedy].is_second_choice for other in others
        )
        is_slow = state.run.totals().seconds > max(state.run.seconds / 2, 5)
        if not has_choice or not is_slow or any(each.row.cause["translator"] == "sotdb" for each in batch):
            return set()
        forecast = yield from self.run_with(state, batch, "forecast")
        return {(each.row, each.remedy) for each in batch if each.row in forecast.causes}

    def step(self, state: State, rows: list[Row]) -> Searching[State | None]:
        """The state after the first batch whose every remedy helps its cause."""
        yield from self.examine(state, rows)
        alone, doubted = False, (yield from self.doubts(state, rows))
        while batch := self.batch(rows, alone, doubted):
            after = yield from self.run_with(state, batch, "real")
            harm = self.harm(state, after, batch)
            if harm and len({tuple(each.proposal.edits) for each in batch}) > 1:
                alone = True
                continue
            failed = [each for each in batch if harm or not self.helps(each, state, after)]
            for attempt in failed:
                attempt.row.tried[attempt.remedy] = f"was tried, and {harm}" if harm else NO_GAIN
            if not failed:
                for attempt in batch:
                    attempt.row.tried[attempt.remedy] = None
                if any(each.proposal.change for each in batch):
                    self.reference = None
                return self.adopt(after)
        return None

    def improve(self, state: State) -> Searching[State]:
        while after := (yield from self.step(state, list(state.causes))):
            latest: State | None = after
            while latest and latest.kept[-1].turn != Kind.FENCE and not self.is_better(latest, state):
                after = latest
                latest = yield from self.step(after, [row for row in after.causes if row not in state.causes])
            if latest is None:
                for attempt in after.kept[len(state.kept) :]:
                    attempt.row.tried[attempt.remedy] = "was tried, and only uncovers a cause that has no remedy"
                self.rows = [
                    row
                    for row in self.rows
                    if row in state.causes
                    or row not in after.causes
                    and not any(each.row is row for each in after.kept[len(state.kept) :])
                ]
            state = latest or state
        return state

    def is_better(self, after: State, before: State) -> bool:
        is_cleaner = len(after.causes) < len(before.causes) or (before.run.status != 0 and after.run.status == 0)
        return is_cleaner or _gains(after.run.totals(), before.run.totals())

    # ---- The outcome ----

    def row_data(self, row: Row, last: State) -> dict[str, Any]:
        kept = [each for each in last.kept if each.row is row]
        if row not in last.causes:
            state = "mended" if kept else "gone"
        else:
            state = "left" if not kept else "contained" if kept[-1].turn == Kind.FENCE else "reduced"
        notes, offers = [row.note] if row.note else [], []
        for name in BY_NAME if row in last.causes else ():
            answer = row.answers.get(name)
            if isinstance(answer, Proposal) and row.tried.get(name):
                notes.append(f'"{answer.summary}" {row.tried[name]}')
            elif isinstance(answer, Proposal) and answer.change and name not in row.tried:
                offers.append({"summary": answer.summary, "change": answer.change})
            elif isinstance(answer, str):
                notes.append(answer)
        alone = kept[0].base.alone(kept[0].proposal.edits) if kept else None
        return {
            **{key: row.cause[key] for key in ("signature", "event", "reason", "function", "statement", "hint")},
            "file": row.cause["file"],
            "line": row.line,
            "state": state,
            "remedies": [{"summary": each.proposal.summary, "change": each.proposal.change} for each in kept],
            "notes": list(dict.fromkeys(notes)) if row in last.causes else [],
            "offers": offers[:1],
            "patch": alone and alone.as_data(kept[0].proposal.summary),
        }


def _file_data(patch: Patch, path: str) -> dict[str, Any]:
    return {
        "path": path,
        "name": patches.name_of(path),
        "is_installed": patches.installation_of(path) is not None,
        "old": b"".join(patches.original(path).lines),
        "new": patch.contents(path),
    }


def search(folder: str, asked: list[str]) -> Searching[dict[str, Any]]:
    """`asked` has the starts of the signatures whose remedies may change behaviour. debugger/reports/fix_table.h
    describes the outcome.
    """
    self = Search(folder, asked)
    run = yield from runs.run(folder, Patch(), "as it is")
    if run.report is None or (run.status and not run.causes):
        tail = "\n".join(run.errors.splitlines()[-12:])
        return {"failure": tail or f"the program ended with status {run.status}", "status": run.status}
    self.script = run.witness.script
    overlay.changes.update(run.witness.changes)
    first = self.adopt(self.state_of(Patch(), run))
    last = yield from self.improve(first)
    signatures = {signature for row in self.rows for signature in row.signatures}
    return {
        "is_captured": bool(run.report["calls"] or run.report["graphs"] or run.causes),
        "before": first.run.totals()._asdict(),
        "after": last.run.totals()._asdict(),
        "rows": [self.row_data(row, last) for row in self.rows],
        "left": len(last.causes),
        "diff": last.patch.diff(),
        "files": [_file_data(last.patch, path) for path in last.patch.paths()],
        "unmet": [start for start in asked if not any(each.startswith(start) for each in signatures)],
    }
