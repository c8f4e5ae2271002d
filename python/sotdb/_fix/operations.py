"""What is known of array operations, by their names, and so of an expression that is made of them.

Values show what an expression did once. Whether it would fail, or keep its shape, on other inputs must come from its
code. The one thing taken from the values for all inputs is each variable's kind: whether it is an array, how many
dimensions it has, and whether it is floating.
"""

import ast
import dataclasses
import enum
import inspect
import math
import textwrap
import types
from collections.abc import Sequence
from typing import Any

from sotdb._fix import flow
from sotdb._fix.site import Site, Unfit, Values, is_floating, is_number, library_name
from sotdb._hints.origins import DRAWS
from sotdb._hints.syntax import called_name, dotted_name, nodes_in

LIBRARIES = ("torch", "paddle", "numpy")


class Trait(enum.Flag):
    ELEMENTWISE = enum.auto()  # The result has the operands' shapes, broadcast.
    REDUCES = enum.auto()
    STEADY = enum.auto()  # A gradient of zero stays zero on its way back, whatever the values are.
    WARNS = enum.auto()  # In NumPy, for some values.
    NEEDS_ELEMENTS = enum.auto()  # It fails on an empty array.
    MAY_FAIL = enum.auto()  # For some values.
    NEEDS_SIZES = enum.auto()  # It fails unless the sizes suit its arguments.
    MAY_ALIAS = enum.auto()
    OWN_DTYPE = enum.auto()  # The result's dtype need not be that of the operands.
    OTHER = enum.auto()


_E, _R, _S, _W, _N, _F, _Z, _A, _D, _O = Trait
_ROWS = {
    _E | _S: "add sub subtract neg negative abs absolute relu leaky_relu relu6 hardtanh clamp clip clamp_min clamp_max "
    "minimum maximum where masked_fill nan_to_num clone copy zeros_like ones_like full_like sign floor ceil round "
    "tril triu flip roll cumsum",
    _E | _S | _A: "detach contiguous",
    _E | _S | _D: "isnan isinf isfinite logical_and logical_or logical_not eq ne lt le gt ge greater less",
    _E | _S | _D | _A: "to float double half bfloat16 long int bool type_as astype cast",
    _E: "mul multiply square sin cos tanh sigmoid gelu silu elu softplus erf softmax log_softmax "
    "normalize layer_norm lerp",
    _E
    | _W: "div divide true_divide reciprocal sqrt rsqrt log log2 log10 log1p exp expm1 pow power tan acos asin atanh",
    _R | _S: "sum mean",
    _R | _S | _D: "any all count_nonzero",
    _R | _S | _D | _N: "argmax argmin",
    _R | _N: "max min amax amin",
    _R | _W: "norm vector_norm std var prod logsumexp",
    _O: "matmul mm bmm linear einsum dot outer",
    _O | _S: "cat concat concatenate stack pad repeat tile",
    _O | _S | _A: "transpose permute t unsqueeze squeeze flatten expand_dims",
    _O | _S | _D: "zeros ones full arange eye new_zeros new_ones new_full tensor to_tensor array",
    _O | _S | _A | _Z: "view reshape expand expand_as view_as topk",
    _O | _F: "gather index_select take take_along_dim embedding one_hot scatter cross_entropy nll_loss cholesky inv "
    "inverse solve binary_cross_entropy mse_loss floor_divide remainder fmod",
}
TRAITS = {name: traits for traits, names in _ROWS.items() for name in names.split()}
FITS_ANY_SIZE = ("(-1)", "([])", "(-1, 1)", "(1, -1)")
METADATA = ("shape", "ndim", "dtype", "device", "size", "numel", "dim")
PYTHON_FUNCTIONS = ("len", "abs", "min", "max", "float", "int")
PURE_LAYERS = (
    "Linear LayerNorm RMSNorm GroupNorm Embedding Conv1d Conv2d Conv3d Identity ReLU GELU SiLU Tanh Sigmoid Softmax"
)
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


@dataclasses.dataclass(frozen=True)
class Facts:
    """Of one expression. A *part* is the text of an expression whose shape, or dtype, is taken as it comes."""

    is_array: bool = False
    shape: frozenset[str] = frozenset()  # The parts whose shapes, broadcast, give the expression's.
    dtype: frozenset[str] = frozenset()
    is_fresh: bool = True  # It shares no memory with an input.


def _has_keyword(node: ast.AST, *names: str) -> bool:
    return any(each.arg in names for each in getattr(node, "keywords", ()))


def is_drawing(name: str) -> bool:
    return (
        bool(DRAWS.fullmatch(name.removesuffix("_like")))
        or "dropout" in name.lower()
        or name in ("normal", "multinomial", "randperm")
    )


def is_pure_layer(layer: Any) -> bool:
    kind = type(layer)
    if not kind.__module__.startswith("torch.nn.") or any(getattr(layer, name, None) for name in HOOKS):
        return False
    if kind.__name__ == "Sequential":
        return all(map(is_pure_layer, layer))
    writes = getattr(layer, "inplace", False) or getattr(layer, "max_norm", None)
    return kind.__name__ in PURE_LAYERS.split() and not writes


def _is_pure_function(function: Any) -> bool:
    """Whether a Python function is one run of assignments that call only known operations."""
    try:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
        return False
    body = definition.body[ast.get_docstring(definition) is not None :]
    for node in (node for statement in body for node in ast.walk(statement)):
        is_store = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        is_other = isinstance(node, ast.stmt) and not isinstance(node, ast.Assign | ast.Return)
        is_unknown = isinstance(node, ast.Call) and not (
            isinstance(node.func, ast.Attribute) and node.func.attr in (*TRAITS, *METADATA)
        )
        if is_store or is_other or is_unknown or (isinstance(node, ast.keyword) and node.arg in ("out", "inplace")):
            return False
    return True


class Reading:
    """Reads assignments in order, and runs each once it is known only to compute. Raises Unfit for any other."""

    def __init__(self, site: Site, values: Values | None = None) -> None:
        self.site = site
        self.start = site.values if values is None else values
        self.values = dict(self.start)
        self.known: dict[str, Facts] = {}  # Of the names assigned so far.
        self.written: dict[str, ast.expr] = {}  # The same names, as expressions of the inputs.
        self.inputs: dict[str, Any] = {}  # The arrays whose contents are read, by their dotted names.
        self.parameters: list[Any] = []  # Of the layers that are called.
        self.needs_elements: set[str] = set()  # Parts that must not be empty.
        self._within: set[tuple[str, ...]] = set()  # Pairs of parts, of which the first broadcasts to the second.
        self.is_steady = True
        self.is_elementwise = True
        self.failure: str | None = None  # The first expression that fails for some values.
        self.size_failure: str | None = None  # The first that fails for some sizes.
        self.warning: str | None = None

    def assign(self, name: str, node: ast.expr) -> None:
        facts, written = self.read(node), ast.parse(self.part(node), mode="eval").body
        self.values[name] = self.value(node)
        self.known[name], self.written[name] = facts, written

    def value(self, node: ast.expr) -> Any:
        return self.site.value(node, self.values)

    def part(self, node: ast.expr) -> str:
        written = self.written

        class Inlining(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.AST:
                return written.get(name.id, name)

        return ast.unparse(Inlining().visit(ast.parse(ast.unparse(node), mode="eval")))

    def read(self, node: ast.expr) -> Facts:
        if isinstance(node, ast.Constant):
            return Facts()
        if isinstance(node, ast.Name) and node.id in self.known:
            return self.known[node.id]
        if isinstance(node, ast.Name | ast.Attribute):
            return self._variable(node)
        if isinstance(node, ast.Tuple | ast.List):
            return self._combine(node, _O | _S, [self.read(each) for each in node.elts])
        if isinstance(node, ast.Subscript):
            return self._subscript(node)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.BinOp):
            return self._arithmetic(node)
        if isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
            return self._combine(node, _E | _S, [self.read(node.operand)])
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and not isinstance(node.ops[0], ast.In | ast.NotIn):
            sides = [self.read(node.left), self.read(node.comparators[0])]
            return Facts() if isinstance(node.ops[0], ast.Is | ast.IsNot) else self._combine(node, _E | _S | _D, sides)
        raise Unfit(f"`{ast.unparse(node)[:60]}` does more than compute with arrays")

    def _variable(self, node: ast.Name | ast.Attribute) -> Facts:
        if isinstance(node, ast.Attribute) and (dotted_name(node) is None or library_name(self.value(node.value))):
            inputs, owner = dict(self.inputs), self.read(node.value)
            if node.attr in METADATA:
                self.inputs = inputs
                return Facts()
            return self._combine(node, _O | _S | _A, [owner])
        value = self.value(node)
        if library_name(value) is None:
            return Facts()
        self.inputs[ast.unparse(node)] = value
        own = frozenset([self.part(node)])
        return Facts(True, own if value.ndim else frozenset(), own, is_fresh=False)

    def _note(self, node: ast.expr, traits: Trait, arrays: list[Facts]) -> None:
        self.is_steady &= _S in traits
        self.is_elementwise &= _E in traits
        text = ast.unparse(node)
        if _W in traits:
            self.warning = self.warning or text
        if _F in traits:
            self.failure = self.failure or text
        if _Z in traits and not text.endswith(FITS_ANY_SIZE):
            self.size_failure = self.size_failure or text
        if _N in traits:
            self.needs_elements |= arrays[0].shape

    def _shape(self, node: ast.expr, traits: Trait, arrays: list[Facts]) -> frozenset[str]:
        if getattr(self.value(node), "ndim", None) == 0:
            return frozenset()
        if _E not in traits:
            if _R in traits and _has_keyword(node, "keepdim", "keepdims") and len(arrays[0].shape) == 1:
                self._within.add((self.part(node), *arrays[0].shape))
            return frozenset([self.part(node)])
        operands = arrays[:1] if called_name(node) in ("to", "type_as") else arrays
        parts = {part for each in operands for part in each.shape}
        return frozenset(parts - {part for part, whole in self._within if whole in parts})

    def _combine(self, node: ast.expr, traits: Trait, operands: list[Facts]) -> Facts:
        arrays = [each for each in operands if each.is_array]
        if not arrays and (_D not in traits or _E in traits):
            return Facts()
        self._note(node, traits, arrays)
        is_typed = _D in traits or _has_keyword(node, "dtype")
        dtype = [self.part(node)] if is_typed else [part for each in arrays for part in each.dtype]
        is_fresh = _A not in traits or all(each.is_fresh for each in arrays)
        return Facts(True, self._shape(node, traits, arrays), frozenset(dtype), is_fresh)

    def _arithmetic(self, node: ast.BinOp) -> Facts:
        left, right = self.read(node.left), self.read(node.right)
        divides = isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod)
        by_constant = isinstance(node.right, ast.Constant) and bool(node.right.value)
        if not (left.is_array or right.is_array):
            if (divides and not by_constant) or (isinstance(node.op, ast.Pow) and not by_constant):
                raise Unfit(f"`{ast.unparse(node)}` raises for some numbers")
            return Facts()
        traits = _E | _S
        if isinstance(node.op, ast.MatMult):
            traits = _O
        elif isinstance(node.op, ast.FloorDiv | ast.Mod) and not by_constant:
            traits = _E | _W | _F
        elif isinstance(node.op, ast.Pow) or (divides and not by_constant):
            traits = _E | _W
        elif isinstance(node.op, ast.Mult) and left.is_array and right.is_array:
            traits = _E
        return self._combine(node, traits, [left, right])

    def _subscript(self, node: ast.Subscript) -> Facts:
        owner = self.read(node.value)
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        parts = [
            part
            for each in indices
            for part in ((each.lower, each.upper, each.step) if isinstance(each, ast.Slice) else [each])
        ]
        by_array = [self.read(part).is_array for part in parts if part is not None]
        if not owner.is_array:
            if getattr(node.value, "attr", "") != "shape" or any(by_array):
                raise Unfit(f"`{ast.unparse(node)}` fails if the item is missing")
            return Facts()
        numbers = [each for each in indices if not isinstance(each, ast.Slice) and is_number(self.value(each))]
        if any(ast.unparse(each) not in ("0", "-1") for each in numbers):
            raise Unfit(f"`{ast.unparse(node)}` fails if the array is shorter")
        traits = _O | _S | _A | (_F if any(by_array) else _O) | (_N if numbers else _O)
        return self._combine(node, traits, [owner])

    def _call(self, node: ast.Call) -> Facts:
        name, arguments = called_name(node), [*node.args, *(each.value for each in node.keywords)]
        title = dotted_name(node.func) or name
        if is_drawing(name):
            raise Unfit(f"`{title}` draws random numbers")
        if name.endswith("_") or _has_keyword(node, "out", "inplace"):
            raise Unfit(f"`{title}` changes an array in place")
        inputs = dict(self.inputs)
        receiver = self.read(node.func.value) if isinstance(node.func, ast.Attribute) else Facts()
        if receiver.is_array and name in METADATA:
            self.inputs = inputs
            return Facts()
        function = None if receiver.is_array else self.value(node.func)
        module = str(getattr(function, "__module__", None) or type(function).__module__)
        operands = [receiver, *map(self.read, arguments)]
        if function is len or name.endswith("_like"):
            self.inputs = inputs
        if name in ("finfo", "iinfo") or (function is math.sqrt and self.value(node.args[0]) > 0):
            if not any(each.is_array for each in operands):
                return Facts()
        elif module == "builtins" and name in PYTHON_FUNCTIONS and not receiver.is_array:
            if name in ("len", "abs") or not any(each.is_array for each in operands):
                return self._combine(node, TRAITS["abs"], operands) if name == "abs" else Facts()
        elif name in TRAITS and (
            receiver.is_array or (module.partition(".")[0] in LIBRARIES and not hasattr(function, "forward"))
        ):
            is_pairwise = name in ("max", "min") and sum(each.is_array for each in operands) == 2
            return self._combine(node, TRAITS["maximum" if is_pairwise else name], operands)
        elif is_pure_layer(function) or (isinstance(function, types.FunctionType) and _is_pure_function(function)):
            self.parameters += getattr(function, "parameters", list)()
            return self._combine(node, _O | _F | _A | _D, operands)
        elif is_drawing(type(function).__name__):
            raise Unfit(f"`{title}` draws random numbers")
        raise Unfit(f"`{title}()` may do more than compute")

    def floating_inputs(self) -> list[str]:
        return [name for name, value in self.inputs.items() if is_floating(value)]


def only_computes(site: Site, *nodes: ast.expr, values: Values | None = None) -> bool:
    """Whether expressions have no effect, and fail for no values."""
    reading = Reading(site, values)
    try:
        for node in nodes:
            reading.read(node)
    except Unfit:
        return False
    return reading.failure is None and reading.size_failure is None


def _works_in_place(layer: Any) -> bool:
    if not type(layer).__module__.startswith("torch.nn."):
        return False
    return (
        any(map(_works_in_place, layer)) if type(layer).__name__ == "Sequential" else vars(layer).get("inplace") is True
    )


def written_in_place(site: Site, trees: Sequence[ast.AST]) -> set[str]:
    """As `flow.written_in_place`, and also what is given to a layer such as `ReLU(inplace=True)`."""
    calls = (node for node in nodes_in(trees) if isinstance(node, ast.Call) and node.args and dotted_name(node.func))
    given = (flow.root_name(call.args[0]) for call in calls if _works_in_place(site.peek(call.func)))
    return flow.written_in_place(trees) | set(filter(None, given))


def converted_array(node: ast.AST) -> ast.expr | None:
    """`x` for `x.item()`, `float(x)`, `int(x)`, `bool(x)` and `float(x.item())`."""
    match node:
        case ast.Call(func=ast.Attribute(value=array, attr="item"), args=[], keywords=[]):
            return array
        case ast.Call(func=ast.Name(id="float" | "int" | "bool"), args=[inner], keywords=[]):
            return converted_array(inner) or inner
    return None


def cast(text: str, library: str | None, dtype: str) -> str:
    methods = {"float32": "float", "float64": "double", "int64": "long"}
    return f"{text}.{methods[dtype]}()" if library == "torch" else f'{text}.astype("{dtype}")'
