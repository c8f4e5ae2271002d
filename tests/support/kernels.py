"""Builds C libraries of kernels, with their manifests."""

import os
import shutil
import subprocess
from pathlib import Path

from support.debugging import ROOT

SAMPLE = ROOT / "samples" / "kernels" / "filters.c"
TRIALS = ROOT / "tests" / "integration" / "translator" / "kernels" / "trials.c"


def build(source, folder):
    """Makes libNAME.so in `folder` from NAME.c, and copies NAME.json there. Returns the manifest's path."""
    library = Path(folder) / f"lib{source.stem}.so"
    # The sanitizers' runtime, when it is preloaded for Python, is not meant for the compiler.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True, env=environment)
    return Path(shutil.copy(source.with_suffix(".json"), folder))
