"""Text generation with a small, random GPT-2. With the argument `forward`, only its forward pass is compiled."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(n_layer=6, n_embd=64, n_head=4, vocab_size=500, bos_token_id=0, eos_token_id=1)
model = GPT2LMHeadModel(config).eval()


def answer(prompt):
    return model.generate(prompt, max_new_tokens=6, do_sample=False, pad_token_id=1)


if sys.argv[1:] == ["forward"]:
    model.forward = torch.compile(model.forward, backend="eager")
else:
    answer = torch.compile(answer, backend="eager")

for length in (5, 5, 7, 9, 9):
    print(answer(torch.randint(2, 500, (1, length)))[0, length:].tolist())
