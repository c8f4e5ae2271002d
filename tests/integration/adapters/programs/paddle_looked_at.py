"""Writes all that Paddle SOT makes to the file that is named."""

import re
import sys

import paddle
import varied
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.symbolic.statement_ir import StatementIRFactory


def importing(x):
    import colorsys

    return x * colorsys.ONE_THIRD


varied.drive(paddle.jit.to_static(varied.work, full_graph=False), paddle.ones)
paddle.jit.to_static(lambda x: __import__("quopri") and importing(x), full_graph=False)(paddle.ones([2]))
cache = OpcodeExecutorCache()
made = [f"{cache.translate_count} translations", *map(str, StatementIRFactory().cache.values())]
for code, (entries, _) in cache.cache.items():
    made += [f"{code.co_name} {getattr(guard, 'inlined_expr', '')}" for _, guard in entries]
with open(sys.argv[1], "w") as file:
    file.write(re.sub(r"\d{9,}|0x[0-9a-f]+", "ID", "\n".join(made)))
