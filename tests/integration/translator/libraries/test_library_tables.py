"""Every public function of an array library is recorded, inlined, or excluded for a stated reason.

Run as a script, with a library's name, it lists the exclusions.
"""

import functools
import importlib
import subprocess
import sys
import types
from importlib.util import find_spec

import pytest

from sotdb._core import _library_role

NAMESPACES = {
    "numpy": ["", "linalg", "fft", "ndarray"],
    "torch": ["", "nn.functional", "linalg", "fft", "special", "Tensor"],
    "paddle": ["", "nn.functional", "linalg", "fft", "Tensor"],
}

# Public callables that no table lists, so that calling one is a break.
NOT_ABOUT_ARRAYS = {
    "it runs the library's tests": "numpy.test numpy.linalg.test numpy.fft.test",
    "it belongs to TorchScript": "torch.fork torch.wait torch.import_ir_module torch.import_ir_module_from_buffer "
    "torch.merge_type_from_type_comment torch.parse_ir torch.parse_schema torch.parse_type_comment "
    "torch.unify_type_list",
    "it configures the process": "torch.get_num_interop_threads torch.init_num_threads torch.set_anomaly_enabled "
    "torch.set_flush_denormal torch.set_num_interop_threads torch.set_num_threads",
    "it exposes the tensor's memory": "torch.to_dlpack",
}
UNLISTED = {name: why for why, names in NOT_ABOUT_ARRAYS.items() for name in names.split()}


def public_callables(library):
    module = importlib.import_module(library)
    for path in NAMESPACES[library]:
        owner = functools.reduce(getattr, filter(None, path.split(".")), module)
        for name in dir(owner) if isinstance(owner, type) else list(vars(owner)):
            value = None if name.startswith("_") else getattr(owner, name)
            if isinstance(value, types.GetSetDescriptorType) or (callable(value) and not isinstance(value, type)):
                yield ".".join(filter(None, (library, path, name))), value


def is_python(value):
    """Python code is inlined, and a memoized function is called in its place among the operations."""
    runs = value if isinstance(value, types.FunctionType | types.MethodType) else type(value).__call__
    return isinstance(runs, types.FunctionType | types.MethodType) or hasattr(value, "cache_info")


def survey(library):
    for name, value in public_callables(library):
        role, why = _library_role(value) or (None, None)
        if role is None and name in UNLISTED:
            role, why = "excluded", UNLISTED[name]
        yield name, role or ("inlined" if is_python(value) else "unknown"), why


@pytest.mark.parametrize("library", NAMESPACES)
def test_every_public_function_is_accounted_for(library):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    run = subprocess.run([sys.executable, __file__, library], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    *exclusions, total = run.stdout.splitlines()
    assert [line for line in exclusions if line.endswith(": None")] == []
    assert int(total.split()[0]) > 400 > 4 * len(exclusions)


if __name__ == "__main__":
    rows = list(survey(sys.argv[1]))
    for name, role, why in rows:
        if role in ("data", "excluded", "unknown"):
            print(f"{name}: {why}")
    print(sum(role == "operation" for _, role, _ in rows), "operations")
