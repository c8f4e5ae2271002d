"""What the C side (debugger/job) asks about Python's processes and their command lines."""

import os
import re
import shlex
import sys
import time
import zlib
from typing import Any

PYTHON = re.compile(r"python[\d.]*[dt]?")

# Those of multiprocessing, joblib and Inductor, which idle until the program's exit handlers end them.
HELPER = re.compile(r"multiprocessing\.|loky\.|compile_worker")


def python_command(arguments: Any) -> list[str] | None:
    """The words of a command given to `Popen`, if it runs a Python program."""
    words = [os.fsdecode(word) for word in arguments]
    if words[:2] == ["/bin/sh", "-c"] and not re.search(r"[$`*?~<>|&;()\[\n#]", words[2]):
        words = shlex.split(words[2])
    is_python = bool(words) and PYTHON.fullmatch(os.path.basename(words[0]))
    return words if is_python and words[1:2] not in (["-V"], ["-VV"], ["--version"], ["-h"], ["--help"]) else None


def describe_command(words: list[str]) -> dict[str, Any]:
    """The name has no argument of the program's, since those may be secrets."""
    program = next((word for word in words[1:] if word in ("-c", "-m") or word.endswith(".py")), "")
    if program == "-m":
        program = " ".join(words[words.index("-m") :][:2])
    name = f"{os.path.basename(words[0])} {os.path.basename(program)}".strip()
    return {"launch": zlib.crc32(os.fsencode("\0".join(words[1:]))), "name": name}


def _worker() -> Any:
    """This process, if multiprocessing started it."""
    processes = sys.modules.get("multiprocessing")
    return processes.current_process() if processes and processes.parent_process() else None


def is_helper() -> bool:
    return _worker() is not None or bool(HELPER.search(" ".join(sys.orig_argv)))


def is_awaited_worker() -> bool:
    """Whether the parent would wait for ever for a result if this process ended, as a Pool or a DataLoader does."""
    return _worker() is not None and _worker().daemon


def join_workers(seconds: float) -> list[int]:
    """Waits for the workers that Python waits for at exit. Gives the IDs of those that are still running."""
    processes, deadline = sys.modules.get("multiprocessing"), time.monotonic() + seconds
    children = processes.active_children() if processes else []
    workers = [each for each in children if not each.daemon and not re.search(r"Manager-[\d:]+$", each.name)]
    for worker in workers:
        worker.join(max(deadline - time.monotonic(), 0))
    return [worker.pid for worker in workers if worker.is_alive()]
