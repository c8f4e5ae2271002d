"""Meets each thing that Dynamo logs, on any release of torch."""

import torch


def clip(scores):
    if scores.max() > 4:
        return scores / 2
    return scores


def tag(scores):
    scores = scores + 1
    print("tagging")
    scores = clip(scores * 3)
    return scores * scores.sum().item()


def looped(scores):
    for step in range(2):
        scores = scores + step
        print("step")
    return scores


def pick(scores, name):
    return scores * len(name)


def gate(scores):
    return scores.relu()


def refuse(graph, inputs):
    raise ValueError("no such device")


tagged = torch.compile(tag, backend="eager")
tagged(torch.ones(4))
tagged(torch.ones(6))
torch.compile(looped, backend="eager")(torch.ones(4))
picked = torch.compile(pick, backend="eager")
for length in range(1, 11):
    picked(torch.ones(4), "k" * length)
torch._dynamo.config.suppress_errors = True
torch.compile(gate, backend=refuse)(torch.ones(4))
