"""Each function that is compiled here has one kind of recompile, or none."""

import torch

ONES = torch.ones(4)
scale = 0


def compiled(function, **options):
    return torch.compile(function, backend="eager", **options)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * self.weight.sum()


def automatic(x):
    return x + 1


def marked(x):
    return x + 2


def number(x, step, unused):
    return x + step


def loop(x, count):
    for _ in range(count):
        x = x + 1
    return x


def layout(x):
    return x + 3


def global_scale(x):
    return x * scale


counter = compiled(Counter())
for scale in range(2, 6):
    compiled(automatic)(torch.ones(scale))
    x = torch.ones(scale)
    torch._dynamo.mark_dynamic(x, 0)
    compiled(marked)(x)
    compiled(number)(ONES, scale, str(scale))
    compiled(loop)(ONES, scale)
    compiled(global_scale)(ONES)
    compiled(Block(scale))(ONES)
with torch._dynamo.config.patch(recompile_limit=2):
    for _ in range(4):
        counter(ONES)
square = torch.ones(3, 3)
for x in (square, square.t(), square.double()):
    compiled(layout)(x)
with torch.no_grad():
    compiled(layout)(square.double())
