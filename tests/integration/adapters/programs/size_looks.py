"""Sizes that are bounded, tied, fixed and made from data. It writes its graphs and guards to a file, if given one."""

import re
import sys

import torch


def pool(rows):
    total = 0
    for row in range(rows.shape[0]):  # fixes
        total = total + rows[row]
    return total


def step(ids, rows, mask, unread):
    hidden = ids * 2
    length = ids.shape[1]
    if length > 4:  # bounds
        hidden = hidden[:, 1:]
    kept = ids[:, mask]  # selects
    count = mask.sum().item()  # counts
    torch._check(count < 100)  # checks
    return hidden.sum() + pool(rows), kept, ids.new_zeros(count * 2)  # returns


def backend(graph, inputs):
    made.append(graph.code)
    return graph.forward


made = []
torch._dynamo.config.capture_dynamic_output_shape_ops = True  # Since torch 2.10, fullgraph=True implies both.
torch._dynamo.config.capture_scalar_outputs = True
run = torch.compile(step, backend=backend, dynamic=True, fullgraph=True)
for length in (9, 3):
    run(torch.ones(2, length), torch.ones(5, 6), torch.ones(length) > 0, torch.ones(11))
for entry in torch._C._dynamo.eval_frame._debug_get_cache_entry_list(step.__code__):
    made += [re.sub(r"0x\w+|\d{9,}|latency.*", "", line) for line in str(entry.guard_manager).splitlines()]
if sys.argv[1:]:
    with open(sys.argv[1], "w") as file:
        file.write("\n".join(made))
