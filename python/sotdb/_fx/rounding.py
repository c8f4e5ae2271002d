"""Other ways to run a graph's operations, which show how much of a difference rounding can explain.

In float64 they give the exact result, or near enough. *Shaken*, with each result moved by a few units in its last
place, they show which elements lie so near a step, as of `floor` or `argmax`, that any rounding may flip them.
"""

import functools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

WIDER = {torch.complex32: torch.complex128, torch.complex64: torch.complex128}
SCALINGS = ("mul.", "div.", "mean.", "pow.", "sqrt.", "log")  # A compiler may write these another way.
SHAKE_UNITS = {torch.float64: 4, torch.float32: 4}  # Narrower results are rounded from these, so they move by one.


def _is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ()) and "attention" not in operator.__name__


def widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else WIDER.get(value, value)
    return value.to(widened(value.dtype)) if isinstance(value, torch.Tensor) else value


class Draws(TorchDispatchMode):  # type: ignore[misc]
    """Keeps the random numbers that are drawn, which would be others in another dtype."""

    def __init__(self) -> None:
        super().__init__()
        self.drawn: list[Any] = []

    def __torch_dispatch__(self, func: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if _is_random(func):
            self.drawn.append(tree_map(torch.clone, result))
        return result


class Exact(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, draws: Draws) -> None:
        super().__init__()
        self.drawn = iter(draws.drawn)

    def __torch_dispatch__(self, func: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.view.dtype:
            raise TypeError("the graph reads the bits of its numbers")
        if _is_random(func):
            drawn = tree_map(widened, next(self.drawn))
            return args[0].copy_(drawn) if func._schema.is_mutable else drawn
        args, kwargs = tree_map(widened, (args, kwargs or {}))
        return tree_map(widened, func(*args, **kwargs))


class Shaken(TorchDispatchMode):  # type: ignore[misc]
    """Two of these with opposite signs move each element both ways. Random moves may cancel in a product, and
    equal ones in a difference, so both are needed. A whole number is taken to be exact, unless
    it comes from one of SCALINGS.
    """

    def __init__(self, sign: int, is_random: bool) -> None:
        super().__init__()
        self.sign, self.is_random, self.generator = sign, is_random, torch.Generator().manual_seed(0)

    def _shake(self, moves_whole_numbers: bool, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() > 1:
            signs = (
                torch.randint(0 if self.is_random else 1, 2, value.shape, generator=self.generator)
                .mul_(2)
                .sub_(1)
                .to(value.device)
            )
            error = (
                signs * ((value != value.round()) | moves_whole_numbers) * self.sign * SHAKE_UNITS.get(value.dtype, 1)
            )
            value.add_(value.nan_to_num(0, 0, 0) * error * torch.finfo(value.dtype).eps)
        return value

    def __torch_dispatch__(self, func: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_fresh = hasattr(func, "_schema") and not any(each.alias_info for each in func._schema.returns)
        only_moves = func.__name__.startswith(
            ("_unsafe_view", "clone", "cat", "embedding.", "index.", "gather", "where")
        )
        return (
            tree_map(functools.partial(self._shake, func.__name__.startswith(SCALINGS)), result)
            if is_fresh and not only_moves
            else result
        )
