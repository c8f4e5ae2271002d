"""What the recorder hands to the writer of drafts."""

import ast
import dataclasses
from types import CodeType
from typing import Any, NamedTuple

from sotdb._reduce import sources
from sotdb._reduce.frameworks import Compiled
from sotdb._reduce.snapshot import Snapshot


class Call(NamedTuple):
    """For a part that is a statement, `keywords` has the variables that it names."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    snapshot: Snapshot
    contexts: list[str]


@dataclasses.dataclass
class Part:
    """A statement or a function that a draft compiles."""

    rank: int  # Drafts are tried from the lowest up.
    compiled: Compiled  # The program's call in which it first ran.
    statement: ast.stmt | None
    place: tuple[str, int]  # The cause's.
    calls: list[Call] = dataclasses.field(default_factory=list)
    count: int = 0  # Of its calls, of which `calls` has those that differ.
    marks: set[int] = dataclasses.field(default_factory=set)  # Their fingerprints.
    has_reached: bool = False  # A call has come to the cause's line.
    codes: set[CodeType] = dataclasses.field(default_factory=set)  # What ran in it, less the framework's own.
    lines: set[tuple[str, int]] = dataclasses.field(default_factory=set)
    layer_names: set[str] = dataclasses.field(default_factory=set)  # The names in the framework's `forward` methods.
    _names: tuple[int, set[str]] = -1, frozenset()  # type: ignore[assignment]

    def attribute_names(self) -> set[str]:
        """The words by which the lines that ran may name an attribute or a key."""
        if self._names[0] != len(self.lines):
            names = {"training"} | (sources.names_in(self.statement) if self.statement else set())
            for code in self.codes:
                if definition := sources.definition_of(code):
                    ran = {line for file, line in self.lines if file == code.co_filename}
                    names |= sources.names_in(sources.pruned(definition, ran.__contains__, self.marked_in(code)))
            self._names = len(self.lines), names
        return set(self._names[1])

    def marked_in(self, code: CodeType) -> int | None:
        """The cause's line, if this code is of its file."""
        return self.place[1] if code.co_filename == self.place[0] else None
