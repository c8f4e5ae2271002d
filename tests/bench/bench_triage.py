"""Measure `sotdb triage import` of a large log against `grep -c` for a break's opening words.

A log is made of real records, over and over, with new times, 8 ranks and 100 files, so that neither lines nor causes
repeat for long. Each side runs three times in turn, with the log in the page cache; the least CPU time of each counts.
Usage: bench_triage.py [MEGABYTES]
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LOGS = Path(__file__).resolve().parents[1] / "integration" / "triage" / "logs"
ROUNDS, RANKS, FILES = 3, 8, 100
RATIO_LIMIT, MEGABYTES_LIMIT, GROWTH_LIMIT = 10, 100, 12
TRAINING = b"".join(b"step %5d | loss %.4f | lr 3.0e-04 | 812.5 ms\n" % (step, 1 / step) for step in range(1, 2000))

# name: (sample, what else the program prints each time, a break's opening words)
WORKLOADS = {
    "TORCH_LOGS": ("dynamo/breaks_2.13.log", b"", "Graph break in user code"),
    "TORCH_LOGS amid output": ("dynamo/breaks_2.13.log", TRAINING, "Graph break in user code"),
    "TORCH_TRACE": ("dynamo/torch_trace.log", b"", "Graph break in user code"),
    "Paddle, level 3": ("paddle/level3.log", b"", r"\[BreakGraph\]"),
}


def write_log(path, sample, output, size):
    text = (LOGS / sample).read_bytes()
    ranked = [re.sub(rb"(?m)^(?=[VWE]1225 )", b"[rank%d]:" % rank, text) for rank in range(RANKS)]
    with open(path, "wb") as log:
        copy = 0
        while log.tell() < size:
            block = ranked[copy % RANKS].replace(b"1225 04:", b"12%02d %02d:" % (1 + copy // 24 % 28, copy % 24))
            log.write(block.replace(b"/srv/train/", b"/srv/train/m%d_" % (copy // RANKS % FILES)) + output)
            copy += 1


def measure(command):
    """CPU seconds and peak megabytes. grep stops at the first match if its output is /dev/null, so it gets a pipe."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(folder, sample, output, words, size):
    log, store = folder / "job.log", folder / "store.db"
    write_log(log, sample, output, size)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        store.unlink(missing_ok=True)
        theirs.append(measure(["grep", "-c", words, log])[0])
        ours.append(measure([sys.executable, "-m", "sotdb", "triage", "--db", store, "import", log]))
    return min(ours)[0], min(theirs), max(memory for _, memory in ours)


def main():
    size = int(sys.argv[1]) * 10**6 if len(sys.argv) > 1 else 10**9
    print(f"{size // 10**6} MB{'':20}import    grep   ratio   memory   time over that of a tenth")
    met = True
    with tempfile.TemporaryDirectory(prefix="sotdb-bench-") as folder:
        for name, workload in WORKLOADS.items():
            small = compare(Path(folder), *workload, size // 10)[0]
            ours, grep, memory = compare(Path(folder), *workload, size)
            within = ours / grep <= RATIO_LIMIT and memory < MEGABYTES_LIMIT and ours / small <= GROWTH_LIMIT
            met &= within
            figures = f"{ours:5.2f} s  {grep:4.2f} s  {ours / grep:5.1f}x  {memory:4.0f} MB  {ours / small:5.1f}x"
            print(f"{name:26}{figures}{'' if within else '   over a limit'}", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
