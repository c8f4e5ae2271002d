"""`--help`, `--version`, the manual page and the shells' completion, which all come from the same tables."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pexpect
import pytest

from support.debugging import ROOT, TIME_LIMIT, environment, python, sotdb, write


@functools.cache
def helps():
    names = re.findall(r"(?m)^  (\w+)  ", sotdb("--help").stdout)
    assert {"run", "explain", "dap", "man", "completion"} <= set(names)
    return {name: sotdb(name, "--help").stdout for name in names}


def options_of(name):
    return re.findall(r"(?m)^  (-\S+)", helps()[name])


def offers(*words):
    run = sotdb("completion", "--offer", "--", *words)
    assert (run.returncode, run.stderr) == (0, "")
    return [line.partition("\t")[0] for line in run.stdout.splitlines()]


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert sotdb("--version").stdout.startswith(f"sotdb {version}, on Python 3.")
    assert python("-c", "import sotdb; print(sotdb.__version__)").stdout == f"{version}\n"


def test_importing_loads_no_framework_and_little_else():
    run = python(
        "-S",
        "-c",
        f"import os, sys; sys.path += {sys.path!r}; before = set(sys.modules); import sotdb;"
        "print(*set(sys.modules) - before); from sotdb import *; print(explain.__name__, 'Report' in dir(sotdb))",
    )
    loaded, lazy = run.stdout.splitlines()
    assert {name.partition(".")[0] for name in loaded.split()} == {"sotdb"} and lazy == "explain True"


def test_every_subcommand_has_examples_that_use_only_its_options():
    for name, text in helps().items():
        examples = re.findall(r"(?m)^  (\S.*)\n      \S", text.partition("\nexamples:\n")[2])
        assert examples, name
        for example in examples:
            words = shlex.split(re.search(r"sotdb ([^|)]*)", example)[1])
            assert words[0] == name
            if "[ARG...]" in text:  # What follows the script is the program's.
                words = re.split(r" \w+\.py(?: |$)", " ".join(word.replace(" ", "_") for word in words))[0].split()
            assert {word for word in words if word.startswith("-")} <= set(options_of(name)), example
    assert sotdb("help", "run").stdout == helps()["run"]


def test_the_manual_page_has_every_subcommand_option_and_command():
    page = sotdb("man").stdout
    assert not re.search(r"(?m)^[.'](?!(TH|SH|SS|TP|br|nh|ad)\b)", page)
    sections = dict(re.findall(r'(?s)\.SS "sotdb (\w+)"(.*?)(?=\n\.S[SH])', page.replace("\\-", "-")))
    assert list(sections) == list(helps())
    for name, section in sections.items():
        assert re.findall(r"\.TP\n\\fB(\S+)\\fR", section) == options_of(name) and "$ " in section
    assert "\\fBbacktrace\\fR" in page and "\\fBinfo breakpoints\\fR" in page


def test_completion_offers_what_the_tables_hold():
    assert offers("") == list(helps())
    for name in helps():
        assert offers(name, "-") == [*options_of(name), "--help"]
    assert offers("--v") == ["--version"] and offers("help", "expl") == ["explain"]
    assert offers("completion", "") == ["bash", "zsh", "fish"] and offers("completion", "bash", "") == []
    assert offers("explain", "--format", "j") == offers("explain", "--format", "=", "j") == ["json"]
    assert offers("explain", "--format=j") == ["--format=json"] and offers("run", "-ex", "backt") == ["backtrace"]
    for words in (["-x", ""], ["-x", "--b"], ["train.py", "--b"], ["-m", "module", "--b"], ["--", "--b"], [""]):
        assert offers("run", *words) == []
    assert offers("absent", "-") == []
    assert sotdb("completion", "csh").returncode == 2


SHELLS = {
    "bash": (["--norc", "-i"], "source <(sotdb completion bash)"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -D -u; source <(sotdb completion zsh)"),
}


@pytest.fixture
def shell_environment(tmp_path):
    write(tmp_path, "bin/sotdb", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m sotdb "$@"\n').chmod(0o755)
    write(tmp_path, "training.py", "")
    return environment(PATH=f"{tmp_path / 'bin'}:{os.environ['PATH']}")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(shell, tmp_path, shell_environment):
    if shutil.which(shell) is None:
        pytest.skip(f"no {shell}")
    flags, setup = SHELLS[shell]
    with pexpect.spawn(
        shell, flags, cwd=tmp_path, env=shell_environment, timeout=TIME_LIMIT, encoding="utf-8"
    ) as child:
        child.sendline(setup + "; echo ready$?")
        child.expect("ready0")
        child.sendline("sotdb expl\t--nat\t--format js\ttrai\t\x01echo got:")
        child.expect(r"got:sotdb explain --native --format json training.py\r\n")
        assert child.isalive()


@pytest.mark.skipif(shutil.which("fish") is None, reason="no fish")
def test_completion_in_fish(tmp_path, shell_environment):
    lines = ["sotdb expl", "sotdb run --nat", "sotdb explain --format js", "sotdb run trai", "sotdb completion "]
    script = "sotdb completion fish | source" + "".join(f"; complete -C '{line}'" for line in lines)
    run = subprocess.run(
        ["fish", "-N", "-c", script], cwd=tmp_path, env=shell_environment, capture_output=True, text=True
    )
    found = [line.partition("\t")[0] for line in run.stdout.splitlines()]
    assert found == ["explain", "--native", "json", "training.py", "bash", "fish", "zsh"], run.stderr
