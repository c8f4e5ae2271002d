"""Runs the sotdb command on programs that use the frameworks' own translators."""

import dis
import importlib.metadata
import importlib.util
import json
import re

from support.debugging import ROOT, source_path
from support.warm import python, sotdb

PROGRAMS = ROOT / "tests" / "integration" / "adapters" / "programs"
MARK = "====="


def torch_is_before(minor):
    """Whether the installed torch is older than 2.`minor`."""
    is_installed = importlib.util.find_spec("torch") is not None
    return is_installed and tuple(map(int, importlib.metadata.version("torch").split(".")[:2])) < (2, minor)


def causes_of(program, **variables):
    """The report of `sotdb explain`, and its causes by (event, reason, line)."""
    run = sotdb("explain", "--format", "json", program, cwd=PROGRAMS, **variables)
    assert run.returncode == 0 and "sotdb:" not in run.stderr, run.stderr
    report = json.loads(run.stdout)
    causes = {(cause["event"], cause["reason"], cause["line"]): cause for cause in report["causes"]}
    assert len(causes) == len(report["causes"])
    return report, causes


def session(program, *commands, cwd=PROGRAMS, **variables):
    """Runs commands in batch mode. Returns what each printed, the program's own output included."""
    script = "".join(f"{command}\nprint '{MARK}'\n" for command in commands)
    run = sotdb("run", "--batch", "-x", "-", program, cwd=cwd, input=script, **variables)
    assert run.returncode == 0 and "adapter failed" not in run.stderr, run.stdout + run.stderr
    return run.stdout.split(f"'{MARK}'\n")[: len(commands)]


def frames_in(backtrace):
    """(function, file, line, offset, opname) for each row."""
    rows = re.findall(r"(?m)^#\d+ (\S+) \((.*):(\d+)\)(?: of \w+(?: \(\S+\))?)? \+(\d+) (\w+)", backtrace)
    return [(name, file, int(line), int(offset), opname) for name, file, line, offset, opname in rows]


def codes_in(path):
    codes = [compile(source_path(path, PROGRAMS).read_text(), str(path), "exec")]
    for code in codes:
        codes += [constant for constant in code.co_consts if hasattr(constant, "co_code")]
    return codes


def offset_of(path, function, line, opname):
    code = next(code for code in codes_in(path) if code.co_name == function)
    return next(
        each.offset for each in dis.get_instructions(code) if (each.positions.lineno, each.opname) == (line, opname)
    )


def assert_true_frames(frames):
    """Each is an instruction that `dis` shows in the source file, with that offset, name and line."""
    assert frames
    known = {}
    for name, file, line, offset, opname in set(frames):
        if file not in known:
            known[file] = {
                (code.co_name, each.positions.lineno, each.offset, each.opname)
                for code in codes_in(file)
                for each in dis.get_instructions(code)
            }
        assert (name, line, offset, opname) in known[file], file


def look_at_everything(program, folder, **variables):
    """Runs a program plainly, and then with every frame inspected at every instruction. It writes what its translator
    made to a file. Returns both texts, and the debugger's output."""
    looks = "silent\nbt\nsir\nguards\n" + "locals\nstack\nup\n" * 5
    script = "".join(f"break opcode {name}\ncommands\n{looks}end\n" for name in dis.opmap)
    plain = python(program, folder / "plain", cwd=PROGRAMS, **variables)
    looked = sotdb("run", "--batch", "-x", "-", program, folder / "looked", cwd=PROGRAMS, input=script, **variables)
    assert plain.returncode == looked.returncode == 0 and "adapter failed" not in looked.stderr, looked.stderr
    assert re.findall(r"(?m)^result .*", looked.stdout) == plain.stdout.splitlines()
    return (folder / "plain").read_text(), (folder / "looked").read_text(), looked.stdout
