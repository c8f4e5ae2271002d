"""Checks that a case is captured as one graph with no break, and behaves as in plain Python.

A case takes a list for its effects, and gives a function of one tensor and the parameters whose gradients count.
"""

import sotdb
from sotdb import _core

ROWS = (2, 2, 2, 2, 3, 4, 5, 2)


def observe(case, capture, make_input, seed):
    seed(0)
    effects, seen = [], []
    function, parameters = case(effects)
    function = capture(function)
    for rows in ROWS:
        x = make_input(rows)
        result, backward = function(x), None
        leaves = [x, *parameters]
        if getattr(result, "requires_grad", False) or not getattr(result, "stop_gradient", True):
            result.sum().backward()
            backward = [None if leaf.grad is None else leaf.grad.tolist() for leaf in leaves]
        seen.append((str(result.dtype), result.tolist(), backward, list(effects), sotdb.stats()["translations"]))
    return [each[:-1] for each in seen], [each[-1] for each in seen]


def check(case, make_input, seed):
    _core._testing()
    plain, _ = observe(case, lambda function: function, make_input, seed)
    for period in (0, 1, 2, 5):
        sotdb.reset()
        _core._testing(hand_over_every=period)
        captured, translations = observe(case, sotdb.capture(fullgraph=period == 0), make_input, seed)
        for got, wanted in zip(captured, plain):
            assert got == wanted, (period, [pair for pair in zip(got, wanted) if pair[0] != pair[1]])
        counts = sotdb.stats()
        assert counts["inner_errors"] == 0
        assert period > 0 or (translations[0] == 1 and counts["replays"] > 0), (translations, counts)


def check_all(namespace, make_input, seed, names):
    """Prints what is wrong with each function named case_..., or with those of `names`."""
    for name, case in namespace.items():
        if name.startswith("case_") and (not names or name in names):
            try:
                check(case, make_input, seed)
            except Exception as error:
                print(name, type(error).__name__, error)
    print("checked")
