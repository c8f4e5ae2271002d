"""An expression gives its value with no effect on the program, or is refused with the reason."""

import contextlib
import signal
import sys
import textwrap
import threading
import types
import warnings

import pytest

import sotdb
from sotdb import _trial
from sotdb._debugger import expressions
from sotdb._libraries.torch import torch_generators
from sotdb._trial.call import native_call
from support.debugging import output_of, write

PYTHON = """
    import array, collections, contextlib, contextvars, copy, dataclasses, decimal, enum, functools, heapq, io
    import itertools, json, logging, operator, os, pathlib, queue, random, re, sys, threading, warnings
    import numpy as np, sotdb

    calls, log, table, variable = 0, [], {"a": 1, "b": 2}, contextvars.ContextVar("variable", default=0)

    class Counting:
        made = 0
        def __init__(self):
            Counting.made += 1
            self.polls, self.weights, self.lock, self.rest = 0, np.ones(3), threading.Lock(), iter([7, 8])
        def poll(self, *ignored):
            self.polls += 1
            return self.polls
        __len__ = __getitem__ = __call__ = __add__ = __lt__ = __index__ = __hash__ = __contains__ = poll
        def __bool__(self): return self.poll() > 0
        def __repr__(self): return f"polled {self.poll()}"
        def __iter__(self): return self.rest
        def __getattr__(self, name): return self.__dict__.setdefault(name, name.upper())
        @functools.cached_property
        def total(self): return float(self.weights.sum())
        @property
        @functools.lru_cache
        def remembered(self): return 5
        @property
        def guarded(self):
            with self.lock:
                self.weights *= 2
                return self.weights

    class Slotted:
        __slots__ = ("value", "unset")
        def __init__(self): self.value = 1
        def change(self):
            self.unset = self.value + 1
            del self.value
            return self.unset

    class Countdown:
        left = 2
        def __iter__(self): return self
        def __next__(self):
            self.left -= 1
            if self.left < 0: raise StopIteration
            return self.left

    class Measured:
        @functools.cache
        def __len__(self): return len(log)
        @functools.cache
        def __str__(self): return str(log)

    class Closing:
        def __del__(self): log.append("closed")

    @dataclasses.dataclass
    class Point:
        x: int
        tags: list = dataclasses.field(default_factory=list)

    class Colour(enum.Enum):
        RED = 1

    def bump(seen=[]):
        global calls, fresh
        calls = fresh = calls + 1
        seen.append(calls); log.append(calls); table["c"] = 3
        del table["a"]
        return calls, seen, table

    def make_counter(count=0):
        def counter():
            nonlocal count
            count += 1
            return count
        return counter

    def build():
        rows = np.eye(2).tolist()
        rows[0].append(2)
        point = Point(np.zeros(2))
        point.x += 1
        point.tags.extend(row for row in rows)
        return point.tags, point.x.tolist()

    def fail_late():
        try:
            log.append(1)
            raise KeyError("late")
        finally:
            table.clear()

    def swallow():
        try: os.mkdir("made")
        except BaseException: log.append("swallowed")
        return 1

    def remember(item):
        names.add(item); recent.append(item)
        return item in names, list(recent)

    @functools.lru_cache(maxsize=2)
    def scaled(number, by=1): return number * by * scale

    @sotdb.capture
    def captured(x):
        log.append(1)
        return x + 1

    scale = 1; scaled(3); scaled(2, by=2); scale = 10
    thing, slotted, countdown, counter = Counting(), Slotted(), Countdown(), make_counter()
    groups, names, recent = collections.defaultdict(list), {1}, collections.deque([1], 2)
    ordered, data, local = collections.OrderedDict(a=1, b=2), bytearray(b"ab"), threading.local()
    numbers, letters, text = iter([1, 2]), (letter for letter in "ab"), io.StringIO("one\\ntwo\\n")
    pairs, held, jobs = enumerate(iter("xy")), threading.Lock(), queue.Queue()
    held.acquire(); jobs.put(1)
    x, y, rng, chance = np.array([3.0, 1.0, 2.0]), np.zeros(3), np.random.default_rng(0), random.Random(0)
    measured = Measured()
    random.seed(0); np.random.seed(0)

    def state():
        return repr([
            calls, "fresh" in globals(), log, table, bump.__defaults__, Counting.made, sorted(vars(thing)), thing.polls,
            thing.weights, thing.lock.locked(), list(thing.rest), slotted.value, hasattr(slotted, "unset"),
            vars(countdown), counter(), groups, names, recent, ordered, data, vars(local), list(numbers), list(letters),
            text.read(), list(pairs), list(jobs.queue), x, x.flags.writeable, y, rng.random(), chance.random(),
            random.random(), np.random.rand(), scaled.cache_info(), Counting.remembered.fget.cache_info(),
            Measured.__len__.cache_info(), Measured.__str__.cache_info().currsize,
            variable.get(), np.geterr(), decimal.getcontext().prec, os.listdir(), os.getenv("SOTDB_TRIED"),
        ])
"""

PYTHON_VALUES = [
    *("thing.total", "thing.remembered", "thing.guarded", "thing.missing", "getattr(thing, 'remembered')"),
    *("len(thing)", "thing[0], thing[1]", "thing()", "thing + 1", "1 in thing", "not thing", "f'{thing}'"),
    *("[0, 1][thing]", "sorted([thing, thing])[0] is thing", "list(thing)", "[*thing]", "Counting().polls"),
    *("slotted.change()", "list(countdown)", "counter(), counter()", "bump()", "build()", "remember(2)"),
    *("Point(1)", "list(map(Point, [1]))", "dataclasses.asdict(Point(1))", "copy.deepcopy(table)", "Colour(1).name"),
    *("groups['a']", "groups['a'].append(1) or dict(groups)", "'{a}'.format_map(groups)", "groups.__getitem__(1)"),
    *("operator.itemgetter('a')(groups)", "ordered.move_to_end('a') or list(ordered)", "data.extend(b'c') or data"),
    *("list(numbers)", "next(numbers), next(numbers)", "2 in numbers", "list(zip(numbers, pairs))", "sum(numbers)"),
    *("list(itertools.chain.from_iterable([numbers]))", "type(letters).__name__", "text.getvalue()"),
    *("eval('y.fill(5)') or y", "exec('log.append(1)') or log", "globals()['y'].fill(5)", "vars(thing).clear()"),
    *("exec('calls = 9', bump.__globals__)", "__import__('sys').modules['json'].dumps(table)"),
    *("list(map(log.append, 'ab'))", "sorted('ab', key=table.pop)", "functools.partial(log.append, 1)()"),
    *("setattr(thing, 'polls', 4)", "setattr(Counting, 'made', 4)", "setattr(local, 'a', 1)", "heapq.heappush(log, 1)"),
    *("operator.iadd(log, [1])", "list.append(log, 1)", "object.__setattr__(slotted, 'value', 3)", "jobs.get()"),
    *("scaled(3), scaled(2, by=2), scaled(4)", "captured(x)", "variable.set(1) and variable.get()"),
    *("setattr(decimal.getcontext(), 'prec', 3)", "re.sub('a', 'b', 'aa')", "pathlib.Path('kept').read_text()"),
    *("os.path.exists('kept')", "logging.getLogger().debug('quiet')", "collections.Counter('aab').most_common(1)"),
    *(
        "len(measured)",
        "json.loads('{}', object_hook=Point)",
        "setattr(x, 'flat', 0) or x",
        "'%(a)s' % groups",
        "rng.shuffle(recent)",
    ),
    *("x.shape", "x * y", "x.mean()", "repr(x)", "np.median(x)", "np.linalg.norm(x)", "list(x.flat)", "np.unique(x)"),
    *("x.sort() or x", "x[1:].fill(0) or x", "np.add(x, 1, out=y)", "np.add(x, 1, y)", "np.cumsum(x, 0, None, y)"),
    *("np.add.at(x, [0], 1)", "np.copyto(y, x)", "np.dot(np.eye(3), x, y)", "np.median(x, overwrite_input=True)"),
    *("setattr(x, 'shape', (3, 1))", "setattr(x.flags, 'writeable', False)", "np.seterr(all='raise')"),
    *("rng.normal()", "rng.shuffle(x) or x", "rng.random(out=y)", "np.random.randn()", "np.random.seed(5)"),
    *("chance.gauss(0, 1)", "random.random()", "random.shuffle(log)", "np.random.default_rng(1).random()"),
]

PYTHON_REFUSALS = {
    "next(letters)": "use up the program's generator",
    "[letter for letter in letters]": "use up the program's generator",
    "list(map(next, [letters]))": "use up the program's generator",
    "letters.close()": "use up the program's generator",
    "list(text)": "use up the program's StringIO",
    "text.read()": r"call StringIO.read\(\)",
    "open('made', 'w')": "write to a file",
    "np.save('made', x)": "write to a file",
    "x.tofile('made')": "ndarray.tofile",
    "os.remove('kept')": "posix.remove",
    "os.environ.update(SOTDB_TRIED='1')": "posix.putenv",
    "swallow()": "posix.mkdir",
    "print(1, file=text)": "write to a file",
    "held.acquire()": "wait for a lock",
    "held.release()": "one of the program's locks",
    "threading.Thread(target=bump).start()": "that would",
    "memoryview(data).__setitem__(0, 0)": "memoryview",
    "operator.methodcaller('append', 1)(log)": "methodcaller",
    "scaled.cache_clear()": "cache_clear",
    "x.resize(5)": "ndarray.resize",
    "str(measured)": "fill the cache of Measured.__str__",
    "Closing()": "__del__",
    "__import__('not_yet_imported')": "import not_yet_imported",
}

TORCH = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.ReLU(inplace=True), nn.Dropout())
    attention = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    x, w, spare = torch.randn(4, 3), torch.ones(3, requires_grad=True), torch.zeros(4, 3)
    y = (x * w).exp()
    generator = torch.Generator().manual_seed(1)
    model(x).sum().backward()

    def in_half(x):
        with torch.autocast("cpu"), torch.no_grad():
            return model[0](x)

    def infer(x):
        with torch.inference_mode(), torch.device("cpu"):
            return nn.functional.softmax(x * 2, 0).add_(1).tolist()

    def edit(y):
        y = y * 2
        y[0] = 0
        y += 1
        y.unsqueeze_(0)
        return y

    def state():
        y.sum().backward()
        return repr([
            x, y, y._version, spare, w.grad, w.requires_grad, model.state_dict(), model.training, model[0].bias.grad,
            torch.rand(1), torch.rand(1, generator=generator), torch.is_grad_enabled(),
            torch.is_autocast_cache_enabled(),
        ])
"""
TORCH_VALUES = [
    *("x.shape", "x.float().mean()", "(y * w).tolist()", "(y * w).requires_grad", "repr(y)", "str(model)", "x.numpy()"),
    *(
        "model(x).tolist()",
        "attention(torch.ones(1, 2, 4)).tolist()",
        "in_half(x)",
        "infer(x)",
        "edit(y).tolist()",
        "x.stride()",
    ),
    *("sum(p.numel() for p in model.parameters())", "model.state_dict()", "x.isnan().any().item()", "x.topk(1)"),
    *("torch.einsum('ij->j', x)", "torch.linalg.norm(x)", "torch.finfo(x.dtype).max", "x.to('cpu', torch.half)"),
    *("y.add_(1).tolist()", "x[0].zero_()", "torch.add(x, 1, out=spare)", "torch.ops.aten.mul_.Tensor(x, x)"),
    *("x.numpy().fill(0)", "torch._foreach_zero_([x, spare]) and None", "w.requires_grad_(False)", "x.t_().shape"),
    *("model.zero_grad()", "model.eval().training", "model.double()[0].bias.dtype", "nn.init.normal_(w).tolist()"),
    *("torch.rand(2)", "torch.rand(2, generator=generator)", "torch.manual_seed(3).initial_seed()"),
    *("torch.set_grad_enabled(False) and None", "nn.Linear(2, 2).weight.shape", "y.grad_fn.name()", "x.unique()"),
    *(
        "x.untyped_storage().nbytes()",
        "torch.tensor([1.0]).sum()",
        "torch.equal(x, spare)",
        "torch.cuda.is_available()",
    ),
]
TORCH_REFUSALS = {
    "y.sum().backward()": "a backward pass",
    "torch.autograd.grad(y.sum(), w)": "a backward pass",
    "y.retain_grad()": "retain_grad",
    "y.register_hook(abs)": "could not be undone",
    "torch.set_default_dtype(torch.half)": "_set_default_dtype",
    "torch.set_num_threads(3)": "set_num_threads",
}

PADDLE = """
    import paddle
    from paddle import nn
    paddle.seed(0)
    model = nn.Sequential(nn.Linear(3, 3, weight_attr=nn.initializer.Constant(2)), nn.BatchNorm1D(3), nn.Dropout())
    x, w = paddle.randn([4, 3]), paddle.to_tensor([1.0, 2, 3], stop_gradient=False)
    y = (x * w).exp()

    def edit(y):
        y[0] = 0
        return y

    def state():
        y.sum().backward()
        weights = list(model.state_dict().values())
        return repr([x, y, y.inplace_version, w.grad, weights, model.training, paddle.rand([1])])
"""
PADDLE_VALUES = [
    *("x.shape", "x.astype('float64').mean()", "(y * w).tolist()", "repr(x)", "model(x).tolist()", "x[0, 1].item()"),
    *("y.add_(x).tolist()", "edit(y).tolist()", "x.zero_()", "paddle.rand([2])", "model.eval() and None", "x.numpy()"),
    *("paddle.to_tensor([1.0]).sum()", "paddle.concat([x, x]).T.reshape([-1]).argmax()", "bool(x.isnan().any())"),
    *("len(model.parameters())", "paddle.nn.functional.softmax(x)"),
]
PADDLE_REFUSALS = {"y.sum().backward()": "could not be undone", "w.clear_gradient()": "clear_gradient"}

PROGRAMS = {
    "numpy": (PYTHON, PYTHON_VALUES, PYTHON_REFUSALS),
    "torch": (TORCH, TORCH_VALUES, TORCH_REFUSALS),
    "paddle": (PADDLE, PADDLE_VALUES, PADDLE_REFUSALS),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Runs a library's program afresh, and gives its globals."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "kept", "text")

    def load(library):
        pytest.importorskip(library)
        module = types.ModuleType("on_trial")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(textwrap.dedent(PROGRAMS[library][0]), vars(module))
        return vars(module)

    return load


@pytest.mark.parametrize("library, text", [(name, text) for name, row in PROGRAMS.items() for text in row[1]])
def test_an_expression_has_its_plain_value_and_no_effect(load, library, text):
    untouched = load(library)["state"]()
    program = load(library)
    value = repr(expressions.evaluate(text, program, {}))
    assert program["state"]() == untouched
    program = load(library)
    with contextlib.ExitStack() as settings:  # The plain evaluation does have its effects.
        if library == "numpy":
            settings.enter_context(program["np"].errstate())
            settings.enter_context(program["decimal"].localcontext())
        elif library == "torch":
            settings.enter_context(program["torch"].enable_grad())
        assert value == repr(eval(text, program))


@pytest.mark.parametrize(
    "library, text, reason", [(name, *refusal) for name, row in PROGRAMS.items() for refusal in row[2].items()]
)
def test_what_could_not_be_undone_is_refused(load, library, text, reason, capfd):
    untouched = load(library)["state"]()
    program = load(library)
    capfd.readouterr()
    with pytest.raises(sotdb.CommandError, match=reason):
        expressions.evaluate(text, program, {})
    assert capfd.readouterr() == ("", "") and program["state"]() == untouched


def test_an_expression_that_raises_is_undone(load):
    program = load("numpy")
    with pytest.raises(KeyError, match="late"):
        expressions.evaluate("fail_late()", program, {})
    assert (program["log"], program["table"]) == ([], {"a": 1, "b": 2})


def test_a_warning_is_still_the_programs_to_show():
    def warn():
        warnings.warn("once", stacklevel=1)

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        _trial.run(warn)
        assert not shown
        warn()
    assert len(shown) == 1


def test_what_a_signal_handler_or_another_thread_does_meanwhile_stays():
    seen = {"signal": False, "thread": False}

    def wait():
        while not all(seen.values()):
            pass
        return True

    previous = signal.signal(signal.SIGUSR1, lambda *_: seen.update(signal=True))
    other = threading.Timer(0.05, lambda: (seen.update(thread=True), signal.raise_signal(signal.SIGUSR1)))
    other.start()
    try:
        assert _trial.run(wait)
    finally:
        other.join()
        signal.signal(signal.SIGUSR1, previous)
    assert seen == {"signal": True, "thread": True}


def test_only_the_devices_in_use_are_asked_for_their_generators(monkeypatch):
    torch = pytest.importorskip("torch")
    generators = (torch.Generator(), torch.Generator())
    monkeypatch.setattr(torch.cuda, "default_generators", generators)
    assert torch_generators(torch, native_call(torch.rand, [1], {})) == [torch.default_generator]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert torch_generators(torch, native_call(torch.rand, [1], {}))[1:] == list(generators)


STATS = """
    import functools, sys, numpy as np, sotdb
    class Stats:
        def __init__(self): self.polls, self.weights = 0, np.ones(3)
        def __len__(self):
            self.polls += 1
            return 3
        def __dir__(self): return print("listed") or []
        @functools.cached_property
        def total(self): return float(self.weights.sum())
        @property
        def noisy(self): return print("read") or sys.stdout.write("read") and None
    stats = Stats()
    @sotdb.capture
    def step(x):
        y = x + 1
        return y
    result = step(np.ones(3))
    stats.weights *= 2
    print(stats.polls, stats.total, result)
"""


@pytest.mark.parametrize(
    "command, answer",
    [
        ("print len(stats), stats.total, eval('y.fill(0)')", "(3, 3.0, None)\n"),
        ("print print(len(stats))", "3\nNone\n"),
        ("print stats.noisy", "None\n"),
        ("display stats.total", "1: stats.total = 3.0\n"),
        ("watch stats.total", "stats.total"),
        ("watch stats.noisy", "stats.noisy"),
        ("assert stats and stats.total == 3", ""),
        ("complete print stats.total.", ""),
        ("complete print stats.noisy.", ""),
        ("complete print stats.t", "print stats.total\n"),
        ("complete print stats.weights.shape.c", "print stats.weights.shape.count\n"),
    ],
)
def test_each_way_of_looking_leaves_the_program_as_it_was(tmp_path, command, answer):
    printed = output_of(write(tmp_path, "stats.py", STATS), "break stats.py:16 if stats.total", "run", command, "c")
    assert answer in printed.partition("return y\n")[2] and "read" not in printed and "listed" not in printed
    assert printed.endswith("\n0 6.0 [2. 2. 2.]\n")


CHECKPOINT = """
    import functools, torch, sotdb
    from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
    from torch.utils.flop_counter import FlopCounterMode
    w = torch.ones(3, 3, requires_grad=True)
    @sotdb.capture
    def block(x):
        y = (x @ w).sin()
        return y.exp()
    class Listener(torch.overrides.TorchFunctionMode):
        calls = 0
        def __torch_function__(self, function, types, arguments=(), named=None):
            self.calls += 1
            return function(*arguments, **named or {})
    saved = functools.partial(create_selective_checkpoint_contexts, [torch.ops.aten.mm.default])
    for options in ({}, {"context_fn": saved}):
        with FlopCounterMode(display=False) as counter, Listener() as listener:
            checkpoint(block, torch.eye(3), use_reentrant=False, **options).sum().backward()
        print("RESULT", w.grad.tolist(), counter.get_total_flops(), listener.calls)
"""


def test_printing_inside_a_checkpoint_leaves_the_gradient_alone(tmp_path):
    pytest.importorskip("torch")
    program = write(tmp_path, "program.py", CHECKPOINT)
    looking = [
        "break program.py:8",
        "commands",
        "print y * w",
        "print y @ w",
        "print repr(y)",
        "locals",
        "continue",
        "end",
        "run",
    ]
    printed = output_of(program, *looking)
    assert printed.count("f32[3,3] min 2.52441 max 2.52441") >= 2
    assert [line for line in printed.splitlines() if "RESULT" in line] == output_of(program).splitlines()
