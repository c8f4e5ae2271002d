"""Measure capture as ratios to plain Python, beside TorchDynamo and Paddle SOT.

Models are real architectures at a tiny width, so that the time is Python's and the translator's and not the kernels'.
Contenders take turns within a round, and a figure is the median of the rounds' ratios. Each section runs in its own
process.
"""

import argparse
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy

import sotdb
from support.child import in_child
from support.heap import heap_bytes

OUR_ROUNDS, PEER_ROUNDS = 15, 3
SECONDS_OF_HITS = 3.0


def seconds(function, argument, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function(argument)
    return (time.perf_counter() - start) / calls


def afresh(function):
    sotdb.reset()
    return sotdb.capture(function)


def calls_to_time(function, argument):
    """Enough calls to last two milliseconds."""
    return max(1, int(0.002 / min(seconds(function, argument) for _ in range(5))))


def steady_ratios(function, argument, contenders):
    calls, ratios = calls_to_time(function, argument), {name: [] for name in contenders}
    deadline = time.perf_counter() + SECONDS_OF_HITS
    while time.perf_counter() < deadline:
        plain = seconds(function, argument, calls)
        for name, contender in contenders.items():
            ratios[name].append(seconds(contender, argument, calls) / plain)
    return {name: statistics.median(values) for name, values in ratios.items()}


def first_and_hit(function, argument, peers):
    """`peers` maps a name to a function that captures with an empty cache."""
    calls, row, captured = calls_to_time(function, argument), {}, {}
    for name, capture in {"sotdb": afresh, **peers}.items():
        ratios = []
        for _ in range(PEER_ROUNDS if name in peers else OUR_ROUNDS):
            captured[f"{name} hit"] = capture(function)
            plain = statistics.median(seconds(function, argument, calls) for _ in range(5))
            ratios.append(seconds(captured[f"{name} hit"], argument) / plain)
        row[f"{name} first"] = statistics.median(ratios)
    return row | steady_ratios(function, argument, captured)


def python_loop(x):
    total = 0
    for index in range(5000):
        total += index * 2 % 7
    return x + total


def torch_workloads(layers=12):
    """A name -> a function that makes (the callable, its argument)."""
    import torch
    import transformers as hf

    torch.set_grad_enabled(False)
    hf.logging.set_verbosity_error()
    text = {"num_hidden_layers": layers, "hidden_size": 64, "num_attention_heads": 4, "vocab_size": 256}
    tokens = torch.randint(0, 100, (1, 8))
    return {
        "gpt2": lambda: (hf.GPT2LMHeadModel(hf.GPT2Config(**text)).eval(), tokens),
        "bert": lambda: (hf.BertModel(hf.BertConfig(**text, intermediate_size=128)).eval(), tokens),
        "llama": lambda: (hf.LlamaForCausalLM(hf.LlamaConfig(**text, intermediate_size=128)).eval(), tokens),
        "resnet50": lambda: (
            hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32, 64, 128])).eval(),
            torch.randn(1, 3, 32, 32),
        ),
        "python_loop": lambda: (python_loop, torch.ones(2)),
        "one_op": lambda: (lambda x: x + 1, torch.ones(2)),
    }


def torch_section(with_peers):
    """First call and cache hit, to a plain call"""
    import torch

    def dynamo(function):
        torch.compiler.reset()
        return torch.compile(function, backend="eager")

    for name, make in torch_workloads().items():
        yield name, first_and_hit(*make(), {"dynamo": dynamo} if with_peers else {})


def paddle_section(with_peers):
    """First call and cache hit, to a plain call"""
    import paddle
    from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

    from models.paddle_models import MODELS

    def paddle_sot(model):
        OpcodeExecutorCache().clear()
        # Given the layer itself, to_static would replace its forward for the other contenders too.
        return paddle.jit.to_static(lambda x: model(x), full_graph=False, backend=None)

    paddle.set_grad_enabled(False)
    for name, (build, shape) in MODELS.items():
        model = build()
        model.eval()
        yield name, first_and_hit(model, paddle.randn(shape), {"paddle-sot": paddle_sot} if with_peers else {})


def cache_bytes(model, tokens):
    captured = afresh(model)
    gc.collect()
    before = heap_bytes()
    captured(tokens)
    gc.collect()
    return heap_bytes() - before


def layers_section(with_peers):
    """120 layers, to 12 layers"""
    for name in ("gpt2", "llama"):
        small, large = (torch_workloads(layers)[name]() for layers in (12, 120))
        rounds = []
        for _ in range(7):
            figures = []
            for model, tokens in (small, large):
                captured = afresh(model)
                figures.append([seconds(captured, tokens), seconds(captured, tokens), cache_bytes(model, tokens)])
            rounds.append([large_figure / small_figure for small_figure, large_figure in zip(*figures)])
        yield name, dict(zip(("first call", "hit", "cache memory"), map(statistics.median, zip(*rounds))))


def chain(xp, x):
    for _ in range(8):
        x = xp.tanh(x * 0.5 + 1) - x
    return x


def chain_with_breaks(xp, x):
    for _ in range(4):
        hidden = xp.tanh(x) * 2
        x = hidden - 1 if hidden.sum() > 0 else hidden + 1
    return x


def chain_in_place(xp, x):
    for _ in range(8):
        x = xp.tanh(x) + 1
        x *= 0.5
    return x


def peak_kilobytes(capture, function, xp):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    captured = capture(function)
    x = xp.ones(1 << 24, dtype=xp.float32)
    for _ in range(3):
        captured(xp, x)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def memory_section(with_peers):
    """Peak memory that three calls on arrays of 64 MB add, to plain Python's"""
    import torch

    for xp in (numpy, torch):
        row = {}
        for function in (chain, chain_with_breaks, chain_in_place):
            plain = in_child(peak_kilobytes, lambda function: function, function, xp)
            row[function.__name__] = in_child(peak_kilobytes, sotdb.capture, function, xp) / plain
        yield xp.__name__, row


def small_steps(count, x):
    for _ in range(count):
        x = x * 0.5 + 1
    return x


def until_capped(captured, arguments):
    for argument in arguments:
        captured(argument)
        if sotdb.stats()["fallbacks"]:
            return
    raise RuntimeError("the workload never reached a cap")


def cap_section(with_peers):
    """A call after the cap is reached, to a plain call"""
    x = numpy.ones(4)
    long = partial(small_steps, 300_000)
    captured = afresh(long)
    until_capped(captured, [x])
    yield "trace length", steady_ratios(long, x, {"sotdb": captured})

    def varied(kind):
        return small_steps(kind().steps, x)

    kinds = [type("Kind", (), {"steps": 20}) for _ in range(1000)]
    captured = afresh(varied)
    until_capped(captured, kinds[1:])
    yield "variants", steady_ratios(varied, kinds[0], {"sotdb": captured})


SECTIONS = {
    "torch": torch_section,
    "paddle": paddle_section,
    "layers": layers_section,
    "memory": memory_section,
    "cap": cap_section,
}


def run_section(name, arguments):
    if not arguments.json:
        print(f"{name}: {SECTIONS[name].__doc__}", flush=True)
    for workload, row in SECTIONS[name](not arguments.no_peers):
        if arguments.json:
            print(json.dumps({"section": name, "workload": workload, **row}), flush=True)
        else:
            print(f"  {workload:20}", *(f"{column} {ratio:8.2f}x  " for column, ratio in row.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; the default is all")
    parser.add_argument("--no-peers", action="store_true", help="leave out Dynamo and Paddle SOT, which take minutes")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each row")
    parser.add_argument("--in-this-process", action="store_true", help="for a profiler; give it one section")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")

    failed = False
    options = [word for word in sys.argv[1:] if word.startswith("-")]
    for name in arguments.sections or SECTIONS:
        if arguments.in_this_process:
            run_section(name, arguments)
        else:
            # With Python's own allocator off, C's heap holds all of a cache.
            environment = os.environ | ({"PYTHONMALLOC": "malloc"} if name == "layers" else {})
            command = [sys.executable, __file__, "--in-this-process", *options, name]
            failed |= subprocess.run(command, env=environment).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
