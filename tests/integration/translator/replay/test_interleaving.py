"""Code that runs beneath an operation sees, and changes, the same state as it would in plain Python.

Each program below is run with each meddler, which acts beneath one operation of one call, or beneath all of them.
"""

import collections
import contextvars
import functools
import itertools
import sys
import threading
import types

import numpy
import pytest

import sotdb
from support.cases import all_cases
from support.child import in_child
from support.compare import difference

pytestmark = pytest.mark.sanitized

CALLS = 6
OPERATIONS = 4
ZEROES = numpy.zeros(2)
NEVER_WRITTEN = {"long", "large", "settings", "other", "function", "add"}


class Slotted:
    __slots__ = ("value",)


class Record:
    def __init__(self, value):
        self.value = value
        self.items = [value]


def new_state():
    class Settings:
        scale = 2

        def method(self):
            return "first"

    class Other(Settings):
        def method(self):
            return "other"

    def function(by=1):
        return by

    shared = 0

    def add(amount):
        nonlocal shared
        shared += amount
        return shared

    slotted = Slotted()
    slotted.value = 0
    return types.SimpleNamespace(
        count=0,
        flag=False,
        weights=numpy.ones(2),
        items=[1, 2, 3],
        long=list(range(40)),
        table={"a": 1, "b": 2, "c": 3},
        large={f"key {k}": k for k in range(40)},
        ordered=collections.OrderedDict(a=1, b=2, c=3),
        groups=collections.defaultdict(list),
        queue=collections.deque([1, 2, 3], maxlen=4),
        alike=collections.deque([0, 0, 0], maxlen=3),
        members={1, 2, 3},
        nested=[[1], [2]],
        history=[],
        made=None,
        settings=Settings(),
        other=Other,
        function=function,
        add=add,
        slotted=slotted,
        variable=contextvars.ContextVar("variable", default=0),
    )


def picture(value):
    """A copy of what other code could see."""
    if isinstance(value, (types.SimpleNamespace, Record)):
        return picture({name: item for name, item in vars(value).items() if name not in NEVER_WRITTEN})
    if isinstance(value, dict):
        return [(key, picture(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple, collections.deque)):
        return [picture(item) for item in value]
    if isinstance(value, set):
        return sorted(value)
    if isinstance(value, Slotted):
        return value.value
    if isinstance(value, contextvars.ContextVar):
        return picture(value.get())
    return value if isinstance(value, (int, float, str, numpy.ndarray)) else None


def operate(x):
    """An operation that calls the handler of numpy.errstate."""
    return 1 / x


def counts(s, x):
    for _ in range(3):
        s.count += 1
        operate(x)
    return s.count


def reads_twice(s, x):
    seen = []
    for _ in range(3):
        seen.append((s.flag, s.count, s.table.get("a"), "z" in s.table, len(s.items), s.items[-1:], 4 in s.members))
        operate(x)
    return seen


def reads_late(s, x):
    operate(x)
    first = s.count
    operate(x)
    return first, s.flag, x + s.weights, sum(s.items), s.items == [1, 2, 3], list(s.table.items()), list(s.queue)


def sets_and_resets(s, x):
    s.flag = True
    operate(x)
    during = s.flag
    s.flag = False
    operate(x)
    s.flag = True
    s.flag = False
    return during, s.flag


def loops_over(name, view=iter):
    def loop(s, x):
        seen = []
        for item in view(getattr(s, name)):
            seen.append(item)
            if len(seen) < OPERATIONS:
                operate(x)
        return seen

    loop.__name__ = f"loops_over_{name}_{view.__name__}"
    return loop


def slides_a_window(s, x):
    s.queue.append(s.count)
    seen = [(item, operate(x)) for item in itertools.islice(s.queue, 2)]
    s.queue.appendleft(0)
    for item in s.queue:
        s.queue[1] = item
        seen.append(operate(x))
    return seen


def removes_and_leaves_the_loop(s, x):
    for _ in s.alike:
        operate(x)
        s.alike.pop()
        operate(x)
        break
    s.alike.append(0)
    return list(s.alike)


def loops_over_what_it_published(s, x):
    made = s.made = collections.OrderedDict(a=1, b=2, c=3)
    operate(x)
    return [(item, operate(x)) for item in made.items()]


def loops_in_step(s, x):
    return [(k, pair, operate(x)) for k, pair in enumerate(zip(s.items, s.table.values(), strict=False))]


def chains(s, x):
    return [(item, operate(x)) for item in itertools.chain(s.items[:2], s.table)]


def keeps_a_history(s, x):
    for step in range(3):
        s.history.append(step * 0.5)
        operate(x)
        s.count = len(s.history)
    return s.history[-5:], s.history[0]


def borrows(s, x):
    item = s.items.pop()
    operate(x)
    s.items.append(item)
    operate(x)
    return item, tuple(s.items)


def edits_tables(s, x):
    s.table["z"] = 26
    operate(x)
    old = s.table.pop("z", None), s.table.setdefault("a", 0)
    s.ordered.move_to_end("a")
    operate(x)
    s.groups["g"].append(len(s.table))
    s.queue.append(9)
    s.members.add(4)
    operate(x)
    s.members.discard(4)
    return old, list(s.ordered), sorted(s.table), len(s.groups["g"]), list(s.queue), 4 in s.members


def publishes_a_list(s, x):
    made = s.made = [x + 1]
    holder = (made, {"list": made}, made.append, lambda: made)
    operate(x)
    made.append(2)
    operate(x)
    holder[2](3)
    operate(x)
    return s.made is made, holder[1]["list"] is made, holder[3]() is made, len(made), holder[0][-1]


def publishes_a_record(s, x):
    record = s.made = Record(s.count)
    keyed = {record: 1}
    operate(x)
    record.value += 1
    record.items.append(5)
    operate(x)
    return s.made is record, record.value, list(record.items), keyed.get(record)


def publishes_a_tuple(s, x):
    for _ in range(3):
        s.made = (operate(x), s.count)
    return s.made


def publishes_a_generator(s, x):
    s.made = (k for k in range(3))
    operate(x)
    return next(s.made, None), operate(x)


def uses_cells_and_slots(s, x):
    s.add(1)
    s.slotted.value += 1
    operate(x)
    s.slotted.value += 1
    operate(x)
    return s.add(1), s.slotted.value


def uses_a_context(s, x):
    mine = {}
    outer = s.variable.set(mine)
    operate(x)
    inner = s.variable.set(7)
    operate(x)
    seen = s.variable.get()
    s.variable.reset(inner)
    operate(x)
    is_mine = s.variable.get() is mine
    s.variable.reset(outer)
    operate(x)
    return seen, is_mine, picture(s.variable.get("unset")), picture(mine)


def uses_classes_and_functions(s, x):
    seen = []
    for _ in range(3):
        seen.append((s.settings.scale, s.settings.method(), s.function()))
        operate(x)
    return seen


def fills_what_is_missing(s, x):
    try:
        s.lazy += 1
    except AttributeError:
        s.lazy = 0
    try:
        s.table["lazy"] += 1
    except KeyError:
        s.table["lazy"] = 0
    operate(x)
    operate(x)
    return s.__dict__.pop("lazy", None), s.table.pop("lazy", None)


def compares_nested(s, x):
    before = s.nested == [[1], [2]]
    s.nested[0].append(0)
    operate(x)
    s.nested[0].pop()
    operate(x)
    return before, repr(s.nested)


def unpacks(s, x):
    first, *rest = s.items
    s.items.insert(0, s.items.pop())
    operate(x)
    return first, rest, dict(**s.table), operate(x)


def turns_on_a_size(s, x):
    s.count += 1
    s.made = [s.count]
    s.history.append(1)
    operate(x)
    size = len(numpy.flatnonzero(s.weights))
    s.weights = numpy.array([1.0, size == 1])
    s.made.append(size)
    operate(x)
    return size, s.count, list(s.made), len(s.history) > 2


PROGRAMS = [
    *(counts, reads_twice, reads_late, sets_and_resets, loops_in_step, chains, keeps_a_history, borrows, edits_tables),
    *(publishes_a_list, publishes_a_record, publishes_a_tuple, publishes_a_generator, uses_cells_and_slots),
    *(uses_a_context, uses_classes_and_functions, fills_what_is_missing, compares_nested, unpacks, turns_on_a_size),
    *(loops_over(name) for name in ("items", "long", "table", "large", "ordered", "queue", "alike", "members")),
    *(loops_over(name, reversed) for name in ("items", "long", "large", "ordered", "queue")),
    *(slides_a_window, removes_and_leaves_the_loop, loops_over_what_it_published),
    *(loops_over(name, dict.items) for name in ("table", "large", "ordered")),
]


def change_what_was_made(s):
    if isinstance(s.made, list):
        s.made.append("foreign")
    elif isinstance(s.made, Record):
        s.made.value += 10
        s.made.items.clear()
    elif isinstance(s.made, types.GeneratorType):
        next(s.made, None)
    if isinstance(s.variable.get(), dict):
        s.variable.get()["seen"] = True


def grow(s):
    for sequence in s.items, s.long, s.queue, s.history, s.nested[0]:
        sequence.append(8)
    for table in s.table, s.large, s.ordered:
        table[f"new {len(table)}"] = 8
    s.members.add(len(s.members) + 1)


def shrink(s):
    del s.items[:1], s.long[:1], s.history[:1]
    s.table.pop("a", None)
    s.queue.rotate()


def move_items(s):
    s.queue.append(s.queue.pop())
    s.alike.rotate()
    for table in s.ordered, s.made:
        if isinstance(table, collections.OrderedDict):
            first = next(iter(table))
            table.move_to_end(first)
            table.move_to_end(first, last=False)


def replace_items(s):
    s.items[-1:] = [s.count + 50]
    s.long[2] = s.long[-3] = s.long[2] + 1
    s.queue[0], s.queue[2] = s.queue[2], s.queue[0] + 1
    s.table["c"] += 1
    s.ordered["a"] += 1
    s.large["key 2"] = s.large["key 37"] = s.long[2]


def change_scalars(s):
    s.count += 100
    s.flag = not s.flag
    s.slotted.value += 100
    s.add(100)


def replace_objects(s):
    s.weights, s.items, s.table, s.made = s.weights * 2, [7, 8], {"a": 7, "c": 8}, [0]
    s.variable.set(s.count)


def change_code(s):
    type(s.settings).scale += 1
    s.function.__defaults__ = (s.function() + 1,)


def change_class(s):
    s.settings.__class__ = s.other


def only_look(s):
    pass


MEDDLERS = [
    *(only_look, change_scalars, grow, shrink, replace_items, replace_objects, change_what_was_made),
    *(change_code, change_class, move_items),
]


def observe(program, meddler, is_due, capture):
    state, seen, function = new_state(), [], capture(program)

    def callback(*_):
        seen.append(picture(state))
        if is_due(call, next(operations)):
            meddler(state)

    with numpy.errstate(divide="call", call=callback):
        for call in range(CALLS):  # noqa: B007
            operations = itertools.count()
            try:
                seen.append(picture(function(state, ZEROES)))
            except (RuntimeError, LookupError, TypeError, ValueError, AttributeError) as error:
                seen.append((type(error), str(error)))
    return seen, picture(state)


def moments():
    yield "always", lambda *_: True
    for operation in range(OPERATIONS):
        yield f"operation {operation} of each call", lambda _, now, due=operation: now == due
        for call in 0, CALLS - 2:
            yield f"operation {operation} of call {call}", lambda *now, due=(call, operation): now == due


def first_fault(program):
    for meddler, (moment, is_due) in itertools.product(MEDDLERS, moments()):
        run = functools.partial(observe, program, meddler, is_due)
        want = contextvars.Context().run(run, lambda function: function)
        sotdb.reset()
        fault = difference(want, contextvars.Context().run(run, sotdb.capture))
        if fault or sotdb.stats()["inner_errors"]:
            return f"{meddler.__name__}, {moment}: {fault or 'InnerError'}"
    return None


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_code_beneath_an_operation_keeps_its_order(program):
    fault = in_child(lambda: first_fault(program))
    assert fault is None, fault


@pytest.mark.parametrize(
    "program",
    [counts, sets_and_resets, borrows, publishes_a_list, uses_a_context, slides_a_window, removes_and_leaves_the_loop],
)
def test_effects_between_operations_stay_in_one_graph(program):
    sotdb.reset()
    function, state = sotdb.capture(program), new_state()
    with numpy.errstate(divide="ignore"):
        for _ in range(4):
            function(state, ZEROES)
        before = sotdb.stats()
        function(state, ZEROES)
    assert sotdb.stats() == {**before, "replays": before["replays"] + 1}


@pytest.mark.parametrize("meddler", [change_scalars, replace_objects])
def test_steady_interference_ends_in_replays(meddler):
    def meddled(*_):
        meddler(state)

    sotdb.reset()
    function, state = sotdb.capture(counts), new_state()
    with numpy.errstate(divide="call", call=meddled):
        for _ in range(30):
            function(state, ZEROES)
        before = sotdb.stats()
        function(state, ZEROES)
    after = sotdb.stats()
    assert (after["translations"], after["fallbacks"]) == (before["translations"], 0)
    assert after["replays"] > before["replays"]


def test_threads_lose_no_update():
    state, x = types.SimpleNamespace(count=0), numpy.ones((60, 60))

    @sotdb.capture
    def step():
        x @ x
        state.count += 1
        x @ x
        state.count += 1

    def work():
        for _ in range(300):
            step()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)
    assert state.count == 2400


def test_end_of_a_growing_history_is_read_without_the_rest():
    losses = []

    @sotdb.capture
    def step(x):
        losses.append(len(losses) * 0.5)
        return x * sum(losses[-10:]) / len(losses)

    for _ in range(30):
        step(ZEROES)
    before = sotdb.stats()
    results = [step(numpy.ones(2))[0] for _ in range(100)]
    assert sotdb.stats() == {**before, "replays": before["replays"] + 100}
    assert results[-1] == sum(losses[-10:]) / 130


def fault_with_handovers(case):
    want = case.observe(lambda function: function)
    for period in 1, 2, 5:
        sotdb.reset()
        sotdb._core._testing(hand_over_every=period)
        fault = difference(want, case.observe(sotdb.capture))
        if fault or sotdb.stats()["inner_errors"]:
            return f"every {period}: {fault or 'InnerError'}"
    return None


@pytest.mark.parametrize("case", [case for case in all_cases() if case.library == "numpy"], ids=str)
def test_a_replay_can_hand_over_after_any_statement(case):
    fault = in_child(lambda: fault_with_handovers(case))
    assert fault is None, fault
