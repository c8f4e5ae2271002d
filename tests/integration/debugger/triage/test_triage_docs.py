"""The sessions in docs/triage.md, in which `...` stands for any lines."""

import re
import shlex
import shutil

from support.debugging import ROOT, sotdb
from support.triage import LOGS, PROGRAMS


def test_the_examples(tmp_path):
    shutil.copytree(LOGS / "dynamo", tmp_path, dirs_exist_ok=True)
    shutil.copytree(PROGRAMS, tmp_path / "src")
    examples = re.findall(r"(?m)^\$ sotdb (.*)\n((?:(?!\$ |```).*\n)*)", (ROOT / "docs" / "triage.md").read_text())
    assert len(examples) == 7
    for command, expected in examples:
        run = sotdb(*shlex.split(command), cwd=tmp_path)
        pattern = re.sub(r"\d{4}(?=\\-12)", r"\\d+", re.escape(expected)).replace(re.escape("...\n"), r"(?:.*\n)*")
        assert run.returncode == 0 and re.fullmatch(pattern, run.stdout), run.stdout + run.stderr
