"""What is handed to a backend and what is not, and that the program gets the right result either way."""

import contextvars
import functools
import gc
import operator
import pickle
import weakref

import numpy as np
import pytest

import sotdb
from support.compare import difference

torch = pytest.importorskip("torch")


class Spy:
    """A backend that notes the names of the operations in each graph."""

    def __init__(self):
        self.graphs = []

    def __call__(self, module, inputs):
        names = [getattr(node.target, "__name__", node.target) for node in module.graph.nodes if "call" in node.op]
        self.graphs.append(" ".join(names))
        return module


@pytest.fixture(autouse=True)
def fresh():
    sotdb.reset()


def observe(function, calls):
    seen = []
    torch.manual_seed(0)
    for arguments in calls():
        try:
            seen.append((function(*arguments), arguments))
        except (IndexError, RuntimeError) as error:
            seen.append((repr(error), arguments))
    return seen, torch.rand(1)


def graphs_of(function, calls=lambda: [(torch.arange(6.0).view(2, 3) + index,) for index in range(3)]):
    """Also checks that each call, and what it does to its arguments, is as in plain Python."""
    spy = Spy()
    assert difference(observe(function, calls), observe(sotdb.capture(function, backend=spy), calls)) is None
    assert sotdb.stats()["backend_errors"] == sotdb.stats()["inner_errors"] == 0
    return spy.graphs


def reads_metadata(x):
    y = x * 2
    return y.view(y.shape[1], -1) + 1 if y.is_floating_point() and x.dim() == 2 and torch.is_grad_enabled() else y


def writes_to_its_own(x):
    y = x * 2
    y[0] = 1
    return y.relu_()


def writes_to_an_input(x):
    y = x * 2
    x[0].add_(1)
    return y + x


def normalises(x):
    mean = x[0]
    return torch.batch_norm(x * 2, None, None, mean, torch.ones(3), True, 0.1, 1e-5, False) + 1


def switches_gradients_off(x):
    y = x * 2
    with torch.no_grad():
        z = y + 1
        with torch.no_grad():
            z = z - 3
    return z / 2


@pytest.mark.parametrize(
    ("function", "graphs"),
    [
        (reads_metadata, ["mul view add"]),
        (writes_to_its_own, ["mul setitem relu_"]),
        (writes_to_an_input, ["mul getitem", "add"]),
        (normalises, ["getitem mul ones", "add"]),
        (switches_gradients_off, ["mul", "add sub", "truediv"]),
        (lambda x: (x * 2 + torch.rand(3)).exp(), ["mul", "add exp"]),
        (lambda x: torch.nn.functional.dropout(x * 2, 0.5, training=False) + 1, ["mul dropout add"]),
        (lambda x: x[x > 2] * 2, ["gt", "mul"]),
        (lambda x: (x * 2).requires_grad_() + 1, ["mul", "add"]),
        (lambda x: (x * 2).unsqueeze_(0) + 1, ["mul", "add"]),
        (lambda x: torch.from_numpy(np.ones(3) * 2) + x.max(1).values[0], ["max getitem getitem getitem add"]),
        (lambda x: operator.iadd(0, (-2) ** x), ["pow iadd"]),
        (lambda x: torch.tensordot(x, x, dims=([0], [0])), ["tensordot"]),
    ],
)
def test_only_pure_and_static_runs_are_handed_over(function, graphs):
    assert graphs_of(function) == graphs


def test_numpy_stays_in_the_replay_loop():
    assert graphs_of(lambda x: x * 2, lambda: [(np.ones(2),)] * 3) == []


def test_other_strides_and_gradients_get_code_of_their_own():
    x = torch.rand(3, 3)
    calls = [(x,), (x,), (x.t(),), (x.t(),), (x.clone().requires_grad_(),), (x,)]
    assert graphs_of(lambda x: x * 2, lambda: calls) == ["mul", "mul"]
    assert sotdb.stats()["compiled_runs"] == 3


def test_aliased_inputs():
    def calls():
        x, y = torch.ones(2), torch.ones(2)
        return [(x, y), (x, y), (x, x), (x, x), (x, x[:])]

    assert graphs_of(lambda x, y: (x * 2).add_(y.add_(1)) + x, calls)


def test_a_size_is_compiled_only_when_it_comes_again(caplog):
    sizes = [*range(2, 8), 7, 7, *range(8, 30)]
    assert len(graphs_of(lambda x: (x * 2)[: len(x) - 1] / len(x), lambda: [(torch.ones(n),) for n in sizes])) == 2
    assert caplog.text.count("[backend_variants]") == 1


def test_a_float_that_varies_stays_out_of_the_graph():
    calls = [(torch.ones(2), index / 8) for index in range(8)]
    assert graphs_of(lambda x, rate: (x + 1) * rate - 2, lambda: calls) == ["add", "sub"]


def test_the_executor_takes_over_after_a_compiled_run():
    def select(x):
        kept = x + 1
        found = (x * 2 - 1).relu().nonzero()
        return kept if len(found) == 2 else kept * 3

    assert graphs_of(select, lambda: [(torch.tensor([1.0, value]),) for value in (1, 1, 0, 1, 0)])


@pytest.mark.parametrize("backend", [Spy(), "aot_eager"])
def test_an_error_is_raised_in_its_place_even_if_the_result_is_unused(backend):
    def look_up(x, index, log):
        log += 1
        y = x * 2
        y[index]
        log += 1
        return y + 1

    def calls():
        return [(torch.ones(3), torch.tensor([index]), torch.zeros(1)) for index in (0, 1, 7, 2)]

    assert difference(observe(look_up, calls), observe(sotdb.capture(look_up, backend=backend), calls)) is None
    assert sotdb.stats()["backend_errors"] == 0 and sotdb.stats()["compiled_runs"] == 4


def refuses(module, inputs):
    raise NotImplementedError("no such instruction\nand more")


@pytest.mark.parametrize(
    ("backend", "error"),
    [
        (refuses, "NotImplementedError: no such instruction [backend_failed]"),
        (lambda module, inputs: None, "returned NoneType, which is not callable"),
        (lambda module, inputs: lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda module, inputs: lambda x: x, "must return a tuple of 1"),
        (
            lambda module, inputs: lambda x: (x.double(),),
            "output 0 is torch.float64[2], and should be torch.float32[2]",
        ),
    ],
)
def test_a_failing_backend_is_one_event_and_the_result_is_right(backend, error, caplog):
    captured = sotdb.capture(lambda x: x * 2, backend=backend, fullgraph=True)
    assert [captured(torch.ones(2)).tolist() for _ in range(4)] == [[2, 2]] * 4
    assert (sotdb.stats()["backend_errors"], sotdb.stats()["fallbacks"]) == (1, 0)
    assert error in caplog.text and "test_backends.py:" in caplog.text


def test_an_interrupted_compilation_is_tried_again():
    interruptions = [KeyboardInterrupt]

    def slow(module, inputs):
        if interruptions:
            raise interruptions.pop()
        return module

    captured = sotdb.capture(lambda x: x.add_(1) * 2, backend=slow)
    x = torch.zeros(1)
    captured(x)
    with pytest.raises(KeyboardInterrupt):
        captured(x)
    assert captured(x).item() == 6 and sotdb.stats()["compiled_runs"] == 1


def test_compiled_code_keeps_no_tensor_alive():
    captured, x = sotdb.capture(torch.sin, backend=Spy()), torch.ones(2, requires_grad=True)
    captured(x)
    captured(x).sum().backward()
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None and sotdb.stats()["compiled_runs"] == 1


def test_a_backend_is_named_or_callable():
    with pytest.raises(ValueError, match=r"unknown backend 'inducter'.*inductor"):
        sotdb.capture(backend="inducter")
    with pytest.raises(TypeError, match="a backend is a name or a callable, not int"):
        sotdb.capture(abs, backend=1)
    copied = pickle.loads(pickle.dumps(sotdb.capture(torch.nn.ReLU(), backend="aot_eager")))
    assert [copied(-torch.ones(1)).item() for _ in range(2)] == [0, 0] and sotdb.stats()["compiled_runs"] == 1


def two_heads(x, w):
    return (x * x).sin().sum(), (w * 3).cos().sum()


def second_derivative(function, x, w):
    (slope,) = torch.autograd.grad(function(x, x * w)[0], x, create_graph=True)
    slope.sum().backward()


def one_head_after_the_other(function, x, w):
    for head in function(x, w):
        head.backward()


def twice(function, x, w):
    loss = sum(function(x, w))
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


def checkpointed(function, x, w):
    sum(torch.utils.checkpoint.checkpoint(function, x, w, use_reentrant=False)).backward()


def with_views(x, w):
    y = x * w
    return y[:1], y, w[1:]


def through_a_view(function, x, w):
    part, whole, tail = function(x, w)
    part.mul_(5)
    (whole.sum() + tail.sum()).backward()


@pytest.mark.parametrize(
    ("function", "use"),
    [
        (two_heads, lambda function, x, w: function(x, w)[0].backward()),
        (two_heads, second_derivative),
        (two_heads, one_head_after_the_other),
        (two_heads, twice),
        (two_heads, checkpointed),
        (with_views, through_a_view),
    ],
)
def test_gradients_behave_as_they_do_uncompiled(function, use):
    def gradients(wrapped):
        for _ in range(2):
            x, w = (torch.linspace(start, 1, 3, requires_grad=True) for start in (0, 2))
            use(wrapped, x, w)
        return x.grad, w.grad

    torch.testing.assert_close(gradients(sotdb.capture(function, backend="aot_eager")), gradients(function))
    assert sotdb.stats()["backend_errors"] == 0
    assert sotdb.stats()["compiled_runs"] == (use is not checkpointed)


@pytest.mark.parametrize("name", ["gpt2", "bert", "llama", "resnet50"])
def test_a_benchmark_model_is_one_graph_for_aot_eager(name):
    pytest.importorskip("transformers")
    from models import benchmarked

    assert max(benchmarked.backend_errors(*benchmarked.build(name, shallow=True), "aot_eager")) < 1e-5


def test_inductor():
    function = functools.partial(lambda x, by: (x * by).sin() + 1, by=2)
    captured, x = sotdb.capture(function, backend="inductor"), torch.rand(8)
    captured(x)
    torch.testing.assert_close(captured(x), function(x))
    assert (sotdb.stats()["compiled_runs"], sotdb.stats()["backend_errors"]) == (1, 0)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
@pytest.mark.parametrize("function", [lambda x: x.t()[0], lambda x: (x @ x).relu()])
def test_settings_are_kept(mode, function):
    captured, x = sotdb.capture(function, backend="aot_eager"), torch.eye(2, requires_grad=True)
    for each in (torch.no_grad, mode):
        with each():
            results = [captured(x) for _ in range(3)]
            assert difference([function(x)] * 3, results) is None
    assert sotdb.stats()["compiled_runs"] >= 3 and sotdb.stats()["backend_errors"] == 0


SCALE = contextvars.ContextVar("scale", default=(1,))


def test_a_context_variable_does_not_end_a_run():
    def scoped(x):
        y = x * SCALE.get()[0]
        token = SCALE.set([3])
        y = (y + 1) * SCALE.get()[0]
        SCALE.reset(token)
        y = y.neg() * SCALE.get()[0]
        SCALE.set((1,))
        return y.relu(), SCALE.get()

    assert graphs_of(scoped) == ["mul add mul neg mul relu"]
    assert [sotdb.stats()[name] for name in ("translations", "compiled_runs")] == [1, 2]


def test_a_context_variable_is_set_after_the_run_that_sets_it():
    def marks(x):
        y = x * 2
        SCALE.set((5,))
        return y + 1

    captured = sotdb.capture(marks, backend=Spy())
    for _ in range(3):
        context = contextvars.Context()
        context.run(captured, torch.ones(1))
        assert context[SCALE] == (5,)
    assert sotdb.stats()["compiled_runs"] == 2
