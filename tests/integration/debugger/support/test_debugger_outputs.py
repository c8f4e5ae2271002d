"""No output destroys an input, and a report is written however the program ends."""

import json
import os
import signal
import tarfile
import termios
import zipfile
from pathlib import Path

import pytest

from support.debugging import PROMPT, Terminal, batch, sotdb, write

BREAKS = "import numpy as np, sotdb\nsotdb.capture(lambda x: x + 1 if x.sum() > 0 else x)(np.ones(2))\n"
CAUSE = "this branch depends on"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write(folder, "s.py", BREAKS + "import later\nopen('settings.json').read()\n")
    for name, text in {"later.py": "n = 1\n", "settings.json": "{}\n", "commands": "echo hello\n"}.items():
        write(folder, name, text)
    write(folder, "tool", BREAKS)
    (folder / "empty.py").touch()
    run = sotdb("explain", "--record", "rec", "--baseline", "b.json", "--update-baseline", "s.py", cwd=folder)
    assert run.returncode == 0, run.stderr
    assert sotdb("collect", "rec", "-o", "bundle.tar.gz", cwd=folder).returncode == 0
    assert sotdb("triage", "import", "rec", cwd=folder).returncode == 0
    (stream,) = (folder / "rec").iterdir()
    (folder / "slice").symlink_to(stream / "0.slice")
    (folder / "soft").symlink_to("later.py")
    for name, target in {"hard": "s.py", "hard_later": "later.py", "hard_slice": stream / "0.slice"}.items():
        os.link(folder / target, folder / name)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        *(f"explain|-o|{name}|s.py" for name in ["s.py", "later.py", "soft", "hard", "hard_later", "settings.json"]),
        "explain|-o|tool|tool",
        "explain|-o|s.py|-m|s",
        "explain|-o|commands|s.py|--list=commands",
        "explain|--baseline|b.json|--format|json|-o|b.json|s.py",
        "explain|--baseline|new.json|--update-baseline|-o|new.json|s.py",
        "explain|--baseline|empty.py|--update-baseline|s.py",
        "opcodes|-o|s.py|s.py",
        "opcodes|-o|hard|.",
        "opcodes|-o|tool|tool",
        *(f"run|--batch|-ex|set logging {name}|s.py" for name in ["s.py", "soft", "hard"]),
        "run|--batch|-ex|set logging commands|-x|commands|s.py",
        "run|--batch|-x|commands|-ex|save breakpoints commands|s.py",
        "run|--batch|-ex|save breakpoints soft|s.py",
        "run|--batch|-ex|run|-ex|sir -o s.py|s.py",
        "run|--batch|-ex|run|-ex|explain -o hard_later|s.py",
        "replay|--batch|-ex|set logging slice|rec",
        "replay|--batch|-ex|save breakpoints bundle.tar.gz|bundle.tar.gz",
        *(f"export|rec|--perfetto|{name}" for name in ["s.py", "slice", "hard_slice"]),
        "export|rec|--sqlite|empty.py",
        "export|rec|--sqlite|both|--perfetto|both",
        *(f"collect|rec|-o|{name}" for name in ["s.py", "hard_slice"]),
        "triage|import|rec|--db|empty.py",
        "triage|list|--baseline|b.json|-o|b.json",
    ],
)
def test_an_output_never_writes_over_an_input(project, command):
    before = contents(project)
    run = sotdb(*command.split("|"), cwd=project)
    assert run.returncode != 0 and "would write over" in run.stderr, run.stderr
    assert contents(project) == before


def test_a_log_is_not_added_to_a_hard_link(project):
    assert "is a hard link" in batch("s.py", "set logging hard_later", cwd=project).stderr
    assert (project / "later.py").read_text() == "n = 1\n"


def test_earlier_outputs_are_replaced(tmp_path):
    write(tmp_path, "s.py", BREAKS.replace("if x.sum() > 0 else x", ""))
    write(tmp_path, "report", "old").chmod(0o600)
    assert batch("s.py", "catch All", "save breakpoints saved", cwd=tmp_path).returncode == 0
    for _ in range(2):
        run = batch("s.py", "source saved", "save breakpoints saved", "run", "sir -o graph.py", cwd=tmp_path)
        assert run.returncode == 0, run.stderr
        assert sotdb("explain", "-o", "report", "s.py", cwd=tmp_path).returncode == 0
    assert (tmp_path / "report").read_text().startswith("1 graph")
    assert (tmp_path / "report").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["graph.py", "report", "s.py", "saved"]


def explain(folder, ending, *options):
    write(folder, "s.py", BREAKS + "import os, signal, threading, time\n" + ending)
    report = write(folder, "report", "OLD")
    return sotdb("explain", "-o", "report", *options, "s.py", cwd=folder), report.read_text()


@pytest.mark.parametrize(
    "ending, number",
    [
        ("os.kill(os.getpid(), signal.SIGTERM)", signal.SIGTERM),
        ("os.kill(os.getpid(), signal.SIGHUP)", signal.SIGHUP),
        (
            "signal.signal(15, lambda *_: (signal.signal(15, signal.SIG_DFL), os.kill(os.getpid(), 15)))\n"
            "os.kill(os.getpid(), 15)\nprint('went on')",
            signal.SIGTERM,
        ),
        (
            "threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM]).start()\n"
            "try: time.sleep(200)\nfinally: print('went on')",
            signal.SIGTERM,
        ),
    ],
)
def test_a_fatal_signal_gives_the_report_so_far(tmp_path, ending, number):
    run, report = explain(tmp_path, ending)
    assert (run.returncode, run.stdout) == (-number, "") and CAUSE in report
    assert sorted(os.listdir(tmp_path)) == ["report", "s.py"]


def test_a_program_keeps_its_own_handler_and_its_workers_just_end(tmp_path):
    ending = """
import multiprocessing
worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[200])
worker.start(); worker.terminate(); worker.join()
print(worker.exitcode, signal.signal(signal.SIGTERM, lambda *_: print("handled")).name, os.path.getsize("report"))
os.kill(os.getpid(), signal.SIGTERM)
"""
    run, report = explain(tmp_path, ending)
    assert (run.returncode, run.stdout, run.stderr) == (0, "-15 SIG_DFL 0\nhandled\n", "") and CAUSE in report


def test_a_program_that_is_stuck_in_native_code_still_ends(tmp_path):
    stuck = "import itertools, subprocess\nsubprocess.Popen(f'sleep 0.5; kill {os.getpid()}', shell=True)\n"
    run, report = explain(tmp_path, stuck + "sum(itertools.repeat(0))")
    assert (run.returncode, report) == (-signal.SIGTERM, "") and "no report" in run.stderr


def test_an_immediate_exit_is_reported_and_gated(tmp_path):
    write(tmp_path, "b.json", '{"format": 1, "kind": "baseline", "causes": []}')
    run, report = explain(
        tmp_path, "import pickle; pickle.loads(pickle.dumps(os._exit))(0)", "--baseline", "b.json", "--format", "json"
    )
    assert run.returncode == 1 and len(json.loads(report)["causes"]) == 1 and "Traceback" not in run.stderr


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), signal.SIGKILL)", "a syntax error"])
def test_an_old_report_never_passes_for_a_new_one(tmp_path, ending):
    run, report = explain(tmp_path, ending)
    assert run.returncode != 0 and report == ""


def test_collect_fails_when_it_cannot_include_its_input(tmp_path):
    write(tmp_path, "s.py", BREAKS)
    sotdb("explain", "--record", "rec", "s.py", cwd=tmp_path)
    (stream,) = (tmp_path / "rec").iterdir()
    (stream / "1.slice").symlink_to("gone")
    run = sotdb("collect", "rec", "-o", "b.tar.gz", cwd=tmp_path)
    assert run.returncode == 1 and "1.slice" in run.stderr and not (tmp_path / "b.tar.gz").exists()
    (stream / "1.slice").unlink()
    write(tmp_path, "rec/other/0.slice", "not a recording, though it is named like one")
    run = sotdb("collect", "rec", "-o", "b.tar.gz", cwd=tmp_path)
    assert run.returncode == 1 and "the bundle is incomplete" in run.stderr
    assert tarfile.is_tarfile(tmp_path / "b.tar.gz")


def is_cooked(terminal):
    return bool(termios.tcgetattr(terminal.child.child_fd)[3] & termios.ICANON)


# Runs sotdb as a shell runs a job, and says what becomes of it.
SHELL = """
    import os, signal, subprocess, sys
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    def lead():
        os.setpgid(0, 0)
        os.tcsetpgrp(0, os.getpid())
        signal.signal(signal.SIGTTOU, signal.SIG_DFL)
    job = subprocess.Popen([sys.executable, "-m", "sotdb", "run", "s.py"], preexec_fn=lead)
    neighbour = subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=job.pid)
    print(f"job {job.pid} {neighbour.pid}.", flush=True)
    while True:
        status = os.waitpid(job.pid, os.WUNTRACED)[1]
        os.tcsetpgrp(0, os.getpgrp())
        input("stopped:" if os.WIFSTOPPED(status) else f"ended by {os.WTERMSIG(status)}:")
        os.tcsetpgrp(0, job.pid)
        os.killpg(job.pid, signal.SIGCONT)
"""


def test_the_prompt_survives_being_suspended_and_restores_the_terminal_when_killed(tmp_path):
    write(tmp_path, "s.py", "pass")
    with Terminal(write(tmp_path, "shell.py", SHELL), cwd=tmp_path) as terminal:
        child = terminal.child
        child.timeout = 60
        child.expect(r"job (\d+) (\d+)\.")
        job, neighbour = map(int, child.match.groups())
        child.expect_exact(PROMPT)
        for _ in range(2):
            child.send("print 6")
            child.expect_exact("print 6")
            child.sendcontrol("z")
            child.expect_exact("stopped:")
            assert is_cooked(terminal)
            child.sendline("fg")
            child.expect_exact(PROMPT + "print 6")
            assert not is_cooked(terminal)
            assert terminal.type(" * 7") == "42\n"
        os.kill(job, signal.SIGTERM)
        child.expect_exact("ended by 15:")
        assert is_cooked(terminal)
        assert "zombie" not in Path(f"/proc/{neighbour}/status").read_text()


ZIPPED = "import numpy as np\ndef clip(x):\n    return x if x.sum() > 0 else -x\n"
APPLICATION = "import sys, nets.model as m\nprint(sys.argv, sys.path[0], __file__, m.clip(m.np.ones(1)))\n"


def test_a_zip_application_runs_and_shows_its_source(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in {"nets/__init__.py": "", "nets/model.py": ZIPPED, "__main__.py": APPLICATION}.items():
            archive.writestr(name, text)
    capture, line = ["--capture", "nets.model:clip"], "return x if x.sum() > 0 else -x"
    run = sotdb("explain", *capture, "--record", "rec", "app.zip", "word", cwd=tmp_path)
    assert run.stdout.startswith(f"['app.zip', 'word'] {tmp_path}/app.zip {tmp_path}/app.zip/__main__.py [1.]\n")
    assert line in run.stdout
    assert line in batch("app.zip", "break model.py:3", "run", options=capture, cwd=tmp_path).stdout
    write(tmp_path, "user.py", "import sys\nsys.path.insert(0, 'app.zip')\n" + APPLICATION)
    assert line in sotdb("explain", *capture, "user.py", cwd=tmp_path).stdout
    assert "would write over" in sotdb("explain", "-o", "app.zip", "user.py", cwd=tmp_path).stderr
    (tmp_path / "app.zip").unlink()
    assert line in sotdb("replay", "--batch", "-ex", "catch All", "-ex", "run", "rec", cwd=tmp_path).stdout


def test_a_folder_with_a_main_module_runs(tmp_path):
    write(tmp_path, "app/__main__.py", BREAKS)
    assert CAUSE in sotdb("explain", "app", cwd=tmp_path).stdout
    assert "has no __main__.py" in sotdb("explain", ".", cwd=tmp_path).stderr
