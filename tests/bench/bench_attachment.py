"""Measure what the debugger adds to the compile time of TorchDynamo and of Paddle SOT when no breakpoint is hit.

Each framework is imported and warmed up in a process of its own. In each round, two forks of that process compile one
model at the same time on the same core, so that other load slows both alike. One has a breakpoint in the model's own
file, so every instruction is considered. A figure is the median over the rounds of the ratio of their CPU times.
"""

import gc
import importlib.util
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["GLOG_minloglevel"] = "2"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import sotdb
from support.child import in_child

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 5
LIMIT = 1.05


def mixtral():
    """The eager backend is the worst case: it leaves tracing as nearly all of the time."""
    import torch
    from transformers import MixtralConfig, MixtralForCausalLM

    sizes = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    model = MixtralForCausalLM(MixtralConfig(**sizes, num_attention_heads=2, num_key_value_heads=2)).eval()
    tokens = torch.ones(1, 5, dtype=torch.long)

    def compile_once():
        torch._dynamo.reset()
        with torch.no_grad():
            torch.compile(model, backend="eager")(tokens)

    return type(model), compile_once


def resnet():
    import paddle
    from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

    model = paddle.vision.models.resnet18(num_classes=4)
    model.eval()
    image = paddle.ones([1, 3, 32, 32])

    def compile_once():
        OpcodeExecutorCache().clear()
        paddle.jit.sot.symbolic_translate(lambda batch: model(batch))(image)

    return type(model), compile_once


def measure(model_class, compile_once, attached, together, results):
    if attached:
        constructor = model_class.__init__.__code__
        sotdb.add_breakpoint(constructor.co_filename, list(constructor.co_lines())[-1][2])
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    gc.collect()
    together.wait(600)
    start = time.process_time()
    compile_once()
    results[attached] = time.process_time() - start


def compare(build):
    warnings.simplefilter("ignore")
    workload = build()
    workload[1]()
    forking = multiprocessing.get_context("fork")
    pairs = []
    for _ in range(ROUNDS):
        shared = forking.Barrier(2), forking.Array("d", 2)
        forks = [forking.Process(target=measure, args=(*workload, attached, *shared)) for attached in (False, True)]
        for fork in forks:
            fork.start()
        for fork in forks:
            fork.join()
        if any(fork.exitcode for fork in forks):
            raise RuntimeError("a compile failed")
        plain, attached = shared[1]
        pairs.append((plain, attached / plain))
    return pairs


def main():
    failed = False
    for name, framework, build in (
        ("Dynamo, Mixtral", "transformers", mixtral),
        ("Paddle SOT, ResNet-18", "paddle", resnet),
    ):
        if importlib.util.find_spec(framework) is None:
            print(f"{name}: skipped, since {framework} is not installed")
            continue
        plain, ratios = zip(*in_child(compare, build, seconds=3600))
        ratio = statistics.median(ratios)
        failed |= ratio >= LIMIT
        print(
            f"{name}: {statistics.median(plain):.2f} s plain; attached {ratio:.3f} times that "
            f"({min(ratios):.3f} to {max(ratios):.3f} over {ROUNDS} rounds; the limit is {LIMIT})",
            flush=True,
        )
    return failed


if __name__ == "__main__":
    sys.exit(main())
