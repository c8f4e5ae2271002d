"""Each row of the table of remedies: what it writes, that the result behaves the same, and when it refuses."""

import textwrap

import pytest

from support.remedying import Program, agree, behaviour, load

torch = pytest.importorskip("torch")

HEADER = """\
import copy
import importlib.util
import logging
import re
import types
import warnings

import numpy as np
import torch

log = logging.getLogger("model")
torch.manual_seed(0)
LAYER, TABLE = torch.nn.Linear(3, 3), torch.arange(4.0)
CONFIG = types.SimpleNamespace(scale=2.0, sizes=[1], pattern="a")
RELU, LISTS = torch.nn.ReLU(inplace=True), {"a": [1]}


def bump():
    CONFIG.scale += 1


def f(x):
"""
MISS = {"event": "GuardMiss", "reason": "shape_changed"}
IN_LOOP = {"eager": [True]}
UNBACKED = {"detail": "Could not guard on data-dependent expression u0 > 2"}


def inputs():
    seeded = torch.Generator().manual_seed(0)
    found = [torch.randn(rows, 3, generator=seeded) + shift for rows, shift in ((4, 3), (2, -3), (7, 0), (0, 0))]
    return [each.requires_grad_() for each in (*found, torch.zeros(2, 3))]


def program(folder, body, **cause):
    text = HEADER + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"
    return Program(folder, text, lambda names: behaviour(names["f"], inputs()[0]), **cause)


# (remedy, the function's body, text that the patched file has, the cause's facts)
MENDED = [
    ("where", "if x.sum() > 0:  # here\n    x = x + 1\nreturn x", "x = torch.where(x.sum() > 0, x + 1, x)  # here", {}),
    (
        "where",
        "if x.min() > 0:  # here\n    # why\n    return x.log()\nreturn -x",
        "# why\n    taken = x.min() > 0",
        {},
    ),
    ("where", "y = x * 2\nif x.sum() > 0:  # here\n    y = x - 1\nreturn y", "    elif x.sum() > 0:  # here", {}),
    ("where", "if x.sum() > 0:  # here\n    k = 0.5\nelse:\n    k = 2.0\nreturn x * k", "torch.tensor(0.5, dtype", {}),
    ("where", "return 1 + (x if x.mean().item() > 0.3 else -x)  # here", "where(x.mean().double() > 0.3, x, -x)", {}),
    ("rate_first", "p = 0.0\nif torch.rand([]) < p:  # here\n    return x\nreturn -x", "p > 0 and draw < p", {}),
    (
        "rate_first",
        "p, r = 0, 1\nd = torch.rand(1)\nskip = r and d < p\nif not skip:  # here\n    x = -x\nreturn x",
        "r and p > 0 and d < p",
        {},
    ),
    (
        "python_test_first",
        "n = 1\nif x.sum() > 0 and n > 2:  # here\n    print(1)\nreturn x",
        "n > 2 and x.sum() > 0",
        {},
    ),
    (
        "number_as_array",
        "peak = float(x.abs().sum())  # here\nreturn x / (peak + 1)",
        "peak = x.abs().sum().detach()",
        {},
    ),
    ("number_as_array", "return x.sum() / max((x > 0).sum().item(), 1)  # here", ".clip(min=1)", {}),
    (
        "print_in_graph",
        "print('a {', f'{x.sum().item():.2f}', len(x))  # here\nreturn x",
        '"a {{ {:.2f} {}", x.sum(), len(x)',
        {},
    ),
    ("report_in_operator", "print(x.shape, end='!')  # here\nreturn x", "(x: torch.Tensor) -> None", {}),
    (
        "report_in_operator",
        "if x.sum() > 0:  # here\n    log.warning('%d', len(x))\nreturn x",
        "EffectType.ORDERED",
        {},
    ),
    ("report_in_operator", "warnings.warn('old')  # here\nreturn x", "custom_op", {}),
    ("arange", "return torch.tensor(list(range(len(x))))  # here", "torch.arange(len(x)) if len(x) > 0", MISS),
    (
        "arange",
        "n = len(x)\nat = [2 * i + 1 for i in range(n)]\nreturn torch.tensor(at)  # here",
        "2 * torch.arange(n) + 1",
        MISS,
    ),
    ("arange", "return torch.tensor([1.5] * x.size(0))  # here", "torch.full([x.size(0)], 1.5)", MISS),
    ("python_sizes", "n = int(np.ceil(x.shape[0] / 2))  # here\nreturn x[:n]", "int(math.ceil(x.shape[0] / 2))", MISS),
    ("python_sizes", "return x / np.sqrt(x.shape[0])  # here", "x / math.sqrt(x.shape[0])", MISS),
    ("python_sizes", "return x.view(torch.div(x.numel(), 3, rounding_mode='trunc'), 3)  # here", "x.numel() // 3", {}),
    (
        "whole_array",
        "s = 0\nfor i in range(len(x)):  # here\n    s = s + x[i] * 2\nreturn s",
        "s = s + (x * 2).sum(0)",
        MISS,
    ),
    ("whole_array", "return torch.stack([row.softmax(0) for row in x])  # here", "torch.vmap(lambda row:", MISS),
    (
        "whole_array",
        "r = []\nfor row in x:  # here\n    r.append(row.sin())\nreturn torch.stack(r)",
        "r = x.sin().contiguous() if",
        MISS,
    ),
    ("whole_array", "x = x[:3]\nreturn torch.stack([r / r.shape[0] for r in x])  # here", "vmap", MISS),
    ("whole_array", "y = x * 1\nz = torch.stack([r[:2] for r in y])  # here\nz += 1\nreturn y", ".clone()", MISS),
    ("whole_array", "x = x.T\nreturn torch.stack([r.sin() for r in x]).view(-1)  # here", ".contiguous()", MISS),
    ("where", "m = np.float64(len(x))\nif m > 2:  # here\n    m = m - 1\nreturn repr(m)", "m - 1, m)[()]", {}),
    ("number_as_array", "y = x.detach().sum()\nn = y.item()  # here\nRELU(y)\nreturn x * n", ".clone()", {}),
    ("report_in_operator", "bump()\nlog.warning('%s', CONFIG.scale)  # here\nreturn x", "(CONFIG_scale: float)", {}),
    ("drop_copy", "c = copy.deepcopy(CONFIG)  # here\nbump()\nreturn x * c.scale", "c = copy.copy(CONFIG)", {}),
    (
        "hoist_import",
        "import colorsys  # here\nreturn x + colorsys.ONE_THIRD",
        "import torch\nimport colorsys  # here",
        {},
    ),
    (
        "hoist_constant",
        "found = importlib.util.find_spec('json')  # here\nreturn x if found else -x",
        "found = FOUND",
        {},
    ),
    ("hoist_constant", "n = int((TABLE > 1).sum())  # here\nreturn x[:n]", "N = int((TABLE > 1).sum())", {}),
    ("drop_copy", "c = copy.deepcopy(CONFIG)  # here\nreturn x * c.scale * c.sizes[0]", "c = CONFIG  # here", {}),
    ("drop_copy", "c = copy.deepcopy(CONFIG)  # here\nc.scale += 1\nreturn x * c.scale", "c = copy.copy(CONFIG)", {}),
    (
        "check_count",
        "n = (x > 0).sum().item()\nreturn torch.zeros(n)  # here",
        "torch._check(n <= (x > 0).numel())",
        UNBACKED,
    ),
    (
        "setting",
        "return x.nonzero()  # here",
        "capture_dynamic_output_shape_ops = True",
        {"reason": "dynamic_shape_operator"},
    ),
    (
        "fence_loop",
        "for i in range(5):\n    y = x.sin()\n    if y.sum() > 1:  # here\n        continue\n"
        "    x = y + i\n    if i > 2:\n        break\nreturn x + y + i",
        "if fenced_body():",
        IN_LOOP,
    ),
    (
        "fence_loop",
        "def twice(i):\n    return i * 2\nfor i in range(3):\n    if x.sum() > 1:  # here\n"
        "        x = x / twice(i + 1)\nreturn x + sum([i for i in range(2)])",
        "i: object",
        IN_LOOP,
    ),
    ("fence_loop", "while x.sum() > 1:  # here\n    # halve\n    x = x / 2\nreturn x", "def fenced_loop():", IN_LOOP),
]


@pytest.mark.parametrize(("remedy", "body", "written", "cause"), MENDED, ids=[each[0] for each in MENDED])
def test_the_patched_function_behaves_the_same(remedy, body, written, cause, tmp_path):
    found = program(tmp_path, body, **cause)
    patched = found.patched(remedy)
    assert written in patched and remedy in found.safe(), patched
    assert patched.count("# ") == found.text.count("# "), patched
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=False):
        old, new = load(found.text)["f"], load(patched)["f"]
    for x in inputs():
        assert agree(behaviour(old, x), behaviour(new, x)), patched


REFUSED = [
    ("where", "if x.sum() > 0:  # here\n    x = x + torch.rand_like(x)\nreturn x", "draws random numbers", {}),
    ("where", "if x.sum() > 0:  # here\n    x = x[:2]\nreturn x", "another shape", {}),
    ("where", "if x.sum() > 0:  # here\n    x = x.double()\nreturn x", "another dtype", {}),
    ("where", "i = x.long()\nif i.max() < 9:  # here\n    x = TABLE[i % 4]\nreturn x", "may fail for the values", {}),
    ("where", "if x.sum() > 0:  # here\n    x = x.view(4, 3)\nreturn x", "other sizes", {}),
    ("where", "y = x.detach()\nif y.sum() > 0:  # here\n    y = y * 2\ny += 1\nreturn y", "later changed in place", {}),
    ("where", "if x.sum() > 0:  # here\n    x = -x\nelif x.min() < 0:\n    x = x * 2\nx += 1", "changed in place", {}),
    ("where", "if x.sum() > 0:  # here\n    CONFIG.scale = 1\nreturn x", "has an effect, at line 24", {}),
    (
        "rate_first",
        "p = 0.1\nif torch.rand([]) < p:  # here\n    return x\nreturn -x",
        "the random draw really decides",
        {},
    ),
    ("number_as_array", "n = x.sum().item()  # here\nreturn x * (1 / n)", "raises for some numbers", {}),
    ("number_as_array", "n = x.sum().item()  # here\nreturn x, n", "needed as a Python value", {}),
    ("print_in_graph", "print(x * 2)  # here\nreturn x", "gradient function", {}),
    ("report_in_operator", "warnings.warn('old', stacklevel=2)  # here\nreturn x", "refers to the stack", {}),
    ("python_sizes", "return np.sqrt(x.shape[0])  # here", "more than a size", MISS),
    ("whole_array", "s = 0\nfor row in x:  # here\n    s = s + row * s\nreturn s", "the one before", MISS),
    ("hoist_import", "try:\n    import colorsys  # here\nexcept ImportError:\n    pass", "inside a `try`", {}),
    ("drop_copy", "c = copy.deepcopy(CONFIG)  # here\nc.sizes.append(2)\nreturn x", "may be changed", {}),
    ("drop_copy", "c = copy.deepcopy(LISTS)  # here\nfor k in 'a':\n    c[k].append(1)", "is no plain value", {}),
    ("drop_copy", "c = copy.deepcopy(CONFIG)  # here\nc.sizes += [2]", "`c.sizes` is no plain value", {}),
    ("drop_copy", "c = copy.deepcopy(LAYER)  # here\nc.bias = None", "a part of the copy is changed", {}),
    ("where", "y = x\nif x.sum() > 0:  # here\n    y = x * 2\nreturn RELU(y) + x", "`y` is later changed", {}),
    ("report_in_operator", "log.warning('%s', LISTS)  # here", "`LISTS` is a dict", {}),
    (
        "whole_array",
        "r = []\nfor _ in (x, x):\n    for row in x:  # here\n        r.append(row.sin())\nreturn torch.stack(r)",
        "in one run of statements",
        MISS,
    ),
    ("fence_loop", "for i in range(3):\n    if x.sum() > 0:  # here\n        return x", "`return`", IN_LOOP),
]


@pytest.mark.parametrize(("remedy", "body", "reason", "cause"), REFUSED, ids=[each[2] for each in REFUSED])
def test_a_remedy_says_why_it_is_unfit(remedy, body, reason, cause, tmp_path):
    answers = program(tmp_path, body, **cause).answers
    assert isinstance(answers.get(remedy), str) and reason in answers[remedy], answers


EXPERTS = """
    out, mask = torch.zeros_like(x), torch.stack([x[:, 0] > 3, x[:, 0] <= 3, x[:, 0] > 99])
    hit = mask.any(-1).nonzero()  # here
    for expert in hit:
        (rows,) = torch.where(mask[expert[0]])
        out.index_add_(0, rows, x[rows] * (expert[0] + 1))
    return out
"""
CHANGING = [
    ("assert_async", "if x.isnan().any():  # here\n    raise ValueError('NaN')\nreturn x", "not ValueError", {}),
    ("cond", "if x.sum() > 0:  # here\n    x = LAYER(x)\nreturn x", "gradient of zero, and not None", {}),
    ("skip_report", "log.warning('a')  # here\nreturn x", "no longer report", {}),
    (
        "check_branch",
        "n = x.argmax().item()\nif n > 99:  # here\n    x = x[1:]\nreturn x",
        "`n <= 99` is false",
        UNBACKED,
    ),
    ("hoist_constant", "p = re.compile(CONFIG.pattern)  # here\nreturn x", "a later change to `CONFIG.pattern`", {}),
    ("drop_copy", "c = copy.deepcopy(CONFIG)  # here\nbump()\nreturn x * c.sizes[0]", "`c.sizes` of the original", {}),
    ("dense_experts", EXPERTS, "every expert runs on every row", {}),
]


@pytest.mark.parametrize(("remedy", "body", "change", "cause"), CHANGING, ids=[each[0] for each in CHANGING])
def test_a_remedy_says_what_it_changes(remedy, body, change, cause, tmp_path):
    found = program(tmp_path, body, **cause)
    patched = found.patched(remedy).replace("torch.cond(", "(lambda test, one, other: one() if test else other())(")
    assert change in found.answers[remedy].change
    assert agree(behaviour(load(found.text)["f"], inputs()[2]), behaviour(load(patched)["f"], inputs()[2]))


def test_a_float_is_passed_as_a_tensor(tmp_path):
    text = (
        "import torch\n\n\ndef f(x, rate):\n    return x * (1 - rate)  # here\n\n\ndef g(x):\n    return f(x, 1 / 3)\n"
    )
    cause = {"event": "GuardMiss", "reason": "value_changed", "source": "rate"}
    patched = Program(tmp_path, text, lambda names: names["g"](torch.ones(2)), **cause).patched("float_as_array")
    assert "f(x, torch.tensor(1 / 3, dtype=torch.float32))" in patched
    assert agree(behaviour(load(text)["g"], inputs()[0]), behaviour(load(patched)["g"], inputs()[0]))
