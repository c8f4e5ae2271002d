import paddle


def project(x):
    return paddle.matmul(x, paddle.ones([5, 5]))


def step(x):
    return project(x + 1)


paddle.jit.to_static(step, full_graph=False)(paddle.ones([3]))
