"""Writes all that Dynamo makes to the file that is named."""

import re
import sys

import torch
import varied

made = []


def backend(module, inputs):
    made.append(module.code)
    return module.forward


def note_guards(guards):
    made.extend(sorted(f"{guard.name} {guard.create_fn_name()} {guard.code_list}" for guard in guards))


def modes(x, layer):
    with torch.no_grad():
        x.add_(1)
    y = torch.cond(x.sum() > 0, lambda: x.sin(), lambda: x.cos())
    return layer(y)


compiler = torch._dynamo.optimize(backend, guard_export_fn=note_guards)
varied.drive(compiler(varied.work), torch.ones)
compiler(modes)(torch.ones(2, 4), torch.nn.Linear(4, 4))
made.append(f"{dict(torch._dynamo.utils.counters['frames'])} {dict(torch._dynamo.utils.counters['stats'])}")
with open(sys.argv[1], "w") as file:
    file.write(re.sub(r"\b(\d{5,}|0x[0-9a-f]+)\b", "ID", "\n".join(made)))
