"""What a program can tell about the classes of its objects, and about when the objects die."""

import inspect
import itertools
import warnings
import weakref


def message(function, *args):
    try:
        return function(*args)
    except (AttributeError, TypeError, ValueError) as error:
        return str(error)


def case_type_of_an_iterator_that_runs_python_code(capture, xp):
    """only: numpy"""

    def kinds():
        source = (n for n in range(9))
        made = [map(lambda n: n, source), filter(None, source), zip(source), enumerate(source), itertools.chain(source)]
        seen = []
        for each in made:
            seen.append((type(each), type(each).__next__(each)))
        return seen

    kinds = capture(kinds)
    return [kinds() for _ in range(3)]


def case_messages_that_name_a_renamed_class(capture, xp):
    """only: numpy"""

    class Thing:
        pass

    attempts = [
        lambda x: x.absent,
        lambda x: x + 1,
        len,
        lambda x: [*x],
        lambda x: -x,
        lambda x: repr(type(x)),
    ]
    captured, seen = [capture(lambda x, each=each: message(each, x)) for each in attempts], []
    for name in ("Thing", "Thing", "Renamed"):
        Thing.__name__ = Thing.__qualname__ = name
        seen.append([each(Thing()) for each in captured])
    return seen


def case_native_code_resumes_a_running_generator(capture, xp):
    """only: numpy"""

    def run():
        def numbers():
            yield message(eval, "next(running)", {"running": running}), inspect.getgeneratorstate(running)
            yield 2

        running = numbers()
        return next(running), running

    run = capture(run)
    return [(first, list(rest)) for first, rest in (run() for _ in range(3))]


def case_merging_keys_that_compare_in_python(capture, xp):
    """only: numpy"""

    class Key:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            return self.name == other.name

    first, second = Key(), Key()
    left, right = {first: 1}, {second: 2}

    def merged():
        both = dict(left)
        both.update(right)
        return len(both), len(left | right), len({**left, **right})

    merged, seen = capture(merged), []
    for first.name, second.name in ("ab", "ab", "aa"):
        seen.append(merged())
    return seen


def case_weak_reference_to_an_array_whose_holder_is_dropped(capture, xp):
    def drop(holders, reference):
        holder = holders.pop()
        size = len(holder[0])
        del holder
        return size, reference() is None

    def call():
        holders = [[xp.ones(2)]]
        return drop(holders, weakref.ref(holders[0][0]))

    drop = capture(drop)
    return [call() for _ in range(3)]


def case_truth_of_not_implemented(capture, xp):
    """only: numpy"""
    truth = capture(lambda: message(lambda: not NotImplemented))
    with warnings.catch_warnings(record=True, action="always") as caught:
        return [truth() for _ in range(3)], len(caught)
