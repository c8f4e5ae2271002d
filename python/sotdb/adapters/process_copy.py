"""Runs functions in copies of this process as it once was, so that nothing they do reaches the program.

A copy is a fork. It has none of the program's files, pipes or sockets, and what would change a file or reach another
process ends it, with the reason. Native code is not heard by Python's audit hooks, and is not held back.
"""

import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# By the start of an audit event's name.
EFFECTS = {
    (
        "os.remove",
        "os.rename",
        "os.rmdir",
        "os.truncate",
        "os.link",
        "os.symlink",
        "shutil.",
        "sqlite3.",
    ): "change a file",
    ("socket.connect", "socket.bind", "socket.send"): "use the network",
    ("subprocess.", "os.system", "os.exec", "os.posix_spawn", "os.kill"): "start or signal a process",
}
FRAMEWORK_FILES = ("<frozen importlib", "/torch/_dynamo/", "/torch/_inductor/", "/torch/_logging/")


class CopyError(Exception):
    """The copy gave no result. The message is a phrase that says why."""


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of threads, which a copy does without.
        return os.fork()


def _drop_descriptors(kept: int) -> None:
    """The numbers stay taken, as the program's objects still use them."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/dev/fd")):
        if number not in (kept, null):
            os.dup2(null, number)


def _effect_of(event: str, arguments: tuple[Any, ...]) -> str | None:
    if event == "open":
        return "change a file" if not isinstance(arguments[0], int) and arguments[2] & WRITING else None
    return next((effect for starts, effect in EFFECTS.items() if event.startswith(starts)), None)


def _is_frameworks_own() -> bool:
    """Whether the nearest caller outside the standard library is an import, or torch at its caches and logs."""
    frame: Any = sys._getframe(2)
    while frame is not None and not any(part in frame.f_code.co_filename for part in FRAMEWORK_FILES):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names:
            return False
        frame = frame.f_back
    return True


def _answer(channel: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> NoReturn:
    def leave(outcome: Any) -> NoReturn:
        channel.send(outcome)
        os._exit(0)

    def audit(event: str, details: tuple[Any, ...]) -> None:
        if (effect := _effect_of(event, details)) and not _is_frameworks_own():
            leave(CopyError(f"to run the model again would {effect}"))

    try:
        sys.addaudithook(audit)
        leave(function(*arguments))
    except CopyError as error:
        leave(error)
    except BaseException as error:
        leave(CopyError(f"the try ended with {error!r}"))
    finally:
        os._exit(1)


def _serve(channel: Connection, prepare: Callable[[], None], function: Callable[..., Any]) -> NoReturn:
    """Waits in the state that is to be kept, and forks again for each call."""
    try:
        sys.settrace(None)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        _drop_descriptors(channel.fileno())
        prepare()
        while True:
            arguments, seconds = channel.recv()
            if (child := _fork()) == 0:
                signal.alarm(seconds)
                _answer(channel, function, arguments)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if status != 0:
                is_late = status == -signal.SIGALRM
                channel.send(
                    CopyError(f"a try took over {seconds} s" if is_late else f"a try died with status {status}")
                )
    finally:
        os._exit(0)


class ProcessCopy:
    """Each call of `function` starts from the state that the process has as this is made, after `prepare`."""

    def __init__(self, prepare: Callable[[], None], function: Callable[..., Any]) -> None:
        self.channel, theirs = Pipe()
        try:
            self.server: int | None = _fork()
        except OSError:  # With no server, the first call finds the channel closed.
            self.server = None
        if self.server == 0:
            _serve(theirs, prepare, function)
        theirs.close()
        if self.server is not None:
            with contextlib.suppress(OSError):
                os.setpgid(self.server, self.server)  # A try in progress ends with its server.

    def call(self, *arguments: Any, seconds: int) -> Any:
        """The arguments and the result are pickled. Raises CopyError."""
        try:
            self.channel.send((arguments, seconds))
            outcome = self.channel.recv()
        except (EOFError, OSError):
            raise CopyError("no copy of the process could be kept running") from None
        if isinstance(outcome, CopyError):
            raise outcome
        return outcome

    def close(self) -> None:
        self.channel.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # The program may reap every child itself.
            if self.server is not None:
                os.killpg(self.server, signal.SIGKILL)
                os.waitpid(self.server, 0)
