"""Decides whether a script shows the cause: quickly in a fork that has the framework imported, or in a fresh process.

The *body* of a script is what shrinks. The judge puts the imports of frameworks and a seed before it, and for a
mismatch, the comparison after it. The same cause is one with the same event and reason, at the marked line if there is
one.
"""

import collections
import contextlib
import importlib
import json
import linecache
import os
import re
import select
import signal
import subprocess
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from sotdb import _core, watch
from sotdb._reduce import arrays, frameworks, tidy
from sotdb._reduce.sources import MARK

SEEDS = {"torch": "torch.manual_seed({})", "paddle": "paddle.seed({})", "numpy": "numpy.random.seed({})"}
COMPARISONS = {"torch.compile": "torch.testing.assert_close(actual, expected, equal_nan=True)"}
NO_COMPILER = "lambda function, **options: function"
# What the reducer makes by putting 1 in the place of a statement, an object or a setting, or a class for an instance.
NONSENSE = re.compile(
    r"(?m)^ *1$|\.\w+ = 1$| = [\w.]*\b[A-Z][a-z]\w*(?<!None)(?<!True)(?<!False)$|(?<![\w.])1(\(|\[|\.[a-z_]{2})"
)
TRIED_SEEDS = 3
FIRST_SECONDS, FRESH_SECONDS = 180, 600
NAME = "reduced.py"

# Dynamo loads much of itself on its first translation and its first break. That is done once, before the forks.
WARM_UP = """
import torch
def function(layer, x):
    x = layer(x)
    return x + 1 if x.sum() > 0 else x
torch.compile(function, backend="aot_eager", dynamic=True)(torch.nn.Linear(2, 2), torch.ones(2))
torch._dynamo.reset_code_caches()
"""


def read_json(path: str) -> Any:
    """What a run has written; or None if it did not get that far."""
    with contextlib.suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
        return json.load(file)
    return None


def last_lines(path: str, count: int) -> list[str]:
    with open(path, encoding="utf-8", errors="replace") as file:
        return [line.rstrip() for line in collections.deque(file, count)]


def choose(path: str, signature: str | None) -> dict[str, Any] | None:
    """The cause to reduce, from a JSON report; or None if that has none."""
    causes = (read_json(path) or {}).get("causes", [])
    chosen = [cause for cause in causes if cause["signature"].startswith(signature or "")]
    if not causes:
        return None
    if not chosen or (signature and len(chosen) > 1):
        known = ", ".join(f"{each['signature']} ({each['reason']})" for each in causes[:8])
        raise _core.CommandError(f"'{signature}' names {len(chosen) or 'none'} of the run's causes, which are {known}")
    return chosen[0]  # type: ignore[no-any-return]


def _in_fork(work: Callable[[], str], seconds: float) -> str:
    """What `work` returns; or nothing if it fails, or takes too long."""
    reader, writer = os.pipe()
    # Python would swallow an interruption that came during its handlers of a fork.
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    child = os.fork()
    if child == 0:
        with contextlib.suppress(BaseException):
            signal.pthread_sigmask(signal.SIG_SETMASK, usual)
            os.setsid()
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            os.write(writer, work().encode())
        os._exit(0)
    os.close(writer)
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)
        return os.read(reader, 4096).decode() if select.select([reader], [], [], seconds)[0] else ""
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@contextlib.contextmanager
def _one_interruption_ignored() -> Iterator[None]:
    """To stop early is to ask for the best script so far, which is what the last run is about to give."""

    def ignore_once(number: int, frame: object) -> None:
        signal.signal(number, signal.default_int_handler)

    usual = {number: signal.signal(number, ignore_once) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _run(text: str, path: str) -> BaseException | None:
    linecache.cache[path] = len(text), None, text.splitlines(True), path
    module = sys.modules["__main__"] = type(sys)("__main__")
    try:
        exec(compile(text, path, "exec"), vars(module))
    except Exception as error:
        return error
    return None


class Judge:
    def __init__(self, cause: dict[str, Any], folder: str) -> None:
        self.cause, self.folder, self.path = cause, folder, os.path.join(folder, NAME)
        self.is_mismatch = cause["event"] == "Mismatch"
        self.compiler, self.seed, self.seconds = "", 0, float(FIRST_SECONDS)
        self.kept: list[str] = []  # Lines of the draft that must stay as they are.
        self.drafted: set[str] = set()  # All its lines.
        self.verdict = ""  # The draft's, which each smaller script must have too.
        self.has_values = False
        self.warm: set[str] = set()
        self.rejected: set[str] = set()
        warnings.simplefilter("ignore", SyntaxWarning)  # The reducer compiles much nonsense.

    @property
    def is_forecast(self) -> bool:
        return bool(self.cause["translator"] == "sotdb" and self.compiler != "sotdb.capture")

    def whole(self, body: str) -> str:
        framework = self.compiler.partition(".")[0]
        packages = [
            name for name in frameworks.PACKAGES if name == framework or re.search(rf"(?<![\w.]){name}\.", body)
        ]
        seeds = [SEEDS[name].format(self.seed) for name in packages if name in SEEDS]
        modules = dict.fromkeys([*packages, self.compiler.rpartition(".")[0]])
        imports = "".join(f"import {name}\n" for name in modules)
        if not self.is_mismatch:
            is_drawn = re.search(r"rand|normal|\.nn\.[A-Z](?!odule)", body)
            return imports + "".join(f"{seed}\n" for seed in seeds if is_drawn) + body
        opening = "".join(re.findall(r"def scenario.*\n(?:    global .*\n)?", body)[:1])
        comparison = COMPARISONS.get(self.compiler, "assert str(actual) == str(expected)")
        return (
            imports
            + body.replace(opening, opening + "".join(f"    {seed}\n" for seed in seeds))
            + f"expected, actual = scenario({NO_COMPILER}), scenario({self.compiler})\n"
            + 'print(f"plain:    {expected}\\ncompiled: {actual}")\n'
            + f"{comparison}\n"
        )

    def is_same(self, found: dict[str, Any], text: str) -> bool:
        cause = self.cause
        marked = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith(MARK)]
        if (found["event"], found["reason"]) != (cause["event"], cause["reason"]):
            return False
        if cause["event"] == "InnerError":
            return (found["detail"] or "").split()[:3] == (cause["detail"] or "").split()[:3]
        if cause["reason"] in ("shape_changed", "dtype_changed"):
            return (found["old"], found["new"]) == (cause["old"], cause["new"])
        return not marked or (found["line"] in marked and os.path.basename(found["file"] or "") == NAME)

    def _run_plainly(self, text: str) -> BaseException | None:
        return _run(re.sub(rf"(?<![\w.@]){re.escape(self.compiler)}(?=[()])", f"({NO_COMPILER})", text), self.path)

    def _try(self, text: str) -> str:
        """In the fork. Most smaller scripts are broken, which a plain run shows long before a translator would."""
        os.chdir(self.folder)
        is_sound = self._run_plainly(text) is None
        if not is_sound and "sound" in self.verdict:
            return ""
        with watch() as report:
            error = _run(text, self.path)
        if not any(self.is_same(found, text) for found in report.data["causes"]):
            return ""
        return f"shows, {'sound' * is_sound}, {type(error).__name__}"

    def shows(self, body: str) -> bool:
        """Whether a smaller script shows the cause as the draft does, and ends as the draft does."""
        lines = [line.strip() for line in body.splitlines()]
        kept = [*self.kept, *map(str.strip, arrays.WITH_VALUES[1:] * (body.count("with_values(") > 1))]
        is_nonsense = any(NONSENSE.search(line) for line in lines if line not in self.drafted)
        if body in self.rejected or is_nonsense or not all(line in lines for line in kept):
            return False
        if _in_fork(lambda: self._try(self.whole(body)), self.seconds) != self.verdict:
            self.rejected.add(body)
        return body not in self.rejected

    def _warm_up(self, text: str) -> None:
        for name in frameworks.PACKAGES:
            if name not in self.warm and f"import {name}\n" in text:
                self.warm.add(name)
                if self.is_forecast and len(self.warm) == 1:
                    importlib.import_module("sotdb._native").install()
                importlib.import_module("paddle.jit.sot" if name == "paddle" else name)
                if name == "torch":
                    exec(compile(WARM_UP, "<warm-up>", "exec"), {"__name__": "warm_up"})

    def adopt(self, draft: dict[str, Any], body: str) -> bool:
        """Whether a draft shows the cause. Later scripts are judged against it."""
        self.compiler, self.has_values, self.verdict = draft["compiler"], draft["has_values"], ""
        self._warm_up(self.whole(body))
        for self.seed in range(TRIED_SEEDS if self.is_mismatch else 1):  # noqa: B020
            start = time.monotonic()
            self.verdict = _in_fork(lambda: self._try(self.whole(body)), FIRST_SECONDS)
            if self.verdict:
                self.seconds = 10 + 5 * (time.monotonic() - start)
                lines = [line.strip() for line in body.splitlines()]
                self.kept = [
                    line for line in lines if line.endswith(MARK) or line.startswith(("compiled = ", "def scenario"))
                ]
                self.drafted = set(lines)
                self.kept += [line.strip() for line in draft["backend"] if line.strip() in lines]
                return True
        return False

    # ---- The finished script ----

    def expectation(self, body: str) -> str:
        cause, where = self.cause, ' at the line marked "here"' * (MARK in body)
        words = f"{cause['event']} [{cause['reason']}]{where}"
        raised = self.verdict.rpartition(" ")[2]
        if self.is_mismatch:
            seen = "The last line fails." if raised == "AssertionError" else "`sotdb check` shows the difference."
            return f"{words}: the compiled calls differ from plain Python. {seen}"
        if self.is_forecast or self.compiler == "sotdb.capture":
            shown = f"`sotdb explain{' --native' * self.is_forecast}` shows it."
        elif self.compiler == "torch.compile":
            shown = f"TORCH_LOGS={'recompiles' if cause['event'] == 'GuardMiss' else 'graph_breaks'} shows it."
        else:
            shown = "SOT_LOG_LEVEL=2 shows it."
        return f"{words}. " + (shown if raised == "NoneType" else f"The script ends with {raised}.")

    def finished(self, body: str) -> str:
        text = self.whole(body)
        modules = [sys.modules[name] for name in frameworks.PACKAGES if f"import {name}\n" in text]
        versions = ", ".join(
            [f"Python {sys.version.split()[0]}", *(f"{each.__name__} {each.__version__}" for each in modules)]
        )
        header = [f"{versions}, on {os.uname().sysname} {os.uname().machine}.", f"Expect: {self.expectation(body)}"]
        if count := tidy.count_values(body):
            header.append(f"The fault needs particular values, so {count} of the program's are kept, in with_values().")
        elif self.has_values:
            header.append("The fault needs particular values, so the script may have some of the program's.")
        comments = [f"# {line}\n" for sentence in header for line in textwrap.wrap(sentence, 116)]
        return "".join(comments) + tidy.laid_out(text)

    def confirm(self, text: str) -> bool:
        """Whether a finished script shows the cause in a fresh process."""
        report = os.path.join(self.folder, "fresh.json")
        with open(self.path, "w", encoding="utf-8") as file:
            file.write(text)
        options = ["check" if self.is_mismatch else "explain", *["--native"] * self.is_forecast]
        command = [sys.executable, "-m", "sotdb", *options, "--format=json", "-o", report, NAME]
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with contextlib.suppress(subprocess.TimeoutExpired), _one_interruption_ignored():
            subprocess.run(command, cwd=self.folder, timeout=FRESH_SECONDS, start_new_session=True, **quiet)
        return any(self.is_same(found, text) for found in (read_json(report) or {}).get("causes", ()))
