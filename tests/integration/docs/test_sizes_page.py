"""Follows docs/sizes.md: runs each transcript, and makes each edit. UPDATE_TRANSCRIPTS=1 rewrites the transcripts."""

import os
import re
import shutil

import pytest

from support.adapters import session
from support.debugging import ROOT, comparable
from support.warm import sotdb

pytest.importorskip("torch")

PAGE = ROOT / "docs" / "sizes.md"
BLOCK = re.compile(r"(?ms)^```(console|diff)\n(.*?)^```")
PROMPT = "(sotdb) "


def played(block, folder):
    """The block with what its commands really print. The program's warnings are left out."""
    first, *rest = block.splitlines()
    _, _, command, program = first.split()
    if command == "explain":
        return f"{first}\n{sotdb(command, program, cwd=folder).stdout}"
    commands = [line.removeprefix(PROMPT) for line in rest if line.startswith(PROMPT)]
    outputs = session(program, *commands, "quit", cwd=folder)
    return f"{first}\n" + "".join(f"{PROMPT}{each}\n{output}" for each, output in zip(commands, outputs))


def edit(path, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] == sign) for sign in "-+")
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("heading", "sample", "ending"),
    [
        ("From the recompile limit to two graphs", "decoder.py", r"\n2 graphs with .*; 1 cause\."),
        ("Sizes from data", "padding.py", r"\n1 graph with .*; no breaks"),
    ],
)
def test_section(heading, sample, ending, tmp_path):
    section = re.search(rf"(?ms)^## {heading}\n.*?(?=^## |\Z)", PAGE.read_text())[0]
    shutil.copy(ROOT / "samples" / sample, tmp_path)
    transcripts = []

    def follow(block):
        if block[1] == "diff":
            edit(tmp_path / sample, block[2])
            return block[0]
        transcripts.append(played(block[2], tmp_path))
        return f"```console\n{transcripts[-1]}```"

    followed = BLOCK.sub(follow, section)
    if os.environ.get("UPDATE_TRANSCRIPTS"):
        PAGE.write_text(PAGE.read_text().replace(section, followed))
    else:
        assert comparable(followed) == comparable(section)
    assert re.search(ending, transcripts[-1])
