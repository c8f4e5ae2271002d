"""Runs the examples of the README and the manual. Those of a page on one feature are among that feature's tests."""

import json
import re
import shlex
import shutil

import pytest

import sotdb as library
from support.debugging import ROOT, comparable, output_of, play, python, sotdb, write

PAGES = ["README.md", "docs/debugging.md", "docs/explain.md", "docs/translators.md"]

# The programs that the pages speak of. Line 12 and offset 24 are named there.
MODEL = """
    import numpy as np


    class Block:
        def __init__(self):
            self.weight = np.eye(2)

        def __call__(self, x):
            return self.forward(x)

        def forward(self, x):
            x = x + x + x + x + x + x + x + x @ self.weight
            return x if x.sum() > 0 else -x
"""
TRAIN = """
    import numpy as np

    import sotdb
    from model import Block


    def step(x):
        return Block()(x)


    sotdb.capture(step)(np.ones((2, 2)))
    print("trained")
"""
SERVE = """
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=9))(torch.tensor([[1, 2]]))
"""


def blocks(page, language=""):
    return [
        text for name, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text()) if name == language
    ]


def block(page, language, containing):
    (only,) = [text for text in blocks(page, language) if containing in text]
    return only


def commands(pages, pattern):
    """The distinct command lines that match, as tuples of words."""
    lines = [line for page in pages for text in blocks(page) for line in text.splitlines()]
    found = {tuple(shlex.split(line, comments=True)) for line in lines if re.match(pattern, line)}
    assert found
    return sorted(found)


@pytest.fixture
def folder(tmp_path):
    for name, source in {"model.py": MODEL, "train.py": TRAIN, "serve.py": SERVE}.items():
        write(tmp_path, name, source)
    return tmp_path


def test_the_readme_transcript():
    shown = block("README.md", "", "$ sotdb run samples/attention.py")
    played = play(shown, ROOT)
    greetings = r"(?m)^(Type 'help'|Catchpoint 1).*\n"
    assert comparable(re.sub(greetings, "", played)) == comparable(shown)


def test_the_readme_report():
    pytest.importorskip("torch")
    shown = block("README.md", "", "$ sotdb explain samples/compiled.py")

    def rows(text):
        """In any order, since they are ranked by time."""
        return sorted(re.sub(r"(?m)^\d\. ", "", comparable(text)).strip().split("\n\n"))

    assert rows(play(shown, ROOT)) == rows(shown)


def test_the_first_session():
    shown = block("docs/debugging.md", "console", "break clip")
    assert play(shown, ROOT) == shown


def test_the_first_commands():
    lines = block("docs/commands.md", "", "catch All").splitlines()
    printed = output_of("samples/attention.py", *lines, cwd=ROOT)
    assert "It was made by:" in printed and "SIR_0(" in printed


@pytest.mark.parametrize("page", ["backends", "exactness"])
def test_an_example_prints_what_its_comment_says(page, tmp_path):
    example = block(f"docs/{page}.md", "python", "print(")
    if "import torch" in example:
        pytest.importorskip("torch")
    run = python(write(tmp_path, "example.py", example), cwd=tmp_path)
    assert run.stdout == example.rpartition("  # ")[2], run.stderr


def test_reading_a_json_report(folder):
    assert sotdb("explain", "--format", "json", "-o", "report.json", "train.py", cwd=folder).returncode == 0
    run = python(write(folder, "read.py", block("docs/formats.md", "python", "json.load")), cwd=folder)
    assert re.fullmatch(r"data_dependent_branch .*model\.py 13\n", run.stdout), run.stderr


@pytest.mark.parametrize("words", commands(PAGES, r"sotdb (run|explain) .*\b(train\.py|serve)\b"), ids=" ".join)
def test_command_line(words, folder):
    if "serve" in words:
        pytest.importorskip("transformers")
    run = sotdb(*words[1:], cwd=folder)
    assert run.returncode == 0 and "nothing was captured" not in (run.stdout + run.stderr).lower(), run.stderr
    assert "serve" in words or "trained" in run.stdout + run.stderr


def test_the_script_passes_for_a_matrix_and_fails_for_a_vector(folder):
    options = ["-x", write(folder, "check.sotdb", block("docs/debugging.md", "", "assert x.ndim == 2"))]
    assert "BreakGraphError [data_dependent_branch] at model.py:13" in output_of(
        "train.py", options=options, cwd=folder
    )
    write(folder, "train.py", TRAIN.replace("(2, 2)", "2"))
    run = sotdb("run", "--batch", *options, "train.py", cwd=folder)
    assert run.returncode == 1 and "x.ndim == 2" in run.stderr


def test_the_breakpoint_file(folder):
    path = write(folder, "stops.json", block("docs/debugging.md", "json", '"breakpoints"'))
    printed = output_of("train.py", "info breakpoints", options=["-x", path], cwd=folder)
    assert "break model.py:12 in forward at 24 if x.ndim == 2" in printed and "catch FallbackError" in printed
    assert re.search(r"Breakpoint 3, forward \(model.py:12\)\n.*\n.* = matmul", printed)


def test_the_python_interface(folder):
    setting = "import numpy, sotdb, model\ncompiled, batch = sotdb.capture(model.Block()), numpy.ones((2, 2))\n"
    examples = (block("docs/python.md", "python", name) for name in ("add_breakpoint", "sotdb.watch"))
    run = python(write(folder, "main.py", setting + "".join(examples)), cwd=folder)
    assert "Breakpoint 1, forward (model.py:12)" in run.stdout and "; 1 cause." in run.stderr, run.stderr


def test_generate_breaks_where_its_forward_pass_does_not(tmp_path):
    pytest.importorskip("transformers")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    whole, forward = (sotdb(*words[1:], cwd=tmp_path).stdout for words in commands(["docs/models.md"], "sotdb "))
    assert "[array_data_read]" in whole and block("docs/models.md", "", "inside transformers") in whole
    assert set(re.findall(r"  \[(\w+)\]", forward)) == {"shape_changed"}
    assert whole.splitlines()[:5] == forward.splitlines()[:5]


def test_the_command_that_writes_a_page(tmp_path):
    pytest.importorskip("transformers")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    ((_, *words),) = commands(["docs/report.md"], "sotdb ")
    assert sotdb(*words, cwd=tmp_path).returncode == 0
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', (tmp_path / "report.html").read_text())[1])
    assert data["steps"] == 5 and len(data["details"]["graphs"]) == data["graphs"] > 5


def test_the_mended_experts_and_training_step_are_one_graph_each(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "compile", lambda backend: library.capture(fullgraph=True))
    names = {"torch": torch}
    exec("".join(blocks("docs/models.md", "python")), names)
    torch.manual_seed(0)
    gate, experts = torch.nn.Linear(4, 3), [torch.nn.Linear(4, 4) for _ in range(3)]
    mix, optimizer = library.capture(names["mix"], fullgraph=True), torch.optim.SGD(gate.parameters(), lr=0.1)
    library.reset()
    for x in torch.randn(4, 6, 4):
        weights, chosen = gate(x).softmax(-1).topk(2)
        routed = [sum(share * experts[one](row) for share, one in zip(*pair)) for row, *pair in zip(x, weights, chosen)]
        assert torch.allclose(mix(x, gate, experts), torch.stack(routed), atol=1e-6)
        assert names["train_step"](gate, optimizer, x, x[:, :3]) > 0
    assert (library.stats()["translations"], library.stats()["replays"]) == (2, 6)
