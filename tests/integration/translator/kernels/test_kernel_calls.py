"""Native kernels: called plainly, in a graph and from the prompt."""

import copy
import pickle
import re
import shutil

import numpy as np
import pytest

import sotdb
from support.compare import difference
from support.debugging import ROOT, batch, output_of, play, write
from support.kernels import SAMPLE, TRIALS, build

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return build(TRIALS, tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def kernels(manifest):
    sotdb.reset()
    return sotdb.load_kernels(manifest)


@pytest.fixture(params=["numpy", "torch"])
def xp(request):
    return pytest.importorskip(request.param)


def test_arrays_are_read_written_and_made(kernels, xp):
    y = xp.ones(3, dtype=xp.float64)
    assert kernels.axpy(2, xp.arange(3, dtype=xp.float64), y=y) is None
    assert y.tolist() == [1, 3, 5]

    x = xp.arange(6, dtype=xp.float32).reshape(2, 3)
    assert difference(x * x, kernels.square(x)) is None
    out = xp.zeros(6, dtype=xp.float32)
    assert kernels.square(x, out) is out and out.tolist() == [0, 1, 4, 9, 16, 25]
    assert kernels.square(x[:0], squares=None).shape == (0, 3)

    outside, counts, span = kernels.histogram(xp.asarray([0, 2, 2, 7], dtype=xp.int32), 3)
    assert (outside, counts.tolist(), span.tolist(), type(counts)) == (1, [1, 0, 2], [0, 3], type(x))


@pytest.mark.parametrize("dtype", "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split())
def test_integers_pass_whole_or_not_at_all(kernels, dtype):
    same, limits = getattr(kernels, f"same_{dtype}"), np.iinfo(dtype)
    assert [same(limits.min), same(limits.max), same(np.int8(5))] == [limits.min, limits.max, 5]
    for value in (limits.min - 1, limits.max + 1, 10**5000, -(10**30)):
        with pytest.raises(OverflowError, match=f"out of range for {dtype}"):
            same(value)
    with pytest.raises(TypeError, match="value must be an integer, not float"):
        same(1.0)


def test_reals_and_truth_values(kernels):
    assert [kernels.same_float64(0.1), kernels.same_float32(0.1), kernels.same_float32(3)] == [
        0.1,
        float(np.float32(0.1)),
        3.0,
    ]
    assert kernels.same_bool(True) is True and kernels.same_bool(np.False_) is False
    with pytest.raises(OverflowError):
        kernels.same_float32(1e300)


def read_only(array):
    array.flags.writeable = False
    return array


ONES = np.ones(4)
MISUSES = [
    (lambda k: k.axpy(1, ONES.astype("float32"), ONES), TypeError, "x must have dtype float64, not float32"),
    (lambda k: k.axpy(1, ONES.astype(">f8"), ONES), TypeError, "x must have dtype float64, not >f8"),
    (lambda k: k.axpy(1, [1.0], ONES), TypeError, "x must be a NumPy array or a PyTorch tensor, not list"),
    (lambda k: k.axpy(1, np.ones(8)[::2], ONES), ValueError, "x is not C-contiguous"),
    (lambda k: k.square(np.ones((2, 2), "f", order="F")), ValueError, "x is not C-contiguous"),
    (lambda k: k.axpy(1, np.zeros(33, "u1")[1:].view("f8"), ONES), ValueError, "x is not aligned"),
    (lambda k: k.axpy(1, ONES, read_only(np.ones(4))), ValueError, "y is read-only"),
    (lambda k: k.axpy(1, ONES, np.ones(5)), ValueError, "y has length 5 in dimension 0, but n is 4, from x"),
    (lambda k: k.axpy(1, np.ones((2, 2)), ONES), ValueError, "x must have 1 dimension, not 2"),
    (lambda k: k.square(np.ones(2, "f"), np.ones(3, "f")), ValueError, "squares has 3 elements, but n is 2"),
    (lambda k: k.square(np.ones(256, "f")), OverflowError, "n is 256, which is out of range for a size of type uint8"),
    (lambda k: k.histogram(np.ones(1, "i"), -1), OverflowError, "bins is -1"),
    (lambda k: k.histogram(np.ones(1, "i"), 2, np.ones(1, "i8")), ValueError, "but bins is 2"),
    (lambda k: k.histogram(np.ones(1, "i"), 2, range=np.ones(1, "i")), ValueError, "and must have 2"),
    (lambda k: k.axpy(ONES, ONES, ONES), TypeError, "a must be a real number, not numpy.ndarray"),
    (lambda k: k.axpy(1, ONES), TypeError, "axpy() is missing the argument 'y'; its signature is axpy(a: float64, "),
    (lambda k: k.axpy(1, ONES, ONES, 4), TypeError, "takes at most 3 arguments, not 4"),
    (lambda k: k.axpy(1, ONES, ONES, n=4), TypeError, "has no parameter 'n'"),
    (lambda k: k.axpy(1, ONES, ONES, x=ONES), TypeError, "is given 'x' twice"),
]


@pytest.mark.parametrize(("misuse", "error", "message"), MISUSES)
def test_misuse_is_refused_before_any_c_runs(kernels, misuse, error, message):
    before, captured = kernels.calls(), sotdb.capture(misuse)
    for call in (misuse, captured, captured):
        with pytest.raises(error, match=re.escape(message)):
            call(kernels)
    assert kernels.calls() == before


def test_unfit_tensors_are_refused(kernels):
    torch = pytest.importorskip("torch")
    before, x = kernels.calls(), torch.ones(2, 2)
    unfit = {
        "requires a gradient": x.clone().requires_grad_(),
        "must have dtype float32, not torch.float64": x.double(),
        "is not contiguous": x.t(),
        "is not on the CPU": x.to("meta"),
        "is not dense": x.to_sparse(),
        "lazily negated": torch._neg_view(x),
        "subclass": x.as_subclass(type("Own", (torch.Tensor,), {})),
    }
    for message, tensor in unfit.items():
        with pytest.raises((TypeError, ValueError), match=message):
            kernels.square(tensor)
    assert kernels.calls() == before


def test_autograd_hears_of_a_write(kernels):
    torch = pytest.importorskip("torch")
    weight, y = torch.ones(2, dtype=torch.float64, requires_grad=True), torch.ones(2, dtype=torch.float64)
    loss = (weight * y).sum()
    kernels.axpy(1, y.clone(), y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_kernels_are_native_statements_of_one_graph(kernels, xp):
    def step(x, rate):
        y = x * 2
        kernels.axpy(rate, x, y)
        return kernels.square(xp.asarray(y, dtype=xp.float32)) + 1, kernels.same_float64(rate) * 2

    captured = sotdb.capture(step, fullgraph=True)
    for rate in (1.0, 2.0, 3.0, 4.0, 5.0):
        x = xp.arange(4, dtype=xp.float64) + rate
        before = kernels.calls()
        got = captured(x, rate)
        assert kernels.calls() == before + 2
        assert difference(step(x, rate), got) is None
    assert sotdb.stats()["replays"] == 2
    assert "native axpy(1.0, x, v0)" in sotdb.explain(step, x, 1.0).graphs[0].text


def test_a_kernel_runs_once_when_its_result_changes_the_path(kernels):
    def count(values):
        outside, counts, _ = kernels.histogram(values, 2)
        return counts * outside if outside else counts

    captured = sotdb.capture(count)
    for values in ([0, 1], [1, 1], [0, 5], [0, 0], [7, 7]):
        before = kernels.calls()
        got = captured(np.array(values, "i"))
        assert kernels.calls() == before + 1
        assert difference(count(np.array(values, "i")), got) is None
    assert sotdb.stats()["breaks"] == 0


def test_a_kernel_is_one_object_however_it_is_reached(kernels, manifest):
    axpy = kernels.axpy
    assert sotdb.load_kernels(manifest).axpy is copy.deepcopy(axpy) is pickle.loads(pickle.dumps(axpy)) is axpy
    assert axpy.__doc__ == "axpy(a: float64, x: float64[n], y: inout float64[n])\n\ny += a * x"


PROGRAM = """
    import numpy as np
    import sotdb

    @sotdb.capture
    def step(x, y):
        return x + y

    print(step(np.ones(2), np.zeros(2)))
"""


def test_call_works_on_copies_and_finds_a_kernel_on_the_path(manifest, tmp_path):
    program = write(tmp_path, "program.py", PROGRAM)
    commands = ["break step", "run", "call axpy(3, x, y=y)", "call trials.same_int8(len(x))", "info kernels"]
    output = output_of(program, *commands, SOTDB_KERNEL_PATH=manifest.parent)
    assert "y (a copy) = f64[2] min 3 max 3\nreturned = 2\n" in output
    assert "  histogram(values: int32[n], bins: int32, counts: int64[bins] = None" in output
    assert output.endswith("[1. 1.]\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("call axpy", "give a kernel and its arguments"),
        ("call len(x)", "there is no kernel 'len'"),
        ("call axpy(1, x)", "missing the argument 'y'"),
        ("call calls()[0]", "one call and nothing after it"),
    ],
)
def test_call_explains_mistakes(manifest, tmp_path, command, message):
    run = batch(write(tmp_path, "program.py", PROGRAM), "break step", "run", command, SOTDB_KERNEL_PATH=manifest.parent)
    assert run.returncode == 1 and message in run.stderr


def test_the_sample_and_its_page(tmp_path):
    folder = tmp_path / "samples" / "kernels"
    shutil.copytree(SAMPLE.parent, folder)
    build(SAMPLE, folder)
    page = (ROOT / "docs" / "kernels.md").read_text()
    transcript = re.search(r"(?s)```console\n(.*?)```", page)[1]
    played, written = (re.sub(r"(\.\d\d)\d+", r"\1", text) for text in (play(transcript, tmp_path), transcript))
    assert played == written

    write(folder, "filters.json", re.search(r"(?s)```json\n(.*?)```", page)[1])
    smooth = sotdb.load_kernels(folder / "filters.json").smooth
    assert smooth(np.array([[0, 4, 4]], "f"), 0.5).tolist() == [[0, 2, 3]]
