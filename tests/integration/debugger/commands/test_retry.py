"""`edit` and `retry`: an edit is loaded into the stopped program, and the call is tried again and undone."""

import importlib.util
import sys

import pytest

from support import warm
from support.debugging import Terminal, batch, write

EDITOR = """
    import pathlib, sys
    path, replacements = pathlib.Path(sys.argv[2]), pathlib.Path("replacements")
    print("editing", path.name, "at", path.read_text().splitlines()[int(sys.argv[1]) - 1].strip())
    first, *rest = eval(replacements.read_text())
    replacements.write_text(repr(rest))
    assert first[0] in path.read_text(), first
    path.write_text(path.read_text().replace(*first))
"""


def editor(folder, *replacements):
    """The value of EDITOR for an editor that makes the next of these replacements each time."""
    write(folder, "replacements", repr(replacements))
    return f"{sys.executable} {write(folder, 'editor.py', EDITOR)}"


MODEL = """
    import random
    {imports}

    class Block({base}):
        def __init__(self):
            super().__init__()
            self.calls, self.seen, self.total = [], set(), xp.zeros([2])

        def gate(self, x):
            if x.sum() > 0:
                return x * 2
            return x * 3

        def forward(self, x):
            self.calls.append(len(self.calls))
            self.total[0] = self.total[0] + 1
            x = self.gate(x + x + x + x + x + x + x + x + x + x) / 10
            print("forward", random.random())
            return x + x + x + x + x + x + x + x + x + x + x
"""
MAIN = """
    import random
    {imports}
    from model import Block

    random.seed(1)
    block = Block()
    compiled = {compiled}
    for _ in range(2):
        print("result", float(compiled(xp.ones([2]))[0]), block.calls, float(block.total[0]))
    print("random", random.random())
"""
TRANSLATORS = {
    "numpy": {"imports": "import numpy as xp, sotdb", "base": "", "compiled": "sotdb.capture(block.forward)"},
    "torch": {
        "imports": "import torch as xp",
        "base": "xp.nn.Module",
        "compiled": "xp.compile(block, backend='eager')",
    },
    "paddle": {"imports": "import paddle as xp", "base": "xp.nn.Layer", "compiled": "xp.jit.to_static(block)"},
}
BRANCH = ("if x.sum() > 0:\n            return x * 2\n        return x * 3", "return xp.where(x > 0, x * 4, x * 3)")
PRINT = ('print("forward", random.random())', "pass")


@pytest.mark.parametrize("library", TRANSLATORS)
def test_two_breaks_are_mended_at_a_terminal_while_the_model_stays_loaded(tmp_path, library):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    write(tmp_path, "model.py", MODEL.format(**TRANSLATORS[library]))
    write(tmp_path, "main.py", MAIN.format(**TRANSLATORS[library]))
    chosen = editor(tmp_path, (BRANCH[0], "return x +"), ("return x +\n", BRANCH[1] + "\n"), PRINT)
    with Terminal("-m", "sotdb", "run", "main.py", cwd=tmp_path, EDITOR=chosen) as terminal:
        terminal.wait()
        terminal.type("catch BreakGraphError")
        assert "model.py:10" in terminal.type("run")
        state = terminal.type("print self.calls"), terminal.type("bt"), terminal.type("info events")
        unedited = terminal.type("retry")
        assert "No function has changed" in unedited and "if x.sum() > 0:" in unedited and "model.py:18" in unedited
        assert "editing model.py at if x.sum() > 0:" in terminal.type("edit")
        assert "model.py:10: SyntaxError" in terminal.type("retry")
        terminal.type("edit")
        one_left = terminal.type("retry")
        assert "Loaded Block.gate from model.py." in one_left and "if x.sum()" not in one_left
        assert "model.py:16" in one_left and 'print("forward", random.random())' in one_left
        assert "\nforward" not in unedited + one_left
        terminal.type("edit model.py:16")
        assert "no breaks" in terminal.type("retry")
        assert (terminal.type("print self.calls"), terminal.type("bt"), terminal.type("info events")) == state
        terminal.type("delete 1")
        ending = [line for line in terminal.type("continue").splitlines() if "pir_interpreter" not in line]
    assert ending[0] == "forward 0.13436424411240122" and ending[1].endswith("[0] 1.0")
    assert ending[2:4] == ["result 44.0 [0, 1] 2.0", "random 0.8474337369372327"]


PROGRAM = """
    import collections, dataclasses, logging
    import numpy as np, sotdb

    SCALE = 2
    logging.basicConfig(filename="log", level=logging.INFO, format="%(message)s")

    @dataclasses.dataclass
    class Options:
        shift: int = 1

    class Base:
        def bias(self):
            return 0

    class Layer(Base):
        def __init__(self):
            self.options, self.recent, self.seen = Options(), collections.deque(), set()
            self.ticks, self.generator, self.total = iter([1, 2, 3]), np.random.default_rng(0), np.zeros(1)

        @property
        def size(self):
            return 1

        @size.setter
        def size(self, size):
            pass

        def apply(self, x, times=1):
            return x * SCALE * times * self.size + self.options.shift + self.bias()

    def make(offset, spare):
        def shifted(x):
            return x + offset
        return shifted

    layer, shifted, count = Layer(), make(0, 5), 0

    @sotdb.capture
    def step(x):
        global count
        if x.sum() > 0:
            count += 1
        for index in range(2):
            logging.info("step %s", index)
            layer.recent.append(next(layer.ticks) if index else float(layer.generator.integers(100)))
        layer.seen.add(count)
        layer.total += sum(float(each) for each in x)
        return shifted(layer.apply(x))

    step(np.ones(1))
    print("result", step(np.ones(1))[0])
    print("state", count, list(layer.recent), layer.seen, layer.total, open("log").read().split())
"""
STATE = "state 2 [85.0, 1, 63.0, 2] {1, 2} [2.] ['step', '0', 'step', '1', 'step', '0', 'step', '1']"


def retried(folder, *replacements, options=()):
    write(folder, "main.py", PROGRAM)
    commands = ["tcatch BreakGraphError", "run", *["edit"] * len(replacements), "retry", "continue"]
    return batch("main.py", *commands, options=options, cwd=folder, EDITOR=editor(folder, *replacements))


def test_a_retry_leaves_no_trace_in_the_program_or_in_its_recording(tmp_path):
    done = retried(tmp_path, options=("--record", "run"))
    assert done.stdout.splitlines()[-2:] == ["result 3.0", STATE], done.stdout + done.stderr
    assert (
        "main.py:44" in done.stdout and "The retry stopped" not in done.stdout and "The call failed" not in done.stdout
    )
    steps = warm.sotdb("replay", "--batch", "-ex", "info steps", "run", cwd=tmp_path).stdout
    assert len([line for line in steps.splitlines() if "step" in line and line.strip()[0].isdigit()]) == 2


HELPER = "import functools\nTEN = int('10')\n@functools.cache\ndef ten():\n    return TEN\nSCALE = 2"


@pytest.mark.parametrize(
    ("replacements", "said", "result"),
    [
        ([("SCALE = 2", "SCALE = 5")], "Loaded SCALE from main.py.", 6),
        ([("times=1", "times=3")], "Loaded Layer.apply from", 7),
        ([("x + offset", "x + offset + ten()"), ("SCALE = 2", HELPER)], "functools, TEN, ten, make", 13),
        ([("return 1", "return 4")], "Loaded Layer.size from", 9),
        (
            [("    @property", "    def bias(self):\n        return super().bias() + 7\n    @property")],
            "Layer.bias",
            10,
        ),
        ([("    def bias(self):", "    @staticmethod\n    def bias():"), ("return 0", "return 2")], "Base.bias", 5),
        ([("make(0, 5)", "make(1, 5)")], "main.py:36 is outside any function, and is not run again.", 3),
        ([("self.bias()", "self.absent")], "The call failed at main.py:29 with AttributeError", None),
        ([("        count += 1", "        import os; os.mkdir('d')")], "The retry stopped at main.py:42: that", 3),
    ],
)
def test_each_kind_of_edit_is_loaded_for_later_calls(tmp_path, replacements, said, result):
    done = retried(tmp_path, *replacements)
    assert said in done.stdout, done.stdout + done.stderr
    assert f"result {result}.0" in done.stdout if result else done.returncode == 1


@pytest.mark.parametrize(
    ("replacement", "reason"),
    [
        (
            ("x + offset", "x + spare"),
            "32: the closure of make.shifted has changed: it held offset, and now needs spare",
        ),
        (("self.bias()", "super().bias()"), "28: the closure of Layer.apply has changed"),
        (("class Layer(Base)", "class Layer"), "15: the layout of class Layer has changed: it has other base classes"),
        (("shift: int = 1", "shift: int = 1\n    other: int = 2"), "8: the layout of class Options has changed"),
        (
            ("self.total = iter", "self.new = iter"),
            "15: the layout of class Layer has changed: __init__ now sets self.new",
        ),
        (("import numpy", "import absent_module, numpy"), "2: ModuleNotFoundError: No module named 'absent_module'"),
    ],
)
def test_an_edit_that_cannot_be_loaded_is_refused_as_a_whole(tmp_path, replacement, reason):
    write(tmp_path, "main.py", PROGRAM)
    chosen = editor(tmp_path, ("x * SCALE", "x * 100"), replacement)
    with Terminal("-m", "sotdb", "run", "main.py", cwd=tmp_path, EDITOR=chosen) as terminal:
        terminal.wait()
        for command in ("tcatch BreakGraphError", "run", "edit", "edit"):
            terminal.type(command)
        refusal = terminal.type("retry")
        assert f"main.py:{reason}" in refusal and "Nothing was loaded" in refusal
        assert f"result 3.0\n{STATE}" in terminal.type("continue")


@pytest.mark.parametrize("own", ["model.py", "nets/model.py"])
def test_a_file_name_means_the_users_file_before_a_librarys(tmp_path, own):
    write(tmp_path, "env/site-packages/library/model.py", "whose = 'a library'")
    write(tmp_path, own, "whose = 'the user'")
    imports = f"import sys; sys.path.append({str(tmp_path / 'env/site-packages')!r})\n"
    imports += f"import library.model, {own.removesuffix('.py').replace('/', '.')}\n"
    write(tmp_path, "main.py", imports + "import sotdb; sotdb.capture(lambda: 1)()")
    commands = "break main.py:3", "run", "list model.py:1", "edit model.py:1"
    shown = batch("main.py", *commands, cwd=tmp_path, EDITOR=editor(tmp_path, ("", ""))).stdout
    assert shown.count("whose = 'the user'") == 2 and "a library" not in shown


def test_a_script_that_is_edited_before_it_starts_runs_as_edited(tmp_path):
    write(tmp_path, "main.py", PROGRAM)
    done = batch("main.py", "edit 4", "run", cwd=tmp_path, EDITOR=editor(tmp_path, ("SCALE = 2", "SCALE = 5")))
    assert "editing main.py at SCALE = 2" in done.stdout and "result 6.0" in done.stdout


TRAINING = """
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.drop = torch.nn.BatchNorm1d(2), torch.nn.Dropout()

        def scale(self, x):
            return x * 2

        def forward(self, x):
            x = self.scale(self.drop(self.norm(x)))
            with torch.no_grad():
                if len(x) > 2:
                    print("long")
            return x.square().sum()

    def backend(graph, inputs):
        print("compiled")
        return graph

    torch._dynamo.config.recompile_limit = 3  # A retry's graphs must not use it up.
    torch.manual_seed(0)
    net = Net()
    compiled = torch.compile(net, backend=backend, dynamic=False)
    for rows in (2, 3, 4, 2):
        compiled(torch.randn(rows, 2)).backward()
        print("state", net.norm.running_mean.tolist(), net.norm.weight.grad.tolist())
"""


def test_dynamo_keeps_its_graphs_and_the_model_its_state_across_a_retry(tmp_path):
    pytest.importorskip("torch")
    write(tmp_path, "main.py", TRAINING)
    commands = ("tcatch BreakGraphError", "run", "retry", "continue")
    done = warm.sotdb("run", "--batch", *(f"-ex={each}" for each in commands), "main.py", cwd=tmp_path)
    assert "graphs with" in done.stdout and "The " not in done.stdout.rpartition("cause.")[2], done.stdout + done.stderr
    own = [line for line in done.stdout.splitlines() if line.startswith(("state", "long", "compiled"))]
    assert own == warm.python("main.py", cwd=tmp_path).stdout.splitlines()


def test_under_fullgraph_a_retry_shows_the_fatal_break_and_then_that_it_is_gone(tmp_path):
    pytest.importorskip("torch")
    program = """
        import pathlib, torch
        @torch.compile(backend="eager", fullgraph=True)
        def step(x):
            return x * 2 if x.sum() > 0 else x
        own = pathlib.Path(__file__)
        own.write_text(own.read_text().replace(" if x.sum() > 0 else x", "", EDITS))
        step(torch.ones(2))
    """
    for edits, outcome in ((0, "1. fatal"), (1, "no breaks")):
        write(tmp_path, "main.py", program.replace("EDITS", str(edits)))
        done = warm.sotdb(
            "run", "--batch", "-ex=catch BreakGraphError", "-ex=run", "-ex=retry", "-ex=quit", "main.py", cwd=tmp_path
        )
        assert outcome in done.stdout, done.stdout + done.stderr
