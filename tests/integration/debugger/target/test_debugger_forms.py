"""An object is shown by its repr only if that runs none of the program's code, live or for a recording."""

import pytest

from support.debugging import output_of, write
from support.recordings import replay

pytestmark = pytest.mark.sanitized

CLASSES = """
import argparse, collections, contextvars, datetime, enum, fractions, functools, inspect, itertools, logging, operator
import pathlib, types, typing, numpy, sotdb

runs = []

def noting(result):
    return lambda *_: runs.append(result) or result

def member_with(value, base=enum.Enum):
    return base("Choice", {"ONE": value}).ONE

class Loud:
    __repr__, __call__ = noting("loud"), noting(None)

class LoudClass(metaclass=type("Meta", (type,), {"__repr__": noting("class")})):
    pass

class LoudText(str):
    __str__ = noting("text")

class LoudLookup:
    __getattr__, __call__ = noting("attribute"), noting(None)

class LoudKey:
    __hash__ = noting(1)

class LoudZone(datetime.tzinfo):
    __repr__ = noting("zone")

class LoudPath(pathlib.PurePosixPath):
    __str__ = noting("path")

class LoudNamespace(argparse.Namespace):
    _get_kwargs = noting([])

class Wrapped:
    __repr__ = functools.cache(noting("wrapped"))

class Worded(enum.Enum):
    __str__, _missing_ = noting("worded"), classmethod(noting(None))

def reordered(*keys):
    table = collections.OrderedDict.fromkeys(keys, 0)
    table.move_to_end(keys[0])
    return table
"""

SHOWN = {
    "slice(Loud(), 1)": "slice(<Loud>, 1, None)",
    "slice(numpy.ones(2), [1], slice(Loud()))": "slice(f64[2], [... 1 in all], <slice>)",
    "itertools.repeat(LoudClass)": "<repeat>",
    "operator.itemgetter(Loud())": "<itemgetter>",
    "itertools.repeat([{1: Loud()}])": "<repeat>",
    "contextvars.ContextVar('name', default=Loud())": "<ContextVar>",
    "types.MethodType(LoudLookup(), 1)": "<method>",
    "list[Loud()]": "<GenericAlias>",
    "typing.Annotated[int, Loud()]": "<_AnnotatedAlias>",
    "inspect.Parameter('name', 1, default=Loud())": "<Parameter>",
    "argparse.Namespace(rows=[Loud()])": "<Namespace>",
    "argparse.Namespace(rows=list(range(2000)))": "<Namespace>",
    "logging.Logger(LoudText('name'))": "<Logger>",
    "datetime.time(tzinfo=LoudZone())": "<time>",
    "member_with(Loud())": "<Choice>",
    "member_with(numpy.ones(1))": "<Choice>",
    "LoudPath('name')": "<LoudPath>",
    "LoudNamespace()": "<LoudNamespace>",
    "Wrapped()": "<Wrapped>",
    "reordered(LoudKey(), 2)": "OrderedDict{2: 0, <LoudKey>: 0}",
    "reordered((1,), 2)": "OrderedDict{2: 0, (1,): 0}",
    "argparse.Namespace(rows=[1, 'two'])": "Namespace(rows=[1, 'two'])",
    "logging.getLogger('outer.inner')": "<Logger outer.inner (WARNING)>",
    "datetime.time(tzinfo=datetime.UTC)": "datetime.time(0, 0, tzinfo=datetime.timezone.utc)",
    "member_with(1, Worded)": "<Choice.ONE: 1>",
    "member_with(1, enum.IntFlag)": "<Choice.ONE: 1>",
    "pathlib.PurePosixPath('name')": "PurePosixPath('name')",
    "fractions.Fraction(1, 2)": "Fraction(1, 2)",
    "set('hgfedcba')": "{'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'}",
    "frozenset([64, -1, 8, 0])": "frozenset{-1, 0, 8, 64}",
    "list[int]": "list[int]",
}
CLASS_ALONE_IN_A_REPLAY = {
    "argparse.Namespace(rows=[1, 'two'])": "<Namespace>",
    "logging.getLogger('outer.inner')": "<Logger>",
}


def test_no_value_runs_the_programs_code_to_be_shown_or_recorded(tmp_path):
    names = [f"value{index}" for index in range(len(SHOWN))]
    ending = f"""
def hold({", ".join(names)}):
    return None
values = [{", ".join(SHOWN)}]
runs.clear()
sotdb.capture(hold)(*values)
print("runs:", runs)
"""
    program, recording = write(tmp_path, "forms.py", CLASSES + ending), tmp_path / "recording"

    def lines_for(shown):
        return [f"{name} = {text}" for name, text in zip(names, shown.values(), strict=True)]

    live = output_of(program, "break hold", "run", "locals", options=("--record", recording)).splitlines()
    assert live[-len(names) - 1 :] == [*lines_for(SHOWN), "runs: []"]
    assert replay(recording, "start", "locals")[1].splitlines() == lines_for(SHOWN | CLASS_ALONE_IN_A_REPLAY)


def test_a_class_that_is_given_a_repr_later_is_no_longer_asked_for_it(tmp_path):
    ending = """
class Options(argparse.Namespace):
    pass

@sotdb.capture
def hold(options):
    return None

hold(Options(rate=1))
Options.__repr__ = noting("options")
hold(Options(rate=1))
print("runs:", runs)
"""
    program = write(tmp_path, "later.py", CLASSES + ending)
    shown = output_of(program, "break hold", "run", "locals", "continue", "locals").splitlines()
    assert [line for line in shown if line.startswith(("options", "runs"))] == [
        "options = Options(rate=1)",
        "options = <Options>",
        "runs: []",
    ]
