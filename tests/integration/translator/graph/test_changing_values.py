"""Values that keep changing settle on a handful of segments, and caps end translation cleanly."""

import numpy
import pytest

import sotdb
from support.compare import difference

HANDFUL = 8


@pytest.fixture(params=["numpy", "torch"])
def xp(request):
    sotdb.reset()
    return pytest.importorskip(request.param)


def data(xp, *shape):
    return xp.asarray(numpy.random.default_rng(sum(shape)).standard_normal(shape))


def assert_settles(function, calls, segments=HANDFUL):
    captured = sotdb.capture(function)
    for arguments in calls:
        assert difference(function(*arguments), captured(*arguments)) is None
    counters = sotdb.stats()
    assert 1 <= counters["translations"] <= segments
    assert counters["fallbacks"] == counters["inner_errors"] == 0


def test_100_batch_sizes(xp):
    weight = data(xp, 8, 8)

    def heads(x):
        batch, width = x.shape
        return xp.tanh(x @ weight).reshape(batch * 2, width // 2).sum(0) / batch

    assert_settles(heads, [(data(xp, batch, 8),) for batch in range(1, 101)])


def test_ints_and_floats(xp):
    def schedule(x, step, rate):
        return x * (rate / (1 + step % 7)) + (step if step > 50 else -step)

    assert_settles(schedule, [(data(xp, 3), step, 0.99**step) for step in range(100)])


def test_item_that_feeds_later_operations(xp):
    def normalise(x):
        peak = abs(x).max().item()
        return x / (peak + 1e-6)

    assert_settles(normalise, [(data(xp, 4) * scale,) for scale in range(100)])


def test_decode_loop_of_200_steps(xp):
    weight = data(xp, 4, 4)

    class Decoder:
        def __init__(self):
            self.keys, self.position = data(xp, 1, 4), 0

        def step(self, token):
            self.position += 1
            self.keys = xp.concatenate([self.keys, (token @ weight)[None] / self.position])
            scores = xp.tanh(self.keys @ token) / self.keys.shape[0] ** 0.5
            return scores @ self.keys

    def decode(step):
        tokens = [data(xp, 4)]
        for _ in range(200):
            tokens.append(step(tokens[-1]))
        return tokens

    assert difference(decode(Decoder().step), decode(sotdb.capture(Decoder().step))) is None
    assert sotdb.stats()["translations"] <= HANDFUL
    assert sotdb.stats()["replays"] >= 200 - HANDFUL


def test_loop_with_a_break_in_each_of_200_iterations(xp):
    def descend(x):
        for step in range(200):
            x = x * 0.99 + step
            if x.sum() < -1e9:
                break
        return x

    assert_settles(descend, [(data(xp, 3),)] * 2)


def test_past_the_cap_on_variants_there_is_one_fallback_and_old_segments_stay(xp):
    kinds = [type(f"Kind{index}", (), {"scale": index}) for index in range(400)]
    captured, x = sotdb.capture(lambda x, kind: x * kind().scale), data(xp, 2)
    for kind in kinds:
        assert difference(x * kind.scale, captured(x, kind)) is None
    before = sotdb.stats()
    assert before["fallbacks"] == 1
    assert before["translations"] < len(kinds)
    assert difference(x * 0, captured(x, kinds[0])) is None
    assert sotdb.stats() == {**before, "replays": before["replays"] + 1}


def test_past_the_cap_on_length_the_next_call_runs_natively():
    def long(x):
        for _ in range(600_000):
            x = x + 1
        return x

    sotdb.reset()
    captured = sotdb.capture(long)
    assert captured(numpy.zeros(1)) == 600_000
    before = sotdb.stats()
    assert before["fallbacks"] == 1
    assert captured(numpy.ones(1)) == 600_001
    assert sotdb.stats()["instructions"] == before["instructions"]
    assert sotdb.stats()["fallbacks"] == 1
