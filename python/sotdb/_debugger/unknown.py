"""The placeholder for a value that a recording did not keep of a cache hit."""

from typing import Any, NoReturn

from sotdb._core import CommandError, Placeholder


def refuse(*operands: object, **named: object) -> NoReturn:
    raise CommandError("it needs a value that is unknown, because the recording did not keep it for this call")


class Unknown(Placeholder):
    """An unknown value. Its attributes and items are unknown too, and other uses are refused, so it decides nothing."""

    def __new__(cls, text: str = "<unknown>") -> "Unknown":
        return super().__new__(cls, text)

    def __getattribute__(self, name: str) -> Any:
        return super().__getattribute__(name) if name.startswith("__") else Unknown()

    def __getitem__(self, key: object) -> "Unknown":
        return Unknown()

    __bool__ = __len__ = __iter__ = __contains__ = __call__ = __format__ = __index__ = __int__ = __float__ = refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __abs__ = __invert__ = refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = refuse
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __rand__ = __ror__ = __rxor__ = refuse
    __hash__ = object.__hash__


def known(value: Any) -> Any:
    """Refuses an unknown operand of `is`, `type()` and the like, which do not ask the value itself."""
    return refuse() if type(value) is Unknown else value
