"""The ways in which a process ends normally without the exit handlers that would close its stream."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn


def close_before_exit(close: Callable[[], None]) -> None:
    """The forked workers of `multiprocessing` end by `os._exit`."""
    real_exit = os._exit

    @functools.wraps(real_exit)
    def close_and_exit(status: int) -> NoReturn:
        try:
            close()
        finally:
            real_exit(status)

    os._exit = close_and_exit


def dismisser() -> int:
    """The ID of the process that ends this one by SIGTERM as a matter of course, or 0.

    A Pool does so at the end of its `with` block, and a DataLoader's persistent workers get it when the program exits.
    A process with a handler of its own may run on.
    """
    processes, loading = sys.modules.get("multiprocessing"), sys.modules.get("torch.utils.data")
    parent = processes and processes.parent_process()
    if processes is None or not parent or callable(signal.getsignal(signal.SIGTERM)):
        return 0
    is_worker = "PoolWorker-" in processes.current_process().name or (loading and loading.get_worker_info())
    return int(parent.pid) if is_worker else 0
