import paddle
from paddle.jit import sot
from paddle.jit.sot import psdb


def inner(x):
    y = x + 1
    psdb.breakpoint()
    return y * 2


def outer(x):
    x = inner(x)
    print("between")
    return x - 1


sot.add_breakpoint(__file__, 7)
sot.add_breakpoint(__file__, 700)
sot.add_event("BreakGraphError")
sot.add_event("compile_function")
print("result", sot.symbolic_translate(outer)(paddle.ones([2])).tolist())
psdb.breakpoint()
