"""Ends a program that has taken its `--steps`, with status 0."""

import contextlib
import os
import sys
import threading
import time
from typing import NoReturn

from sotdb._debugger import open_files
from sotdb._job.processes import is_awaited_worker

GRACE_SECONDS = 1  # For threads that the program has told to stop as it unwound.


def _end_workers() -> None:
    processes = sys.modules.get("multiprocessing")
    for worker in processes.active_children() if processes else ():
        if not worker.daemon:  # The exit handlers would wait for these, and end the others.
            worker.join(GRACE_SECONDS)
            worker.terminate()


def _exit_at_once() -> NoReturn:
    processes = sys.modules.get("multiprocessing")
    for worker in processes.active_children() if processes else ():
        worker.terminate()
    open_files.write_out()
    sys.stdout.flush()
    os._exit(0)


def _have_root_end(root: int, signal: int) -> None:
    """Waits to be ended with the rest of the program."""
    with contextlib.suppress(OSError):
        os.kill(root, signal)
        while True:
            time.sleep(GRACE_SECONDS)
            os.kill(root, 0)


def leave(was_caught: bool, root: int, signal: int) -> NoReturn:
    """Unwinds the main thread, so that `finally` blocks run. On another thread that would end only the thread."""
    if root and is_awaited_worker():
        _have_root_end(root, signal)
    if was_caught or threading.current_thread() is not threading.main_thread():
        _exit_at_once()
    raise SystemExit(0)


def abandon_the_rest() -> None:
    """Once the main thread has unwound, keeps other threads and workers from holding the process open."""
    _end_workers()
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                _exit_at_once()
