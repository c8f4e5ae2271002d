"""What `sotdb check` adds to a call, in plain calls.

The script runs itself under `sotdb check`, where it times checked calls, unchecked ones and plain ones in turns. A
figure is the median of (checked - unchecked) / plain, in CPU time. In training, a call includes both passes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

ROUNDS = 15
SIZES = {"tiny": (64, 8), "small": (256, 128)}  # The width, and the length of the input.


def build(name, size):
    import torch
    import transformers as hf

    width, length = SIZES[size]
    text = {"num_hidden_layers": 4, "hidden_size": width, "num_attention_heads": 4, "vocab_size": 256}
    config = {"bert": hf.BertConfig, "llama": hf.LlamaConfig}[name](**text, intermediate_size=4 * width)
    torch.manual_seed(0)
    return hf.AutoModel.from_config(config), torch.randint(0, 100, (2, length))


def measure(name, size, trains):
    import torch

    from sotdb._check.checker import Checker

    model, argument = build(name, size)
    compiled = torch.compile(model.train(trains), backend="aot_eager")

    def seconds(function):
        start = time.process_time()
        with torch.set_grad_enabled(trains):
            output = function(argument)[0]
            if trains:
                output.sum().backward()
        return time.process_time() - start

    def unchecked(given):
        with mock.patch.object(Checker, "is_busy", lambda self: True):
            return compiled(given)

    seconds(compiled)
    rounds = [[seconds(side) for side in (compiled, unchecked, model)] for _ in range(ROUNDS)]
    ratio = statistics.median((checked - alone) / plain for checked, alone, plain in rounds)
    plain = statistics.median(times[2] for times in rounds)
    print(f"{name} {size}, {'training' if trains else 'evaluation'}: {ratio:.1f} plain calls of {plain * 1000:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["bert", "llama"])
    parser.add_argument("--inside", action="store_true", help="this process is under sotdb check")
    arguments = parser.parse_args()
    if not arguments.inside:
        command = [sys.executable, "-m", "sotdb", "check", "--sample", "1", __file__, "--inside", *arguments.models]
        sys.exit(subprocess.run(command).returncode)
    for name in arguments.models:
        for size in SIZES:
            for trains in (False, True):
                measure(name, size, trains)


if __name__ == "__main__":
    main()
