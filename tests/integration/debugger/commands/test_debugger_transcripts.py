"""Replays transcripts through a pseudo-terminal. UPDATE_TRANSCRIPTS=1 rewrites them; read the difference."""

import os
import re
import sys
from pathlib import Path

import pytest

from sotdb import _core
from support.debugging import PROGRAMS, ROOT, comparable, play

pytestmark = pytest.mark.sanitized

TRANSCRIPTS = sorted((Path(__file__).parent / "transcripts").glob("*.txt"))
UPDATING = bool(os.environ.get("UPDATE_TRANSCRIPTS"))


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(path):
    if path.stem.endswith("_py311") and sys.version_info[:2] != (3, 11):
        pytest.skip("it shows the bytecode of Python 3.11")
    played = play(path.read_text(), PROGRAMS).replace(f"{PROGRAMS}/", "")
    # Python's own tracebacks mark different parts of a line in each version.
    played = re.sub(r"(?m)^ +[~^]+\n", "", played)
    if UPDATING:
        path.write_text(played)
    assert comparable(played) == comparable(path.read_text())


def test_tutorial():
    path = ROOT / "docs" / "tutorial.md"
    block = re.compile(r"(?s)(?<=```console\n).*?(?=```)")
    blocks = block.findall(path.read_text())
    # A session may go on over several blocks, so each is known by how many lines are typed in it.
    typed = re.compile(r"(?m)^(?=\$ |\(sotdb\))")
    turns = iter(typed.split(play("".join(blocks), ROOT))[1:])
    played = ["".join(next(turns) for _ in typed.findall(text)) for text in blocks]
    if UPDATING:
        replacements = iter(played)
        path.write_text(block.sub(lambda match: next(replacements), path.read_text()))
    shown, true = ("".join(texts) for texts in (block.findall(path.read_text()), played))
    assert re.sub(" +TIME", " TIME", comparable(true)) == re.sub(" +TIME", " TIME", comparable(shown))
    assert played[0].count("BreakGraphError") == 3 and played[0].count("GuardMiss") == 1
    assert "1 graph with" in played[-1]


def test_the_manual_is_generated_from_the_command_table():
    assert (ROOT / "docs" / "commands.md").read_text() == _core.commands_manual()


def test_every_command_is_in_a_transcript():
    typed = "".join(path.read_text() for path in TRANSCRIPTS)
    names = re.findall(r"(?m)^### `([a-z]+(?: [a-z]+)?)[ `]", _core.commands_manual())
    assert len(names) > 50
    assert [name for name in names if not re.search(rf"(?m)^\(sotdb\) {name}\b", typed)] == []
