"""Each function meets one of Paddle's ways to break, to miss a guard or to decline a frame."""

import paddle
from paddle.jit.sot import symbolic_translate


def optional_mask(x, mask):
    if mask is not None:
        x = x * mask
    return x + 1


def mask_in_a_callee(x, mask):
    return masked(x, mask) + 1


def masked(x, mask):
    return x if mask is None else x * mask


def mask_by_a_flag(x, mask):
    has_mask = mask is not None
    if has_mask:
        x = x * mask
    return x + 1


def forget_gradient(x):
    x.clear_gradient()
    return x + 1


def scaled(x, scale):
    return x * scale


def shifted(x, shift):
    return x + shift


def defaulted(x, shift):
    return x + (shift or 1)


def doubled(x):
    return x * 2


def indexed(x, sizes):
    y = x + 1
    return y + len(sizes)


def noisy(n):
    print(n)
    return n


def mapped(x):
    return x + 1, list(map(noisy, [1, 2]))


def without_gradients(x):
    y = x + 1
    with paddle.no_grad():
        return y * 2


def careful(x):
    try:
        return x * 2
    except ValueError:
        return x


def rows(x):
    yield x + 1


one = paddle.ones([2])
for function in optional_mask, mask_in_a_callee, mask_by_a_flag:
    symbolic_translate(function)(one, one)
for function in forget_gradient, mapped, without_gradients, careful, rows:
    symbolic_translate(function)(one)
for function, values in (scaled, (one, 2.0)), (shifted, (1, 1.5)), (defaulted, (None, 2)), (indexed, ([2], [2, 3])):
    for value in values:
        symbolic_translate(function)(one, value)
for frozen in True, False:
    symbolic_translate(doubled)(paddle.to_tensor([1.0], stop_gradient=frozen))
