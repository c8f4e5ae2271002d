"""Follows torch's ShapeEnv: each symbolic size, where it came from, and the lines that constrained it.

Dynamo and `torch.export` keep what they know of sizes in a ShapeEnv. A `Ledger` stands beside each, and needs no frame
of Dynamo's: a place comes from the tracer's stack if there is one, and otherwise from the Python frames. Only fields of
the ShapeEnv are read, since most of its methods simplify, remember or guard.

A *backed* symbol (`s77`) is a size of an input, and has a value on this call. An *unbacked* one (`u0`) comes from the
contents of a tensor, and has none.
"""

import itertools
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Literal

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

from sotdb import _core
from sotdb._debugger.own_sizes import range_text
from sotdb._hints.sizes import Peer
from sotdb._hints.syntax import expression_at
from sotdb.adapters._common import Hook, Reader, place
from sotdb.adapters.dynamo_state import RESUME_NAME, SYMBOLIC, places_in
from sotdb.adapters.dynamo_state import source_name as source_name

SHAPE_ENV = "output_graph.ShapeEnv"  # Beneath torch._dynamo.
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
TRACERS = ("torch._dynamo.convert_frame", "torch.export._trace")  # The frames outside these are not being traced.
MOST_CALLERS = 8

# Rewrites a source of torch's, such as `L['self']._modules['head']._parameters['bias'].size()[0]`, as a user would.
USER_SPELLINGS: tuple[tuple[re.Pattern[str], Any], ...] = (
    (re.compile(r"___as_tensor\((.*)\)\.item\(\)"), r"\1"),
    (re.compile(r"\b[LG]\['(\w+)'\]"), r"\1"),
    (re.compile(r"\b__import_(\w+)"), lambda found: found[1].replace("_dot_", ".")),
    (re.compile(r"\._modules\['(\d+)'\]"), r"[\1]"),
    (re.compile(r"\._(?:modules|parameters|buffers)\['(\w+)'\]"), r".\1"),
    (re.compile(r"\.size\(\)\["), ".shape["),
    (re.compile(r"\.stride\(\)\[(\d+)\]"), r".stride(\1)"),
)

Place = dict[str, Any]  # As _common.place(); perhaps with "end_line", "column" and "end_column".
Row = dict[str, Any]  # As GRAPH_SIZES and GRAPH_CONSTRAINTS in debugger/target/target.h.


def user_name(source: str) -> str:
    for pattern, spelling in USER_SPELLINGS:
        source = pattern.sub(spelling, source)
    return source


# ---- Places ----


def _spanned(file: str, function: str, line: int | None, *span: int | None) -> Place:
    return place(file, line, RESUME_NAME.sub(r"\1", function)) | dict(zip(("end_line", "column", "end_column"), span))


def is_model_place(where: Place) -> bool:
    return _core.is_model_code(where["file"], where["line"] or 0, where["function"])


def places_of_summary(frames: Any) -> list[Place]:
    """For a `traceback.StackSummary`, in which a span has no last line. From the innermost frame out."""
    return [
        _spanned(each.filename, each.name, each.lineno, each.lineno, each.colno, each.end_colno)
        for each in frames[::-1]
    ]


def _traced_stack() -> list[Place]:
    """Dynamo knows the last line only of the innermost instruction."""
    stack = places_of_summary(torch._guards.TracingContext.extract_stack())
    if stack and (positions := getattr(torch._guards.TracingContext.get(), "loc_in_frame_positions", None)):
        stack[0]["end_line"] = positions.end_lineno
    return stack


def python_frames() -> Iterator[FrameType]:
    """The frames of model code that run on fake tensors, from the innermost out. Under Dynamo there are none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__") not in TRACERS:
        code = frame.f_code
        if not code.co_filename.startswith(OWN_FOLDER):
            if _core.is_model_code(code.co_filename, frame.f_lineno or 0, code.co_name):
                yield frame
        frame = frame.f_back


def place_of_instruction(code: CodeType, offset: int) -> Place:
    return _spanned(code.co_filename, code.co_name, *next(itertools.islice(code.co_positions(), offset // 2, None)))


def current_stack() -> list[Place]:
    """From the innermost frame out. A backend that retraces a graph is at the lines that made the current node."""
    return (
        _traced_stack()
        or places_in(torch.fx.traceback.get_current_meta().get("stack_trace") or "")
        or [place_of_instruction(frame.f_code, frame.f_lasti) for frame in python_frames()]
    )


def from_user(stack: list[Place]) -> list[Place]:
    """The stack from its innermost line of model code out, or all of it if it has none."""
    return list(itertools.dropwhile(lambda each: not is_model_place(each), stack)) or stack


def place_in(stack: list[Place]) -> Place:
    """The user's line, or {}."""
    return next(iter(from_user(stack)), {})


def short_place(where: Place) -> str:
    return f"{where['function']} ({os.path.basename(where['file'])}:{where['line']})"


def _line_of(stack: list[Place]) -> Place:
    return {key: value for key, value in place_in(stack).items() if key in ("file", "line", "function")}


# ---- The ledger ----


@dataclass
class Size:
    symbol: Any
    value: Any  # None for an unbacked symbol.
    stack: list[Place]  # Where it was first read, or made.
    sources: list[str]  # In torch's spelling. Empty for a size from data.
    first_range: Any  # Before any constraint.
    maker: str | None = None  # For a size from data: the user's expression that gave it.


@dataclass
class Constraint:
    """A "guard" is checked before the graph runs, and an "assertion" as it runs. A "range" is what an operation or a
    check says of a size from data. A "tie" gives the input `source` another's symbol, since the two are equal."""

    kind: Literal["guard", "assertion", "range", "tie"]
    condition: Any  # For a tie, the symbol.
    stack: list[Place]
    source: str | None = None
    fixed: list[Any] = field(default_factory=list)  # The symbols that it has left with one value.
    peer: Peer | None = None  # What an operation needed the first of them to equal, if that is known.
    row: Row | None = None


@dataclass
class Question:
    """A condition on data, or a number from data, that torch needed and could not know."""

    expression: Any
    stack: list[Place]
    error: int  # The id of torch's exception.
    names: dict[Any, str] = field(default_factory=dict)  # How the variables of the user's frame spell the symbols.


class _Printer(PythonPrinter):  # type: ignore[misc]
    # torch's own printer writes `u0 - 4` as `(-4) + u0`.
    _print_Add, _print_Mul = sympy.StrPrinter._print_Add, sympy.StrPrinter._print_Mul

    def __init__(self, name_of: Callable[[Any], str]) -> None:
        super().__init__()
        self.name_of = name_of

    def _print_Symbol(self, symbol: Any) -> str:
        return self.name_of(symbol)

    def _print_Float(self, number: Any) -> str:
        return repr(float(number))


def _is_bound(end: Any) -> bool:
    """torch says "no bound" with an infinity, or with a number at the limit of 64 bits."""
    return bool(end.is_number and abs(end) < sys.maxsize - 1)


def _bounds_text(bounds: Any) -> str:
    return range_text(*(each if _is_bound(each) else None for each in (bounds.lower, bounds.upper)))


class Ledger:
    """It holds no object of the program's, so it may outlive its ShapeEnv; only `size_rows` needs that."""

    def __init__(self) -> None:
        self.sizes: dict[Any, Size] = {}
        self.constraints: list[Constraint] = []
        self.guard_stacks: dict[Any, list[Place]] = {}  # By the guards' conditions.
        self.fixers: dict[Any, Constraint] = {}  # By the symbols that they have fixed.
        self.replacement_count = 0  # Of the ShapeEnv, when `fixers` was last brought up to date.
        self.refused: str | None = None  # An input's size that was outside its declared range from the start.
        self.question: Question | None = None  # The latest.
        self.spell: Callable[[str], str] = user_name  # May be replaced, for sources that hide the user's names.
        self.announced = 0  # How many of the constraints the listeners have had.
        self.revision = 0  # Grows whenever the rows may have changed.

    def name(self, symbol: Any) -> str:
        size = self.sizes.get(symbol)
        return self.spell(size.sources[0]) if size and size.sources else str(symbol)

    def is_from_data(self, symbol: Any) -> bool:
        return symbol in self.sizes and self.sizes[symbol].value is None

    def text(self, expression: Any, names: dict[Any, str] | None = None) -> str:
        """As Python, in the user's names. `names` has better ones for some symbols."""
        try:
            return str(_Printer(lambda symbol: (names or {}).get(symbol) or self.name(symbol)).doprint(expression))
        except (NotImplementedError, AssertionError, TypeError):  # Not every function of sympy's has a Python form.
            return str(expression)

    def fact(self, constraint: Constraint) -> str:
        if constraint.source is not None:
            return f"{self.spell(constraint.source)} == {self.name(constraint.condition)}"
        return self.text(constraint.condition)

    def origin(self, symbol: Any) -> str:
        """For a size from data: "u0 was made by mask.sum().item() in count (model.py:8)"."""
        size = self.sizes[symbol]
        if size.sources:
            return f"{symbol} is {self.name(symbol)}, which is marked as unbacked"
        where = f" in {short_place(place_in(size.stack))}" if size.stack else ""
        return f"{symbol} was made by {size.maker or 'an operation'}{where}"

    def constraints_on(self, symbols: Iterable[Any]) -> list[Constraint]:
        wanted = set(symbols)
        return [each for each in self.constraints if not wanted.isdisjoint(each.condition.free_symbols)]

    def fixer_of(self, symbol: Any) -> Constraint | None:
        return self.fixers.get(symbol)

    def symbol_of(self, name: str) -> Any:
        """The symbol of an input's size, given as user_name() or `spell` has it; or None."""
        spellings = (user_name, self.spell)
        sizes = self.sizes.values()
        return next((size.symbol for size in sizes for spell in spellings if name in map(spell, size.sources)), None)

    def constraint_row(self, constraint: Constraint) -> Row:
        if constraint.row is None:
            notes = {"assertion": "  (checked as the graph runs)", "tie": "  (assumed, as they are equal on this call)"}
            callers = filter(is_model_place, from_user(constraint.stack)[1:])
            constraint.row = {
                "symbols": " ".join(sorted(map(str, constraint.condition.free_symbols))),
                "text": self.fact(constraint) + notes.get(constraint.kind, ""),
                "callers": ", ".join(map(short_place, itertools.islice(callers, MOST_CALLERS))) or None,
                **_line_of(constraint.stack),
            }
        return constraint.row

    def constraint_rows(self) -> list[Row]:
        return list(map(self.constraint_row, self.constraints))

    def _size_row(self, size: Size, env: Any) -> Row:
        bounds, equal = env.var_to_range.get(size.symbol), env.replacements.get(size.symbol)
        if equal is None:
            extent = "any" if bounds is None else _bounds_text(bounds)
        elif equal.is_number and size.value is not None:
            extent = "fixed"
        else:
            extent = f"equal to {self.text(equal)}"
        return {
            "symbol": str(size.symbol),
            "source": self.name(size.symbol) if size.sources else None,
            "maker": None if size.sources else size.maker or "an operation",
            "value": None if size.value is None else str(size.value),
            "range": extent,
            **_line_of(size.stack),
        }

    def size_rows(self, env: Any) -> list[Row]:
        """Retracing makes each size from data again, under a name that torch then drops."""
        return [self._size_row(size, env) for size in self.sizes.values() if size.symbol not in env.unbacked_renamings]


_ledgers = weakref.WeakKeyDictionary[Any, Ledger]()

# Each is called with a ShapeEnv and the row of a new constraint, once the ShapeEnv has taken that in.
listeners: list[Callable[[Any, Row], None]] = []


def ledger_of(env: Any) -> Ledger:
    if env not in _ledgers:
        _ledgers[env] = Ledger()
    return _ledgers[env]


def graph_parts(env: Any) -> dict[str, list[Row]]:
    """The "sizes" and the "constraints" of a Graph."""
    ledger = ledger_of(env)
    return {"sizes": ledger.size_rows(env), "constraints": ledger.constraint_rows()}


def guard_rows(env: Any, first: int = 0) -> list[Row]:
    """The guards on sizes, as rows of GRAPH_GUARDS."""
    stacks = ledger_of(env).guard_stacks
    return [{"text": str(guard.expr), **_line_of(stacks.get(guard.expr, []))} for guard in env.guards[first:]]


# ---- Hooks ----


def _announce(env: Any) -> None:
    ledger = ledger_of(env)
    ledger.revision += 1
    while ledger.announced < len(ledger.constraints):
        ledger.announced += 1
        for listener in listeners:
            listener(env, ledger.constraint_row(ledger.constraints[ledger.announced - 1]))


def _symbol_given(symbol: Any, env: Any, val: Any, source: Any, *rest: Any, **named: Any) -> None:
    if isinstance(symbol, Exception):
        ledger_of(env).refused = source_name(source)
    if not isinstance(symbol, sympy.Symbol) or source.is_ephemeral():
        return
    ledger, name = ledger_of(env), source_name(source)
    if symbol not in ledger.sizes:
        ledger.sizes[symbol] = Size(symbol, val, current_stack(), [], env.var_to_range.get(symbol))
    size = ledger.sizes[symbol]
    if name not in size.sources:
        size.sources.append(name)
        if len(size.sources) > 1:
            ledger.constraints.append(Constraint("tie", symbol, current_stack(), name))
        _announce(env)


def _unbacked_made(
    outcome: Any, env: Any, prefix: str, symbol: Any, bounds: Any, source: Any = None, **named: Any
) -> None:
    stack, ledger = current_stack(), ledger_of(env)
    sources = [source_name(source)] if source is not None else []  # As for an input that is marked as unbacked.
    maker = expression_at(place_in(stack)) if stack and not sources else None
    ledger.sizes[symbol] = Size(symbol, None, stack, sources, bounds, maker)
    ledger.revision += 1


def _guard_added(env: Any, prefix: str, g: Any, *rest: Any, **named: Any) -> None:
    if "suppressed" not in prefix:
        kind: Any = "guard" if prefix == "eval" else "assertion"
        ledger = ledger_of(env)
        ledger.constraints.append(Constraint(kind, g, current_stack()))
        ledger.guard_stacks.setdefault(g, ledger.constraints[-1].stack)


def _guard_applied(outcome: Any, env: Any, *rest: Any, **named: Any) -> None:
    """One guard may fix several symbols, through the equalities that came before it."""
    ledger = ledger_of(env)
    if ledger.constraints and ledger.replacement_count != len(env.replacements):
        ledger.replacement_count, latest, fixers = len(env.replacements), ledger.constraints[-1], ledger.fixers
        while fixed := [
            s for s, to in env.replacements.items() if s not in fixers and fixers.keys() >= to.free_symbols
        ]:
            latest.fixed += fixed
            fixers.update(dict.fromkeys(fixed, latest))
    _announce(env)


class _Ranges:
    """What a range was before `constrain_symbol_range`, which may leave it as it is."""

    before: Any = None

    def narrowing(self, env: Any, s: Any, *rest: Any, **named: Any) -> None:
        self.before = env.var_to_range.get(s)

    def narrowed(self, outcome: Any, env: Any, s: Any, *rest: Any, **named: Any) -> None:
        now = env.var_to_range.get(s)
        if self.before is None or now is None or now == self.before or now.is_bool:
            return
        ends = ((sympy.Ge, now.lower, self.before.lower), (sympy.Le, now.upper, self.before.upper))
        conditions = [relation(s, new, evaluate=False) for relation, new, old in ends if new != old and _is_bound(new)]
        ledger_of(env).constraints += [Constraint("range", each, current_stack()) for each in conditions]
        _announce(env)


def _variables_here() -> dict[str, Any]:
    """The variables of the innermost frame of model code, with fake tensors and symbolic numbers for Dynamo's."""
    executor = getattr(torch._dynamo.symbolic_convert.tls, "current_tx", None)
    if executor is None:
        return next((dict(frame.f_locals) for frame in python_frames()), {})
    executor = executor.output.current_tx
    while executor.parent and not _core.is_model_code(
        executor.f_code.co_filename, executor.lineno, executor.f_code.co_name
    ):
        executor = executor.parent
    proxies = {name: vars(variable).get("proxy") for name, variable in executor.symbolic_locals.items()}
    return {
        name: proxy.node.meta.get("example_value") for name, proxy in proxies.items() if type(proxy) is torch.fx.Proxy
    }


def names_here() -> dict[Any, str]:
    """For Question.names. A variable that holds a size is preferred to a tensor that has it."""
    numbers: dict[Any, str] = {}
    dimensions: dict[Any, str] = {}
    for name, value in reversed(_variables_here().items()):
        if type(value) in SYMBOLIC:
            numbers[value.node._expr] = name
        elif issubclass(type(value), torch.Tensor) and value._has_symbolic_sizes_strides and not value.is_nested:
            with torch._C.DisableTorchFunction():
                sizes = [(index, size) for index, size in enumerate(value.shape) if type(size) is torch.SymInt]
            dimensions |= {size.node._expr: f"{name}.shape[{index}]" for index, size in sizes}
    return {symbol: name for symbol, name in (dimensions | numbers).items() if isinstance(symbol, sympy.Symbol)}


def _question_asked(error: Any, env: Any, expr: Any, unhinted_expr: Any, *rest: Any, **named: Any) -> None:
    ledger_of(env).question = Question(unhinted_expr, current_stack(), id(error), names_here())


def hooks(reader: Reader) -> Iterator[Hook]:
    """`reader` is Dynamo's. A release of torch that lacks one of these methods is debugged without its sizes."""
    ranges = _Ranges()
    callbacks = {
        "create_symbol": (None, _symbol_given),
        "_log_create_unbacked_symbol": (None, _unbacked_made),
        "_log_guard": (_guard_added,),
        "_maybe_guard_rel": (None, _guard_applied),
        "constrain_symbol_range": (ranges.narrowing, ranges.narrowed),
        "_make_data_dependent_error": (None, _question_asked),
    }
    if missing := [name for name in callbacks if not hasattr(reader.find(SHAPE_ENV), name)]:
        reader.port.warn(f"cannot follow the sizes of torch {torch.__version__}: it has no ShapeEnv.{missing[0]}.")
        return
    yield from (Hook(f"{SHAPE_ENV}.{name}", reader.port.hook, pair) for name, pair in callbacks.items())
