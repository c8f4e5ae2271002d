import torch


def read(x):
    return x * x.sum().item()


def guarded(x):
    try:
        print("inside")
    finally:
        x = x + 1
    return x


def double(x):
    return x * 2


def choose(x, options):
    return x + options[0]


def static(function, **options):
    return torch.compile(function, backend="eager", **options)


static(read)(torch.ones(2))
static(guarded)(torch.ones(2))
static(double)(torch.ones(2))
with torch.no_grad():
    static(double)(torch.ones(2))
static(double)(torch.ones(2, 2))
static(choose)(torch.ones(2), [1])
static(choose)(torch.ones(2), (1,))
static(lambda x: x @ torch.ones(5, 5))(torch.ones(3))
