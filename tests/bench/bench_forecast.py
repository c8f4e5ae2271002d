"""The processor time of a model's first compiled call under `explain --native`, and under `explain` with Dynamo.

Each is a ratio to a plain call in the same process. Dynamo has no compiler backend, and the models have their real
depth and a tiny width, so the time is the translator's. The two commands take turns.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3
MODELS = "GPT2", "Bert", "Llama", "Mixtral"
PROGRAM = """
import statistics, sys, time, torch, transformers

torch.set_num_threads(1)
sizes = dict(hidden_size=32, num_hidden_layers=12, num_attention_heads=4, num_key_value_heads=4, intermediate_size=48)
config = getattr(transformers, sys.argv[1] + "Config")(**sizes, vocab_size=128, use_cache=False)
model = transformers.AutoModel.from_config(config).eval()
tokens = torch.ones(2, 16, dtype=torch.long)

def seconds(function):
    start = time.process_time()
    function(tokens)
    return time.process_time() - start

torch.compile(lambda x: x + 1, backend="eager")(tokens)  # What every first compile imports is not counted.
plain = statistics.median(seconds(model) for _ in range(9))
print("ratio", seconds(torch.compile(model, backend="eager")) / plain)
"""


def ratio(program: Path, model: str, *options: str) -> float:
    command = [sys.executable, "-m", "sotdb", "explain", *options, program, model]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"(?m)^ratio (\S+)", output)[0])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program.py")
        program.write_text(PROGRAM)
        for model in MODELS:
            pairs = [(ratio(program, model, "--native"), ratio(program, model)) for _ in range(ROUNDS)]
            forecast, dynamo = map(statistics.median, zip(*pairs))
            print(
                f"{model:8} forecast {forecast:5.1f}x   Dynamo {dynamo:5.0f}x   {dynamo / forecast:4.0f} times sooner"
            )


if __name__ == "__main__":
    main()
