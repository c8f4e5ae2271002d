"""Values whose identity matters: an id() stands for its object, and a NaN equals nothing but is found as itself."""

import math
import random


def wrong_answers(capture, xp, function):
    """An answer depends on the addresses, so many are tried."""
    pool = [xp.ones(1) for _ in range(60)]
    choose, wrong = random.Random(0), 0
    for _ in range(12):
        captured = capture(function)
        for arrays in [choose.sample(pool, 6) for _ in range(3)]:
            wrong += captured(arrays) != function(arrays)
    return wrong


def case_set_of_addresses(capture, xp):
    """expect: replays>=24"""
    return wrong_answers(capture, xp, lambda arrays: {id(array) for array in arrays})


def case_frozen_set_of_addresses(capture, xp):
    """expect: replays>=24"""
    return wrong_answers(capture, xp, lambda arrays: frozenset(id(array) for array in arrays))


def case_addresses_inside_keys(capture, xp):
    def keyed(arrays):
        return {(id(array), 0) for array in arrays}, {(id(array), 1): k for k, array in enumerate(arrays)}

    return wrong_answers(capture, xp, keyed)


def case_address_looked_up_among_addresses_from_outside(capture, xp):
    arrays = [xp.ones(1) for _ in range(4)]
    frozen = [id(arrays[0]), id(arrays[2])]
    by_pair, fixed = {(address, "w"): True for address in frozen}, frozenset(frozen)
    questions = [
        lambda array: id(array) in set(frozen),
        lambda array: id(array) in dict.fromkeys(frozen),
        lambda array: id(array) in fixed,
        lambda array: len({id(array)} & set(frozen)),
        lambda array: {id(array): 1}.get(frozen[0]),
        lambda array: by_pair.get((id(array), "w")),
    ]
    return [[ask(array) for array in arrays[::step] * 2] for step in (1, -1) for ask in map(capture, questions)]


def case_address_of_an_equal_constant(capture, xp):
    """only: numpy"""
    first, second = (tuple(range(3)) for _ in range(2))
    names = {id(first): "first"}
    address, name = capture(lambda value: id(value)), capture(lambda value: names.get(id(value)))
    return [(address(each) == id(each), name(each)) for each in (first, first, second, first)]


def case_nan_as_a_key_after_a_break_in_a_loop(capture, xp):
    names = {math.nan: "missing"}

    def label(x):
        labels = []
        for value in [1.0, 2.0, math.nan]:
            if x.sum() > 0:
                labels.append(names.get(value))
        return labels

    label = capture(label)
    return [label(xp.ones(2)) for _ in range(3)]


def case_one_nan_is_not_another(capture, xp):
    """only: numpy"""
    names = {math.nan: "missing"}
    questions = [
        lambda value: names.get(value),
        lambda value: value in [0.0, math.nan],
        lambda value: (value,) == (math.nan,),
        lambda value: len({value, math.nan}),
        lambda value: value is math.nan,
        lambda value: [value][0],
    ]
    orders = ([math.nan, float("nan")] * 3, [float("nan"), math.nan] * 3, [1.0, 2.0, 3.0, math.nan, float("nan")] * 2)
    answers = [[(ask(value), value) for value in order] for order in orders for ask in map(capture, questions)]
    return [[answer is value or answer for answer, value in row] for row in answers]


def case_nan_inside_a_constant(capture, xp):
    """only: numpy"""
    shared = complex(math.nan, 1)
    names = {(1, math.nan): "pair", shared: "complex"}
    name = capture(lambda key: names.get(key))
    return [name(key) for key in [(1, math.nan), (1, float("nan")), shared, complex(math.nan, 1)] * 2]


def case_each_call_makes_a_new_nan(capture, xp):
    """expect: replays>=2
    only: numpy"""
    counts = {}

    def count():
        counts[float("nan")] = 1
        return math.inf - math.inf, math.nan

    count = capture(count)
    results = [count() for _ in range(4)]
    return len(counts), len({new for new, _ in results}), len({shared for _, shared in results})


def case_a_new_nan_at_every_call_is_no_reason_to_fall_back(capture, xp):
    """expect: fallbacks==0 translations<=4"""
    scale = capture(lambda x, by: x * by)
    return [str(scale(xp.ones(1), each)) for each in [float("nan") for _ in range(30)]]
