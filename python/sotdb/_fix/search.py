"""The search for a patch: examine the causes, try their remedies, keep those that gain, and repeat.

`search` is a generator. It yields each run of the program that it needs, and returns the outcome.

Edits of different lines are tried together in one run, and one at a time only if that run goes wrong. A remedy may
remove its cause and yet gain nothing, because another cause was hidden behind the first. The search then goes on with
the uncovered causes alone, and takes the remedy back if they too bring no gain.

Such a chain takes a run for each link. So where compiling is slow, and the forecast finds the same breaks as the
framework did, the edits are first searched for under the forecast, and one real run then confirms them all.
"""

import functools
import os
import pickle
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sotdb._fix import patches, probe, remedies, runs
from sotdb._fix.patches import Patch
from sotdb._fix.remedies import BREAK, BY_NAME, MISS, Kind
from sotdb._fix.rows import Attempt, Cause, Row, at_fixing_line, with_real_paths
from sotdb._fix.runs import Run
from sotdb._fix.site import Site, Unfit
from sotdb._patch import overlay

Result = TypeVar("Result")
Searching = Generator[runs.Job, tuple[int, float], Result]

USAGE_STATUS = 2
SLOW_SECONDS = 5  # Of compiling. Below this, a forecast costs more to start than it could save.


class State(NamedTuple):
    patch: Patch
    run: Run
    causes: dict[Row, Cause]  # What the run showed.
    kept: tuple[Attempt, ...] = ()

    def is_better_than(self, other: "State") -> bool:
        new, old = self.run.totals(), other.run.totals()
        if [attempt.kind for attempt in self.kept[len(other.kept) :]] == [Kind.FENCE]:
            return True
        frees_code = new.eager < old.eager or (old.eager > 0 and new.operations > old.operations)
        if new.eager and not set(self.breaks()) <= set(
            other.breaks()
        ):  # A skipped frame hides all but its first break.
            return frees_code and new.graphs != old.graphs
        has_fewer = len(self.causes) < len(other.causes) or new.breaks < old.breaks or new.recompiles < old.recompiles
        return has_fewer or new.eager < old.eager or (other.run.status != 0 and self.run.status == 0)

    def breaks(self) -> list[Row]:
        return [row for row, cause in self.causes.items() if cause["event"] == BREAK]


def _helps(attempt: Attempt, before: State, after: State) -> bool:
    cause, left = before.causes[attempt.row], after.causes.get(attempt.row)
    old, new = before.run.totals(), after.run.totals()
    if attempt.kind == Kind.FENCE:
        is_for_loop = attempt.remedy == "fence_loop" or cause["translator"] == "paddle"
        return new.operations > old.operations if is_for_loop else new.graphs < old.graphs and new.eager <= old.eager
    if cause["event"] == MISS:
        return left is None or bool(left["count"] < cause["count"])
    return left is None


def _count_distinct(batch: Sequence[Attempt]) -> int:
    return len({tuple(attempt.proposal.edits) for attempt in batch})


class Search:
    def __init__(self, folder: str, asked: list[str], script: str | None, steps: int) -> None:
        self.steps = steps
        self.folder, self.asked, self.script = folder, tuple(asked), script
        self.rows: list[Row] = []
        self.mode = "real"
        self.reference: tuple[Run, Run] | None = None  # A plain run and a real one, of the same code.

    # ---- Causes ----

    def row_of(self, cause: Cause, patch: Patch) -> Row:
        lines = patch.origin(cause["file"], cause["line"] or 0)
        alike = [row for row in self.rows if row.is_like(cause, lines)]
        return max(alike, key=lambda row: row.likeness(cause), default=None) or Row(cause, lines.start)

    def state_of(self, patch: Patch, run: Run, kept: tuple[Attempt, ...] = ()) -> State:
        causes: dict[Row, Cause] = {}
        for cause in (with_real_paths(at_fixing_line(each)) for each in run.causes):
            row = self.row_of(cause, patch)
            row.signatures.add(cause["signature"])
            causes.setdefault(row, cause)
        return State(patch, run, causes, kept)

    def adopt(self, state: State) -> State:
        self.rows += [row for row in state.causes if row not in self.rows]
        return state

    # ---- Proposals ----

    def attempts(self, row: Row) -> list[Attempt]:
        return row.attempts(may_change=any(signature.startswith(self.asked) for signature in row.signatures))

    def examine(self, state: State, rows: list[Row]) -> Searching[None]:
        """Brings the rows' answers up to the state's text. The program runs only if some remedy needs its values."""
        sites: dict[Row, Site] = {}
        for row in (row for row in rows if row.examined is not state.patch):
            needs_values = row.examined is None or any(BY_NAME[each.remedy].needs_values for each in self.attempts(row))
            row.examined = state.patch
            try:
                site = Site(state.causes[row], state.patch, self.script)
            except Unfit as reason:
                row.note, row.answers = str(reason), {}
                continue
            row.renew(remedies.consult(site, with_values=False), with_values=False)
            if needs_values and probe.can_visit(site):
                sites[row] = site
        if sites:
            yield from self.visit(state, sites)

    def visit(self, state: State, sites: dict[Row, Site]) -> Searching[None]:
        path, listed = Path(self.folder, "answers"), list(sites.values())
        path.unlink(missing_ok=True)
        probed, install = (
            state.patch.plus(probe.edits_for(listed)),
            functools.partial(probe.install, listed, str(path), self.steps),
        )
        plain = yield from runs.run(self.folder, probed, "uncompiled, to try remedies on its values", "plain", install)
        self.reference = plain, state.run
        answers = pickle.loads(path.read_bytes()) if path.exists() else {}
        obstacle = f"fails first ({plain.last_error()})" if plain.status else "does not reach the line"
        for number, row in enumerate(sites):
            row.renew(answers.get(number, {}), with_values=True)
            row.note = None if number in answers else f"uncompiled, the program {obstacle}"

    # ---- Trials ----

    def batch(self, rows: list[Row], last_kind: Kind, is_alone: bool) -> list[Attempt]:
        """The first attempt of each row, as far as they can be tried together."""
        firsts = [found[0] for row in rows if (found := self.attempts(row)) and found[0].kind <= last_kind]
        chosen: list[Attempt] = []
        for attempt in sorted(firsts, key=lambda each: each.kind):
            is_same = any(attempt.proposal.edits == each.proposal.edits for each in chosen)
            collides = any(attempt.proposal.collides_with(each.proposal) for each in chosen)
            if not chosen or is_same or (attempt.kind == Kind.EDIT and not is_alone and not collides):
                chosen.append(attempt)
        return chosen

    def harm(self, before: State, after: State, batch: list[Attempt]) -> str | None:
        if after.run.report is None or after.run.status not in (0, before.run.status):
            return f"makes the program fail ({after.run.last_error()})"
        if troubles := after.run.troubles() - before.run.troubles():
            return f"leads to worse: {min(troubles)}"
        is_for_recompiles = all(attempt.row.cause["event"] == MISS for attempt in batch)
        if is_for_recompiles and after.run.totals().breaks > before.run.totals().breaks:
            return "adds a break"
        is_comparable = before.run.status == 0 and batch[0].kind != Kind.CHANGE
        return runs.departure(*self.reference, after.run) if self.reference and is_comparable else None

    def run_with(self, patch: Patch, kept: tuple[Attempt, ...], new: Sequence[Attempt]) -> Searching[State]:
        count = _count_distinct(new)
        label = f"with a remedy: {new[0].proposal.summary}" if count == 1 else f"with {count} remedies"
        if self.mode == "forecast":
            label = f"as a forecast, {label}" if new else "as a forecast"
        return self.state_of(patch, (yield from runs.run(self.folder, patch, label, self.mode)), kept)

    def step(self, state: State, rows: list[Row], last_kind: Kind) -> Searching[State | None]:
        """The state after the first batch whose every remedy helps its cause."""
        if self.mode == "forecast":
            rows, last_kind = [row for row in rows if row in state.breaks()], Kind.EDIT
        yield from self.examine(state, rows)
        is_alone = False
        while batch := self.batch(rows, last_kind, is_alone):
            patch = state.patch.plus(edit for attempt in batch for edit in attempt.proposal.edits)
            after = yield from self.run_with(patch, (*state.kept, *batch), batch)
            harm = self.harm(state, after, batch)
            if harm and _count_distinct(batch) > 1:
                is_alone = True
                continue
            failed = [attempt for attempt in batch if harm or not _helps(attempt, state, after)]
            for attempt in failed or batch:
                attempt.row.tried[attempt.remedy] = (harm or "gains nothing") if failed else None
            if not failed:
                self.reference = None if batch[0].kind == Kind.CHANGE else self.reference
                return self.adopt(after)
        return None

    def follow_up(self, start: State, state: State) -> Searching[State]:
        """Mends the causes that `state` has uncovered until it is better than `start`, or else goes back to `start`."""
        known = len([row for row in self.rows if row in start.causes or row not in state.causes])
        while not state.is_better_than(start):
            after = yield from self.step(state, [row for row in state.causes if row not in start.causes], Kind.CHANGE)
            if after is None:
                uncovered = next((cause for row, cause in state.causes.items() if row not in start.causes), None)
                reason = f"only uncovers {uncovered['reason']}, which has no remedy" if uncovered else "gains nothing"
                for attempt in state.kept[len(start.kept) :]:
                    attempt.row.tried[attempt.remedy] = reason
                del self.rows[known:]
                return start
            state = after
        return state

    def improve(self, state: State) -> Searching[State]:
        while after := (yield from self.step(state, list(state.causes), Kind.FENCE)):
            state = yield from self.follow_up(state, after)
        return state

    def look_ahead(self, start: State) -> Searching[State]:
        """Searches under the forecast. Gives `start`, with each remedy untried, unless a real run confirms a gain."""
        if start.run.totals().seconds < max(start.run.seconds / 2, SLOW_SECONDS):
            return start
        yield from self.examine(start, list(start.causes))
        if not self.batch(start.breaks(), Kind.EDIT, is_alone=False):
            return start
        reference, self.mode = self.reference, "forecast"
        guess = yield from self.run_with(start.patch, (), [])
        foreseen = {row for row in guess.breaks() if not guess.causes[row].get("hidden_behind")}
        if guess.run.status == start.run.status and foreseen == set(start.breaks()):
            self.adopt(guess)
            guess = yield from self.improve(guess)
        self.reference, self.mode, state = reference, "real", start
        if guess.kept:
            after = yield from self.run_with(guess.patch, guess.kept, guess.kept)
            is_mended = not any(attempt.row in after.causes for attempt in guess.kept)
            if is_mended and after.is_better_than(start) and not self.harm(start, after, list(guess.kept)):
                state = after
        mended = {attempt.row for attempt in state.kept}
        self.rows = [row for row in self.rows if row in start.causes or row in mended]
        for row in self.rows:
            row.is_forecast = row not in start.causes
            row.tried = {name: None for name, why in row.tried.items() if why is None and row in mended}
        return self.adopt(state)


def _file_data(patch: Patch, path: str) -> dict[str, Any]:
    return {
        "path": path,
        "name": patches.name_of(path),
        "is_installed": patches.installation_of(path) is not None,
        "old": b"".join(patches.original(path).lines),
        "new": patch.contents(path),
    }


def search(folder: str, asked: list[str], steps: int, outputs: Sequence[bytes | None]) -> Searching[dict[str, Any]]:
    """`asked` has the starts of the signatures whose remedies may change behaviour, and `steps` is that of `--steps`,
    or 0. `outputs` has the files that the command is to write. debugger/reports/fix_table.h describes the outcome.
    """
    note = Path(folder, "input")
    watch = functools.partial(runs.watch_for_reading, [os.fsdecode(each) for each in outputs if each], note)
    run = yield from runs.run(folder, Patch(), "as it is", "real", watch)
    if note.exists():
        refusal = f"sotdb: {os.fsdecode(note.read_bytes())} would write over the program's input; choose another name"
        return {"failure": refusal, "status": USAGE_STATUS}
    if run.report is None or (run.status and not run.causes):
        tail = "\n".join(run.errors.splitlines()[-12:])
        return {"failure": tail or f"the program ended with status {run.status}", "status": run.status}
    overlay.changes.update(run.witness.changes)  # The files as the program has them, under the user's own --patch.
    finder = Search(folder, asked, run.witness.script, steps)
    ahead = yield from finder.look_ahead(finder.adopt(finder.state_of(Patch(), run)))
    last = yield from finder.improve(ahead)
    signatures = {signature for row in finder.rows for signature in row.signatures}
    moved = {cause["signature"] for cause in last.causes.values()}  # A cause that has moved has a row at its new place.
    rows = [row for row in finder.rows if row in last.causes or row.tried or not row.signatures & moved]
    rows.sort(key=lambda row: (row.cause["file"] or "", row.line))
    return {
        "is_captured": bool(run.report["calls"] or run.report["graphs"] or run.causes),
        "before": run.totals()._asdict(),
        "after": last.run.totals()._asdict(),
        "rows": [row.as_data([each for each in last.kept if each.row is row], row in last.causes) for row in rows],
        "left": len(last.causes),
        "diff": last.patch.diff(),
        "files": [_file_data(last.patch, path) for path in last.patch.paths()],
        "unmet": [start for start in asked if not any(each.startswith(start) for each in signatures)],
    }
