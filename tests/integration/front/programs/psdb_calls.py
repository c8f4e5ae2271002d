"""Each function of psdb, and each way to a report, under the framework that `compile_with` and `ones` are from."""

import sotdb
from sotdb import psdb


def outcome(function, *arguments):
    try:
        function(*arguments)
    except (sotdb.BreakGraphError, sotdb.FallbackError) as error:
        return f"{type(error).__name__} in {error.function}"
    except AssertionError:
        return "AssertionError"
    return "fine"


def events(function, *arguments):
    return [f"{cause.event} in {cause.function}" for cause in sotdb.explain(function, *arguments).causes]


def run(compile_with, ones):
    def quiet(x, limit):
        y = x + 1
        psdb.print("traced", psdb.in_sot(), y.sum() > 1, sep="|", end="!\n")
        psdb.assert_true(y.sum() < limit)
        return y * 2

    def broken(x):
        x = x + 1
        psdb.breakgraph()
        return x * 2

    def declined(x):
        x = x + 1
        psdb.fallback()
        return x * 2

    def clip(x):
        return x if x.sum() > 0 else -x

    @psdb.check_no_breakgraph
    def strict(x):
        return clip(x + 1)

    @psdb.check_no_breakgraph
    def whole(x):
        return x + 1

    def lenient(x):
        return whole(clip(x + 1))

    def stubborn(x):
        psdb.fallback()
        return x

    x = ones([2])
    print("plain:", outcome(compile_with(strict), x), outcome(compile_with(strict), x))
    print("whole:", outcome(compile_with(lenient), x))
    print("outside:", outcome(psdb.check_no_fallback(compile_with(stubborn)), x))
    print("quiet:", events(compile_with(quiet), x, 9), outcome(compile_with(quiet), x * 9, 9))
    print("broken:", events(compile_with(broken), x))
    print("declined:", sotdb.explain(compile_with(declined), x).causes[0].eager[0]["function"])
