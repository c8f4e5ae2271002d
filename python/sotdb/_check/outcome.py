"""What a plain call does, learnt in a trial run, and how another call from the same state differs from that."""

import contextlib
import dataclasses
import enum
import functools
import operator
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sotdb import _trial
from sotdb._check import gradients, names
from sotdb._check.comparison import Comparison, Finding, Freezer, Frozen, describe, shared_start
from sotdb._core import CommandError
from sotdb._debugger import closeness
from sotdb._libraries import library_of
from sotdb._trial import natives
from sotdb._trial.journal import COPIED_ON_WRITE, Journal, Part, Place
from sotdb._trial.shortcuts import QuickTracer

Shares = Callable[[Place], bool]

NUMBERS = re.compile(r"differs in \d+ of|is -?[\d.]+(e[-+]\d+)?, not -?\d")
NUMPY_STREAM = "NumPy's random generator"


@dataclasses.dataclass
class Call:
    """One call of a compiled function."""

    function: Any  # The plain one.
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def __call__(self) -> Any:
        return self.function(*self.arguments, **self.keywords)

    def through(self, function: Any) -> Callable[[], Any]:
        return functools.partial(function, *self.arguments, **self.keywords)

    @functools.cached_property
    def names(self) -> dict[object, names.Name]:
        return names.reachable(self.function, self.arguments, self.keywords)


class Ending(NamedTuple):
    result: Any
    error: BaseException | None

    @classmethod
    def of(cls, function: Callable[[], Any]) -> "Ending":
        try:
            return cls(function(), None)
        except (Exception, SystemExit) as error:
            return cls(None, error)


class Aspect(enum.Enum):
    """In the order in which differences are worth telling."""

    EXCEPTION = enum.auto()
    RESULT = enum.auto()
    EFFECT = enum.auto()
    STREAM = enum.auto()
    GRADIENT = enum.auto()


class Difference(NamedTuple):
    aspect: Aspect
    subject: str  # "the result[0]" or "`self.count`". Tells one difference from another.
    text: str  # The rest of the sentence.
    value: Any = None  # The plain call's object.
    place: Place | None = None

    @property
    def is_numerical(self) -> bool:
        """Whether rounding or other random numbers could be the cause."""
        return self.aspect in (Aspect.STREAM, Aspect.GRADIENT) or bool(NUMBERS.search(self.text))

    def __str__(self) -> str:
        return f"{self.subject} {self.text}"


class Effect(NamedTuple):
    place: Place
    after: Frozen
    start: int = 0  # Of a sequence, so many first items are as they were, and are left out of `after`.


def are_one_state(left: Any, right: Any) -> bool:
    """Of a random generator."""
    if library_of(left):
        return bool((left == right).all())
    if type(left) is dict:
        return all(are_one_state(left[key], right[key]) for key in left)
    if type(left).__module__.startswith("paddle"):  # It has no equality, and its text has its own address.
        left, right = (re.sub("0x[0-9a-f]+", "", str(each)) for each in (left, right))
    return bool(left == right)


def _global_streams() -> dict[int, str]:
    streams = {id(sys.modules["random"]._inst): "Python's random generator"} if "random" in sys.modules else {}
    if "numpy.random" in sys.modules:
        streams[id(sys.modules["numpy.random"].mtrand._rand)] = NUMPY_STREAM
    if "torch" in sys.modules:
        streams[id(sys.modules["torch"].default_generator)] = "PyTorch's random generator"
    return streams


def _identity(place: Place) -> tuple[object, object]:
    return names.memory_of(place.owner) if place.key is Part.ELEMENTS else id(place.owner), place.key


class Outcome:
    """All that one plain call did. Making it raises CommandError if the call cannot be tried."""

    def __init__(self, call: Call, tolerance: float) -> None:
        self.call, self.tolerance = call, tolerance
        self.known = {
            id(name.value): name.text for name in names.named_arguments(call.function, call.arguments, call.keywords)
        }
        journal = self.journal = Journal(mirrors_call=True)
        with _trial.begin(QuickTracer(journal)) as attempt:
            ending = Ending.of(functools.partial(attempt, call.through(call.function)))
            if isinstance(ending.error, (RecursionError, MemoryError)) or "OutOfMemory" in type(ending.error).__name__:
                raise CommandError(f"the plain call ended in {type(ending.error).__name__}")
            freezer = Freezer(journal)
            self.error = ending.error
            self.ending = freezer.freeze(ending.error or ending.result)
            self.effects = [self._effect(freezer, place) for place in journal.places]
            self.copies = [pair for pair in journal.substitutes.values() if not library_of(pair[0])]
            self.effects += [self._copied(freezer, *pair) for pair in self.copies if id(pair[0]) not in journal.made]
            self.gradients = gradients.Expected(call, freezer, journal)
        self.copies = [(original, _spare(Journal(), original)) for original, _ in self.copies]

    def _effect(self, freezer: Freezer, place: Place) -> Effect:
        after = place.read()
        if place.key in (Part.ELEMENTS, Part.STREAM):
            return Effect(place, Frozen(after))
        start = shared_start(place.before, after) if place.key is Part.CONTENTS and type(after) is list else 0
        return Effect(place, freezer.freeze(after[start:] if start else after, place.key is Part.CONTENTS), start)

    def _copied(self, freezer: Freezer, original: Any, substitute: Any) -> Effect:
        """The effect on a container or an iterator that the trial had a substitute for."""
        read = operator.methodcaller("copy") if type(original) in COPIED_ON_WRITE else operator.length_hint
        place = Place(original, Part.CONTENTS, functools.partial(read, original), id, read(original))
        return Effect(place, freezer.freeze(read(freezer.journal.current(substitute)), is_copy=True))

    def writes(self, name: object) -> bool:
        """Whether the call has assigned an attribute, a global or an item of this name."""
        return any(type(each.place.key) is str and each.place.key == name for each in self.effects)

    def watch(self, place: Place) -> None:
        """Expects a place that the plain call left alone to stay as it is."""
        self.effects.append(self._effect(Freezer(Journal()), place))

    # ---- Comparing ----

    def comparison(self, journal: Journal | None) -> Comparison:
        """`journal` is that of the other call, if that is a trial too."""
        has_history = not (self.journal.has_cut_history or (journal and journal.has_cut_history))
        return Comparison(self.tolerance, self.known, journal, has_history)

    def differences(self, ending: Ending, comparison: Comparison, shares: Shares | None = None) -> list[Difference]:
        """How a call that has just ended differs. `shares` chooses the places that count."""
        found = list(self._of_ending(ending, comparison))
        for effect in self.effects:
            if shares is None or shares(effect.place):
                found += self._of_effect(effect, comparison)
        return sorted(found, key=lambda difference: difference.aspect.value)

    def _of_ending(self, ending: Ending, comparison: Comparison) -> Iterator[Difference]:
        result, error = ending
        if error is None and self.error is None:
            for path, text, value in comparison.findings(self.ending, result):
                yield Difference(Aspect.RESULT, f"the result{path and f' at {path}'}", text, value)
        elif error is None or self.error is None or type(error).__qualname__ != type(self.error).__qualname__:
            did, should = (f"raises {describe(each)}" if each else "returns" for each in (error, self.error))
            yield Difference(Aspect.EXCEPTION, "the call", f"{did}, where plain Python {should}")
        else:
            for path, text, _ in comparison.findings(self.ending, error):
                yield Difference(Aspect.EXCEPTION, f"the {type(error).__name__}'s {path.lstrip('.')}", text)

    def _findings(self, effect: Effect, comparison: Comparison) -> list[Finding]:
        place, after, start = effect
        owner = comparison.current(place.owner)
        if owner is place.owner or library_of(owner):
            actual = place.read()
        else:
            actual = owner.copy() if type(owner) in COPIED_ON_WRITE else operator.length_hint(owner)
        if place.key is Part.STREAM:
            is_still = are_one_state(actual, place.before)
            text = "is not advanced" if is_still else "ends in another state"
            return [] if are_one_state(after.value, actual) else [Finding("", text, None)]
        if place.key is Part.ELEMENTS:
            wrong = closeness.difference(after.value, actual, self.tolerance, floor=0)
            return [Finding("", wrong, place.owner)] if wrong else []
        if place.key is Part.CONTENTS and type(actual) is int:
            return [] if actual == after.value else [Finding("", f"has {actual} items left, not {after.value}", None)]
        if start and shared_start(place.before, actual) < start:
            return [Finding("", "has lost items that plain Python keeps", None)]
        if start:
            return list(comparison.findings_in_parts(after, actual[start:], "", start))
        return list(comparison.findings(after, actual))

    def _of_effect(self, effect: Effect, comparison: Comparison) -> Iterator[Difference]:
        place = effect.place
        findings = self._findings(effect, comparison)
        if findings and place.key is Part.STREAM and id(place.owner) in _global_streams():
            yield Difference(Aspect.STREAM, _global_streams()[id(place.owner)], findings[0].text, None, place)
            return
        name = self.name_of(place) if findings else None
        for path, text, value in findings if name else ():
            assert name is not None
            if name.holds_attributes and place.key is Part.CONTENTS:
                if not path:  # The order of attributes.
                    continue
                path = f".{path[2:].replace(chr(39) + ']', '', 1)}"
            subject = f"`{(names.member_text(name, place.key) + path).lstrip('.')}`"
            aspect = Aspect.STREAM if place.key is Part.STREAM else Aspect.EFFECT
            yield Difference(aspect, subject, text if aspect is Aspect.STREAM else f"afterwards {text}", value, place)

    def further_writes(self, journal: Journal, shares: Shares) -> Iterator[Difference]:
        """What another trial has changed and the plain call has left alone."""
        own = {_identity(effect.place) for effect in self.effects}
        owners = {owner for owner, _ in own}
        for place in journal.places:
            is_covered = _identity(place) in own or (place.key is not Part.ELEMENTS and id(place.owner) in owners)
            if place.key is not Part.STREAM and not is_covered and shares(place) and self.name_of(place):
                yield from self._of_effect(Effect(place, Frozen(place.before)), self.comparison(journal))

    def name_of(self, place: Place) -> names.Name | None:
        """None if the place is no part of the program's state."""
        return self.call.names.get(_identity(place)[0])

    def has_writes_out_of_reach(self) -> bool:
        """Whether some effects have no name only because the search for names ended at its limit."""
        places = (effect.place for effect in self.effects if effect.place.key is not Part.STREAM)
        return any(self.name_of(each) is None for each in places) and len(self.call.names) >= names.OBJECTS_LIMIT

    # ---- Going back ----

    @contextlib.contextmanager
    def rewound(self) -> Iterator[None]:
        """After the program's own call, puts all that the plain call changes back as it was, for further trials."""
        places = [effect.place for effect in self.effects]
        with contextlib.ExitStack() as stack:
            for place in reversed(places):
                stack.callback(_write, place, place.read())
                _write(place, place.before)
            yield

    def new_journal(self) -> Journal:
        """For a trial while the call is rewound."""
        journal = Journal(mirrors_call=True)
        for original, spare in self.copies:
            journal.substitute_for(original, _spare(Journal(), spare))
        return journal


def _write(place: Place, value: Any) -> None:
    with contextlib.suppress(AttributeError, ValueError):  # What is absent already cannot be deleted.
        place.write(value)


def _spare(journal: Journal, value: Any) -> Any:
    """A copy of a container or an iterator."""
    return value.copy() if type(value) in COPIED_ON_WRITE else natives.iterable(journal, value)
