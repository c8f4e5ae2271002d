"""A replay that goes wrong half-way, values that become symbolic, and objects that a replay must make again."""

import collections
import collections.abc
import contextvars
import copy
import functools
import random
import warnings


def vectors(xp, count=4):
    return [xp.asarray([1.0 + i, -2.0 * (i + 1), 0.5 + 3 * i]) for i in range(count)]


def outcome(f, *args):
    try:
        return f(*args)
    except Exception as error:
        return type(error).__name__, repr(error.__context__)


class Box:
    def __init__(self, **fields):
        self.__dict__.update(fields)


def case_no_operation_runs_twice_when_a_shape_differs(capture, xp):
    """expect: replays>=2 breaks==0 fallbacks==0"""

    @capture
    def f(x, total, log):
        total += 1
        log.append("before")
        dead = x * 3
        dead = dead + 1
        kept = x[x > 0]
        total *= 2
        return kept.shape[0], dead, total

    rows = ([1.0, 2.0, -3.0], [1.0, -1.0, -1.0], [4.0, 5.0, -6.0], [1.0, -1.0, -2.0], [1.0, 1.0, 1.0], [0.0, 0.0, 0.0])
    total, log = xp.zeros(2), []
    return [copy.deepcopy(f(xp.asarray(row), total, log)) for row in rows * 2], log


def case_array_from_before_a_break_dies_before_the_failure(capture, xp):
    """expect: replays>=2 fallbacks==0"""

    @capture
    def f(x, index):
        y = x * 2
        print("break")
        y = y + y.shape[0]
        z = y * 2
        try:
            return z[index]
        except IndexError:
            return y - z

    return [f(x, xp.asarray([i])) for x, i in zip(vectors(xp), (0, 1, 7, 2))]


def case_replayed_operation_raises_inside_a_handler(capture, xp):
    """expect: replays>=1 fallbacks==0"""

    @capture
    def f(x, index):
        try:
            raise KeyError("first")
        except KeyError:
            return x[index]

    return [outcome(f, x, xp.asarray([i])) for x, i in zip(vectors(xp), (0, 1, 9, 2))]


def case_symbolic_division_by_zero(capture, xp):
    """expect: replays>=2 fallbacks==0"""

    @capture
    def f(x, n):
        x += 1
        return x * (12 // n)

    x = xp.zeros(2)
    return [outcome(f, x, n) for n in (1, 2, 3, 4, 0, 6)], x


def case_symbolic_values_pass_through_containers(capture, xp):
    """expect: translations<=4 replays>=20 breaks==0"""

    def inner(*args, **kwargs):
        return {"sum": args[0] + kwargs["step"], "shape": (args[0].shape[0], kwargs["step"] + 1)}

    f = capture(lambda *args, **kwargs: inner(*args, **kwargs))
    return [f(xp.ones(2 + step), step=step) for step in range(30)]


def case_symbolic_small_integer_is_the_usual_one(capture, xp):
    """expect: replays>=1"""
    box = Box(count=0)

    @capture
    def f(x):
        box.count += 1
        return x + box.count, [box.count], box.count

    seen = []
    for expected in range(1, 8):
        _, listed, count = f(xp.ones(1))
        seen.append((count is expected, listed[0] is expected, box.count is expected))
    return seen


def case_cleanup_of_a_dropped_generator_is_replayed(capture, xp):
    """expect: replays>=2 breaks==0"""

    class Layers(collections.abc.Sequence):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return (1, 2, 3)[index]

    def steps(log):
        try:
            yield from (1, 2, 3)
        finally:
            log.append("closed")

    @capture
    def f(x, log):
        for step in steps(log):
            x = x + step
            break
        log.append("after")
        return x * any(layer > 1 for layer in Layers()), log

    return [f(x, []) for x in vectors(xp)]


def case_objects_of_many_kinds_escape(capture, xp):
    """expect: replays>=2 breaks==0"""

    class Slotted:
        __slots__ = ("first", "unset")

    @capture
    def f(x):
        slotted, cycle = Slotted(), [x * 2]
        slotted.first = cycle
        cycle.append(cycle)
        table = {"a": 1, "b": 2, "c": 3}
        items = iter(table.items())
        next(items)
        window = collections.deque([1, 2, 3], maxlen=2)
        return slotted, items, window, {8, 0, 16}, functools.partial(max, 3), (y + 1 for y in [x]), cycle.append

    seen = []
    for x in vectors(xp):
        slotted, items, window, numbers, larger, lazy, append = f(x)
        append(0)
        first = slotted.first
        seen.append((first[0], first[1] is first, len(first), hasattr(slotted, "unset"), list(items)))
        seen.append((list(window), window.maxlen, list(numbers), larger(1), list(lazy)))
    return seen


def case_deep_copy_needs_no_break(capture, xp):
    """expect: replays>=1 breaks==0 fallbacks==0"""
    shared = [1, 2.5]
    config = Box(gain=2.0, name="layer", first=shared, second=shared)

    @capture
    def f(x):
        twin = copy.deepcopy(config)
        twin.gain += 1
        return x * twin.gain, twin.first is twin.second, twin.first is config.first, vars(twin)

    seen = [f(x) for x in vectors(xp, 2)]
    config.second = [1, 2.5]
    return seen + [f(x) for x in vectors(xp, 2)]


def case_a_constant_is_not_mistaken_for_an_equal_input(capture, xp):
    """expect: replays>=1"""
    f = capture(lambda x, box: (x + 1, [(), box.items, (1, 2), box.pair, len, box.function]))
    boxes = [Box(items=(), pair=(1, 2), function=len)] * 2 + [Box(items=(3,), pair=(4, 5), function=abs)]
    return [f(xp.ones(1), box) for box in boxes]


def case_random_numbers_are_drawn_in_order(capture, xp):
    """expect: replays>=2 breaks<=1 fallbacks==0"""

    @capture
    def f(x):
        for _ in range(12):
            if random.random() < 0.5:
                x = x * random.uniform(1, 2)
        return x

    random.seed(3)
    return [f(x) for x in vectors(xp) * 8], random.random()


def case_memoized_function_counts_its_hits(capture, xp):
    """expect: replays>=2 breaks==0"""

    @functools.lru_cache
    def table(size):
        print("computing", size)
        return list(range(size))

    f = capture(lambda x: x * table(3)[2])
    seen = [f(x) for x in vectors(xp)]
    table.cache_clear()
    return seen, f(xp.ones(1)), tuple(table.cache_info())


def case_memoized_function_that_has_forgotten_sees_the_stores_before_it(capture, xp):
    """expect: translations==1 breaks==0"""
    state, log = {"gain": 0}, []

    @functools.lru_cache
    def gain(extra):
        log.append("computed")
        return state["gain"] + extra

    @capture
    def f(x):
        y = x + 1
        state["gain"] = 5
        return y * gain(1)

    seen = []
    for x in vectors(xp, 20):
        state["gain"] = 0
        gain.cache_clear()
        seen.append(f(x))
    return seen, log, tuple(gain.cache_info())


def case_memoized_function_that_has_forgotten_sometimes_raises(capture, xp):
    """expect: translations<=2 fallbacks==0"""
    state = {"fails": False}

    @functools.lru_cache
    def gain():
        if state["fails"]:
            raise KeyError("gain")
        return 2

    f = capture(lambda x: (x + 1) * gain())
    seen = []
    for step, x in enumerate(vectors(xp, 60)):
        state["fails"] = step % 3 == 2
        gain.cache_clear()
        seen.append(outcome(f, x))
    return seen


def case_memoized_function_that_was_evicted_changes_what_follows(capture, xp):
    """expect: breaks==0"""
    log = []

    @functools.lru_cache(maxsize=1)
    def table(size):
        log.append(size)
        return size

    @capture
    def f(x, scale):
        before = len(log)
        log.append("before")
        y = x * scale * table(3)
        log.append("after")
        return y, len(log) - before

    seen = []
    for step, x in enumerate(vectors(xp, 12)):
        log.clear()
        if step % 3 == 2:
            table(4)
            log.clear()
        seen.append((f(x, step), list(log)))
    return seen, tuple(table.cache_info())


def case_memoized_function_overwrites_what_the_caller_has_stored_or_read(capture, xp):
    """expect: replays>=4 breaks==0"""
    state, row, gain = {"value": 0}, [1, 2], contextvars.ContextVar("gain")

    @functools.cache
    def meddle(how):
        [lambda: state.update(value=7), row.reverse, lambda: gain.set(9), lambda: None][how]()

    def entry(x, how):
        state["value"] = 1
        gain.set(2)
        total = sum(row)
        meddle(how)
        return x * total, state["value"], row[0], gain.get()

    seen = []
    for how in range(4):
        f = capture(entry)
        for x in vectors(xp):
            row[:] = 1, 2
            seen.append(f(x, how))
    return seen


def case_context_variable_set_and_reset(capture, xp):
    """expect: replays>=2 breaks==0"""
    gain = contextvars.ContextVar("gain", default=2)

    @capture
    def f(x):
        token = gain.set(5)
        y = x * gain.get()
        gain.reset(token)
        return y + gain.get()

    seen = [f(x) for x in vectors(xp)]
    gain.set(7)
    return seen + [f(x) for x in vectors(xp)], gain.get()


def case_warning_without_a_break(capture, xp):
    """expect: replays>=2 breaks==0"""

    @capture
    def f(x):
        warnings.warn("in training", UserWarning)
        return x + 1

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen = [f(x) for x in vectors(xp)]
        warnings.simplefilter("error")
        seen.append(outcome(f, xp.ones(3)))
    return seen, [(w.filename == __file__, w.lineno) for w in caught]


def case_numpy_scalars_made_from_shapes(capture, xp):
    """
    only: numpy
    expect: replays>=1 breaks==0
    """
    f = capture(lambda x: x.reshape(int(xp.prod(x.shape))) / xp.sqrt(x.shape[1]))
    return [f(xp.ones((2, columns))) for columns in (3, 3, 4, 5, 6, 7)]


def case_numpy_has_only_one_true(capture, xp):
    """
    only: numpy
    expect: replays>=1 fallbacks==0
    """
    f = capture(lambda x: [x * (x[i] > 0) for i in range(3)])
    return [f(x * sign) for x in vectors(xp) for sign in (1, -1)]


def case_large_temporaries_are_reused_and_nothing_else_is(capture, xp):
    """
    only: numpy
    expect: replays>=2 breaks==0 fallbacks==0
    """

    @capture
    def f(x, other, index):
        named = x * 2
        results = -(named + 1) / 3, 2 - x * x, x * x + other, (x + 1) * 0.5, x[::-1] + 1, xp.asarray(x) + 1
        try:
            return results, named, named[index]
        except IndexError:
            return results, named + 1

    seen = []
    for dtype, other in (("f4", 1.5), ("i4", 2), ("f4", xp.ones(1 << 17)), (">f8", xp.float32(2))):
        for index in (0, 0, 1 << 20, 0):
            x = xp.arange(1 << 17).astype(dtype)
            seen.append((f(x, other, xp.asarray([index])), x))
    return seen


def case_store_under_a_key_that_keeps_changing(capture, xp):
    """expect: translations<=6 fallbacks==0"""
    log = {}

    @capture
    def f(x, step):
        log[step] = x * 2
        return x + 1

    return [f(xp.ones(1), step) for step in range(40)], log


def case_sets_of_sets_take_no_exponential_time(capture, xp):
    """expect: fallbacks==0"""

    @capture
    def f(x):
        numbers = [frozenset()]
        for _ in range(40):
            numbers.append(frozenset(numbers))
        return x + len({hash(number) for number in numbers})

    return [f(x) for x in vectors(xp, 2)]


def case_generator_that_returns_after_a_break_leaves_nothing_behind(capture, xp):
    """expect: replays>=2"""

    def nothing():
        return print("break")
        yield

    @capture
    def f():
        for _ in nothing():
            pass

    return [f() for _ in range(3)]


def case_local_with_a_finalizer_is_dropped_where_it_is_overwritten(capture, xp):
    """expect: replays>=1"""

    def guarded(log):
        try:
            yield
        finally:
            log.append("closed")

    @capture
    def f(log):
        for _ in range(4):
            print("break")
            running = guarded(log)
            log.append("replaced")
            next(running)
        return list(log)

    return [f([]) for _ in range(2)]


def case_check_on_an_operand_is_not_taken_for_the_result(capture, xp):
    """expect: replays>=1"""
    f = capture(lambda n: 4 // (3 * n))
    return [outcome(f, n) for n in (3, 4, 2, 0, 4, 0, 1, 5)]
