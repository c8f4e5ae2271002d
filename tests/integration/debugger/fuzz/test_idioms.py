"""Idioms of the standard library and NumPy (tests/fuzz/idioms.txt), checked as `sotdb fuzz FILE` checks a program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.sanitized
DIRECTORY = Path(__file__).parents[3] / "fuzz"
IDIOMS = re.findall(r"^[^#\s].*(?:\n .*)*", (DIRECTORY / "idioms.txt").read_text(), re.MULTILINE)
SHARES = 4  # So that several workers can take part.


def program_for(idiom):
    return (DIRECTORY / "idioms_program.txt").read_text().replace("IDIOM_BODY", idiom)


@pytest.mark.parametrize("share", range(SHARES))
def test_idioms(tmp_path, share):
    idioms = IDIOMS[share::SHARES]
    names = [f"{number}.py" for number in range(len(idioms))]
    for name, idiom in zip(names, idioms):
        (tmp_path / name).write_text(program_for(idiom))
    # What the command has imported, its children need not.
    start = "import argparse, decimal, inspect, logging, numpy.ma, numpy.random, pathlib, statistics, sotdb.__main__"
    run = subprocess.run([sys.executable, "-c", start, "fuzz", *names], cwd=tmp_path, capture_output=True, text=True)
    verdicts = re.split(r"^\d+\.py: ", run.stdout, flags=re.MULTILINE)[1:]
    assert len(verdicts) == len(idioms), run.stderr
    assert {idiom: verdict for idiom, verdict in zip(idioms, verdicts) if verdict != "same\n"} == {}
