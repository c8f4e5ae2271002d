"""run_built.py MODULE OUTPUT ARG...: runs `sotdb ARG...` from a module that is not installed yet, into a file."""

import importlib.util
import os
import sys

module, output, *sys.argv[1:] = sys.argv[1:]
spec = importlib.util.spec_from_file_location("sotdb._core", module)
assert spec is not None
core = importlib.util.module_from_spec(spec)
os.makedirs(os.path.dirname(output), exist_ok=True)
with open(output, "wb") as file:
    os.dup2(file.fileno(), 1)
sys.exit(core.main())
