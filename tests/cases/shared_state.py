"""State that a captured call shares with threads and callbacks."""

import collections
import contextlib
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor


def in_threads(f, n=200, workers=4):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(f, range(n)))


def case_threads_count_between_operations(capture, xp):
    """expect: replays>=1 fallbacks==0
    only: numpy"""
    a, s = xp.ones((60, 60)), types.SimpleNamespace(n=0)

    def step(x):
        y = x @ x
        s.n += 1
        return y @ x

    f = capture(step)
    in_threads(lambda k: f(a) is None)
    return s.n


def case_threads_take_distinct_tickets(capture, xp):
    """expect: replays>=1 fallbacks==0
    only: numpy"""
    a = xp.ones((60, 60))
    n = 0

    def step(x):
        nonlocal n
        n += 1
        mine = n
        x @ x
        n += 1
        return mine

    f = capture(step)
    seen = in_threads(lambda k: f(a))
    return n, len(set(seen))


def case_threads_borrow_from_a_deque(capture, xp):
    """expect: replays>=1 fallbacks==0
    only: numpy"""
    a = xp.ones((60, 60))
    free = collections.deque(xp.zeros((60, 60)) for _ in range(8))

    def mean(x):
        x = x * 1
        b = free.popleft()
        b[...] = x
        b @ a @ a
        r = b.mean()
        free.append(b)
        return r

    f = capture(mean)
    return sum(float(r) != k for k, r in enumerate(in_threads(lambda k: f(a * k), workers=6))), len(free)


def case_threads_count_in_a_dict(capture, xp):
    """expect: replays>=1 fallbacks==0
    only: numpy"""
    a = xp.ones((60, 60))
    d = {"a": 0, "b": 0}
    log = []

    def step(x):
        for key in "ab":
            x @ x
            d[key] += 1
            log.append(key)

    f = capture(step)
    in_threads(lambda k: f(a))
    return d, len(log)


def case_showwarning_sees_and_changes_state(capture, xp):
    """only: numpy
    expect: replays>=1 fallbacks==0"""
    s = types.SimpleNamespace(stage="idle", count=0)
    log = []

    def show(*a, **k):
        log.append(s.stage)
        s.count += 1

    def step(x):
        s.stage = "log"
        xp.log(x)
        s.stage = "div"
        1 / x
        s.stage = "idle"
        return s.count

    f = capture(step)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = show
        return [f(xp.zeros(2)) for _ in range(40)], log


def case_callback_raises_after_stores(capture, xp):
    """only: numpy"""
    s = types.SimpleNamespace(done=0, armed=False)

    def cb(*_):
        if s.armed and s.done == 2:
            raise KeyboardInterrupt

    def step(x):
        s.done = 0
        try:
            for _ in range(5):
                1 / x
                s.done += 1
        finally:
            s.last = s.done

    f = capture(step)
    out = []
    with xp.errstate(divide="call", call=cb):
        for s.armed in (False, False, True, False, True):
            with contextlib.suppress(KeyboardInterrupt):
                f(xp.zeros(1))
            out.append((s.done, s.last))
    return out


def case_callback_calls_the_function_again(capture, xp):
    """only: numpy"""
    s = types.SimpleNamespace(depth=0, log=[])

    def cb(*_):
        if s.depth < 3:
            f(xp.zeros(1))

    def step(x):
        s.depth += 1
        s.log.append(s.depth)
        1 / x
        s.log.append(-s.depth)
        s.depth -= 1

    f = capture(step)
    with xp.errstate(divide="call", call=cb):
        for _ in range(6):
            f(xp.zeros(1))
    return s.log


def case_value_that_a_thread_keeps_changing(capture, xp):
    """expect: replays>=1 fallbacks==0
    only: numpy"""
    a = xp.ones((100, 100))
    s = types.SimpleNamespace(tick=0)
    stop = threading.Event()

    def ticker():
        while not stop.is_set():
            s.tick += 1
            time.sleep(0.0002)

    def work(x):
        start = s.tick
        for _ in range(20):
            x @ x
        return s.tick >= start

    f = capture(work)
    t = threading.Thread(target=ticker)
    t.start()
    r = [f(a) for _ in range(100)]
    stop.set()
    t.join()
    return r
