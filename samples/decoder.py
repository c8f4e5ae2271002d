"""A small decoder whose cache of keys and values grows by one token at each step."""

import torch


def recency_bias(length):
    return torch.tensor([0.1 * position for position in range(length)])


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(50, 16)
        self.position = torch.nn.Embedding(64, 16)
        self.project = torch.nn.Linear(16, 48)
        self.head = torch.nn.Linear(16, 50)
        self.seen = 0

    def forward(self, ids, keys, values):
        places = torch.arange(ids.shape[1]) + self.seen
        self.seen += ids.shape[1]
        query, key, value = self.project(self.embed(ids) + self.position(places)).chunk(3, -1)
        keys, values = torch.cat([keys, key], 1), torch.cat([values, value], 1)
        scores = query[:, -1:] @ keys.mT + recency_bias(keys.shape[1])
        return self.head(scores.softmax(-1) @ values).argmax(-1), keys, values


torch.manual_seed(0)
step = torch.compile(Decoder(), backend="eager")
ids, keys, values = torch.tensor([[3, 1, 4, 1, 5]]), torch.zeros(1, 0, 16), torch.zeros(1, 0, 16)
with torch.no_grad():
    for _ in range(12):
        ids, keys, values = step(ids, keys, values)
        print(ids.item(), end=" ")
print()
