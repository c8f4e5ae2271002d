"""Measure what recording costs, and how quickly a long recording opens and steps backwards.

Two forks of one warmed-up process take turns, one of which records. A figure is the median over the rounds of the ratio
of their CPU times. Dynamo's calls take seconds, in which the machine's speed drifts, so there the forks run together
and share one core; and a round may have one full garbage collection more or less, so the figure is the ratio of the
totals. `bench_recording.py NAME...` runs some of the sections: ours, dynamo, long.
"""

import gc
import multiprocessing
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmark import torch_workloads

import sotdb
from support.child import in_child

OUR_ROUNDS, DYNAMO_ROUNDS = 21, 8
BACK_STEPS = 200

LONG_PROGRAM = """
import numpy, sotdb

def mix(total, index):
    return (total + index * 2) % 1009

@sotdb.capture
def loop(x):
    total = 0
    for index in range(590_000):
        total = mix(total, index)
    return x + total

loop(numpy.ones(2))
"""


def bytes_per_instruction(folder):
    command = [sys.executable, "-m", "sotdb", "replay", "--batch", "-ex", "info recording", "-ex", "quit", folder]
    found = re.search(r"(\d+) instructions", subprocess.run(command, capture_output=True, text=True).stdout)
    written = sum(len(path.read_bytes().rstrip(b"\0")) for path in Path(folder).glob("*/*.slice"))
    return int(found[1]), written / int(found[1])


def serve(connection, first_call, folder):
    if folder is not None:
        sotdb._core.record_to(folder)
    gc.freeze()
    while connection.recv():
        connection.send(first_call())
    sys.exit()


def compare(first_call, rounds, together=False):
    """The ratio once the sources have been written; the same for the first round, which writes them; and the size."""
    forking = multiprocessing.get_context("fork")
    first_call()
    with tempfile.TemporaryDirectory() as folder:
        ends = [forking.Pipe() for _ in range(2)]
        forks = [forking.Process(target=serve, args=(end[1], first_call, to)) for end, to in zip(ends, (None, folder))]
        times, size = [], None
        for fork in forks:
            fork.start()
        for _ in range(rounds):
            if together:
                for near, _ in ends:
                    near.send(True)
                times.append([near.recv() for near, _ in ends])
            else:
                times.append([(near.send(True), near.recv())[1] for near, _ in ends])
            size = size or bytes_per_instruction(folder)
        for (near, _), fork in zip(ends, forks):
            near.send(False)
            fork.join()
    counted = [tuple(map(sum, zip(*times[1:])))] if together else times[1:]
    ratio = statistics.median(recorded / plain for plain, recorded in counted)
    return ratio, statistics.median(plain for plain, _ in times), times[0][1] - times[0][0], *size


def timed(capture, function, argument):
    def first_call():
        captured = capture(function)
        start = time.process_time()
        captured(argument)
        return time.process_time() - start

    return first_call


def show(name, aim, ratio, plain, once, count, size):
    print(
        f"{name}: {ratio:.2f} times the first call of {plain * 1000:.1f} ms (the aim is about {aim}); "
        f"{once * 1000:+.0f} ms in a process's first; {size:.1f} bytes for each of {count} instructions",
        flush=True,
    )


def ours():
    def capture(function):
        sotdb.reset()
        return sotdb.capture(function)

    for name, make in torch_workloads().items():
        if name != "one_op":
            show(f"sotdb, {name}", 2.2, *compare(timed(capture, *make()), OUR_ROUNDS))


def dynamo():
    import torch

    def capture(function):
        torch.compiler.reset()
        return torch.compile(function, backend="eager")

    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in ("gpt2", "bert", "llama", "resnet50"):
        first_call = timed(capture, *torch_workloads()[name]())
        show(f"Dynamo, {name}", 1.4, *compare(first_call, DYNAMO_ROUNDS + 1, together=True))


def run(*arguments):
    """The CPU time and the peak memory of the sotdb command."""
    child = subprocess.Popen([sys.executable, "-m", "sotdb", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    assert status == 0, arguments[:8]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def long():
    with tempfile.TemporaryDirectory() as folder:
        program, recording = Path(folder, "long.py"), f"{folder}/recording"
        program.write_text(LONG_PROGRAM)

        def replay(*commands, tries=5):
            words = [word for command in (*commands, "quit") for word in ("-ex", command)]
            return min(run("replay", "--batch", *words, recording) for _ in range(tries))

        def make_and_open():
            shutil.rmtree(recording, ignore_errors=True)
            made, _ = run("run", "--batch", "--record", recording, program)
            opened, memory = replay("goto end", "bt", tries=1)
            return made, opened, opened / made, memory, run("--version")[0]

        rounds = [make_and_open() for _ in range(OUR_ROUNDS)]
        made, opened, ratio, memory, started = map(statistics.median, zip(*rounds))
        count, size = bytes_per_instruction(recording)
        print(
            f"{count} instructions, {size:.1f} bytes each: made in {made:.2f} s; opened at the end in {opened:.3f} s "
            f"({ratio:.3f} of that; the limit is 0.1), of which {started:.3f} s starts Python; {memory:.0f} MB"
        )
        opened, _ = replay("goto end", "bt")
        for command in ("reverse-stepi", "reverse-step", "reverse-next"):
            each = (replay("goto end", *[command, "locals"] * 20 * BACK_STEPS)[0] - opened) / (20 * BACK_STEPS)
            print(f"  {command}, then locals: {each * 1000:.2f} ms")
        jumps = [
            line
            for step in range(BACK_STEPS)
            for line in (f"goto {count - step * (count // BACK_STEPS)}", "reverse-step")
        ]
        print(f"  goto somewhere new, then reverse-step: {(replay(*jumps)[0] - opened) / BACK_STEPS * 1000:.2f} ms")
        whole, memory = replay("goto end", "break opcode NOP", "reverse-continue")
        print(f"  reverse-continue through all of it: {whole - opened:.2f} s, {memory:.0f} MB")


if __name__ == "__main__":
    for section in (ours, dynamo, long):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            in_child(section, seconds=3600)
