"""One function for each thing that can happen to a size. A comment names the line that is responsible."""

import contextlib

import torch
from torch._dynamo import config, mark_dynamic, mark_static

ones = torch.ones
STEPS = 2


def compiled(function, **options):
    return torch.compile(function, backend="eager", **options)


def pool(rows):
    total = 0
    for row in range(rows.shape[0]):  # loop
        total = total + rows[row]
    return total


def pooled(tokens):
    return pool(tokens.sin())  # calls the loop


for count in range(2, 13):
    compiled(pooled)(ones(count, 4))


def repeated(x, times):
    return torch.stack([x for _ in range(times)])  # integer


for count in range(2, 6):
    compiled(repeated)(ones(3), count)


def windowed(ids):
    if ids.shape[1] > 8:  # branch
        return ids[:, -8:]
    return ids + 1


for length in (5, 6, 20):
    compiled(windowed, dynamic=True)(ones(2, length))


def paired(left, right):
    first = left * 2
    return first, right * 2  # tie


for length in (15, 16):
    compiled(paired, dynamic=True)(ones(15), ones(length))


def masked(tokens, mask):
    return tokens * mask


for length in (21, 22, 23):
    compiled(masked)(ones(2, length), ones(length))  # ordinary


def decode(tokens):
    return tokens.cumsum(1)


for length in (17, 1):
    compiled(decode, dynamic=True)(ones(4, length))  # one


def decay(update, weight):
    return weight * 0.9 - update


for width in (31, 32, 33):
    compiled(decay, dynamic=True)(ones(width), torch.nn.Parameter(ones(width)))  # parameter


def frozen(x):
    return x + 1


for width in (41, 42, 43):
    compiled(frozen, dynamic=False)(ones(width))  # switched off


def pinned(x):
    return x + 2


for width in (51, 52):
    x = ones(width)
    mark_static(x, 0)
    compiled(pinned)(x)  # marked static


class Window(torch.nn.Module):
    def forward(self, x):
        return x[: self.width]  # on a module


window = Window()
for window.width in (2, 3, 4):
    compiled(window)(ones(9))


def marked(x, dimension, **bounds):
    mark_dynamic(x, dimension, **bounds)
    return x


def weighted(tokens, keep):
    return tokens.softmax(-1) * keep[:, None]  # unmarked peer


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(6, 2)

    def forward(self, x):
        return self.linear(x)  # weight


def halved(x):
    return x * 2 if x.shape[0] < 10 else x  # narrows


for function, *inputs in (
    (weighted, marked(ones(12, 4), 0), ones(12)),
    (Head(), marked(ones(3, 6), 1)),
    (halved, marked(ones(5), 0, min=2, max=64)),
):
    with contextlib.suppress(torch.fx.experimental.symbolic_shapes.ConstraintViolationError):
        compiled(function)(*inputs)


def strict(x):
    return x.view(-1) if x.shape[0] % 2 else x  # error_on_recompile


compiled(strict, dynamic=True)(ones(3, 2))
with config.patch(error_on_recompile=True), contextlib.suppress(torch._dynamo.exc.RecompileError):
    compiled(strict, dynamic=True)(ones(4, 2))


def served(x):
    return x.unbind(0)  # fail_on_recompile


compiled(served, dynamic=True)(ones(3))
with torch.compiler.set_stance("fail_on_recompile"), contextlib.suppress(RuntimeError):
    compiled(served, dynamic=True)(ones(4))


def count_of(mask):
    return mask.sum().item()


def tested(x, mask):
    count = count_of(mask)
    doubled = count * 2
    return x + 1 if doubled > x.shape[0] else x  # item


def selected(x, mask):
    kept = x[mask]
    scaled = kept * 2
    return scaled.reshape(-1, 2).sum() if len(kept) % 2 == 0 else scaled  # mask


def counted(x, mask):
    for _ in range(mask.nonzero().shape[0]):  # nonzero
        x = x + 1
    return x


with config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
    for function in (tested, selected, counted):
        with contextlib.suppress(torch._dynamo.exc.TorchDynamoException):
            compiled(function, fullgraph=True)(ones(8), ones(8) > 0)
