"""Hands one of Paddle's own models or functions to Paddle SOT: `paddle_models.py LeNet/train`.

With no name, it lists the names.
"""

import sys

import paddle
from paddle import nn


def vision(kind, size=32, channels=3, **options):
    return getattr(paddle.vision.models, kind)(num_classes=4, **options), paddle.randn([2, channels, size, size])


def recurrent(kind):
    layer = getattr(nn, kind)(4, 4)
    return lambda x, lengths: layer(x, sequence_length=lengths)[0], paddle.randn([2, 5, 4]), paddle.to_tensor([5, 3])


def distribution(kind, count):
    def sample(x):
        made = getattr(paddle.distribution, kind)(*[x.exp()] * count)
        return made.entropy().sum() + made.sample([2]).sum().astype("float32")

    return sample, paddle.randn([4])


def beam_search():
    decoder = nn.BeamSearchDecoder(nn.GRUCell(4, 4), 0, 1, 2, nn.Embedding(8, 4), nn.Linear(4, 8))
    return lambda state: nn.dynamic_decode(decoder, state * 2, max_step_num=2)[0], paddle.randn([2, 4])


def adaptive_softmax():
    return nn.AdaptiveLogSoftmaxWithLoss(8, 6, [2, 4], div_value=2.0), paddle.randn([6, 8]), paddle.arange(6)


def suppression():
    corners = paddle.rand([6, 2])
    boxes, kinds = paddle.concat([corners, corners + 1], 1), paddle.arange(6) % 2
    return lambda scores: paddle.vision.ops.nms(boxes, 0.5, scores.exp(), kinds, [0, 1]), paddle.rand([6])


def of_a_vector(function):
    return lambda x: function(x * 2 + 1), paddle.rand([8])


PROGRAMS = {
    "LeNet/train": lambda: vision("LeNet", 28, 1),
    "resnet18/train": lambda: vision("resnet18"),
    "squeezenet1_1/train": lambda: vision("squeezenet1_1"),
    "Transformer/train": lambda: (nn.Transformer(8, 2, 1, 1, 8), paddle.randn([2, 5, 8]), paddle.randn([2, 4, 8])),
    "LSTM/train": lambda: recurrent("LSTM"),
    "GRU/train": lambda: recurrent("GRU"),
    "Normal/sample": lambda: distribution("Normal", 2),
    "Categorical/sample": lambda: distribution("Categorical", 1),
    "Beta/sample": lambda: distribution("Beta", 2),
    "BeamSearchDecoder/eval": beam_search,
    "AdaptiveLogSoftmaxWithLoss/train": adaptive_softmax,
    "nms/call": suppression,
    "quantile/call": lambda: of_a_vector(lambda x: paddle.quantile(x, 0.5)),
    "unique/call": lambda: of_a_vector(lambda x: paddle.unique(x).sum()),
    "histogram/call": lambda: of_a_vector(lambda x: paddle.histogram(x, 4, 0, int(x.max()) + 1)),
    "accuracy/call": lambda: of_a_vector(lambda x: paddle.metric.Accuracy().update((x > 2).reshape([8, 1]))),
}

if sys.argv[1:]:
    paddle.seed(0)
    function, *arguments = PROGRAMS[sys.argv[1]]()
    paddle.jit.to_static(function, full_graph=False)(*arguments)
else:
    print(*PROGRAMS)
