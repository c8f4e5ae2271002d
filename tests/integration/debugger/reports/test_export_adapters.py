"""The other translators' graphs, as JSON."""

import importlib.util
import json

import pytest

from support.adapters import PROGRAMS, codes_in
from support.debugging import batch


@pytest.mark.parametrize(("library", "program"), [("torch", "ranker.py"), ("paddle", "paddle_scorer.py")])
def test_statements_have_their_operands_and_instructions(library, program, tmp_path):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"it needs {library}")
    run = batch(
        program, "run", f"sir -o {tmp_path}/graphs.json all", "sir --format python", cwd=PROGRAMS, MIN_GRAPH_SIZE=0
    )
    assert run.returncode == 1 and "cannot show a graph as Python" in run.stderr, run.stderr
    codes, placed = {code.co_name: code for code in codes_in(program)}, 0
    for graph in json.loads((tmp_path / "graphs.json").read_text())["graphs"]:
        known = {row["symbol"] for row in graph["inputs"]}
        for statement in graph["statements"]:
            assert known.issuperset(statement["operands"])
            known.update(statement["results"])
            if statement["offset"] is not None and statement["file"].endswith(program):
                line, *_ = list(codes[statement["function"]].co_positions())[statement["offset"] // 2]
                assert line == statement["line"]
                placed += 1
    assert placed >= 5
