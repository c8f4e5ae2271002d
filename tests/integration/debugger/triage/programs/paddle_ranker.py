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
        top = s.max().item()
        return s.tanh() * top


def smooth(x):
    for _ in range(2):
        x = x * 0.5
        paddle.jit.sot.psdb.breakgraph()
    return x


def scale(x, tag):
    return x * len(tag)


def refused(x):
    paddle.jit.sot.psdb.fallback()
    return x


def static(function):
    return paddle.jit.to_static(function, full_graph=False)


paddle.seed(0)
model = static(Ranker())
for rows in (2, 3):
    model(paddle.zeros([rows, 4]))
static(smooth)(paddle.ones([2]))
for tag in ("a", "bb", "ccc"):
    static(scale)(paddle.ones([2]), tag)
static(refused)(paddle.ones([2]))
static(clamp_scores)(paddle.ones([3, 4], "float64"))
