"""Runs graphs that were exported as Python in a process that cannot import sotdb."""

import pickle
from pathlib import Path

from support.debugging import python

RUNNER = """
import pickle, runpy, sys
sys.modules["sotdb"] = None
for path in sys.argv[1:]:
    exported = runpy.run_path(path)
    with open(path + ".inputs", "rb") as file:
        value_of = pickle.load(file)
    examples = exported["example_inputs"]()
    inputs = [value_of.get(source, example) for source, example in zip(exported["INPUTS"], examples)]
    with open(path + ".outputs", "wb") as file:
        pickle.dump((exported["graph"](*inputs), exported["graph"](*exported["example_inputs"]())), file)
"""


def run_exported(graphs, folder):
    """Takes (graph, {source: value}) pairs. Gives for each its outputs from those values, and from its examples."""
    paths = [Path(folder) / f"graph_{index}.py" for index in range(len(graphs))]
    for path, (graph, values) in zip(paths, graphs):
        graph.export(path=path)
        Path(f"{path}.inputs").write_bytes(pickle.dumps(values))
    run = python("-c", RUNNER, *paths, cwd=folder)
    assert run.returncode == 0, run.stderr
    return [pickle.loads(Path(f"{path}.outputs").read_bytes()) for path in paths]
