"""Exact comparison of what a plain run and a captured run observed."""

import numpy


def tensor_difference(want, got, where):
    """Compare two torch or Paddle tensors."""
    for field in ("dtype", "shape", "requires_grad", "stop_gradient"):
        if getattr(want, field, None) != getattr(got, field, None):
            return f"{where}: {field} {getattr(got, field)}, want {getattr(want, field)}"
    if "bfloat16" in str(want.dtype):  # NumPy lacks it, and widening loses nothing.
        want, got = want.float(), got.float()
    return difference(want.detach().numpy(), got.detach().numpy(), where)


def difference(want, got, where="result"):
    """Describe the first place where two observations differ in type or in any bit, or return None."""
    if type(want).__qualname__ != type(got).__qualname__:
        return f"{where}: type {type(got).__qualname__}, want {type(want).__qualname__}"
    if hasattr(want, "detach"):
        return tensor_difference(want, got, where)
    if isinstance(want, dict):
        return difference(list(want.items()), list(got.items()), where)
    if isinstance(want, (list, tuple)):
        if len(want) != len(got):
            return f"{where}: {len(got)} items, want {len(want)}"
        found = (difference(*pair, f"{where}[{index}]") for index, pair in enumerate(zip(want, got)))
        return next(filter(None, found), None)
    if isinstance(want, (numpy.ndarray, numpy.generic)):
        same = (want.dtype, want.shape, want.tobytes()) == (got.dtype, got.shape, got.tobytes())
    elif isinstance(want, (float, complex)):
        same = repr(want) == repr(got)
    else:
        same = want == got
    return None if same else f"{where}: {got!r}, want {want!r}"
