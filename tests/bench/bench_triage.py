"""Measure what triage, and the reports around it, cost as their input grows.

logs    `sotdb triage import` of a large log against `grep -c` for a break's opening words. A log is made of real
        records, over and over, with new times, 8 ranks and 100 files, so that neither lines nor causes repeat for long.
        Each side runs three times in turn, with the log in the page cache; the least CPU time of each counts.
causes  The CPU time of each command with 10,000 causes, over that with 1,000.
events  The peak memory of each command when one cause is met 500,000 times, over that with 50,000.

Usage: bench_triage.py [logs | causes | events] [--megabytes N]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LOGS = Path(__file__).resolve().parents[1] / "integration" / "debugger" / "triage" / "logs"
ROUNDS, RANKS, FILES = 3, 8, 100
RATIO_LIMIT, MEGABYTES_LIMIT, GROWTH_LIMIT = 10, 100, 12
CAUSES, EVENTS, MEMORY_GROWTH_LIMIT = 10_000, 500_000, 1.2
TRAINING = b"".join(b"step %5d | loss %.4f | lr 3.0e-04 | 812.5 ms\n" % (step, 1 / step) for step in range(1, 2000))

# name: (sample, what else the program prints each time, a break's opening words)
WORKLOADS = {
    "TORCH_LOGS": ("dynamo/breaks_2.13.log", b"", "Graph break in user code"),
    "TORCH_LOGS amid output": ("dynamo/breaks_2.13.log", TRAINING, "Graph break in user code"),
    "TORCH_TRACE": ("dynamo/torch_trace.log", b"", "Graph break in user code"),
    "Paddle, level 3": ("paddle/level3.log", b"", r"\[BreakGraph\]"),
}

RECORD = "run --batch --record recording model.py"
FORMATS = ("text", "json", "sarif", "html")
# Each list runs in order, in a folder that has model.py and the scripts below.
WITH_MANY_CAUSES = [
    *(f"explain --format {name} -o report.{name} model.py" for name in FORMATS),
    "explain --baseline accepted.json --update-baseline model.py",
    RECORD,
    "triage import recording",
    *(f"triage list --format {name} -o list.{name}" for name in FORMATS),
    "triage list --baseline accepted.json",
    "triage show {signature}",
    "collect recording -o bundle.tar.gz",
    "replay --batch -x stop_at_each.sotdb recording",
]
WITH_MANY_EVENTS = [
    "explain model.py",
    "run --batch -x never_stop.sotdb model.py",
    RECORD,
    "triage import recording",
    "collect recording -o bundle.tar.gz",
]
SCRIPTS = {
    "stop_at_each.sotdb": "catch All\ncommands\ncontinue\nend\nrun\n",
    "never_stop.sotdb": "set history off\ncatch All if x is None\nrun\n",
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


def measure(command, folder=None):
    """CPU seconds and peak megabytes. grep stops at the first match if its output is /dev/null, so it gets a pipe."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=folder) as child:
        while child.stdout.read(1 << 16):
            pass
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


def measure_logs(size):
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
    return met


def costs(commands, causes, calls):
    """The CPU seconds and peak megabytes of each command, when each of `causes` is met `calls` times."""
    source = "import numpy as np, sotdb\nx = np.ones(2)\n" + "".join(
        f"@sotdb.capture\ndef f{number}(x):\n    return x + {number} if x.sum() > 0 else x\n"
        f"for _ in range({calls}):\n    f{number}(x)\n"
        for number in range(causes)
    )
    with tempfile.TemporaryDirectory(prefix="sotdb-bench-") as folder:
        for name, text in {"model.py": source, **SCRIPTS}.items():
            Path(folder, name).write_text(text)
        for command in commands:
            if "{signature}" in command:
                command = command.format(signature=re.search(r"[0-9a-f]{16}", Path(folder, "list.text").read_text())[0])
            yield measure([sys.executable, "-m", "sotdb", *command.split()], folder)


def show_growth(title, commands, small, large, unit, limit):
    print(title)
    for command, little, much in zip(commands, small, large, strict=True):
        verdict = "" if much / little <= limit else "   over the limit"
        print(f"{command:62}{little:6.2f} {unit}  {much:6.2f} {unit}  {much / little:5.1f}x{verdict}", flush=True)
    return all(much / little <= limit for little, much in zip(small, large, strict=True))


def measure_causes():
    small, large = ([seconds for seconds, _ in costs(WITH_MANY_CAUSES, count, 1)] for count in (CAUSES // 10, CAUSES))
    return show_growth(f"{CAUSES // 10} and {CAUSES} causes", WITH_MANY_CAUSES, small, large, "s", GROWTH_LIMIT)


def measure_events():
    small, large = ([memory for _, memory in costs(WITH_MANY_EVENTS, 1, count)] for count in (EVENTS // 10, EVENTS))
    return show_growth(f"{EVENTS // 10} and {EVENTS} events", WITH_MANY_EVENTS, small, large, "MB", MEMORY_GROWTH_LIMIT)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["logs", "causes", "events"])
    parser.add_argument("--megabytes", type=int, default=1000)
    options = parser.parse_args()
    parts = {
        "logs": lambda: measure_logs(options.megabytes * 10**6),
        "causes": measure_causes,
        "events": measure_events,
    }
    met = [run() for name, run in parts.items() if options.part in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
