"""Modules in the styles of research code. Each declares the shapes of its inputs, and is run as it is."""

import collections
import dataclasses
import enum
import functools
import itertools
import logging
import math
import operator
import random
from argparse import Namespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from models.torch_layers import indices, layer

MODULES = {}
TOKENS, IMAGE, VECTORS = (2, 6, 8), (2, 4, 8, 8), (4, 8)
logger = logging.getLogger(__name__)


def takes(*shapes, training=False):
    def register(kind):
        MODULES[kind.__name__] = layer(kind, *shapes, training=training)
        return kind

    return register


class Base(nn.Module):
    """A few layers for the modules below to wire up."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
        self.gain = nn.Parameter(torch.randn(8))
        self.args = Namespace(heads=2, activation="gelu", dropout=0.1, mode="sum", temperature=0.5)


@takes(TOKENS)
class NumpyScaledAttention(Base):
    def forward(self, x, mask=None):
        batch, length, width = x.size()
        heads = self.args.heads
        q, k, v = (project(x).view(batch, -1, heads, width // heads).transpose(1, 2) for project in self.layers)
        scores = q @ k.transpose(-2, -1) / np.sqrt(q.size(-1))
        if mask is None:
            mask = torch.from_numpy(np.triu(np.ones((length, length)), k=1).astype("uint8")) == 0
        weights = scores.masked_fill(~mask, -np.inf).softmax(dim=-1)
        self.attention = weights.detach()
        return (weights @ v).transpose(1, 2).contiguous().view(batch, length, width)


@takes(TOKENS)
class SinusoidsBuiltInForward(Base):
    def forward(self, x):
        table = torch.zeros(x.size(1), x.size(2), device=x.device, dtype=x.dtype)
        position = torch.arange(x.size(1)).unsqueeze(1).float()
        rates = torch.exp(torch.arange(0, x.size(2), 2) * -(math.log(10000.0) / x.size(2)))
        table[:, 0::2], table[:, 1::2] = torch.sin(position * rates), torch.cos(position * rates)
        return x + torch.autograd.Variable(table, requires_grad=False)


@takes(TOKENS)
class NumpyTable(Base):
    def forward(self, x):
        _, length, width = x.shape
        table = np.array([[p / np.power(100, 2 * (j // 2) / width) for j in range(width)] for p in range(length)])
        table[:, ::2] = np.sin(table[:, ::2])
        return x + torch.FloatTensor(table).unsqueeze(0).type_as(x)


@takes(IMAGE)
class FlattenByNumpyProduct(Base):
    def forward(self, x):
        x = self.conv(x)
        features = int(np.prod(x.size()[1:]))
        return x.view(-1, features)[:, : functools.reduce(operator.mul, x.shape[2:], 1)]


@takes(IMAGE)
class SamePadding(Base):
    def forward(self, x):
        pads = []
        for size, kernel in zip(reversed(x.shape[-2:]), self.conv.kernel_size):
            total = max((math.ceil(size / 3) - 1) * 3 + kernel - size, 0)
            pads += [total // 2, total - total // 2]
        return F.conv2d(F.pad(x, pads) if any(pads) else x, self.conv.weight, self.conv.bias, 3)


@takes(VECTORS)
class GetattrDispatch(Base):
    def __init__(self):
        super().__init__()
        for index in range(3):
            setattr(self, f"stage{index}", nn.Linear(8, 8))

    def merge_sum(self, outputs):
        return sum(outputs) / len(outputs)

    def forward(self, x):
        outputs = [getattr(F, self.args.activation)(getattr(self, "stage" + str(i))(x)) for i in range(3)]
        return getattr(self, f"merge_{self.args.mode.lower()}")(outputs)


@takes(IMAGE)
class UNet(Base):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(nn.Conv2d(4, 4, 3, 2, 1) for _ in range(2))
        self.up = nn.ModuleList(nn.Conv2d(8, 4, 1) for _ in range(2))

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(x)
            x = F.leaky_relu(block(x), 0.2, True)
        for block in self.up[::-1]:
            skip = skips.pop()
            x = block(torch.cat((F.interpolate(x, size=skip.shape[2:], mode="bilinear"), skip), 1))
        return x


@takes(IMAGE)
class FeatureTaps(Base):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(collections.OrderedDict(conv1=self.conv, relu1=nn.ReLU(), pool=nn.AvgPool2d(2)))
        self.taps = {"relu1", "pool"}

    def forward(self, x):
        found = collections.OrderedDict()
        for name, module in self.body.named_children():
            x = module(x)
            if name in self.taps or isinstance(module, nn.Conv2d):
                found[name] = x
        return found, self.body[:2](found["conv1"])


@takes(IMAGE)
class SqueezeExcite(Base):
    def forward(self, x):
        b, c, *_ = x.size()
        assert x.dim() == 4, f"expected 4 dimensions, got {x.dim()}"
        gate = F.avg_pool2d(x, x.size()[2:]).view(b, c)
        return x * torch.sigmoid(gate).view(b, c, 1, 1).expand_as(x)


@takes(IMAGE)
class WindowShuffle(Base):
    def forward(self, x):
        B, C, H, W = x.shape
        side = int((H * W) ** 0.5) // 2
        x = torch.roll(x, shifts=(-1, -1), dims=(2, 3)).view(B, C, H // side, side, W // side, side)
        windows = x.permute(0, 2, 4, 3, 5, 1).reshape(-1, side**2, C)
        mask = torch.zeros(side, side)
        for count, (rows, columns) in enumerate(itertools.product((slice(0, 2), slice(2, None)), repeat=2)):
            mask[rows, columns] = count
        return windows + mask.flatten()[None, :, None]


@takes(IMAGE)
class FlowWarp(Base):
    def forward(self, x):
        n, _, h, w = x.shape
        ys, xs = torch.meshgrid(torch.linspace(-1, 1, h), torch.linspace(-1, 1, w), indexing="ij")
        grid = torch.stack([xs, ys], -1).repeat(n, 1, 1, 1).to(x.device)
        return F.grid_sample(x, grid + self.conv(x)[:, :2].permute(0, 2, 3, 1).tanh(), align_corners=True)


@takes(IMAGE)
class GaussianBlur(Base):
    def forward(self, x):
        taps = torch.Tensor([math.exp(-((i - 1) ** 2) / 4.5) for i in range(3)])
        taps = (taps / taps.sum()).unsqueeze(1)
        window = taps.mm(taps.t()).expand(x.size(1), 1, 3, 3).contiguous()
        if x.is_cuda:
            window = window.cuda(x.get_device())
        return F.conv2d(x, window.type(x.data.type()), padding=1, groups=x.size(1))


@takes(IMAGE)
class FourierMixer(Base):
    def forward(self, x):
        spectrum = torch.fft.rfft2(x, norm="ortho")
        kept = torch.zeros_like(spectrum)
        kept[..., :2, :2] = torch.complex(spectrum.real, -spectrum.imag)[..., :2, :2] * 1j
        return torch.fft.irfft2(kept, s=x.shape[-2:])


@takes(TOKENS)
class UnrolledRecurrence(Base):
    def forward(self, x, hidden=None):
        hidden = x.new_zeros(x.size(0), 8) if hidden is None else hidden
        outputs = []
        for step in x.unbind(1):
            reset, update = self.layers[0](step + hidden).sigmoid().chunk(2, dim=-1)
            hidden = torch.lerp(hidden, self.layers[-1](step).tanh(), torch.cat([reset, update], -1))
            outputs += [hidden]
        return torch.stack(outputs, 1), hidden


@takes(VECTORS)
class StateBetweenCalls(Base):
    def __init__(self):
        super().__init__()
        self.steps, self.memory = 0, None
        self.register_buffer("average", torch.zeros(8))

    def forward(self, x):
        self.steps += 1
        self.memory = x if self.memory is None else 0.5 * (self.memory + x).detach()
        with torch.no_grad():
            self.average.mul_(0.9).add_(x.mean(0), alpha=0.1)
        return (self.memory - self.average) * min(1.0, self.steps / 10)


@takes(TOKENS)
class CachedRotary(Base):
    def tables(self, length):
        if not hasattr(self, "cached") or self.cached.shape[0] < length:
            angles = torch.einsum("i,j->ij", torch.arange(length).float(), 1.0 / 100 ** (torch.arange(4) / 4))
            self.register_buffer("cached", torch.polar(torch.ones_like(angles), angles), persistent=False)
        return self.cached[:length]

    def forward(self, x):
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * self.tables(x.shape[1])).flatten(-2).to(x)


@takes(VECTORS, training=True)
class Variational(Base):
    def forward(self, x):
        mean, log_variance = self.linear(x).split(4, dim=1)
        deviation = log_variance.mul(0.5).exp_()
        noise = deviation.data.new(deviation.size()).normal_()
        divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
        return {"z": noise * deviation + mean, "loss": divergence + 0.5 * np.log(2 * np.pi)}


@takes(VECTORS)
class GaussianPolicy(Base):
    def forward(self, x):
        policy = torch.distributions.Normal(self.linear(x), self.gain.clamp(-2, 2).exp(), validate_args=False)
        action = policy.rsample()
        return action.tanh(), policy.log_prob(action).sum(-1, keepdim=True), policy.entropy()


@takes(IMAGE, training=True)
class StochasticDepth(Base):
    def forward(self, x):
        keep = 1 - self.args.dropout
        if not self.training or keep == 1.0:
            return x
        mask = x.new_empty((x.shape[0],) + (1,) * (x.ndim - 1)).bernoulli_(keep)
        return x + self.conv(x).div(keep) * mask


@takes(VECTORS, indices(4))
class FocalLoss(Base):
    def forward(self, logits, target):
        if target.dim() != logits.dim() - 1:
            raise ValueError(f"shapes {tuple(target.shape)} and {tuple(logits.shape)} do not match")
        one_hot = torch.zeros(logits.size()).scatter_(1, target.view(-1, 1).long(), 1.0)
        log_p = (F.log_softmax(logits, 1) * one_hot).sum(1)
        loss = -((1 - log_p.exp()) ** 2) * log_p
        return {"mean": loss.mean, "sum": loss.sum}[self.args.mode]()


@takes(VECTORS, VECTORS)
class Contrastive(Base):
    def forward(self, left, right):
        left, right = map(functools.partial(F.normalize, dim=-1), (left, right))
        logits = left @ right.T / self.args.temperature
        logits[torch.eye(len(left)).roll(1, 0).bool()] = torch.finfo(logits.dtype).min
        return nn.CrossEntropyLoss()(logits, torch.arange(len(left), device=logits.device))


@takes(VECTORS)
class VectorQuantizer(Base):
    def forward(self, x):
        nearest = torch.cdist(x, self.linear.weight).argmin(1)
        quantized = F.one_hot(nearest, 8).type(x.dtype) @ self.linear.weight
        return x + (quantized - x).detach(), F.mse_loss(quantized.detach(), x), nearest


@takes(VECTORS, indices(2, 10))
class GraphConvolution(Base):
    def forward(self, x, edges):
        source, target = edges % x.size(0)
        degree = torch.zeros(x.size(0)).index_add_(0, target, torch.ones(target.numel())).pow(-0.5)
        degree[degree == float("inf")] = 0
        messages = self.linear(x)[source] * (degree[source] * degree[target]).unsqueeze(-1)
        return torch.zeros_like(x).scatter_add(0, target[:, None].expand(-1, 8), messages)


@takes(VECTORS)
class SoftMixture(Base):
    def forward(self, x):
        weights, chosen = self.linear(x)[:, :3].softmax(-1).topk(2)
        output = 0
        for index, expert in enumerate(self.layers):
            output = output + expert(x) * (weights * (chosen == index)).sum(-1, keepdim=True)
        return output


@takes(VECTORS)
class SparseMixture(Base):
    def forward(self, x):
        chosen, output = self.linear(x)[:, :3].argmax(-1), torch.zeros_like(x)
        for index, expert in enumerate(self.layers):
            (rows,) = torch.where(chosen == index)
            output.index_add_(0, rows, expert(x[rows]))
        return output


@takes(TOKENS)
class Sinkhorn(Base):
    @staticmethod
    def normalise(scores, dim):
        return scores - torch.logsumexp(scores, dim, keepdim=True)

    @torch.no_grad()
    def forward(self, x):
        scores, remaining = torch.bmm(x, x.mT), 4
        while remaining > 0:
            scores = self.normalise(scores, 1 + remaining % 2)
            remaining -= 1
        return scores.exp()


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        context.scale = scale
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return -context.scale * gradient, None


@takes(VECTORS, training=True)
class CustomFunction(Base):
    def forward(self, x):
        return self.linear(ReverseGradient.apply(x * self.gain, 0.5))


@takes(VECTORS, training=True)
class Checkpointed(Base):
    def forward(self, x):
        for block in self.layers:
            x = checkpoint(block, x, use_reentrant=False)
        return x


@takes(VECTORS, training=True)
class GradientPenalty(Base):
    def forward(self, x):
        x = x.clone().requires_grad_(True)
        (gradient,) = torch.autograd.grad(self.linear(x).tanh().sum(), x, create_graph=True)
        return ((gradient.norm(2, dim=1) - 1) ** 2).mean()


@takes(VECTORS)
class WeightPenalty(Base):
    def forward(self, x):
        x = x.to(next(self.parameters()).device)
        weights = [parameter for name, parameter in self.named_parameters() if not name.endswith("bias")]
        return self.linear(x), sum(weight.abs().sum() for weight in weights)


@takes(VECTORS)
class MaskedWeights(Base):
    def forward(self, x):
        self.linear.weight.data *= torch.tril(torch.ones(8, 8))
        self.gain.data.clamp_(min=0)
        return F.linear(x, self.linear.weight * self.gain, self.linear.bias)


class Pooling(enum.Enum):
    MEAN = "mean"
    MAX = "max"


@dataclasses.dataclass
class Encoded:
    pooled: torch.Tensor
    layers: list = dataclasses.field(default_factory=list)


Statistics = collections.namedtuple("Statistics", "mean deviation")


@takes(TOKENS)
class StructuredOutput(Base):
    def forward(self, x, pooling="max", **options):
        result = Encoded(x.mean(1) if Pooling(pooling) is Pooling.MEAN else x.max(1)[0])
        scores = collections.defaultdict(list)
        for block in itertools.islice(self.layers, options.get("depth", 2)):
            deviation, mean = torch.std_mean(x := block(x), -1)
            result.layers.append(Statistics(mean, deviation)._replace(mean=mean + 1))
            scores[type(block).__name__].append(mean)
        return dataclasses.replace(result, pooled=result.pooled * 2), dict(scores)


@takes(VECTORS)
class Hooked(Base):
    def __init__(self):
        super().__init__()
        self.linear.register_forward_pre_hook(lambda module, arguments: (arguments[0] * 2,))
        self.linear.register_forward_hook(lambda module, arguments, output: setattr(module, "seen", output))

    def forward(self, x):
        return self.linear(x) + self.linear.seen


@takes(VECTORS)
class LayersMadeInForward(Base):
    def forward(self, x):
        return nn.Softmax(dim=1)(nn.Sequential(self.linear, nn.ReLU(), nn.Dropout(0.0))(x))


@takes(VECTORS)
class NeuralOde(Base):
    def forward(self, x):
        def slope(t, y):
            return self.linear(y).tanh() * math.cos(t)

        times = np.linspace(0, 1, 4)
        for start, end in zip(times[:-1], times[1:]):
            step = end - start
            x = x + step * slope(start + step / 2, x + step / 2 * slope(start, x))
        return x


@takes(VECTORS, indices(4))
class DiffusionSchedule(Base):
    def __init__(self):
        super().__init__()
        self.alphas = np.cumprod(1 - np.linspace(1e-4, 0.02, 8))

    def forward(self, x, t):
        alpha = torch.tensor(self.alphas, dtype=torch.float32).gather(0, t).reshape(-1, *[1] * (len(x.shape) - 1))
        return alpha.sqrt() * x + (1 - alpha).sqrt() * torch.randn_like(x)


@takes(VECTORS)
class NestedBatch(Base):
    def apply_to(self, value):
        if torch.is_tensor(value):
            return self.linear(value)
        if isinstance(value, dict):
            return {key: self.apply_to(item) for key, item in sorted(value.items())}
        return type(value)(self.apply_to(item) for item in value)

    def forward(self, x):
        logger.debug("batch of %d", len(x))
        try:
            scale = self.scale
        except AttributeError:
            scale = 1
        return self.apply_to({"b": [x, (x * scale,)], "a": x[:1]})


@takes(TOKENS)
class MixedPrecision(Base):
    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            low = self.linear(x)
        with torch.autocast(device_type=x.device.type, enabled=False):
            return low.float() * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + torch.finfo(x.dtype).eps)


@takes(VECTORS, training=True)
class Mixup(Base):
    def forward(self, x):
        share = np.random.beta(0.4, 0.4) * random.uniform(0.9, 1)
        return self.linear(share * x + (1 - share) * x[torch.randperm(x.size(0))])


@takes(VECTORS)
class EarlyExit(Base):
    """It reads array data, so it cannot be one graph."""

    def forward(self, x):
        for block in self.layers:
            x = block(x)
            if x.softmax(-1).max().item() > 0.3:
                break
        return x
