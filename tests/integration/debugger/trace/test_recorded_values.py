"""What the recorder takes for granted about values that turn up again never shows in a replay."""

import random

import pytest

from support.debugging import write
from support.recordings import LOOKS, assert_replay_is_live, record, replay

pytestmark = pytest.mark.sanitized

PRELUDE = """
import collections, functools, numpy as np, sotdb

class Box:
    def __init__(self, **fields):
        self.__dict__.update(fields)

    def __getattribute__(self, name):
        return super().__getattribute__(name)

def same(value, *rest, **named):
    return value

def helper():
    pass

def make():
    return Box(_hooks={}, table={"a": [1], "b": {}}, row=[(1, 2), [3], {"k": 4}], long=dict.fromkeys("abcdefgh", 0))

outside, other = make(), make()
"""

STATEMENTS = [
    "{table} = {{}}",
    "{table} = {{'a': {value}, 'b': {value}}}",
    "{table} = dict.fromkeys('abcdefghijklmnopqrst', {value})",
    "{table} = collections.OrderedDict(a={value}, b={value})",
    "{table} = {box}.table",
    "{table} = {box}._hooks",
    "{table} = {box}.long",
    "{table} = same({table}, {value}, **{table})",
    "{table} = {{**{table}, **{table}}}",
    "{table}[{key}] = {value}",
    "{table}.pop({key}, None)",
    "{table}.setdefault({key}, {value})",
    "{table}.update({table})",
    "{table}.update(**{{'w': {value}}})",
    "{table}.clear()",
    "{row} = [{value}, {value}]",
    "{row} = [{value}] * 18",
    "{row} = {box}.row",
    "{row} = same({row})",
    "{row}.append({value})",
    "{row}.append(*[{value}])",
    "functools.partial({row}.append, {value})()",
    "{row}[0] = {value}",
    "{row}.reverse()",
    "{box} = make()",
    "{box} = same(outside)",
    "{box} = same({box})",
    "{box}.table = {table}",
    "{box}.row = {row}",
    "{box}.extra = {value}",
    "item = {row}[-1]",
    "item = {table}.get({key})",
    "item = None",
    "view = {view}",
    "print(end='')",
]
LEAVES = ["3", "1000 + n", "n / 7", "f'text {{n}}'", "x", "x + 1", "helper", "item"]
CHOICES = {
    "table": ["first", "second"],
    "row": ["left", "right"],
    "box": ["box", "spare"],
    "key": ["'a'", "'b'", "'z'"],
    "view": ["{table}.keys()", "{table}.values()", "{table}.items()", "vars({box}).items()"],
    "value": [*LEAVES, "({value}, 2)", "[{value}]", "{{'k': {value}}}", "{{}}", "{table}", "{row}", "{box}", "{view}"],
}


def random_program(seed, length=40):
    """Changes, aliases and drops containers of its own and from outside, so that addresses are used again."""
    chance = random.Random(seed)

    class Choices(dict):
        def __missing__(self, name):
            return chance.choice(CHOICES[name]).format_map(self)

    lines = ["first, second, left, right, item = {}, other.table, [0], other.row, None"]
    lines += [chance.choice(STATEMENTS).format_map(Choices()) for _ in range(length)]
    body = "".join(f"    {line}\n" for line in lines)
    return f"{PRELUDE}\n@sotdb.capture\ndef churn(box, spare, x, n):\n{body}\nchurn(outside, other, np.ones(2), 5)\n"


@pytest.mark.parametrize("seed", range(4))
def test_containers_that_are_changed_shared_and_dropped_show_as_they_did_live(tmp_path, seed):
    program = write(tmp_path, "churn.py", random_program(seed))
    sizes = [f"len({box}.{field})" for box in CHOICES["box"] for field in ("table", "row", "long", "_hooks")]
    looks = (*LOOKS, "up 9", f"print {', '.join(sizes)}")
    assert assert_replay_is_live(program, record(program, tmp_path / "recording"), looks) > 200


def test_an_ordered_dict_that_is_only_reordered_and_a_view_inside_a_dict(tmp_path):
    program = write(
        tmp_path,
        "order.py",
        """
        import collections, sotdb

        def same(value):
            return value

        @sotdb.capture
        def reorder():
            ordered, table = collections.OrderedDict(a=1, b=2), {"a": 1}
            holder = {"keys": table.keys()}
            ordered.move_to_end("a")
            table["b"] = 2
            return same(holder), ordered

        reorder()
        """,
    )
    shown = replay(record(program, tmp_path / "recording"), "break same", "run", "up", "print ordered, holder")
    assert shown[-1] == "(OrderedDict{'b': 2, 'a': 1}, {'keys': dict_keys['a', 'b']})\n"


def test_views_follow_their_dict_and_keep_their_pairs(tmp_path):
    program = write(
        tmp_path,
        "views.py",
        """
        import sotdb

        class Box:
            pass

        @sotdb.capture
        def look(box, keys, pop):
            table = dict.fromkeys("abcdefghij", 0)
            items, held = table.items(), [table.values(), (table.items(),), vars(box).keys()]
            pairs = [(1, table), (2, None), (3, held)]
            table["a"] = box.field = 1
            del table["b"]
            return list(map(pop, "x"))

        outside = {"x": 1, "y": 2}
        look(Box(), outside.keys(), outside.pop)
        """,
    )
    assert assert_replay_is_live(program, record(program, tmp_path / "recording")) > 30


def test_subscripts_are_spelled_as_python_does(tmp_path):
    keys = [(..., None), slice(-12, None, 3), (slice(None), 0), (True,), (slice(None, None),) * 3]
    body = "".join(f"    x[{key!r}]\n" for key in keys)
    source = f"import numpy, sotdb\n@sotdb.capture\ndef pick(x):\n{body}pick(numpy.ones((2, 2, 2)))\n"
    program = write(tmp_path, "pick.py", source)
    shown = replay(record(program, tmp_path / "recording"), "goto end", "sir")[1]
    for key in keys:
        assert (repr(key) if len(repr(key)) <= 60 else repr(key)[:57] + "...") in shown
