"""Drives the sotdb command as its users do: in batch mode with no terminal, or at a real pseudo-terminal."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pexpect

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "integration" / "debugger" / "programs"
PROMPT = "(sotdb) "
TIME_LIMIT = 300

_home = tempfile.TemporaryDirectory(prefix="sotdb-home-")


def environment(**changes):
    """The tests' own, in which the settings of whoever runs them play no part."""
    ignored = ("SOTDB_BREAKPOINTS", "NO_COLOR", "EDITRC", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "PYTHONUNBUFFERED")
    kept = {name: value for name, value in os.environ.items() if name not in ignored}
    return kept | {"HOME": _home.name, "TERM": "dumb"} | {name: str(value) for name, value in changes.items()}


def python(*arguments, cwd=PROGRAMS, input="", **variables):
    """Runs Python with no terminal at all."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment(**variables),
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=TIME_LIMIT,
        start_new_session=True,
    )


def sotdb(*arguments, **options):
    return python("-m", "sotdb", *arguments, **options)


def batch(program, *commands, options=(), **settings):
    return sotdb(
        "run", "--batch", *options, *(word for line in commands for word in ("-ex", line)), program, **settings
    )


def output_of(program, *commands, **settings):
    """The standard output of a batch run that must succeed."""
    run = batch(program, *commands, **settings)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]
    return run.stdout


def source_path(shown, folder):
    """The file that sotdb shows under this name, which starts from `folder` or from an installed package."""
    return next(path for root in (folder, *sys.path) if (path := Path(root) / shown).exists())


def write(folder, name, source):
    path = Path(folder) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    return path


def _pipe_in(data):
    reader, writer = os.pipe()
    os.write(writer, data)
    os.dup2(reader, 0)


class Terminal:
    """Python on a pseudo-terminal. Use it in a `with` statement."""

    def __init__(self, *arguments, cwd=PROGRAMS, rows=1000, piped=None, **variables):
        """`piped` is bytes to give it on a pipe, in place of the terminal, as its standard input."""
        self.child = pexpect.spawn(
            sys.executable,
            list(map(str, arguments)),
            cwd=str(cwd),
            env=environment(**variables),
            encoding="utf-8",
            timeout=TIME_LIMIT,
            dimensions=(rows, 250),
            preexec_fn=None if piped is None else lambda: _pipe_in(piped),
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.child.close(force=True)

    def wait(self):
        """All that is printed up to the next prompt, or up to the end."""
        self.child.expect([re.escape(PROMPT) + r"\Z", r"(?<=\n)> \Z", pexpect.EOF])
        return self.child.before.replace("\r", "")

    def type(self, keys):
        """Types a line, and returns what is printed in answer."""
        self.child.send(keys + "\n")
        self.child.expect([r"(?=\n)", pexpect.EOF])  # Until the line ends, a prompt is only the editor redrawing it.
        return self.wait().partition("\n")[2]

    def status(self):
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


def play(transcript, cwd):
    """Types the `$` and prompt lines of a transcript into the real thing, and returns the true transcript."""
    played = []
    for session in re.split(r"(?m)^(?=\$ )", transcript)[1:]:
        first, *lines = session.splitlines()
        with Terminal("-m", *shlex.split(first[2:]), cwd=cwd) as terminal:
            played += [first + "\n", terminal.wait()]
            for line in lines:
                if typed := re.fullmatch(r"(?:\(sotdb\)|>)(?: (.*))?", line):
                    played += [line + "\n", terminal.type(typed[1] or "")]
    return "".join(played)


def comparable(transcript):
    """Masks times and the order that they decide, the guards other than on arrays, and other Pythons' bytecode."""
    transcript = re.sub(r"\d+\.\d m?s\b", "TIME", transcript)
    cause = re.compile(r"\n\d+\. (\d+ times?, TIME.*\n(?:  .*\n)*)")
    transcript = re.sub(f"(?:{cause.pattern})+", lambda rows: "".join(sorted(cause.findall(rows[0]))), transcript)
    transcript = re.sub(r"\d+ guards", "N guards", transcript)
    transcript = re.sub(
        r"(?m)(?:guards:|made from:)\n(?:  .*\n)+",
        lambda rows: "".join(f"{row}\n" for row in sorted(re.findall(r"\S+ is f\d+\S+", rows[0]))),
        transcript,
    )
    if sys.version_info[:2] == (3, 11):
        return transcript
    # The instruction that breaks the graph differs too, and with it the line at which the next graph starts.
    transcript = re.sub(r"(It failed in .*):\d+", r"\1", transcript)
    return re.sub(r"\+\d+( [A-Z_]+)?", "+OFFSET", transcript)
