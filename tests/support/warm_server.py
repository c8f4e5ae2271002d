"""The process behind warm.py. It imports the modules that it is given, and then for each job on its standard input
forks a child, and prints the child's exit status. The child ends as any Python process does, with its exit handlers."""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import sys


def status_of(child, seconds):
    with open(os.pidfd_open(child)) as ending:
        if not select.select([ending], [], [], seconds)[0]:
            os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def serve():
    """Returns only in a child, with its job."""
    with open(os.dup(0)) as jobs, open(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for name in sys.argv[1:]:
            importlib.import_module(name)
        sys.stdout.flush()
        gc.freeze()  # Otherwise each child's collector would copy every page of the frameworks.
        for job in map(json.loads, jobs):
            child = os.fork()
            if child == 0:
                return job
            print(status_of(child, job["seconds"]), file=answers, flush=True)
    os._exit(0)


def run(job):
    os.setsid()
    os.chdir(job["cwd"])
    for number, path in enumerate(job["streams"]):
        with open(path, "a" if number else "r") as stream:
            os.dup2(stream.fileno(), number)
    importlib.invalidate_caches()
    if job["words"][0] == "-m":
        sys.argv, sys.path[:0] = job["words"][1:], [os.getcwd()]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        script = os.path.abspath(job["words"][0])
        sys.argv, sys.path[:0] = job["words"], [os.path.dirname(script)]
        runpy.run_path(script, run_name="__main__")


run(serve())
