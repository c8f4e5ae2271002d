"""Recursion goes as deep as in plain Python, and ends in a RecursionError where it does there."""

import itertools
import sys


def outcome(function, *args):
    try:
        return function(*args)
    except RecursionError:
        return "too deep"


def deepest(attempt):
    """The largest depth that `attempt` survives."""
    low, high = 0, sys.getrecursionlimit()
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if outcome(attempt, middle) == "too deep" else (middle, high)
    return low


def descend(n):
    return descend(n - 1) + 1 if n else 0


def delegate(n):
    if n:
        yield from delegate(n - 1)
    yield n


def increment(items):
    for item in items:
        yield item + 1


def echo():
    sent = yield
    while True:
        sent = yield sent


def relay(inner):
    yield from inner


def stacked(wrap, innermost, count):
    for _ in range(count):
        innermost = wrap(innermost)
    return innermost


def case_recursion_850_deep(capture, xp):
    """only: numpy"""
    return capture(lambda: descend(850))()


def case_the_same_depth_is_the_last(capture, xp):
    """only: numpy"""
    return deepest(capture(descend)) - deepest(descend)


def case_depth_at_which_the_error_comes(capture, xp):
    """only: numpy"""

    def probe(n):
        try:
            return probe(n + 1)
        except RecursionError:
            return n

    captured = capture(probe)

    def from_depth(n):
        return from_depth(n - 1) if n else captured(0) - probe(0)

    return [from_depth(n) for n in (0, 0, 600, 800, 850)]


def case_limit_lowered_in_the_function(capture, xp):
    """only: numpy"""

    def limited(n):
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(160)
        try:
            return outcome(descend, n)
        finally:
            sys.setrecursionlimit(before)

    return [capture(limited)(n) for n in (20, 180)]


def case_captured_function_that_calls_itself(capture, xp):
    @capture
    def count(x, n):
        return count(x + 1, n - 1) if n else x

    return deepest(lambda n: count(xp.zeros(1), n)) - deepest(lambda n: descend(n)), count(xp.zeros(1), 850)


def case_captured_function_that_calls_itself_under_a_high_limit(capture, xp):
    """only: numpy"""

    @capture
    def count(n):
        return count(n - 1) + 1 if n else 0

    before = sys.getrecursionlimit()
    sys.setrecursionlimit(40_000)
    try:
        return count(30_000), outcome(count, 41_000)
    finally:
        sys.setrecursionlimit(before)


def case_generator_that_delegates_to_itself(capture, xp):
    """only: numpy"""
    total = capture(lambda n: sum(delegate(n)))
    return total(300), total(600), outcome(total, 2000)


def case_long_pipeline_of_generators(capture, xp):
    """only: numpy"""
    run = capture(lambda n: list(stacked(increment, range(2), n)))
    return run(300), run(600), run(600), outcome(run, 2000)


def case_long_pipeline_that_native_code_draws_on(capture, xp):
    """only: numpy"""
    captured = capture(increment)
    return [outcome(list, stacked(captured, range(2), n)) for n in (300, 600, 2000)]


def case_send_and_close_through_many_generators(capture, xp):
    """only: numpy"""
    outermost = stacked(capture(relay), echo(), 600)
    return next(outermost), outermost.send(5), outermost.close()


def case_long_chain_of_builtin_iterators(capture, xp):
    """They count for nothing towards the limit.
    only: numpy"""

    def link(items):
        return map(lambda item: item + 1, itertools.chain(items, ()))

    run = capture(lambda: list(stacked(link, increment(range(2)), 700)))
    return run(), run()
