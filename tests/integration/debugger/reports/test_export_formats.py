"""Graphs as JSON, DOT and stand-alone Python."""

import functools
import json
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest

import sotdb
from support.compare import difference
from support.debugging import ROOT, batch, output_of, play, python, write
from support.exports import run_exported
from support.kernels import TRIALS, build

HERE = Path(__file__).parent
PROGRAM = """
    import numpy as np
    import sotdb

    @sotdb.capture
    def blend(x, weights):
        y = x @ weights["w"]
        y[0] = 0
        print(end="")
        return np.tanh(y) + y

    blend(np.ones((2, 3)), {"w": np.ones(3)})
"""


def without_bytecode(document):
    """Offsets, the line at which a graph starts, and most guards differ between Pythons."""
    for graph in document["graphs"]:
        assert all(type(statement.pop("offset")) is int for statement in graph["statements"])
        assert type(graph.pop("line")) is int
        graph["guards"] = [guard for guard in graph["guards"] if " is f64" in guard["text"]]
    return json.loads(re.sub(r'"[^"]*/program\.py"', '"program.py"', json.dumps(document)))


@pytest.mark.sanitized
def test_sir_writes_each_format(tmp_path):
    write(tmp_path, "program.py", PROGRAM)
    commands = ["sir -o 'all graphs.json' all", "sir 0 -o first.gv", "sir -o last.py", "sir --format=text -o plain 1"]
    output = output_of("program.py", "run", *commands, "sir --format dot 0", "sir", cwd=tmp_path)
    assert output.startswith("Wrote 2 graphs to all graphs.json.\nWrote 1 graph to first.gv.\n")
    assert output.endswith((tmp_path / "first.gv").read_text() + (tmp_path / "plain").read_text())

    document = without_bytecode(json.loads((tmp_path / "all graphs.json").read_text()))
    assert document == json.loads((HERE / "format-1.json").read_text())
    assert (tmp_path / "first.gv").read_text() == (HERE / "format-1.dot").read_text()
    assert python("last.py", cwd=tmp_path).stdout.startswith("v1 = array([")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sir --format yaml", "unknown format 'yaml'; the formats are text, json, dot, python"),
        ("sir -o kept", "does not tell the format"),
        ("sir -o", "the file's name is missing"),
        ("sir --fromat json", "unexpected '--fromat'"),
        ("sir --format python -o kept all", "a Python file holds one graph"),
        ("sir -o absent/graph.json", "absent/graph.json"),
    ],
)
def test_sir_explains_mistakes_and_keeps_the_file(tmp_path, command, message):
    kept = write(tmp_path, "kept", "as it was")
    run = batch(write(tmp_path, "program.py", PROGRAM), "run", command, cwd=tmp_path)
    assert run.returncode == 1 and message in run.stderr and kept.read_text() == "as it was"


def test_a_graph_that_is_being_recorded_gives_its_live_arrays(tmp_path):
    output_of(write(tmp_path, "program.py", PROGRAM), "break 7", "run", "sir -o part.py", cwd=tmp_path)
    assert python("part.py", cwd=tmp_path).stdout.startswith("v0 = array([")


@functools.cache
def table(size):
    return np.arange(size) * 1.5


def varied(x, scale, numpy, v0):
    low, high = np.split(x[..., ::-1], 2, axis=-1)
    low = np.where(low > -0.0, low, float("-inf")).astype(np.float32)
    x[0, 1:] += np.add.reduce(numpy) * 2j.imag
    return (-2.0) ** np.floor(high) - scale, np.linalg.norm(np.maximum(low, 0).T), v0[None] @ table(3)


def noisy(x, generator):
    return x * random.random() + generator.normal(size=3)


def test_numpy_graphs_stand_alone(tmp_path):
    kernels = sotdb.load_kernels(build(TRIALS, tmp_path))

    def with_kernels(x):
        y = x * 2
        kernels.axpy(a=0.5, x=x, y=y)
        outside, counts, _ = kernels.histogram(y.astype("int32"), 4)
        return kernels.square(y.astype("float32").reshape(2, 2)), counts + outside

    def arguments():
        return {"x": np.arange(8.0).reshape(2, 4), "scale": np.float32(2), "numpy": np.ones(2), "v0": np.ones(3)}

    reports = [
        sotdb.explain(varied, **arguments()),
        sotdb.explain(with_kernels, np.arange(4.0)),
        sotdb.explain(noisy, np.ones(3), np.random.default_rng(5)),
    ]
    values = [arguments() | {"table.__call__(3)": table(3)}, {"x": np.arange(4.0)}, {}]
    assert [len(report.graphs) for report in reports] == [1, 1, 1]
    first, second, third = run_exported([(each.graphs[0], value) for each, value in zip(reports, values)], tmp_path)
    assert difference(reports[0].result, first[0]) is None
    assert difference(reports[1].result, second[0]) is None
    assert difference(third[0], third[1]) is None and third[0][0].shape == (3,)


def test_symbolic_scalars_are_inputs(tmp_path):
    source = "import numpy, sotdb\nf = sotdb.capture(lambda x, n: x[: n + 1] * len(x))\n"
    write(tmp_path, "program.py", source + "[f(numpy.ones(n + 3), n) for n in range(3)]")
    output_of("program.py", "run", "sir -o graph.py", cwd=tmp_path)
    code = "from graph import *; print(example_inputs()[INPUTS.index('n')], *graph(x=numpy.ones(9), n=0))"
    assert python("-c", code, cwd=tmp_path).stdout == "2 [9.]\n"


def test_the_programs_text_stays_text(tmp_path):
    hostile = 'a"b\\\n""" coding: rot13 &amp;\nraise SystemExit(3) #'
    scope = {}
    exec(compile(f"def f(d): return d[{hostile[:8]!r}] * 2", hostile, "exec"), scope)
    graph = sotdb.explain(scope["f"], {hostile[:8]: np.ones(1)}).graphs[0]
    graph.export(path=tmp_path / "graph.py")
    assert python("graph.py", cwd=tmp_path).returncode == 0
    assert json.loads(graph.export("json"))["graphs"][0]["file"] == hostile
    outside_strings = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", graph.export("dot"))
    assert '"' not in outside_strings and "raise" not in outside_strings and "&amp;amp;" in graph.export("dot")


def test_a_report_stays_plain_data():
    report = sotdb.explain(np.negative, np.ones(1))
    assert json.loads(json.dumps(report.graphs)) == pickle.loads(pickle.dumps(report)).graphs == report.graphs
    assert report.graphs[0].export() == report.graphs[0].text + "\n"


def test_torch_functions_are_named_or_refused():
    torch = pytest.importorskip("torch")

    def mixed(x):
        with torch.no_grad():
            values, places = torch.einsum("i,j->ij", x, x).to("cpu", torch.float64).max(0)
        return torch.ops.aten.add.Tensor(values, 1), torch.ops.aten.neg(places), x.grad * 2

    x = torch.rand(3, requires_grad=True)
    x.grad = torch.rand(3)
    mixed(x)
    report, scope = sotdb.explain(mixed, x), {"__name__": "exported"}
    exec(report.graphs[0].export("python"), scope)
    assert scope["INPUTS"] == ["x", "x.grad"] and " = add.Tensor(v" in report.graphs[0].text
    assert difference(report.result, scope["graph"](x, x.grad)) is None

    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, value):
            return value * 2

    with pytest.raises(sotdb.CommandError, match=r"cannot stand alone: apply\(.*Doubled.apply is the program's own"):
        sotdb.explain(lambda value: Doubled.apply(value), x).graphs[-1].export("python")


def test_the_benchmark_models_stand_alone(tmp_path):
    pytest.importorskip("transformers")
    from models import benchmarked

    workloads = [benchmarked.build(name, shallow=True) for name in benchmarked.NAMES]
    assert benchmarked.exports_agree(workloads, tmp_path) == [True] * 4


def test_the_page(tmp_path):
    page = (ROOT / "docs" / "export.md").read_text()
    write(tmp_path, "example.py", re.search(r"(?s)```python\n(.*?)```", page)[1])
    assert python("example.py", cwd=tmp_path).returncode == 0
    assert (tmp_path / "scores.dot").read_text().count("->") == 4
    transcript = re.search(r"(?s)```console\n(.*?)```", page)[1]
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    assert play(transcript, tmp_path).endswith(transcript[transcript.index("(sotdb) sir") :])
    assert python("attend.py", cwd=tmp_path).returncode == 0
