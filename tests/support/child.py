"""Runs a function in a forked child, so that a crash or a hang fails one test and leaves the others alone."""

import faulthandler
import gc
import os
import pickle
import signal
import sys
import traceback


class ChildFailed(AssertionError):
    """The child raised, crashed or ran out of time."""


def in_child(function, *arguments, seconds=60):
    """Return function(*arguments), which must be picklable."""
    reader, writer = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    child = os.fork()
    if child == 0:
        try:
            os.close(reader)
            gc.freeze()  # Otherwise each collection would walk, and so copy, all that the frameworks have made.
            faulthandler.enable(2)
            faulthandler.register(signal.SIGALRM, 2, chain=True)
            signal.alarm(seconds)
            try:
                message = pickle.dumps((function(*arguments), None))
            except BaseException:
                message = pickle.dumps((None, traceback.format_exc()))
            with open(writer, "wb") as pipe:
                pipe.write(message)
            sys.stdout.flush()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        message = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        raise ChildFailed(f"no result after {seconds} seconds")
    if status < 0:
        raise ChildFailed(f"ended by {signal.Signals(-status).name}")
    if not message:
        raise ChildFailed(f"exited with status {status} before it had a result")
    result, failure = pickle.loads(message)
    if failure:
        raise ChildFailed(failure)
    return result
