import paddle
from paddle import nn


def clamp_scores(s):
    if s.max() > 4.0:
        s = s / 2
    return s + 1


class Ranker(nn.Layer):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        s = clamp_scores(self.proj(x))
        print("scored")
        for step in range(2):
            s = s * (step + 1)
        return s.tanh()


def smooth(x):
    for _ in range(2):
        x = x * 0.5
        paddle.jit.sot.psdb.breakgraph()
    return x


def scale(x, tag):
    return x * len(tag)


paddle.seed(0)
model = paddle.jit.to_static(Ranker(), full_graph=False)
for rows in (2, 3):
    model(paddle.ones([rows, 4]) / 4)
paddle.jit.to_static(smooth, full_graph=False)(paddle.ones([2]))
scaled = paddle.jit.to_static(scale, full_graph=False)
for i in range(22):
    scaled(paddle.ones([2]), "t" * (i + 1))
