"""Each function is recompiled once, by a guard of another kind."""

import os

import torch

compiled = torch.compile(backend="eager")
one = torch.ones(2, 3)
SETTINGS = {"scale": 2}
SEEN = {"a"}


class Box:
    pass


class Block(torch.nn.Module):
    def forward(self, x):
        return x + 1 if self.training else x - 1


@compiled
def strides(x):
    return x + 1


@compiled
def gradient(x):
    return x + 1


@compiled
def device(x):
    return x + 1


@compiled
def inference(x):
    return x + 1


@compiled
def autocast(x):
    return x + 1


@compiled
def grad_mode(x):
    return x + 1


@compiled
def dtype(x):
    return x + 1


@compiled
def rank(x):
    return x + 1


@compiled
def parameter(x):
    return x + 1


@compiled
def now_given(x, mask):
    return x + 1 if mask is None else x * mask


@compiled
def now_none(x, mask):
    return x + 1 if mask is None else x * mask


@compiled
def length(x, items):
    return x + len(items)


@compiled
def empty(x, items):
    return x + 1 if items else x - 1


@compiled
def keys(x, options):
    return x + sum(len(key) for key in options)


@compiled
def key_added(x):
    return x + 1 if "shift" in SETTINGS else x - 1


@compiled
def key_removed(x):
    return x * SETTINGS.get("scale", 1)


@compiled
def member(x):
    return x + 1 if "b" in SEEN else x - 1


@compiled
def attribute_added(x, box):
    return x + 1 if hasattr(box, "bias") else x - 1


@compiled
def attribute_removed(x, box):
    return x + getattr(box, "bias", 1)


@compiled
def kind(x, items):
    return x + items[0]


@compiled
def text(x, box):
    return x + 1 if box.mode == "fast" else x - 1


@compiled
def callback(x, function):
    return function(x)


@compiled
def aliased(x, y):
    return x + y


@compiled
def separated(x, y):
    return x + y


@compiled
def environment(x):
    return x + int(os.environ["ZOO_SHIFT"])


@compiled
def default_dtype(x):
    return x + 1


@compiled
def default_device(x):
    return x + 1


@compiled
def threads(x):
    return x + 1


@torch.compile(backend="eager", dynamic=True)
def bounded(x):
    return x + 1 if x.shape[0] > 4 else x - 1


@torch.compile(backend="eager", dynamic=True)
def size_one(x):
    return x + 1


@compiled
def marked(x):
    return x + 1


strides(one), strides(torch.ones(3, 2).t())
gradient(one), gradient(torch.ones(2, 3, requires_grad=True))
device(one), device(one.to("meta"))
with torch.inference_mode():
    warm = torch.ones(2, 3)
inference(warm), inference(one)
autocast(one)
with torch.autocast("cpu"):
    autocast(one)
grad_mode(one)
with torch.no_grad():
    grad_mode(one)
dtype(one), dtype(one.double())
rank(one), rank(one[0])
parameter(one), parameter(torch.nn.Parameter(one, requires_grad=False))
now_given(one, None), now_given(one, one + 1)
now_none(one, one + 1), now_none(one, None)
length(one, [1, 2]), length(one, [1, 2, 3])
empty(one, []), empty(one, [1])
keys(one, {"a": 1}), keys(one, {"bb": 1})
key_added(one)
SETTINGS["shift"] = 1
key_added(one)
key_removed(one)
del SETTINGS["scale"]
key_removed(one)
member(one)
SEEN.add("b")
member(one)
box = Box()
attribute_added(one, box)
box.bias = 2
attribute_added(one, box)
attribute_removed(one, box)
del box.bias
attribute_removed(one, box)
kind(one, [1]), kind(one, (1,))
box.mode = "fast"
text(one, box)
box.mode = "slow"
text(one, box)
callback(one, torch.sin), callback(one, torch.cos)
aliased(one, one + 1), aliased(one, one)
separated(one, one), separated(one, one + 1)
for shift in "12":
    os.environ["ZOO_SHIFT"] = shift
    environment(one)
default_dtype(one)
torch.set_default_dtype(torch.float64)
default_dtype(one)
torch.set_default_dtype(torch.float32)
default_device(one)
with torch.device("cpu"):
    default_device(one)
threads(one)
torch.set_num_threads(torch.get_num_threads() + 1)
threads(one)
bounded(torch.ones(6)), bounded(torch.ones(3))
size_one(torch.ones(6)), size_one(torch.ones(1))
sized = torch.ones(2, 3)
torch._dynamo.mark_dynamic(sized, 0)
marked(one), marked(sized)
block = Block()
block.compile(backend="eager")
block(one), block.eval()(one)
