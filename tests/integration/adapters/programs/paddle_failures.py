"""Outcomes for which Paddle raises nothing, and one for which it does."""

import paddle


def top_branch(x):
    if x.sum() > 0:
        return x + 1
    return x


def small(x):
    return x + 1


def refused(x):
    paddle.jit.sot.psdb.fallback()
    return x


def project(x):
    return paddle.matmul(x, paddle.ones([5, 5]))


def mismatched(x):
    return project(x + 1)


def attempt(function, dtype="float32"):
    try:
        paddle.jit.to_static(function, full_graph=False)(paddle.ones([3], dtype))
    except Exception as error:
        print("caught", type(error).__name__)


for function in (top_branch, small, refused, mismatched):
    attempt(function)
attempt(small, "float64")
