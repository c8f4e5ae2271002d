"""`sotdb.explain` of a plain function that calls something compiled."""

import pytest

from support import warm
from support.debugging import write

PROGRAM = """
    import re

    import torch

    import sotdb


    def clip(x):
        return x + 1 if x.sum() > 0 else x


    class Trainer:
        def __init__(self):
            self.clips = [torch.compile(clip, backend="eager")]

        def step(self, x):
            return self.run(x * 2)

        def run(self, x):
            return self.clips[0](x)

        def plain(self, x):
            return clip(torch.sin(x)) if x is not None else re.compile("")


    trainer = Trainer()
    for function in (trainer.step, trainer.step, lambda x: torch.compile(clip, backend="eager")(x), trainer.plain):
        print(*((cause.translator, cause.function) for cause in sotdb.explain(function, torch.ones(2)).causes))
"""


def test_the_framework_explains_what_it_has_compiled_and_only_that(tmp_path):
    pytest.importorskip("torch")
    run = warm.python(write(tmp_path, "train.py", PROGRAM), cwd=tmp_path)
    assert run.stdout.splitlines() == ["('dynamo', 'clip')"] * 3 + ["('sotdb', 'clip')"], run.stderr
