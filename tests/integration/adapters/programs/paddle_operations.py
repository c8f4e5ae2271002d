import paddle
from paddle.jit import sot


def step(x):
    y = 1 + x
    y = y @ y
    return paddle.nn.functional.gelu(y)


sot.symbolic_translate(step)(paddle.ones([2, 2]))
sot.add_breakpoint(__file__, 18)
lines = [each.line for each in sot.BM.breakpoints]
print("listed", lines, sot.BM.hit(__file__, 18, "never_called", 0), sot.BM.hit(__file__, 6, "step", 0))


def never_called(x):
    return x
