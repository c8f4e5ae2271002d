"""The processor time of `retry`, as a ratio to a first call of the same function, with no compiler backend.

Each translator has one run. The program translates a Llama once to warm up, and once to be timed. It is stopped at the
start of a third translation, and retried there.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3
PROGRAM = """
import sys, time, sotdb, torch, transformers

sizes = dict(hidden_size=32, intermediate_size=48, num_hidden_layers=8, num_attention_heads=4, vocab_size=128)
model = transformers.LlamaModel(transformers.LlamaConfig(**sizes, use_cache=False))

def timed(tokens):
    return model(tokens)[0]

def stopped(tokens):
    return model(tokens)[0]

for function in (timed, timed, stopped):
    sotdb.reset(), torch.compiler.reset()
    start = time.process_time()
    torch.compile(function, backend="eager")(torch.ones(2, 16, dtype=torch.long))
    print("first", time.process_time() - start)
"""
CLOCK = 'print print("clock", time.process_time())'


def measure(program: Path, *options: str) -> tuple[float, float]:
    commands = ["set history off", "tbreak stopped", "run", CLOCK, *["retry", CLOCK] * ROUNDS, "quit"]
    command = [sys.executable, "-m", "sotdb", "run", "--batch", *options, *(f"-ex={each}" for each in commands)]
    output = subprocess.run([*command, program], capture_output=True, text=True, check=True).stdout
    assert output.count("no breaks") == ROUNDS, output
    first, clock = ([float(each) for each in re.findall(rf"(?m)^{word} (\S+)", output)] for word in ("first", "clock"))
    return first[1], statistics.median(end - start for start, end in zip(clock, clock[1:]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program.py")
        program.write_text(PROGRAM)
        for name, options in (("Dynamo", ()), ("--native", ("--native",))):
            first, retry = measure(program, *options)
            print(f"{name:10} first call {first * 1000:7.0f} ms   retry {retry * 1000:7.0f} ms   {retry / first:.2f}x")


if __name__ == "__main__":
    main()
