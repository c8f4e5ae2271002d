"""Holds made-up secrets in every way that a training script does. Most are built at run time."""

import os
import sys

import numpy as np

import sotdb

HUB_TOKEN = "FAKE-literal-5e8d1c77a0"


def fake(kind):
    return "-".join(["fake".upper(), kind, format(sum(kind.encode()) * 7919**4, "x")])


class Slotted:
    __slots__ = ("client_secret",)


class Trainer:
    def __init__(self):
        self.alias = self.api_token = fake("attribute")
        self.config = {"lr": 0.1, "secret_access_key": fake("config"), "db": f"postgres://me:{fake('url')}@db/runs"}
        self.command = ["upload", "--password", fake("command")]
        self.variables = dict(os.environ)
        self.slotted = Slotted()
        self.slotted.client_secret = fake("slot")
        self.eos_token, self.tokens, self.tokenizer = "</s>", ["alpha", "beta"], "gpt2-medium"

    @sotdb.capture
    def step(self, x, key="layers.11.query.weight", token="gamma"):
        t = self.api_token
        header, start, loud = "Token " + t + "x", t[:20], t.upper()
        if os.getenv("DEBUG") or not os.environ["WANDB_API_KEY"] or os.environ["MODE"] != "was-read":
            x = x + 1
        if HUB_TOKEN and self.slotted.client_secret and self.eos_token:
            x = x * self.config["lr"]
        try:
            raise PermissionError(f"{header} was refused")
        except PermissionError:
            self.last = (start, loud)
        labels = np.array([t, key, token])
        return (x, labels) if x.sum() > 0 else -x


trainer = Trainer()
trainer.step(np.ones(2))
trainer.api_token = fake("rotated")
trainer.step(np.ones(2))
print("done", len(sys.argv))
