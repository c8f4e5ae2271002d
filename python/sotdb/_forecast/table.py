"""What a table of rules is made of."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from sotdb._core import ForecastFrame


class Treatment(enum.IntEnum):
    """What the framework does with a frame. debugger/targets/forecast/forecast.h explains each."""

    TRACED = 0
    OPERATION = 1
    EAGER = 2
    SKIPPED = 3
    PASSED = 4
    MODELLED = 5
    IGNORED = 6


class Trigger(enum.IntEnum):
    """When a rule is applied. An argument counts with the items of the tuples, lists and slices in it."""

    ALWAYS = 0
    WITH_ARRAY = 1  # An argument is an array, or a value that a rule has marked with `frame.gives_data`.
    WITH_SCALAR = 2  # An argument is an array with no dimensions. For array operations, which this also counts.


class Use(enum.StrEnum):
    """The instructions other than calls that a rule can be about, each with the arguments that the rule is given."""

    BRANCH = "branch"  # The condition. This use and the next three are only of arrays and marked values.
    NEGATE = "negate"  # The operand of `not`.
    ITERATE = "iterate"  # What a loop or an unpacking goes through.
    GET_ITEM = "get_item"  # The container, and a key that holds an array or is marked.
    SET_ITEM = "set_item"  # The container, the key and the value.
    SLICE = "slice"  # The bounds.
    CONTAINS = "contains"  # The container and the item, of which one is an array.
    FORMAT = "format"  # A value in an f-string.
    SET_ATTRIBUTE = "set_attribute"  # The object, the name and the value.
    YIELD = "yield"  # An array that a generator yields.
    ENTER = "enter"  # The manager of a `with`.


class Site(NamedTuple):
    """An instruction that is about to run."""

    forecast: Any  # The table's Forecast for this call.
    frame: ForecastFrame
    callee: Any  # What is called, a method as its function; or the name of a Use, or of an array's attribute.
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def argument(self, position: int, name: str = "") -> Any:
        """None if it is not given."""
        return self.arguments[position] if position < len(self.arguments) else self.keywords.get(name)


class Break(NamedTuple):
    """A break, in the words that the framework's adapter has for it."""

    reason: str
    message: str
    detail: str | None = None
    advice: str | None = None
    subject: Any = None  # The offending value.
    skips_frame: bool = False  # The framework does not even try to resume after it.
    disables_callee: bool = False  # The framework looks at nothing beneath the call.
    event: str = "BreakGraphError"

    def as_event(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("event", "reason", "message", "detail", "advice")}

    hint: str | None = None


class Rule(NamedTuple):
    """`test` must not change anything that the program can see."""

    test: Callable[[Site], Break | None]
    trigger: Trigger = Trigger.ALWAYS
