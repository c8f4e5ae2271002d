"""Hooks and autograd.grad see the paths inside a compiled run."""

import pytest

import sotdb

torch = pytest.importorskip("torch")


def chain(x, w):
    hidden = torch.tanh(x @ w)
    return hidden, (hidden * hidden).sum()


def through_a_view(x, w):
    product = x @ w
    row = product[0]
    return row, torch.cat([row.exp(), product[1]]).sum()


def changed_in_place(x, w):
    total = x * 2
    hidden = (x @ w).relu_()
    total += hidden.sin()
    return hidden, total.exp().sum()


def side_by_side(x, w):
    return x.sin(), w.cos().sum()


def by_hook(first, second, leaves):
    seen = []
    for tensor in (first, *leaves):
        tensor.register_hook(lambda gradient: seen.append(gradient.sum()) or gradient * 2)
    second.backward()
    return sorted(seen), [leaf.grad for leaf in leaves]


def by_retained_gradient(first, second, leaves):
    first.retain_grad()
    (second + first.sum()).backward()
    return first.grad


def by_grad(first, second, leaves):
    return torch.autograd.grad(second, [first, *leaves], allow_unused=True)


def by_penalty(first, second, leaves):
    (slope,) = torch.autograd.grad(second + first.sum() ** 2, first, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), leaves, allow_unused=True)


def by_separate_passes(first, second, leaves):
    second.backward(retain_graph=True)
    first.sum().backward()
    return [leaf.grad for leaf in leaves]


@pytest.mark.parametrize("look", [by_hook, by_separate_passes, by_retained_gradient, by_grad, by_penalty])
@pytest.mark.parametrize("function", [chain, through_a_view, changed_in_place, side_by_side])
def test_autograd_sees_what_it_would_in_plain_python(function, look):
    def observe(callable):
        torch.manual_seed(0)
        calls = [[torch.randn(2, 2, dtype=torch.float64, requires_grad=True) for _ in range(2)] for _ in range(3)]
        return [look(*callable(*leaves), leaves) for leaves in calls]

    sotdb.reset()
    torch.testing.assert_close(observe(sotdb.capture(function, backend="aot_eager")), observe(function))
    assert (sotdb.stats()["compiled_runs"], sotdb.stats()["backend_errors"]) == (2, 0)


@pytest.mark.parametrize(("with_gradients", "graphs"), [(True, 2), (False, 1)])
def test_a_run_is_cut_only_for_gradients(with_gradients, graphs):
    seen = []
    captured = sotdb.capture(chain, backend=lambda module, inputs: seen.append(module) or module)
    with torch.set_grad_enabled(with_gradients):
        for _ in range(3):
            captured(torch.ones(2, 2), torch.ones(2, 2, requires_grad=True))
    assert len(seen) == graphs


def test_a_pass_leaves_alone_what_it_does_not_reach():
    captured = sotdb.capture(side_by_side, backend="aot_eager")
    for _ in range(3):
        x, w = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
        first, second = captured(x.exp(), w)
        second.backward()
        assert x.grad is None
        first.sum().backward()
        torch.testing.assert_close(x.grad, x.exp().cos() * x.exp())
