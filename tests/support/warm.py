"""Runs programs in forks of a process that has their frameworks imported, which saves about five seconds a run.

`python` and `sotdb` take what their namesakes in debugging.py take. The frameworks are those that the program imports
at its top level. A run with variables of its own starts afresh, because frameworks read theirs as they are imported.
A test of how sotdb attaches during an import must use debugging.py itself.
"""

import functools
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import debugging

PRELOADED = {
    "torch": ("torch._dynamo", "torch._dynamo.backends.debugging", "torch._inductor.compile_fx"),
    "transformers": ("transformers.modeling_utils",),
    "paddle": ("paddle",),
}


@functools.cache
def _server(modules):
    command = [sys.executable, "-P", Path(__file__).with_name("warm_server.py"), *modules]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=debugging.environment(), text=True, start_new_session=True, **pipes)


def _modules_for(words, cwd):
    programs = [path for word in words if word.endswith(".py") and (path := Path(cwd, word)).is_file()]
    imported = {name for path in programs for name in re.findall(r"(?m)^(?:import|from) (\w+)", path.read_text())}
    return tuple(module for name, modules in PRELOADED.items() if name in imported for module in modules)


def python(*arguments, cwd=debugging.PROGRAMS, input="", **variables):
    """Runs a script, or `-m` and a module, with no terminal at all."""
    words = list(map(str, arguments))
    modules = _modules_for(words, cwd)
    if variables or not modules:
        return debugging.python(*words, cwd=cwd, input=input, **variables)
    server = _server(modules)
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("input", "output", "errors")]
        streams[0].write_text(input, encoding="utf-8")
        job = {"words": words, "cwd": str(cwd), "streams": list(map(str, streams)), "seconds": debugging.TIME_LIMIT}
        print(json.dumps(job), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(words, status, *(path.read_text(encoding="utf-8") for path in streams[1:]))


def sotdb(*arguments, **options):
    return python("-m", "sotdb", *arguments, **options)


def is_installed(package):
    """Whether a program could import it. This process need not spend the time."""
    return importlib.util.find_spec(package) is not None
