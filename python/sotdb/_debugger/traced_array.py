"""The placeholder for an array that has no contents: under Dynamo or Paddle SOT, and in a recording."""

from typing import Any, NoReturn

from sotdb._core import CommandError, Placeholder


class TracedArray(Placeholder):
    """An array that the graph will compute. Expressions can read its metadata, and no more."""

    symbol: str | None
    shape: Any
    absence = "while it is being traced, only metadata such as its shape and dtype; --native has them"

    def __new__(cls, symbol: str | None, type_text: str, **metadata: Any) -> "TracedArray":
        self = super().__new__(cls, f"{symbol}: {type_text}" if symbol else type_text)
        vars(self).update(metadata, symbol=symbol, ndim=len(metadata["shape"]))
        return self

    def dim(self) -> int:
        return len(self.shape)

    def size(self, dimension: int | None = None) -> Any:
        return self.shape if dimension is None else self.shape[dimension]

    def __len__(self) -> int:
        return int(self.shape[0])

    def _refuse(self, *operands: object) -> NoReturn:
        raise CommandError(f"{self} has no values {self.absence}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    # The operators that would otherwise be inherited from str.
    __add__ = __mul__ = __rmul__ = __mod__ = __getitem__ = __iter__ = __contains__ = __bool__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __sub__ = __truediv__ = __matmul__ = __neg__ = _refuse
    __hash__ = Placeholder.__hash__
