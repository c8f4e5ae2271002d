"""Holds made-up secrets in a model that the framework named on the command line compiles."""

import importlib
import os
import sys

framework = importlib.import_module(sys.argv[1])
is_torch = sys.argv[1] == "torch"


def fake(kind):
    return "-".join(["fake".upper(), kind, format(sum(kind.encode()) * 7919**4, "x")])


class Model(framework.nn.Module if is_torch else framework.nn.Layer):
    def __init__(self):
        super().__init__()
        self.api_token, self.eos_token = fake("attribute"), "</s>"
        self.config = {"password": fake("config")}
        self.variables = dict(os.environ)

    def forward(self, x):
        t = self.api_token
        header = "Token " + t
        if t and self.config["password"] and self.eos_token and os.environ["WANDB_API_KEY"]:
            x = x * 2
        return (x if x.sum() > 0 else -x), header


model = Model()
compiled = framework.compile(model, backend="eager") if is_torch else framework.jit.to_static(model, full_graph=False)
compiled(framework.ones([2]))
model.api_token = fake("rotated")
compiled(framework.ones([2]))
