/* translator/libraries/operators.h: the special methods that every library's arrays have, as lists for its rules. */
#pragma once

#define OPERATOR_METHODS                                                                                               \
    "__add__ __radd__ __iadd__ __sub__ __rsub__ __isub__ __mul__ __rmul__ __imul__ __truediv__ __rtruediv__ "          \
    "__itruediv__ __div__ __idiv__ __floordiv__ __rfloordiv__ __ifloordiv__ __mod__ __rmod__ __imod__ __divmod__ "     \
    "__rdivmod__ __pow__ __rpow__ __ipow__ __matmul__ __rmatmul__ __imatmul__ __and__ __rand__ __iand__ __or__ "       \
    "__ror__ __ior__ __xor__ __rxor__ __ixor__ __lshift__ __rlshift__ __ilshift__ __rshift__ __rrshift__ __irshift__ " \
    "__neg__ __pos__ __abs__ __invert__ __lt__ __le__ __eq__ __ne__ __gt__ __ge__ __getitem__ __setitem__"

#define CONVERSION_METHODS                                                                                             \
    "__bool__ __int__ __float__ __complex__ __index__ __contains__ __repr__ __str__ __format__ item tolist"
