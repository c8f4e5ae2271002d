"""Dynamo's guards in words, live and from the log of the same run."""

import importlib.util
import json

import pytest

from support.adapters import PROGRAMS, torch_is_before
from support.debugging import sotdb

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")

# (reason, source, old value, new value)
EXPECTED = {
    ("stride_changed", "x.stride(0)", "3", "1"),
    ("requires_grad_changed", "x.requires_grad", "False", "True"),
    ("device_changed", "x.device", "cpu", "meta"),
    ("inference_mode_changed", "inference mode for x", "on", "off"),
    ("state_changed", "autocast(cpu)_enabled", "False", "True"),
    ("state_changed", "grad_mode", "True", "False"),
    ("state_changed", "default_dtype", "torch.float32", "torch.float64"),
    ("none_changed", "mask", "None", "a tensor"),
    ("none_changed", "mask", "a tensor", "None"),
    ("length_changed", "len(items)", "2", "3"),
    ("length_changed", "len(items)", "0", "1"),
    ("keys_changed", "list(options)[0]", "'a'", "'bb'"),
    ("keys_changed", "'shift' in G['SETTINGS']", "False", "True"),
    ("value_appeared", "box.bias", "absent", "2"),
    ("value_vanished", "an attribute of box", "present", "absent"),
    ("type_changed", "items", "list", "tuple"),
    ("value_changed", "box.mode", "'fast'", "'slow'"),
    ("aliasing_changed", "x is y", "True", "False"),
    ("shape_changed", "x", "at least 2", "1"),
    ("marking_changed", "the marking of sizes", "absent", "present"),
}

# The first release with the words above, the source that it gives, and the row that older releases give.
OLDER_WORDS = [
    (13, "the marking of sizes", ("marking_changed", "x._dynamo_dynamic_indices", "absent", "present")),
    (12, "an attribute of box", ("value_vanished", "an attribute of box.bias", "present", "absent")),
    (11, "autocast(cpu)_enabled", ("state_changed", "autocast", None, None)),
    (10, "items", ("type_changed", "items", None, "tuple")),
]
for minor, source, older in OLDER_WORDS:
    if torch_is_before(minor):
        EXPECTED = {older if row[1] == source else row for row in EXPECTED}


def test_every_kind_of_guard_is_named_with_its_change(tmp_path):
    run = sotdb("explain", "--format", "json", "guard_kinds.py", cwd=PROGRAMS, TORCH_LOGS="recompiles")
    assert run.returncode == 0, run.stderr[-2000:]
    live = json.loads(run.stdout)["causes"]
    assert not EXPECTED - {(cause["reason"], cause["source"], cause["old"], cause["new"]) for cause in live}
    assert [cause["detail"] for cause in live if cause["reason"] == "size_constrained"] == ["x.shape[0] > 4"]
    assert next(cause for cause in live if cause["source"] == "self.training")["module_class"] == "Block"

    (tmp_path / "run.log").write_text(run.stderr)
    assert sotdb("triage", "import", "run.log", cwd=tmp_path).returncode == 0
    logged = json.loads(sotdb("triage", "list", "--format", "json", cwd=tmp_path).stdout)["causes"]
    assert not {row[:2] for row in EXPECTED} - {(cause["reason"], cause["source"]) for cause in logged}
    for cause in live + logged:
        assert cause["reason"] != "guard_failed"
        # An older log has only the innermost place of a guard.
        is_innermost = cause in logged and torch_is_before(11) and cause["file"] == "<frozen os>"
        assert cause["file"].endswith("guard_kinds.py") or is_innermost
