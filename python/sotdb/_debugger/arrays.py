"""How the debugger reads and copies each library's arrays and random state. It imports none of the libraries."""

import contextlib
import functools
import math
import operator
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Result = TypeVar("_Result")


class Library(NamedTuple):
    classes: tuple[str, ...]
    copy: Callable[[Any], Any]
    # The elements, outside autograd and in a dtype that has reductions; None if the array holds no data.
    elements: Callable[[Any], Any]


def _numpy_elements(array: Any) -> Any:
    return sys.modules["numpy"].asarray(array) if array.dtype.kind in "biufc" else None


def _torch_elements(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.is_nested or tensor.layout != torch.strided:
        return None
    tensor = tensor.detach()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 2 else tensor


def _paddle_copy(tensor: Any) -> Any:
    copied = tensor.detach().clone().detach()
    copied.stop_gradient = tensor.stop_gradient
    return copied


def _paddle_elements(tensor: Any) -> Any:
    narrow = tensor.dtype == sys.modules["paddle"].bfloat16
    return (tensor.detach().astype("float32") if narrow else tensor).numpy()


LIBRARIES = {
    "numpy": Library(("ndarray", "generic"), lambda array: array.copy(order="K"), _numpy_elements),
    "torch": Library(("Tensor",), lambda t: t.detach().clone().requires_grad_(t.requires_grad), _torch_elements),
    "paddle": Library(("Tensor",), _paddle_copy, _paddle_elements),
}


def copy_of(value: Any) -> Any:
    """A copy of an array, and any other value as it is."""
    library = library_of(value)
    return unobserved(library.copy, value) if library else value


def library_of(value: object) -> Library | None:
    for name, library in LIBRARIES.items():
        names = getattr(sys.modules.get(name), "__dict__", {})
        if any(names.get(class_name) in type(value).__mro__ for class_name in library.classes):
            return library
    return None


def unobserved(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Makes a call that no `__torch_function__`, and none of the program's modes, hears of."""
    if "torch.autograd" not in sys.modules:  # PyTorch is absent, or only partly imported.
        return function(*arguments)
    native = sys.modules["torch"]._C
    with native.DisableTorchFunction(), contextlib.ExitStack() as stack:
        for _ in range(native._len_torch_dispatch_stack()):
            stack.callback(native._push_on_torch_dispatch_stack, native._pop_torch_dispatch_stack(None))
        return function(*arguments)


def _looks(function: Callable[[object], _Result]) -> Callable[[object], _Result]:
    return functools.wraps(function)(lambda value: unobserved(function, value))


@_looks
def elements_of(value: object) -> Any:
    library = library_of(value)
    return library.elements(value) if library else None


def row_of(elements: Any, index: int) -> Any:
    return unobserved(operator.getitem, elements, index)


def _count_non_finite(elements: Any) -> tuple[int, int]:
    functions = sys.modules["torch" if hasattr(elements, "detach") else "numpy"]
    if bool(functions.isfinite(elements).all()):
        return 0, 0
    return int(functions.isnan(elements).sum()), int(functions.isinf(elements).sum())


@_looks
def non_finite(value: object) -> tuple[bool, bool]:
    """Whether an array, or a tuple or list of them, holds a NaN; and whether an infinity."""
    arrays = value if isinstance(value, (tuple, list)) else [value]
    counts = [_count_non_finite(elements) for elements in map(elements_of, arrays) if elements is not None]
    return any(nans for nans, _ in counts), any(infinities for _, infinities in counts)


def _number(scalar: Any) -> str:
    value = scalar.item()
    return str(value) if isinstance(value, int) else format(value, ".6g")


@_looks
def summarise(array: object) -> str:
    """The range of an array's elements, in words."""
    elements = elements_of(array)
    if elements is None:
        return "(no numbers to show)"
    size = math.prod(elements.shape)
    if size <= 1:
        return f"value {_number(elements)}" if size else "(empty)"
    if "bool" in str(elements.dtype):
        return f"{int(elements.sum())} of {size} true"
    nans, infinities = _count_non_finite(elements)
    if nans == size:
        return "all NaN"
    magnitude = "complex" in str(elements.dtype)
    numbers = abs(elements) if magnitude else elements
    numbers = numbers[numbers == numbers] if nans else numbers
    text = f"{'magnitude ' * magnitude}min {_number(numbers.min())} max {_number(numbers.max())}"
    return text + f", {nans} NaN" * (nans > 0) + f", {infinities} infinite" * (infinities > 0)


@_looks
def checksum(array: object) -> int:
    elements = elements_of(array)
    if hasattr(elements, "detach"):
        flat = elements.resolve_conj().resolve_neg().reshape(-1).contiguous().cpu()
        elements = flat.view(sys.modules["torch"].uint8).numpy() if flat.numel() else None
    return 0 if elements is None else zlib.crc32(elements.tobytes())


# module: (read its global generator's state, write it)
RANDOM_STATES = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
    "paddle": ("get_rng_state", "set_rng_state"),
}


def device_generators(torch: Any) -> list[Any]:
    """PyTorch's default generators for the accelerators in use. Asking one that is not would initialise it."""
    devices: list[Any] = [
        vars(torch).get(name) for name in ("cuda", "xpu", "mtia", torch._C._get_privateuse1_backend_name())
    ]
    in_use = [device for device in devices if hasattr(device, "is_initialized") and device.is_initialized()]
    return [generator for device in in_use for generator in getattr(device, "default_generators", ())]


def save_random_state() -> Callable[[], None]:
    """Returns the function that puts back the state of every global generator that is loaded."""
    modules = [(vars(sys.modules[name]), names) for name, names in RANDOM_STATES.items() if name in sys.modules]
    saved = [(module[write], module[read]()) for module, (read, write) in modules if write in module]
    if "torch" in sys.modules:
        saved += [(each.set_state, each.get_state()) for each in device_generators(sys.modules["torch"])]

    def restore() -> None:
        for write_state, state in saved:
            write_state(state)

    return restore
