"""Failed allocations, signals, threads, deep recursion and forks."""

import os
import signal
import sys
import threading

import numpy
import pytest

import sotdb
from support.cases import all_cases
from support.child import in_child
from support.compare import difference

pytestmark = pytest.mark.sanitized


class Tally:
    def __init__(self):
        self.total = 0
        self.log = []

    def __enter__(self):
        self.log.append("enter")
        return self

    def __exit__(self, *error):
        self.log.append("exit")

    def scaled(self, x):
        for factor in (2, 3):
            self.total += factor
            yield x * factor


def with_effects(tally, x, table):
    """Each effect would show if it were lost or done twice."""
    with tally:
        x += 1
        table["calls"] = table.get("calls", 0) + 1
        rows = sorted(tally.scaled(x), key=len)
        if rows[0].sum() > 0:
            tally.log.append(f"positive {tally.total}")
        try:
            x[7] = 0
        except IndexError:
            x *= 2
    return {"rows": rows, "tally": Tally().log, "total": tally.total}


def observe_effects(capture):
    function, tally, x, table = capture(with_effects), Tally(), numpy.ones(3), {}
    return [function(tally, x, table) for _ in range(5)], vars(tally), x, table


def faults_with_failed_allocations(observe, most_points=None):
    """Fail the recorder's allocations one at a time. Return how many there are, and what went wrong."""

    def run(failing):
        sotdb.reset()
        sotdb._core._testing(fail_allocation=failing)
        seen = observe(sotdb.capture)
        return seen, sotdb._core._testing(fail_allocation=0)

    want = observe(lambda function: function)
    run(0)  # Some allocations happen once in a process.
    count = run(0)[1]
    faults = []
    for failing in range(1, count + 1, count // most_points + 1 if most_points else 1):
        got, made = run(failing)
        fault = difference(want, got)
        if fault is None and made >= failing and sotdb.stats()["inner_errors"] == 0:
            fault = "no InnerError"
        if fault:
            faults.append(f"allocation {failing}: {fault}")
    return count, faults


def test_a_report_survives_failed_allocations():
    [case] = (case for case in all_cases() if str(case) == "breaks-array_data_used_as_an_index_and_a_count-numpy")

    def watched():
        with sotdb.watch() as report:
            faults = faults_with_failed_allocations(case.observe, 60)[1]
        return faults, "out_of_memory" in str(report.data)

    assert in_child(watched, seconds=300) == ([], True)


def test_each_failed_allocation_is_an_inner_error_with_the_right_answer():
    count, faults = in_child(faults_with_failed_allocations, observe_effects, seconds=600)
    assert count > 10
    assert faults == []


@pytest.mark.parametrize("case", [case for case in all_cases() if case.library == "numpy"], ids=str)
def test_cases_survive_failed_allocations(case):
    assert in_child(faults_with_failed_allocations, case.observe, 6, seconds=300)[1] == []


def spin(x, started, stop):
    started.append(True)
    while not stop:
        pass
    return x + 1


def spin_on_arrays(x, started, stop):
    started.append(True)
    while not stop:
        x = x * 1
    return x + 1


@pytest.mark.parametrize("loop", [spin, spin_on_arrays])
def test_ctrl_c_interrupts_a_long_loop(loop):
    def interrupted():
        def press_once(*_):
            if started:
                signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
                os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        # The timer repeats in case the first signal arrives before the loop.
        signal.signal(signal.SIGVTALRM, press_once)
        started = []
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, 0.05)
        try:
            sotdb.capture(loop)(numpy.ones(2), started, [])
        except KeyboardInterrupt as interrupt:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            return interrupt.__traceback__.tb_next.tb_frame.f_code.co_name, sotdb.capture(loop)(1, [], [True])

    assert in_child(interrupted) == (loop.__name__, 2)


@pytest.mark.parametrize("loop", [spin, spin_on_arrays])
def test_other_threads_run_during_a_long_loop(loop):
    def stopped_by_another_thread():
        started, stop = [], []

        def stopper():
            while not started:
                os.sched_yield()
            stop.append(True)

        threading.Thread(target=stopper, daemon=True).start()
        return sotdb.capture(loop)(numpy.ones(2), started, stop).tolist()

    assert in_child(stopped_by_another_thread) == [2, 2]


def test_threads_share_one_cache():
    def hammer():
        sys.setswitchinterval(1e-5)
        captured, wrong = sotdb.capture(lambda x, k: [x * k + index for index in range(20)][-1]), []

        def work(thread):
            for k in range(300):
                x = numpy.full(1 + (k + thread) % 5, float(thread))
                wrong.extend(filter(None, [difference(x * k + 19, captured(x, k))]))
                if k % 50 == thread:
                    sotdb.reset()

        threads = [threading.Thread(target=work, args=(thread,)) for thread in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return wrong, sotdb.stats()["inner_errors"]

    assert in_child(hammer) == ([], 0)


class Endless:
    @property
    def value(self):
        return self.value

    def __call__(self, x):
        return self(x + 1)


def endless_function(x):
    return endless_function(x + 1)


def endless_generator(x):
    yield from endless_generator(x)


def endless_through_c(x):
    return sorted([x], key=endless_through_c)


@sotdb.capture
def endless_capture(x):
    return endless_capture(x + 1)


@pytest.mark.parametrize(
    "function",
    [
        endless_function,
        Endless(),
        lambda x: Endless().value,
        lambda x: list(endless_generator(x)),
        endless_through_c,
        endless_capture,
    ],
    ids=["function", "instance", "property", "generator", "sorted", "captured"],
)
def test_deep_recursion_raises(function):
    def overflow():
        captured = sotdb.capture(function)
        for _ in range(3):
            with pytest.raises(RecursionError):
                captured(numpy.ones(1))
        return sotdb.capture(lambda x: x + 1)(1)

    assert in_child(overflow) == 2


def test_recursion_within_the_limit_succeeds():
    def descend(x, depth):
        return descend(x + 1, depth - 1) if depth else x

    def run():
        sys.setrecursionlimit(6000)
        return [sotdb.capture(descend)(numpy.zeros(1), 5000).item() for _ in range(2)]

    assert in_child(run) == [5000, 5000]


def test_forked_child_goes_on_capturing():
    captured = sotdb.capture(lambda x: x * 2)
    sotdb.reset()
    captured(numpy.ones(2))

    def child():
        results = [captured(numpy.ones(size)).tolist() for size in (2, 3)]
        return results, sotdb.stats()["replays"], sotdb.stats()["translations"]

    assert in_child(child) == ([[2, 2], [2, 2, 2]], 1, 2)


def test_fork_inside_a_captured_function_continues_in_both_processes():
    def split(x):
        x = x + 1
        child = os.fork()
        return x * 2, child

    def run():
        captured, statuses = sotdb.capture(split), []
        for _ in range(3):
            x, child = captured(numpy.ones(1))
            if child == 0:
                os._exit(int(x[0]))
            statuses.append((x.item(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
        return statuses

    assert in_child(run) == [(4, 4)] * 3
