"""The rows of the final table. A row is one cause, followed through all the runs, with what each remedy said of it."""

import dataclasses
import os
from typing import Any, NamedTuple

from sotdb._fix.patches import Patch
from sotdb._fix.remedies import BY_NAME, MISS, Answers, Kind
from sotdb._fix.site import Proposal

Cause = dict[str, Any]  # As in the JSON report.


def with_real_paths(cause: Cause) -> Cause:
    def real(place: dict[str, Any]) -> dict[str, Any]:
        return place | {"file": place["file"] and os.path.realpath(place["file"])}

    return real(cause) | {key: list(map(real, cause[key])) for key in ("eager", "stack")}


def at_fixing_line(cause: Cause) -> Cause:
    """A size that varies costs one recompile. If it led to more, the line that fixes the size is the one to mend."""
    for each in cause["consequences"] if cause["reason"] == "shape_changed" else ():
        if each["reason"] == "size_constrained":
            place = {key: each[key] for key in ("reason", "file", "line", "function")}
            return cause | place | {"column": None, "statement": None, "hint": None}
    return cause


class Attempt(NamedTuple):
    row: "Row"
    remedy: str
    proposal: Proposal
    base: Patch  # The text that the proposal edits.

    @property
    def kind(self) -> Kind:
        return Kind.CHANGE if self.proposal.change else BY_NAME[self.remedy].kind


def _as_data(proposal: Proposal) -> dict[str, Any]:
    return {"summary": proposal.summary, "change": proposal.change}


@dataclasses.dataclass(eq=False)
class Row:
    cause: Cause  # As it was first seen.
    line: int  # In the original file.
    signatures: set[str] = dataclasses.field(default_factory=set)  # An edit nearby may give the cause another.
    answers: Answers = dataclasses.field(default_factory=dict)
    examined: Patch | None = None  # The text that the answers edit.
    tried: dict[str, str | None] = dataclasses.field(default_factory=dict)  # By remedy: why it was dropped, if it was.
    is_forecast: bool = False  # Only the forecast met the cause, behind another.
    note: str | None = None  # Why the remedies could not look at the line.

    def is_like(self, cause: Cause, lines: range) -> bool:
        """A break that an edit has turned into another break at the same line is still the same row."""
        own = self.cause
        if (own["file"], own["event"]) != (cause["file"], cause["event"]) or self.line not in lines:
            return False
        is_same_change = own["source"] == cause["source"] or (own["old"], own["new"]) == (cause["old"], cause["new"])
        return bool(own["event"] != MISS or (own["reason"] == cause["reason"] and is_same_change))

    def likeness(self, cause: Cause) -> int:
        return sum(self.cause[key] == cause[key] for key in ("signature", "reason", "source", "dimension"))

    def renew(self, answers: Answers, with_values: bool) -> None:
        """Replaces the answers of the remedies that need values, or of the others. A tried one keeps its answer."""
        for name, remedy in BY_NAME.items():
            if remedy.needs_values == with_values and name not in self.tried:
                self.answers.pop(name, None)
                self.answers |= {name: answers[name]} if name in answers else {}

    def attempts(self, may_change: bool) -> list[Attempt]:
        """Those not yet tried, in the order in which to try them."""
        found = []
        for name in BY_NAME:
            answer = self.answers.get(name)
            if self.examined and isinstance(answer, Proposal) and name not in self.tried:
                found += [Attempt(self, name, answer, self.examined)] if may_change or not answer.change else []
        return sorted(found, key=lambda attempt: attempt.kind)

    def _notes(self) -> list[str]:
        notes = [self.note] if self.note else []
        for name in BY_NAME:
            answer = self.answers.get(name)
            if isinstance(answer, str):
                notes.append(answer)
            elif answer and self.tried.get(name):
                notes.append(f'"{answer.summary}" was tried, and {self.tried[name]}')
        return list(dict.fromkeys(notes))

    def as_data(self, kept: list[Attempt], is_left: bool) -> dict[str, Any]:
        """`kept` has the row's remedies that are in the patch. debugger/reports/fix_table.h describes the result."""
        if not kept:
            state = "left" if is_left else "gone"
        elif is_left:
            state = "contained" if kept[-1].kind == Kind.FENCE else "reduced"
        else:
            state = "mended"
        offers = [attempt.proposal for attempt in self.attempts(may_change=True) if attempt.proposal.change]
        alone = kept[0].base.alone(kept[0].proposal.edits) if kept else None
        return {
            **{key: self.cause[key] for key in ("signature", "reason", "file", "function", "statement", "hint")},
            "line": self.line,
            "state": state,
            "is_forecast": self.is_forecast,
            "remedies": [_as_data(attempt.proposal) for attempt in kept],
            "notes": self._notes(),
            "offers": list(map(_as_data, offers[:1])),
            "patch": alone and alone.as_data(kept[0].proposal.summary),
        }
