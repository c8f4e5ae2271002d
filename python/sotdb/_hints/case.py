"""What the chooser of hints is told about an event."""

from collections.abc import Sequence
from typing import NamedTuple


class Case(NamedTuple):
    event: str
    reason: str
    translator: str | None = None
    hint: str | None = None  # The default: its reason's, or its adapter's.
    advice: str | None = None  # The framework's own: a line for each piece, and one for its link.
    detail: str | None = None

    # For a guard miss: what was read, and how it changed.
    source: str | None = None
    old: str | None = None
    new: str | None = None

    # The user's place. A log gives only the statement, and a live run all the lines of its file.
    lines: Sequence[str] = ()
    line: int = -1
    column: int = -1
    statement: str | None = None

    operations: Sequence[str] = ()  # The names of those that computed the offending value, oldest first.
    library: str | None = None  # If the event is in a library that the line calls: the file, from its package on.
    is_in_wrapper: bool = False  # The event is in the wrapper of a decorated function that the line calls.
