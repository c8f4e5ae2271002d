"""Idioms of the standard library and NumPy (tests/fuzz/idioms.txt), checked as `sotdb fuzz FILE` checks a program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.sanitized
DIRECTORY = Path(__file__).parents[1] / "fuzz"
IDIOMS = re.findall(r"^[^#\s].*(?:\n .*)*", (DIRECTORY / "idioms.txt").read_text(), re.MULTILINE)


def program_for(idiom):
    return (DIRECTORY / "idioms_program.txt").read_text().replace("IDIOM_BODY", idiom)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    directory = tmp_path_factory.mktemp("idioms")
    names = [f"{number}.py" for number in range(len(IDIOMS))]
    for name, idiom in zip(names, IDIOMS):
        (directory / name).write_text(program_for(idiom))
    # What the command has imported, its children need not.
    start = "import argparse, decimal, inspect, logging, numpy.ma, numpy.random, pathlib, statistics, sotdb.__main__"
    run = subprocess.run([sys.executable, "-c", start, "fuzz", *names], cwd=directory, capture_output=True, text=True)
    found = re.split(r"^\d+\.py: ", run.stdout, flags=re.MULTILINE)[1:]
    assert len(found) == len(IDIOMS), run.stderr
    return dict(zip(IDIOMS, found))


@pytest.mark.parametrize("idiom", IDIOMS, ids=lambda idiom: " ".join(idiom.split())[:60])
def test_idiom(verdicts, idiom):
    assert verdicts[idiom] == "same\n", verdicts[idiom]
