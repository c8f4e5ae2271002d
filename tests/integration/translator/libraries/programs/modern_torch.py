"""What today's torch programs do inside a compiled function."""

import functools
import sys

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from whole_graphs import check_all

operator_calls = []


@torch.library.custom_op("sample::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    operator_calls.append(len(x))
    return x * 2


@torch.library.custom_op("sample::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.add_(1)


twice.register_autograd(lambda context, gradient: gradient * 2)


def case_custom_operators(effects):
    operator_calls.clear()

    def function(x):
        y = torch.ops.sample.twice(twice(x)).detach()
        bump(y)
        return torch.ops.sample.twice.default(x) + y

    effects.append(operator_calls)
    return function, []


def case_cond(effects):
    weight = torch.full((4,), 3.0, requires_grad=True)

    def function(x):
        shifted = x + 1
        return torch.cond(x.sum() > 0, lambda y: y * weight + shifted, lambda y: y.cos() - shifted, (x,))

    return function, [weight]


def case_while_loop(effects):
    def function(x):
        start = (torch.tensor(0), x.detach())
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), start)[1]

    return function, []


def case_flex_attention(effects):
    def function(x):
        query = x.detach()[:2].repeat(1, 1, 1, 4)
        return flex_attention(query, query, query, score_mod=lambda score, b, h, q, k: score + (q - k))

    return function, []


def case_checkpoint(effects):
    layers = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5)) for _ in range(3))
    layers[0].register_forward_pre_hook(lambda module, given: effects.append(len(given[0])))

    def function(x):
        for layer in layers:
            x = checkpoint(layer, x, use_reentrant=False)
        return x

    return function, list(layers.parameters())


def case_checkpoint_of_a_closure_that_changes_afterwards(effects):
    layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

    def function(x):
        calls = 0

        def block(y):
            nonlocal calls
            calls += 1
            effects.append(calls)
            return layer(y).sin()

        for layer in layers:  # noqa: B007
            x = checkpoint(block, x, use_reentrant=False)
        return x * calls

    return function, list(layers.parameters())


def case_checkpoint_of_a_partial(effects):
    def block(y, *, bias, options):
        return (y + bias).tanh() * options["scale"]

    def function(x):
        return checkpoint(functools.partial(block, bias=x.cos(), options={"scale": 2}), x, use_reentrant=False)

    return function, []


def case_selective_checkpoint(effects):
    contexts = functools.partial(create_selective_checkpoint_contexts, lambda *_, **__: CheckpointPolicy.MUST_SAVE)
    return lambda x: checkpoint(lambda y: (y @ y.T).sin(), x, use_reentrant=False, context_fn=contexts), []


def case_reentrant_checkpoint(effects):
    layer = nn.Linear(4, 4)

    def function(x):
        calls = 0

        def block(y):
            nonlocal calls
            calls += 1
            return layer(y).sin()

        return checkpoint(block, x, use_reentrant=True) + 1

    return function, list(layer.parameters())


def case_grad(effects):
    return lambda x: torch.func.grad(lambda y: (y.sin() * x).sum())(x), []


def case_vmap(effects):
    return lambda x: torch.func.vmap(lambda row: row.dot(row) + x[0])(x), []


def case_gradients_of_each_sample(effects):
    layer = nn.Linear(4, 1)

    def loss(parameters, row):
        return torch.func.functional_call(layer, parameters, (row,)).sum()

    def function(x):
        parameters = dict(layer.named_parameters())
        return torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(parameters, x)["weight"]

    return function, []


def case_jvp(effects):
    return lambda x: torch.func.jvp(torch.sin, (x,), (torch.ones_like(x),))[1], []


def case_vjp(effects):
    def function(x):
        y, pull_back = torch.func.vjp(torch.sin, x)
        return pull_back(y)[0]

    return function, []


def case_jacobians(effects):
    return lambda x: torch.func.jacrev(torch.sin)(x[0]) + torch.func.hessian(lambda y: y.cos().sum())(x[0]), []


def case_functionalize(effects):
    return lambda x: torch.func.functionalize(lambda y: y.add_(1).sin())(x * 2), []


class Listening(TorchFunctionMode):
    def __init__(self, effects):
        self.effects = effects

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.effects.append(function.__name__)
        return (torch.cos if function is torch.sin else function)(*arguments, **(keywords or {}))


def case_function_mode(effects):
    def function(x):
        with Listening(effects):
            y = nn.functional.relu(torch.sin(x)) * x.shape[0]
        return nn.functional.relu(torch.sin(y))

    return function, []


def case_default_device(effects):
    def function(x):
        with torch.device("meta"):
            ghost = torch.ones(2)
            y = nn.functional.softmax(x, -1) + len(x)
        return y + ghost.is_meta + torch.ones(1, device=torch.get_default_device())

    return function, []


def case_profiler_marks(effects):
    @torch.profiler.record_function("inner")
    def inner(x):
        return x.relu()

    def function(x):
        with torch.profiler.record_function("outer"):
            return inner(x) + 1

    return function, []


def case_inference_mode(effects):
    def function(x):
        with torch.inference_mode():
            y = x * 2
        effects.append(y.is_inference())
        return y + 1

    return function, []


def case_choice_of_attention_kernel(effects):
    def function(x):
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]), sdpa_kernel(SDPBackend.MATH) as given:
            effects.append((given, torch.backends.cuda.flash_sdp_enabled()))
            y = nn.functional.scaled_dot_product_attention(x[None], x[None], x[None])
        effects.append(torch.backends.cuda.flash_sdp_enabled())
        return y + 1

    return function, []


def case_module_to(effects):
    layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    return lambda x: layers.to(x.device).float().to(torch.float32)(x), list(layers.parameters())


def case_autocast(effects):
    def function(x):
        with torch.cuda.amp.autocast(enabled=False), torch.autocast("cuda", enabled=False):
            x = x + 1
        with torch.autocast("cpu", torch.bfloat16):
            return x @ x.T

    return function, []


def case_devices_and_streams(effects):
    def function(x):
        stream = torch.Stream(x.device)
        stream.synchronize()
        effects.append((torch.cuda.is_available(), torch.cuda.device_count(), stream.device, stream == stream))
        with torch.cuda.stream(None), torch.cuda.device(-1), torch.cuda.device_of(x):
            return x + 1

    return function, []


def make_input(rows):
    return torch.randn(rows, 4, requires_grad=True)


check_all(dict(globals()), make_input, torch.manual_seed, sys.argv[1:])
