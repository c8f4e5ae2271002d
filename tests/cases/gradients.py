"""Custom autograd.Functions: one operation if their code is closed, and otherwise a break."""

import math

try:
    import torch
except ImportError:
    torch = None

GAIN = 2.0
calls = 0
log = []


def smooth(x, by=0.5):
    return torch.nn.functional.gelu(x * by) * GAIN * math.sqrt(2)


def loud(x):
    log.append("loud")
    return x * 3


def function_of(forward, **more):
    def backward(context, gradient):
        return gradient * 7, *[None] * (len(context.needs_input_grad) - 1)

    methods = {name: staticmethod(code) for name, code in {"forward": forward, "backward": backward, **more}.items()}
    return type("Custom", (torch.autograd.Function,), methods)


def gradients(captured, *more):
    x = torch.linspace(-1, 2, 4).requires_grad_()
    result = captured(x, *more)
    return result, type(result.grad_fn).__name__, torch.autograd.grad(result.sum(), x)


def case_closed_function_is_one_operation(capture, xp):
    """only: torch
    expect: breaks==0 replays>=2"""

    def forward(context, x, scale):
        context.save_for_backward(x)
        context.scale = scale
        y = smooth(x).clamp(max=float(len(x)))
        y[x < 0] = scale
        return y

    custom = function_of(forward)
    captured = capture(lambda x, scale: custom.apply(x + 1, scale))
    return [gradients(captured, scale) for scale in (1.0, 1.0, 2.0, 3.0, 4.0)]


def case_function_with_setup_context(capture, xp):
    """only: torch
    expect: replays>=1"""

    def setup_context(context, inputs, output):
        context.save_for_backward(output)

    custom = function_of(lambda x: x.sign(), setup_context=setup_context)
    captured = capture(lambda x: custom.apply(x * 2))
    return [gradients(captured) for _ in range(3)]


def case_function_sees_a_global_that_the_caller_has_just_stored(capture, xp):
    """only: torch"""
    custom = function_of(lambda context, x: smooth(x))

    def run(x, gain):
        global GAIN
        GAIN = gain
        result = custom.apply(x)
        GAIN = 0.0
        return result

    captured = capture(run)
    return [gradients(captured, gain) for gain in (5.0, 5.0, 5.0, 6.0)]


def case_function_that_stops_being_closed(capture, xp):
    """only: torch
    expect: breaks==1"""
    global smooth
    custom = function_of(lambda context, x: smooth(x))

    def run(x):
        log.append("before")
        return custom.apply(x) * len(log)

    captured, seen = capture(run), []
    for helper in (smooth, smooth, loud, loud, loud):
        smooth = helper
        log.clear()
        seen.append((gradients(captured), list(log)))
    return seen


def case_functions_that_reach_python_state(capture, xp):
    """only: torch
    expect: breaks>=1"""
    held = []

    def counts(context, x, extra):
        global calls
        calls += 1
        return x * calls

    def appends(context, x, extra):
        extra[0] = 9
        return x * 2

    def encloses(context, x, extra):
        held.append(1)
        return x * len(held)

    def run(x, custom, extra):
        global calls
        calls = 10
        return custom.apply(x, extra) * (calls + len(held) + (extra[0] if extra else 0))

    captured, seen = capture(run), []
    for forward, extra in ((counts, ()), (appends, [1]), (encloses, ())):
        custom = function_of(forward)
        seen += [gradients(captured, custom, extra[:]) for _ in range(3)]
    return seen
