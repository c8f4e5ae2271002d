"""What an event says about its place, in code shaped like that of real libraries."""

import re

import pytest

from support.debugging import batch, output_of, sotdb, write

LIBRARY = """
    def check(x, limit):
        if limit is not None and (x > limit).any():
            x = x - 1
        if (
            limit == 0
            and (x == 0).all()
        ):
            x = x + 1
        return x
"""
PROGRAM = """
    import sys

    import numpy as np

    import sotdb

    sys.path.insert(0, "site-packages")
    from toolkit import checks


    @sotdb.capture
    def step(x):
        return checks.check(x, 0)


    step(np.ones(2))
"""


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, "site-packages/toolkit/checks.py", LIBRARY)
    write(tmp_path, "main.py", PROGRAM)
    return tmp_path


def test_the_carets_of_a_branch_are_beneath_what_it_tests(folder):
    report = sotdb("explain", "main.py", cwd=folder).stdout
    marked = [
        line[len(indent) :][: len(carets)] for line, indent, carets in re.findall(r"\|(.*)\n +\|( +)(\^+)", report)
    ]
    assert marked == ["(x > limit).any()", "(x == 0).all()"]


def test_an_event_in_a_library_names_the_programs_own_line(folder):
    assert (
        sotdb("explain", "main.py", cwd=folder).stdout.count("  inside toolkit, called from main.py:13 in step\n") == 2
    )
    answer = output_of("main.py", "catch BreakGraphError", "run", "why", "quit", cwd=folder)
    assert "  inside toolkit, called from main.py:13 in step\n" in answer
    assert re.search(r"= v0.any\(\) +toolkit/checks.py:2\n", answer)


def test_explain_at_the_prompt_takes_a_file_and_nothing_else(folder):
    output_of("main.py", "run", "explain -o 'a report.txt'", cwd=folder)
    assert "2 causes" in (folder / "a report.txt").read_text()
    for command in ("explain json -o", "explain json extra"):
        assert "may be followed only by -o FILE" in batch("main.py", command, cwd=folder).stderr


@pytest.mark.parametrize("typed", ["break main.py:13:12", "break main.py:13:12:", "break main.py:13:", "(sotdb) b 13"])
def test_a_place_may_be_pasted_from_a_linter_or_a_transcript(folder, typed):
    assert "Breakpoint 1, step (main.py:13)" in output_of("main.py", typed, "run", cwd=folder)


def test_typographic_quotes_are_not_taken_for_part_of_a_name(folder):
    assert "has typographic quotes" in batch("main.py", "break \u201cmain.py\u201d:13", cwd=folder).stderr


def test_an_option_of_ours_after_the_script_is_pointed_out(folder):
    assert "--native comes after the program's name" in sotdb("explain", "main.py", "--native", cwd=folder).stderr
    assert sotdb("explain", "--native", "main.py", "--native", cwd=folder).stderr == ""
