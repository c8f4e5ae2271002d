"""`sotdb fix` as its user runs it. Most programs are NumPy's, under sotdb's own translator, which starts at once."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import sotdb as library
from support import warm
from support.adapters import torch_is_before
from support.debugging import python, sotdb, write

CLIP = """
    import numpy as np

    import sotdb


    @sotdb.capture
    def clip(x):
        if x.max() > 2:  # größer
            x = x - 1
        return x


    print(clip(np.arange(2.0)), clip(np.arange(5.0)[3:]))
"""
NEW_LINE = "x = np.where(x.max() > 2, x - 1, x)  # größer"


def states(run):
    return re.findall(r"(?m)^\d+\. (\w+):", run.stdout + run.stderr)


def test_the_diff_goes_to_standard_output_and_no_file_changes(tmp_path):
    write(tmp_path, "clip.py", CLIP)
    before = (tmp_path / "clip.py").read_text()
    run = sotdb("fix", "clip.py", cwd=tmp_path)
    assert run.returncode == 0 and states(run) == ["mended"], run.stderr
    assert run.stdout.startswith("--- a/clip.py\n+++ b/clip.py\n@@") and f"+    {NEW_LINE}\n" in run.stdout
    assert "more than once" in run.stderr and re.search(r"Run 3: .*\n(?s:.*)breaks +1 +0\n", run.stderr)
    assert [each.name for each in tmp_path.iterdir()] == ["clip.py"] and (tmp_path / "clip.py").read_text() == before


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("latin-1", "\n")])
def test_a_file_keeps_its_encoding_and_line_endings(encoding, ending, tmp_path):
    write(tmp_path, "my clip.py", CLIP)
    path = tmp_path / "my clip.py"
    text = f"# coding: {encoding.removesuffix('-sig')}\n{path.read_text().rstrip()}".replace("    ", "\t")
    old = text.replace("\n", ending).encode(encoding)
    new = re.sub(r"if x.max.*\n.*", NEW_LINE, text).replace("\n", ending).encode(encoding)
    path.write_bytes(old)
    assert sotdb("fix", "--apply", "-o", "fix.patch", path.name, cwd=tmp_path).returncode == 0
    assert path.read_bytes() == new
    if shutil.which("patch"):
        subprocess.run(["patch", "--binary", "-R", "-p1", "-i", "fix.patch"], cwd=tmp_path, check=True)
        assert path.read_bytes() == old


@pytest.mark.parametrize(
    ("head", "encoding"), [("", "utf-8-sig"), ("#!/usr/bin/python\n# coding: latin-1\n", "latin-1")]
)
def test_a_new_first_statement_goes_below_the_mark_of_the_encoding(head, encoding, tmp_path):
    path, function = (
        tmp_path / "model.py",
        "def clip(x):\n    if x.max() > 2:  # größer\n        x = x - 1\n    return x\n",
    )
    path.write_bytes(old := (head + function).encode(encoding))
    write(tmp_path, "main.py", "import model, numpy, sotdb\nprint(sotdb.capture(model.clip)(numpy.arange(5.0)))")
    assert sotdb("fix", "--apply", "-o", "fix.patch", "main.py", cwd=tmp_path).returncode == 0
    assert path.read_bytes().startswith(f"{head}import numpy\ndef clip".encode(encoding))
    if shutil.which("patch"):
        subprocess.run(["patch", "--binary", "-R", "-p1", "-i", "fix.patch"], cwd=tmp_path, check=True)
        assert path.read_bytes() == old


def test_an_installed_package_is_in_the_diff_and_is_never_edited(tmp_path):
    package = tmp_path / "site-packages" / "models"
    package.mkdir(parents=True)
    write(package, "__init__.py", CLIP)
    write(tmp_path, "main.py", "import models")
    before, found = (
        (package / "__init__.py").read_text(),
        {"PYTHONPATH": f"{package.parent}:{Path(library.__file__).parents[1]}"},
    )
    run = sotdb("fix", "--apply", "-o", "fix.patch", "main.py", cwd=tmp_path, **found)
    assert "models/__init__.py is installed, and is never edited" in run.stdout, run.stderr
    assert (package / "__init__.py").read_text() == before
    assert (tmp_path / "fix.patch").read_text().startswith("--- a/models/__init__.py\n")
    assert "no breaks" in sotdb("explain", "--patch", "fix.patch", "main.py", cwd=tmp_path, **found).stdout


def test_a_change_of_behaviour_is_offered_and_taken_only_by_its_signature(tmp_path):
    write(tmp_path, "root.py", CLIP.replace("x - 1", "np.sqrt(x)"))
    offered = sotdb("fix", "root.py", cwd=tmp_path)
    assert (offered.returncode, offered.stdout, states(offered)) == (1, "", ["left"])
    assert "This changes behaviour: NumPy may warn" in offered.stderr
    taken = sotdb("fix", "--cause", re.search(r"--cause (\w{6})", offered.stderr)[1], "root.py", cwd=tmp_path)
    assert taken.returncode == 0 and "np.sqrt(x), x)" in taken.stdout and "This changes behaviour" in taken.stderr


def test_steps_end_every_run_of_an_endless_program(tmp_path):
    write(tmp_path, "endless.py", CLIP.replace("@sotdb.capture", "") + "    while True: clip(np.ones(2))\n")
    run = sotdb("fix", "--steps", "3", "--capture", "endless.py:clip", "endless.py", cwd=tmp_path)
    assert run.returncode == 0 and NEW_LINE in run.stdout, run.stderr


def test_a_remedy_that_changes_what_is_printed_is_dropped(tmp_path):
    write(tmp_path, "same.py", CLIP + "    x = np.ones(2)\n    print(clip(x) is x)\n")
    run = sotdb("fix", "same.py", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (1, "") and "was tried, and prints other text" in run.stderr


@pytest.mark.parametrize("option", ["-o", "--report"])
def test_a_file_that_the_program_reads_is_not_written_over(option, tmp_path):
    data = write(tmp_path, "data.txt", "1 2 3")
    write(tmp_path, "clip.py", CLIP + "    print(np.loadtxt('data.txt'))\n")
    run = sotdb("fix", option, "data.txt", "clip.py", cwd=tmp_path)
    assert run.returncode == 2 and "data.txt would write over the program's input" in run.stderr, run.stderr
    assert data.read_text() == "1 2 3"


def test_the_page_and_sarif_carry_the_patch(tmp_path):
    write(tmp_path, "clip.py", CLIP)
    for name in ("causes.sarif", "causes.html"):
        assert sotdb("fix", "--report", name, "clip.py", cwd=tmp_path).returncode == 0
    (result,) = json.loads((tmp_path / "causes.sarif").read_text())["runs"][0]["results"]
    (change,) = result["fixes"][0]["artifactChanges"]
    (replacement,) = change["replacements"]
    lines, region = (tmp_path / "clip.py").read_text().splitlines(True), replacement["deletedRegion"]
    assert change["artifactLocation"]["uri"] == "clip.py" and "if x.max()" in lines[region["startLine"] - 1]
    assert (region["endLine"] - region["startLine"], replacement["insertedContent"]["text"]) == (2, f"    {NEW_LINE}\n")
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', (tmp_path / "causes.html").read_text())[1])
    assert NEW_LINE in data["causes"][0]["patch"]["diff"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--cause", "xyz", "clip.py"], 2, "--cause needs a cause's signature"),
        (["--cause", "abcdef", "--apply", "clip.py"], 2, "no cause has the signature abcdef"),
        (["-o", "clip.py", "clip.py"], 2, "would write over the program"),
        (["missing.py"], 2, "cannot read missing.py"),
        ([], 2, "name a script"),
        (["fails.py"], 1, "ZeroDivisionError"),
        (["plain.py"], 1, "nothing was captured"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(words, status, message, tmp_path):
    for name, text in {"clip.py": CLIP, "fails.py": "1 / 0", "plain.py": "print(1)"}.items():
        write(tmp_path, name, text)
    run = sotdb("fix", *words, cwd=tmp_path)
    assert run.returncode == status and message in run.stderr, run.stderr
    assert "np.where" not in (tmp_path / "clip.py").read_text()


def test_the_prompt_shows_remedies_and_leaves_the_program_alone(tmp_path):
    write(tmp_path, "clip.py", CLIP)
    commands = ["catch BreakGraphError", "run", "fix", "explain sarif -o causes.sarif", "delete", "continue"]
    run = sotdb("run", "--batch", *(word for each in commands for word in ("-ex", each)), "clip.py", cwd=tmp_path)
    assert f"+    {NEW_LINE}\n" in run.stdout and run.stdout.endswith(python("clip.py", cwd=tmp_path).stdout)
    assert '"fixes"' in (tmp_path / "causes.sarif").read_text()


# The loop hides each break behind the one before.
LAYERS = """
    import logging
    import sys

    import torch

    logging.basicConfig(stream=sys.stdout)
    torch.manual_seed(0)


    @torch.compile(backend="eager")
    def step(x, table, drop):
        for _ in range(2):
            if torch.rand([]) < drop:
                continue
            if x.min() > 0:
                x = x.sqrt()
            logging.warning("sum %.2f", x.sum().item())
        index = x.long()
        if index.max() < len(table):
            x = table[index] * x
        return x.sum()


    x = torch.tensor([-1.0, 40.0] if "other" in sys.argv else [4.0, 9.0], requires_grad=True)
    step(x, torch.arange(4.0), 0.5 if "other" in sys.argv else 0.0).backward()
    print(x.grad, torch.rand(1))
"""


@pytest.mark.skipif(torch_is_before(10), reason="torch 2.9 has no operators with ordered effects")
def test_dynamo_uncovers_causes_and_other_inputs_give_the_same(tmp_path):
    pytest.importorskip("torch")
    write(tmp_path, "layers.py", LAYERS)
    before = warm.python("layers.py", "other", cwd=tmp_path).stdout
    run = warm.sotdb("fix", "--apply", "layers.py", cwd=tmp_path)
    assert run.returncode == 0 and states(run) == ["mended"] * 4, run.stderr
    assert warm.python("layers.py", "other", cwd=tmp_path).stdout == before != ""


FENCED = """
    import torch


    @torch.compile(backend="eager")
    def halve(x):
        x = x.abs() + 1
        for _ in range(4):
            x = x.sqrt() / 2
            if x.sum() < 3:
                break
        return x.cos()


    print(halve(torch.ones(8)))
"""


def test_a_break_that_stays_is_contained(tmp_path):
    pytest.importorskip("torch")
    write(tmp_path, "fenced.py", FENCED)
    run = warm.sotdb("fix", "fenced.py", cwd=tmp_path)
    assert run.returncode == 1 and states(run)[0] == "contained", run.stderr
    assert "an arm ends the loop" in run.stderr and "+    def fenced_body():" in run.stdout


PADDLE = """
    import paddle


    def step(x, mask):
        for _ in range(10):
            x = x * 1.5 + 1
        try:
            x = x.reshape([-1, 2])
        except ValueError:
            x = x.reshape([-1, 1])
        if paddle.shape(x)[0] > 1:
            x = x + 1
        if mask is not None:
            x = x * mask
        if x.min() > 0:
            x = x.log()
        return x


    print(paddle.jit.to_static(step, backend=None)(paddle.ones([4]), paddle.ones([2])))
"""


def test_paddle(tmp_path):
    pytest.importorskip("paddle")
    write(tmp_path, "step.py", PADDLE)
    run = warm.sotdb("fix", "step.py", cwd=tmp_path)
    assert run.returncode == 0 and set(states(run)) == {"mended"}, run.stderr
    assert all(text in run.stdout for text in ("x.shape[0] > 1", "has_mask", "paddle.where(taken"))
