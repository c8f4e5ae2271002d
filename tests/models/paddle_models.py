"""Paddle models. Run as `python -m models.paddle_models`, it checks each and prints the results as JSON.

Paddle and torch do not share a process well, so nothing here imports torch.
"""

import json

import paddle

import sotdb
from support.compare import difference

MODELS = {
    "resnet18": (paddle.vision.models.resnet18, (2, 3, 32, 32)),
    "transformer_encoder": (
        lambda: paddle.nn.TransformerEncoder(paddle.nn.TransformerEncoderLayer(32, 4, 64), 6),
        (2, 8, 32),
    ),
}


def calls(name, training, capture):
    """The outputs of three calls with new data, then the gradients and the state that they leave."""
    build, shape = MODELS[name]
    paddle.seed(0)
    model = build()
    model.train() if training else model.eval()
    run, outputs = capture(model), []
    for _ in range(3):
        with paddle.set_grad_enabled(training):
            outputs.append(run(paddle.randn(shape)))
        if training:
            outputs[-1].square().mean().backward()
    return outputs, [parameter.grad for parameter in model.parameters()], list(model.state_dict().values())


def check(name, training):
    want = calls(name, training, lambda model: model)
    sotdb.reset()
    return {"difference": difference(want, calls(name, training, sotdb.capture)), **sotdb.stats()}


if __name__ == "__main__":
    modes = {"eval": False, "train": True}
    print(json.dumps({f"{name}-{mode}": check(name, modes[mode]) for name in MODELS for mode in modes}))
