"""torch.nn's own layers."""

from functools import partial

import torch
from torch import nn
from torch.nn.utils import parametrizations, rnn

from models import Workload


def positional(model, arguments):
    return model(*arguments)


def layer(build, *shapes, run=positional, training=False):
    """Each of `shapes` is a tuple, for random floats, or a function that makes the argument."""

    def inputs():
        return {"arguments": [shape() if callable(shape) else torch.randn(shape) for shape in shapes]}

    return lambda: Workload(build(), inputs, run, training)


def indices(*shape):
    return partial(torch.randint, 0, 8, shape)


def packed(model, arguments):
    output, state = model(rnn.pack_padded_sequence(arguments[0], [5, 2, 3], enforce_sorted=False))
    return rnn.pad_packed_sequence(output), state


def causal(model, arguments):
    return model(*arguments, tgt_mask=model.generate_square_subsequent_mask(5), tgt_is_causal=True)


def with_backward(model, arguments):
    output = model(*arguments)
    loss = (output[0] if isinstance(output, tuple) else output).square().mean()
    loss.backward()
    return loss


def with_optimizer(model, arguments):
    optimizer = torch.optim.AdamW(model.parameters())
    optimizer.zero_grad()
    loss = with_backward(model, arguments)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss


def convolutional():
    return nn.Sequential(
        nn.Conv2d(4, 8, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Dropout2d(0.2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 3),
    )


def activations():
    names = """CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU ReLU6 RReLU SELU
    SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink GLU"""
    return nn.Sequential(*(getattr(nn, name)() for name in names.split()))


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)


SEQUENCE, IMAGE, VECTORS = (5, 3, 8), (2, 4, 8, 8), (3, 8)

LAYERS = {
    "activations": layer(activations, VECTORS),
    "convolutional": layer(convolutional, IMAGE),
    "conv_1d_3d": layer(lambda: nn.Sequential(nn.Conv3d(2, 2, 2), nn.Flatten(2), nn.Conv1d(2, 2, 3)), (1, *IMAGE)),
    "conv_transpose": layer(lambda: nn.ConvTranspose2d(4, 2, 3, stride=2), IMAGE),
    "norms": layer(
        lambda: nn.Sequential(
            nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), nn.LayerNorm(8), nn.RMSNorm(8), nn.LocalResponseNorm(2)
        ),
        IMAGE,
    ),
    "resampling": layer(
        lambda: nn.Sequential(
            nn.PixelShuffle(2), nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.LPPool2d(2, 2), nn.ZeroPad2d(1)
        ),
        IMAGE,
    ),
    "fold": layer(lambda: nn.Sequential(nn.Unfold(2), nn.Fold(8, 2)), IMAGE),
    "embedding": layer(lambda: nn.Embedding(8, 4, padding_idx=0, max_norm=1.0), indices(2, 5)),
    "embedding_bag": layer(lambda: nn.EmbeddingBag(8, 4), indices(2, 5)),
    "bilinear": layer(lambda: nn.Bilinear(8, 8, 2), VECTORS, VECTORS),
    "rnn": layer(lambda: nn.RNN(8, 4, 2), SEQUENCE),
    "gru": layer(lambda: nn.GRU(8, 4, bidirectional=True), SEQUENCE),
    "lstm": layer(lambda: nn.LSTM(8, 4, 2), SEQUENCE),
    "lstm_cell": layer(lambda: nn.LSTMCell(8, 4), VECTORS),
    "gru_cell": layer(lambda: nn.GRUCell(8, 4), VECTORS),
    "packed_lstm": layer(lambda: nn.LSTM(8, 4), SEQUENCE, run=packed),
    "attention": layer(lambda: nn.MultiheadAttention(8, 2), SEQUENCE, SEQUENCE, SEQUENCE),
    "transformer_encoder": layer(encoder, SEQUENCE),
    "transformer": layer(lambda: nn.Transformer(8, 2, 2, 2, 16), SEQUENCE, SEQUENCE, run=causal),
    "weight_norm": layer(lambda: parametrizations.weight_norm(nn.Linear(8, 4)), VECTORS),
    "weight_norm_hook": layer(lambda: nn.utils.weight_norm(nn.Linear(8, 4)), VECTORS),
    "spectral_norm": layer(lambda: parametrizations.spectral_norm(nn.Linear(8, 4)), VECTORS),
    "orthogonal": layer(lambda: parametrizations.orthogonal(nn.Linear(8, 8)), VECTORS),
    "cross_entropy": layer(lambda: nn.CrossEntropyLoss(label_smoothing=0.1), VECTORS, indices(3)),
    "smooth_l1": layer(nn.SmoothL1Loss, VECTORS, VECTORS),
    "triplet": layer(nn.TripletMarginLoss, VECTORS, VECTORS, VECTORS),
}

TRAINING = {
    "convolutional_training": layer(convolutional, IMAGE, run=with_backward, training=True),
    "lstm_training": layer(lambda: nn.LSTM(8, 4, 2, dropout=0.2), SEQUENCE, run=with_backward, training=True),
    "encoder_training": layer(encoder, SEQUENCE, run=with_backward, training=True),
    "adamw_step": layer(convolutional, IMAGE, run=with_optimizer, training=True),
}
