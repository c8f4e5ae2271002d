/* debugger/fuzz/grammar_program.c: the whole program: a fixed world, generated functions, and a sequence of calls
 * between which state changes. */
#include "debugger/fuzz/grammar.h"

/* clang-format off */
static const char helpers[] =
    "import collections, collections.abc, contextlib, copy, enum, functools, itertools, math\n"
    "import operator, random, sys, types, warnings\n"
    "$library\n"
    "random.seed(1)\n"
    "LOG = []\n"
    "def note(value):\n"
    "    LOG.append(value)\n"
    "    return value\n"
    "def vector(seed, size=3):\n"
    "    return xp.asarray([(seed * 7 + k * 5) % 11 - 4.5 for k in range(size)])\n"
    "def opaque(value):\n"
    "    print(end='')\n"
    "    return value\n"
    "def meddle(box, items, value):\n"
    "    exec('box.n = items[0] = value', {'box': box, 'items': items, 'value': value})\n"
    "def factorial(k):\n"
    "    return k * factorial(k - 1) if k > 1 else 1\n"
    "@functools.lru_cache(typed=True)\n"
    "def remembered(k):\n"
    "    return note(k) + N\n"
    "def make_counter(total):\n"
    "    def counter(step):\n"
    "        nonlocal total\n"
    "        total = (total + step) % 1000\n"
    "        return total\n"
    "    return counter\n"
    "def logged(function):\n"
    "    def wrapper(*arguments, **keywords):\n"
    "        return note(function(*arguments, **keywords))\n"
    "    return wrapper\n"
    "@contextlib.contextmanager\n"
    "def scope(value):\n"
    "    global M\n"
    "    saved, M = M, value\n"
    "    try:\n"
    "        yield saved\n"
    "    finally:\n"
    "        M = note(saved)\n"
    "@contextlib.contextmanager\n"
    "def hooked_warnings():\n"
    "    with warnings.catch_warnings():\n"
    "        show = warnings.showwarning\n"
    "        warnings.showwarning = lambda *details: hook(show(*details))\n"
    "        yield";

static const char classes[] =
    "class Failure(Exception):\n"
    "    pass\n"
    "class Color(enum.Enum):\n"
    "    RED, GREEN = 0, 1\n"
    "class Pair(tuple):\n"
    "    __match_args__ = ('first', 'second')\n"
    "    first, second = property(operator.itemgetter(0)), property(operator.itemgetter(1))\n"
    "    def __new__(cls, first, second):\n"
    "        return tuple.__new__(cls, (first, second))\n"
    "class Record:\n"
    "    __slots__ = ('n', 'r')\n"
    "    def __init__(self, n):\n"
    "        self.n, self.r = n, 1.5\n"
    "class Mortal:\n"
    "    def __init__(self, n):\n"
    "        self.n = n\n"
    "    def __del__(self):\n"
    "        note(('gone', self.n))\n"
    "class Countdown:\n"
    "    def __init__(self, left):\n"
    "        self.left = left\n"
    "    def __iter__(self):\n"
    "        return self\n"
    "    def __next__(self):\n"
    "        if self.left <= 0:\n"
    "            raise StopIteration\n"
    "        self.left -= 1\n"
    "        return self.left + 1\n"
    "class Checked:\n"
    "    def __get__(self, box, owner):\n"
    "        return box.m + owner.scale\n"
    "    def __set__(self, box, value):\n"
    "        box.m = note(value)\n"
    "class Box:\n"
    "    scale, name, checked = 2, 'k', Checked()\n"
    "    def __init__(self, n, w, other=None):\n"
    "        self.n, self.m, self.r, self.w, self.items = n, 1, 0.25, w, [n, 2]\n"
    "        self.other = self if other is None else other\n"
    "    @property\n"
    "    def doubled(self):\n"
    "        return self.n * 2\n"
    "    @doubled.setter\n"
    "    def doubled(self, value):\n"
    "        self.n = value // 2\n"
    "    @functools.cached_property\n"
    "    def cached(self):\n"
    "        return note(self.n)\n"
    "    @staticmethod\n"
    "    def twice(value):\n"
    "        return value * 2\n"
    "    @classmethod\n"
    "    def make(cls, n):\n"
    "        return cls(n, X)\n"
    "    def total(self, extra):\n"
    "        return self.n + self.scale + extra\n"
    "    def __call__(self, value):\n"
    "        return value * self.scale + self.w\n"
    "    def __len__(self):\n"
    "        return len(self.items)\n"
    "    def __getitem__(self, index):\n"
    "        return self.items[index]\n"
    "    def __setitem__(self, index, value):\n"
    "        self.items[index] = value\n"
    "    def __iter__(self):\n"
    "        yield self.n\n"
    "        yield self.m\n"
    "    def __add__(self, other):\n"
    "        return self.n + other\n"
    "    def __rsub__(self, other):\n"
    "        return other - self.m\n"
    "    def __iadd__(self, other):\n"
    "        self.n += other\n"
    "        return self\n"
    "    def __lt__(self, other):\n"
    "        return self.n < other.n\n"
    "    def __repr__(self):\n"
    "        return f'Box{self.n}'\n"
    "    def __enter__(self):\n"
    "        self.m += 1\n"
    "        return self.other\n"
    "    def __exit__(self, kind, error, traceback):\n"
    "        self.m -= 1\n"
    "        return note(kind) is Failure\n"
    "class Crate(Box):\n"
    "    scale = 3\n"
    "    def total(self, extra):\n"
    "        return super().total(extra) - 1\n"
    "    def __getattr__(self, name):\n"
    "        if name != 'extra':\n"
    "            raise AttributeError(name)\n"
    "        return self.m\n"
    "    def __setattr__(self, name, value):\n"
    "        super().__setattr__(note(name), value)\n"
    "    def __gt__(self, other):\n"
    "        return NotImplemented if self.n % 2 else self.m > other.m";

static const char state[] =
    "x, y, X, ts, TS = vector(1), vector(2), vector(3), [vector(4), vector(5)], [vector(6)]\n"
    "n, m, N, M, r, R, s, S = $small, $small, $small, $small, $real, $real, 'k', 'j'\n"
    "a, b, A, B = Box(1, vector(7)), Box(2, vector(8)), Box(3, vector(9)), Crate(4, vector(10))\n"
    "xs, ys, XS, d, D = [1, 2, 3], [4, 0], [2, 5], {'k': 1, 'j': 2}, {'j': 3, 'k': 4}\n"
    "FLAG, SEEN, KEPT, CAUGHT, SLOTS = True, {1}, None, ValueError, Record(2)\n"
    "FUNCTION, COUNTER, STREAM = lambda i: i + 1, make_counter(0), iter(range(50))\n"
    "SPACE, MODULE = types.SimpleNamespace(n=1), types.ModuleType('settings')\n"
    "MODULE.n = 2\n"
    "GAPS, _HELD = {math.nan: 1, 0.5: 2}, [a, xs, x]\n"
    "_IDS, _RANKS = set(map(id, _HELD)), {(id(each), 0): k for k, each in enumerate(_HELD)}\n"
    "def resize(size):\n"
    "    global x, y, X\n"
    "    x, y, X, ts[:], TS[:] = "
    "vector(1, size), vector(2, size), vector(3, size), [vector(4, size)], [vector(5, size)]\n"
    "    a.w, b.w, A.w, B.w, a.other.w = [vector(k, size) for k in range(5)]";

static const char program[] =
    "$helpers\n$classes\n$state\n"
    "def hook(value=None, *details):\n    $globals\n    $hook_step\n    $hook_step\n    return value\n"
    "$level_0\n$level_1\n$entry\n"
    "_entry = $captured\n"
    "def call():\n"
    "    try:\n"
    "        $observation\n"
    "    except Exception as error:\n"
    "        observe(error)\n"
    "    LOG.clear()\n"
    "call()\n$step\n$step\n$step\n$step\n$step\n$step\n$step\n$step";

#define FUNCTIONS(level)                                                                                               \
    "def array_" level "($parameters):\n    $globals\n    $array_block\n    return $array\n"                           \
    "def number_" level "($parameters):\n    $globals\n    $block\n    return $int\n"                                  \
    "def generator_" level "($parameters):\n    $globals\n    $generator_block"

const Symbol program_symbols[] = {
    {"program", RULES({1, program})},
    {"helpers", RULES({1, helpers})},
    {"classes", RULES({1, classes})},
    {"state", RULES({1, state})},
    {"library", RULES({1, "import numpy as xp\nxp.random.seed(1)\nxp.seterr(all='warn', under='ignore')", WITH_NUMPY},
                      {1, "import torch as xp\nxp.default_generator.manual_seed(1)\n"
                          "xp.set_default_dtype(xp.float32)\nxp.set_grad_enabled(True)", WITH_TORCH})},
    {"parameters", RULES({1, "x, y, n, a, xs, m=2, r=0.5, *, s='k', b=B, ys=XS, d=D, ts=TS"})},
    {"array_block", RULES({1, "$block"}), .grants = RETURNS_ARRAY},
    {"generator_block", RULES({2, "yield $int\n$block"}, {2, "$block\nyield $int"},
                              {2, "for i in $iterable:\n    yield $indexed_int\n    $loop_block"},
                              {2, "try:\n    yield $int\n    $block\nfinally:\n    note($int)"},
                              {1, "with $manager:\n    yield $int\n    $block"}), .grants = IN_GENERATOR},
    {"level_0", RULES({1, FUNCTIONS("0")}), .grants = IN_FUNCTION},
    {"level_1", RULES({1, FUNCTIONS("1")}), .grants = IN_FUNCTION | CALLS_LEVEL_0},
    {"body", RULES({2, "$block"}, {3, "$block\n$block"}, {1, "$block\n$block\n$block"})},
    {"result", RULES({2, "$array"}, {3, "$value, $value"}, {2, "x, y, n, m, r, s, a, xs"},
                     {1, "{'array': $array, 'rest': [$value, $value]}"})},
    {"entry", RULES({8, "def entry(x, y, n, m, r, s, a, b, xs, ys, d, ts):\n    $globals\n    $body\n"
                        "    return $result"},
                    {1, "def entry(x, y, n, m, r, s, a, b, xs, ys, d, ts):\n    $globals\n    $generator_block"}),
     .grants = IN_FUNCTION | CALLS_LEVEL_0 | CALLS_LEVEL_1},
    {"captured", RULES({12, "capture(entry)"}, {1, "capture(functools.partial(entry))"},
                       {1, "capture(lambda *arguments, **keywords: entry(*arguments, **keywords))"},
                       {1, "capture(entry)\narray_0, generator_0 = capture(array_0), capture(generator_0)"})},
    {"observation", RULES({1, "observe($invocation)"}, {9, "with $hooks:\n    observe($invocation)", HAS_HOOKS})},
    /* Each makes `hook` run beneath the operations of "trigger". */
    {"hooks", RULES({1, "xp.errstate(all='call', call=hook)", WITH_NUMPY}, {1, "hooked_warnings()", WITH_NUMPY},
                    {1, "xp.autograd.graph.saved_tensors_hooks(hook, lambda saved: saved)", WITH_TORCH})},
    {"trigger", RULES({1, "xp.log($array_place * 0)", WITH_NUMPY}, {1, "xp.ones(1) / 0", WITH_NUMPY},
                      {1, "xp.ones(1, requires_grad=True).sin()", WITH_TORCH})},
    /* A hook uses no array, so it cannot set itself off. */
    {"hook_step", RULES({4, "note($hook_place)"}, {6, "$hook_place = ($hook_place + $small) % 50"},
                        {1, "XS.append($hook_place)\ndel XS[:-4]"}, {1, "FLAG = not FLAG"}, {1, "A, B = B, A"},
                        {1, "D['extra'] = $hook_place"}, {1, "note(D.pop('extra', None))"},
                        {1, "if $hook_place % 3 == 0:\n    raise Failure(N)", MAY_RAISE})},
    {"hook_place", RULES({3, "N"}, {2, "M"}, {2, "a.n"}, {1, "A.n"}, {1, "xs[0]"}, {1, "D['k']"}, {1, "SLOTS.n"},
                         {1, "Box.scale"}), 50},
    {"invocation", RULES({4, "_entry(x, y, n, m, r, s, a, b, xs, ys, d, ts)"},
                         {1, "_entry(x, y, n, m, r, s, a, b, d=d, ts=ts, ys=ys, xs=xs)"})},

    {"step", RULES(
        {12, "with contextlib.suppress(Exception):\n    $change\ncall()"},
        {2, "x, y = vector($small, len(X)), vector($small, len(X))\ncall()"},
        {1, "call()"},
        /* A value that keeps changing becomes symbolic, and then meets its awkward cases. */
        {4, "for i in (2, 3, 4, $small, $unusual_int):\n    with contextlib.suppress(Exception):\n        $drift\n"
            "    call()"},
        {1, "for i in (4, 5, 6, $positive, 3):\n    with contextlib.suppress(Exception):\n        resize(i)\n"
            "    call()"})},
    {"unusual_int", RULES({6, "$small"}, {2, "0"}, {1, "$edge_int"}, {1, "True"})},
    {"drift", RULES({6, "$int_place = i"}, {1, "n = m = N = i"}, {2, "$float_place = i / 4"},
                    {1, "$float_place = [0.5, math.nan, i / 4, float('nan')][i % 4]"},
                    {1, "$str_place = str(i)"}, {1, "$list_place[1:] = range(i % 5)"},
                    {1, "x = vector(i % 9, len(X)) * i"})},
    {"change", RULES({8, "$new_value"}, {5, "$new_alias"}, {3, "$new_type"}, {5, "$new_definition"}, {3, "$mutation"},
                     {2, "$assignment"}, {1, "note(next(STREAM))"})},
    {"new_value", RULES({8, "$int_place = $small"}, {3, "$float_place = $real"}, {2, "$float_place = $edge_real"},
                        {2, "$str_place = $str_atom"}, {3, "$array_place = vector($small, len(X))"},
                        {1, "$array_place[:] = 0"}, {1, "FLAG = not FLAG"}, {1, "CAUGHT = $error"})},
    {"new_alias", RULES({3, "$box_place = $box_place"}, {2, "b = a"}, {3, "$list_place = $list_place"}, {2, "ys = xs"},
                        {3, "$array_place = $array_place"}, {1, "y = x[:]"}, {1, "d = D"}, {1, "d = dict(D)"},
                        {1, "ts = TS"}, {1, "$new_addresses"}, {2, "$box_place = Box(1, vector(7, len(X)))"},
                        {2, "$list_place = list($list_place)"}, {1, "b.__dict__ = a.__dict__"},
                        {1, "$dict_place = vars(a)\na.k = a.j = 1"})},
    {"new_type", RULES({2, "$int_place = True"}, {2, "$int_place = float($int_place)"}, {2, "$float_place = $small"},
                       {1, "$int_place = None", MAY_RAISE}, {1, "$list_place = tuple($list_place)", MAY_RAISE},
                       {1, "$dict_place = collections.defaultdict(int, $dict_place)"},
                       {1, "$dict_place = collections.OrderedDict($dict_place)"},
                       {2, "$box_place.__class__ = Crate"}, {1, "$box_place = Crate(1, vector(7, len(X)))"},
                       {2, "$array_place = xp.asarray($array_place, dtype=xp.float32)"},
                       {1, "$array_place = xp.asarray($array_place, dtype=xp.float64)"},
                       {1, "$array_place = xp.asarray($array_place, dtype=xp.int64)", MAY_RAISE},
                       {1, "$array_place = vector(2, 1)"}, {1, "$array_place = vector(2, 5)", MAY_RAISE},
                       {1, "x = x.reshape(1, -1)", MAY_RAISE}, {1, "x = vector(2, 2 * len(X))[::2]"},
                       {1, "$int_place = xp.int64(2)", WITH_NUMPY}, {1, "$float_place = xp.float64(0.5)", WITH_NUMPY},
                       {1, "x.flags.writeable = False", WITH_NUMPY | MAY_RAISE},
                       {1, "x = x.clone().requires_grad_()", WITH_TORCH | MAY_RAISE})},
    {"new_definition", RULES(
        {3, "$box_place.extra = $small"},
        {2, "$dict_place['extra'] = $small"},
        {2, "Box.extra = $small"},
        {2, "$box_place.scale = $small"},
        {1, "del $box_place.scale"},
        {1, "del Crate.scale"},
        {1, "del $box_place.m", MAY_RAISE},
        {1, "del M", MAY_RAISE},
        {1, "$box_place.total = abs"},
        {1, "Box.total = lambda self, extra: extra - self.m"},
        {1, "Box.doubled = $small"},
        {1, "Box.n = property(lambda self: self.m, lambda self, value: None)"},
        {1, "Box.__call__ = lambda self, value: -value"},
        {1, "Box.__bool__ = lambda self: FLAG"},
        {1, "Box.__contains__ = lambda self, value: value > self.n"},
        {1, "Box.__getattr__ = lambda self, name: getattr(SLOTS, name.replace('extra', 'n'))"},
        {2, "len = lambda value: 3"},
        {1, "abs = operator.neg"},
        {1, "min, max = max, min"},
        {1, "sum = lambda values: 1"},
        {1, "note = lambda value: value"},
        {1, "FUNCTION.__code__ = (lambda i: i * 3).__code__"},
        {1, "COUNTER.__closure__[0].cell_contents = $small"},
        {1, "number_0.__defaults__ = number_1.__defaults__ = array_1.__defaults__ = ($small, $real)"},
        {1, "number_0.__kwdefaults__['b'] = array_1.__kwdefaults__['b'] = $box_place"},
        {1, "array_0 = lambda x, *rest, **keywords: x + 1"},
        {1, "xp.seterr(all='raise')", WITH_NUMPY | MAY_RAISE},
        {1, "xp.set_default_dtype(xp.float64)", WITH_TORCH},
        {1, "xp.set_grad_enabled(not xp.is_grad_enabled())", WITH_TORCH})},
    {NULL},
};
/* clang-format on */
