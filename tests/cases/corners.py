"""Corners of builtins that the prelude stands in for."""

import collections.abc
import inspect
import itertools
import pickle
import sys
import traceback
import weakref


def thrice(f, *args):
    return [outcome(f, *args) for _ in range(3)]


def outcome(f, *args):
    try:
        return f(*args)
    except Exception as error:
        return type(error), str(error)


class Flaky:
    """An iterator that fails once, and can then go on."""

    def __init__(self):
        self.count = 0

    def __iter__(self):
        return self

    def __next__(self):
        self.count += 1
        if self.count == 2:
            raise KeyError("once")
        return self.count


def case_itertools_after_an_error_in_the_source(capture, xp):
    """expect: replays>=1 fallbacks==0
    only: numpy"""

    def f():
        made = itertools.chain(Flaky()), itertools.accumulate(Flaky()), itertools.islice(Flaky(), 9)
        return [[outcome(next, each) for _ in range(4)] for each in made]

    return thrice(capture(f))


def case_islice_takes_just_what_it_needs(capture, xp):
    """expect: fallbacks==0
    only: numpy"""

    def f():
        seen = []
        for bounds in itertools.product((0, 2, 5), (0, 3, 4, None), (1, 2, 3)):
            source = (k for k in range(9))
            seen.append((list(itertools.islice(source, *bounds)), list(source)))
        return seen

    return thrice(capture(f))


def case_iterators_that_escape_pass_for_the_builtin_ones(capture, xp):
    """expect: replays>=1
    only: numpy"""

    def f(x):
        source = (k for k in (1, 2))
        return iter(x), reversed((1, 2)), itertools.chain([1], x), itertools.islice(source, 1)

    def look(iterators):
        copies = [list(pickle.loads(pickle.dumps(each))) for each in iterators[:2]]
        return copies, [(each.__class__, inspect.isgenerator(each), list(each)) for each in iterators]

    return [look(iterators) for iterators in thrice(capture(f), xp.ones(2))]


def case_failed_import_shows_no_frames_of_importlib(capture, xp):
    """only: numpy"""

    def f():
        try:
            import no_such_module
        except ImportError as error:
            return [entry.name for entry in traceback.extract_tb(error.__traceback__)]

    return thrice(capture(f))


def case_attribute_error_names_what_was_looked_up(capture, xp):
    """expect: replays>=1
    only: numpy"""

    class Hooked:
        def __getattr__(self, name):
            raise AttributeError("no")

    class Computed:
        @property
        def wanted(self):
            raise AttributeError("no")

    class Both(Hooked, Computed):
        pass

    def f(value):
        try:
            value.wanted
        except AttributeError as error:
            return error.name, error.obj is value

    # A property comes only once: from 3.12, CPython itself leaves the name out when it has specialized the lookup.
    return [thrice(capture(f), kind()) for kind in (Hooked, Both)] + [capture(f)(Computed())]


def case_membership_in_items_looks_up_the_key(capture, xp):
    """only: numpy"""

    class Value:
        def __eq__(self, other):
            print("compared")
            return True

    table = {"a": Value(), "b": Value()}
    f = capture(lambda entry: entry in table.items())
    return [thrice(f, entry) for entry in (("b", Value()), ("c", Value()), ([], Value()), ["a", Value()])]


def case_comparison_that_empties_its_containers(capture, xp):
    """only: numpy"""

    def f(make):
        class Clearing:
            def __eq__(self, other):
                left.clear()
                right.clear()
                return NotImplemented

        left, right = make(Clearing()), make(Clearing())
        return left == right

    return [thrice(capture(f), make) for make in (lambda value: [value], lambda value: {0: value})]


def case_list_asks_for_a_length_hint(capture, xp):
    """expect: replays>=1
    only: numpy"""
    asked = []

    class Hinting:
        def __iter__(self):
            return iter((1, 2))

        def __length_hint__(self):
            asked.append(True)
            return 2

    return thrice(capture(lambda: list(Hinting()))), asked


def case_isinstance_of_endlessly_nested_tuples(capture, xp):
    """only: numpy"""
    classes = (collections.abc.Sized,)
    for _ in range(100_000):
        classes = (classes,)
    try:
        return capture(lambda: isinstance("", classes))()
    except RecursionError:
        return "too deep"


def case_class_method_of_what_cannot_be_called(capture, xp):
    """only: numpy"""

    class Holder:
        odd = classmethod(1)

    return [method.__func__ for method in thrice(capture(lambda: Holder.odd))]


def case_trace_function_set_during_the_call_sees_later_calls(capture, xp):
    """expect: fallbacks==1
    only: numpy"""
    lines = []

    def callee(x):
        x = x + 1
        return x * 2

    def trace(frame, event, argument):
        if frame.f_code is callee.__code__:
            lines.append((event, frame.f_lineno))
            return trace

    def f(x):
        before = sys.gettrace()
        sys.settrace(trace)
        x = callee(x)
        sys.settrace(before)
        return x

    return thrice(capture(f), xp.ones(2)), lines


def case_list_extended_from_an_iterator_over_itself(capture, xp):
    """expect: replays>=1
    only: numpy"""
    f = capture(lambda items: items.extend(itertools.islice(items, 5)) or items)
    return [f([1, 2]) for _ in range(3)]


def case_store_that_only_later_replaces_an_object_with_a_finalizer(capture, xp):
    """expect: replays>=1"""
    log, table = [], {"held": None}

    class Mortal:
        def __del__(self):
            log.append("gone")

    def f(x):
        log.clear()
        table["held"] = None
        return x * len(log)

    f = capture(f)
    seen = thrice(f, xp.ones(2))
    table["held"] = Mortal()
    return seen + thrice(f, xp.ones(2))


def case_callback_of_a_weak_reference_runs_when_its_object_is_dropped(capture, xp):
    """expect: replays>=1"""
    log, table, seen = [], {}, []

    class Watched:
        pass

    def f(x):
        table["stored"] = None
        log.append(1)
        kept = table.pop("read")
        log.append(2)
        del kept
        return x * len(log)

    f = capture(f)
    for _ in range(3):
        for name in ("stored", "read"):
            table[name] = Watched()
            weakref.finalize(table[name], log.append, name)
        seen.append(f(xp.ones(2)))
    return seen, log


def case_iterators_that_leave_the_call_show_as_the_builtin_ones(capture, xp):
    """only: numpy"""

    def f(x):
        rows = (row for row in x)
        return map(abs, x), zip(rows), filter(None, x), enumerate(rows), itertools.chain(x), iter(x), reversed(x)

    return [(repr(type(each)), repr(each).split(" at ")[0]) for each in capture(f)(xp.ones(2))]


def case_sequence_times_what_is_no_int(capture, xp):
    """only: numpy"""
    f = capture(lambda left, right: left * right)
    return [thrice(f, *pair) for pair in (([1], [2]), (1.5, (1,)), ("a", Flaky()))]


def case_generator_beneath_a_dropped_iterator_is_closed_at_once(capture, xp):
    """only: numpy"""
    log = []

    def source():
        try:
            yield 1
        finally:
            log.append("closed")

    def f(wrap):
        for _ in wrap(source()):
            print("a break")
            break
        log.append("after")

    wraps = enumerate, lambda items: (item for item in items), lambda items: zip("ab", map(abs, items))
    return [thrice(capture(f), wrap) for wrap in wraps], log


def case_key_removed_and_put_back_during_a_loop(capture, xp):
    """only: numpy"""
    table = {"j": 1, "k": 2}

    def f():
        for _ in table.items():
            table["k"] = table.pop("k")

    f = capture(f)
    return thrice(f) + thrice(f)


def case_earlier_call_of_locals_keeps_no_later_value_alive(capture, xp):
    """only: numpy"""

    class Mortal:
        def __del__(self):
            print("gone")

    def f():
        locals()
        value = Mortal()
        print("made")
        value = None
        print("dropped")

    return thrice(capture(f))


def case_operation_that_raises_on_a_replay_after_a_break_in_a_handler(capture, xp):
    def f(x, y):
        try:
            raise KeyError("first")
        except KeyError:
            print("a break")
            return x[y]

    f, seen = capture(f), []
    for index in (0, 0, 9):
        try:
            seen.append(f(xp.ones(2), xp.asarray([index])))
        except IndexError as error:
            seen.append((repr(error.__context__), repr(error.__context__.__context__)))
    return seen


def case_slice_assigned_from_code_that_changes_the_list(capture, xp):
    """only: numpy"""

    def f(make):
        items = [1, 2]
        items[1:] = make(items)
        return items

    makers = lambda items: (items.append(k) for k in (3, 4)), lambda items: len, lambda items: 5
    return [thrice(capture(f), make) for make in makers]


def case_huge_index_after_a_small_one(capture, xp):
    """only: numpy"""

    def pick(items):
        seen = [items[0], items[0]]
        for index in (2**60, 2**62, -(2**60)):
            try:
                seen.append(items[index])
            except IndexError as error:
                seen.append(str(error))
        return seen

    captured = capture(pick)
    return [captured(([1], [2])) for _ in range(3)]


def case_changing_class_attribute_read_twice(capture, xp):
    """expect: replays>=1
    only: numpy"""

    class Box:
        scale = 1

    captured = capture(lambda first, second: [first.scale, second.scale])
    seen = []
    for Box.scale in (2, 3, 4, 5, 6, 0):
        seen.append(captured(Box(), Box()))
    return seen
