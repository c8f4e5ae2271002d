"""Where our own translator's causes are placed, which module they name, and how its guard misses are worded."""

import json
import re

from support.debugging import output_of, sotdb, write

PLACES = """
    import functools
    import logging
    import os

    import numpy as np

    import sotdb


    def announced(function):
        @functools.wraps(function)
        def call(*arguments):
            [print(end="") for _ in arguments]
            return function(*arguments)

        return call


    @announced
    def double(x):
        return x * 2


    @sotdb.capture
    def logs(x):
        logging.warning("stepping")
        return x + 1


    @sotdb.capture
    def shifts(x):
        return x + int(os.environ["SHIFT"])


    @sotdb.capture
    def decorated(x):
        return double(x)


    for shift in "123":
        os.environ["SHIFT"] = shift
        logs(np.ones(2)), shifts(np.ones(2)), decorated(np.ones(2))
"""

GUARDS = """
    import numpy as np

    import sotdb

    x = np.ones((2, 3))
    CASES = {
        "given": (lambda mask: x if mask is None else x * mask, None, x + 1),
        "length": (lambda items: x + len(items), [1], [1, 2]),
        "keys": (lambda options: x + ("shift" in options), {}, {"shift": 1}),
        "strides": (lambda y: y + y.strides[0], x + 1, np.ones((3, 2)).T),
    }
    for function, *values in CASES.values():
        captured = sotdb.capture(function)
        for value in values:
            captured(value)
"""

MODULES = """
    import numpy as np

    import sotdb


    class Module:
        def __init__(self, **children):
            self._modules = children

        def forward(self, x):
            for child in self._modules.values():
                x = child.forward(x)
            return x


    class Attention(Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x


    model = Module(encoder=Module(attention=Attention()))
    sotdb.capture(model.forward)(np.ones(2))
"""

OLDER = """
    import os

    import numpy as np

    import sotdb


    @sotdb.capture
    def step(x, items):
        x = x + len(items)
        return x + int(os.environ["SHIFT"])


    for items, shift in [([1], "1"), ([1, 2], "1"), ([1, 2], "2")]:
        os.environ["SHIFT"] = shift
        step(np.ones(2), items)
"""


def causes_of(folder, program):
    write(folder, "main.py", program)
    run = sotdb("explain", "--format", "json", "-o", "report.json", "main.py", cwd=folder)
    assert run.returncode == 0, run.stderr
    return json.loads((folder / "report.json").read_text())["causes"]


def test_a_cause_in_a_library_or_a_wrapper_is_one_row_at_the_users_line(tmp_path):
    causes = causes_of(tmp_path, PLACES)
    assert sorted((cause["line"], cause["function"]) for cause in causes) == [
        (26, "logs"),
        (32, "shifts"),
        (37, "decorated"),
    ]
    logs, shifts, decorated = sorted(causes, key=lambda cause: cause["line"])
    assert logs["count"] == 3
    assert logs["stack"][0]["file"].endswith("logging/__init__.py")
    assert "logging call" in logs["hint"]
    assert "environment variable" in shifts["hint"]
    assert "wrapper" in decorated["hint"]


def test_each_kind_of_guard_miss_is_named(tmp_path):
    causes = sorted(causes_of(tmp_path, GUARDS), key=lambda cause: cause["line"])
    assert [cause["reason"] for cause in causes] == ["none_changed", "length_changed", "keys_changed", "stride_changed"]
    assert (causes[1]["source"], causes[1]["old"], causes[1]["new"]) == ("len(items)", "1", "2")


def test_causes_and_frames_name_their_module_live_and_in_a_recording(tmp_path):
    (cause,) = causes_of(tmp_path, MODULES)
    assert (cause["module_class"], cause["module"]) == ("Attention", "encoder.attention")
    frames = [" of Attention (encoder.attention)", " of Module (encoder)", " of Module"]
    live = output_of("main.py", "catch BreakGraphError", "run", "bt", "quit", cwd=tmp_path)
    assert re.findall(r"#\d forward \(main.py:\d+\)(.*?) \+", live) == frames
    assert sotdb("explain", "--record", "trace", "main.py", cwd=tmp_path).returncode == 0
    commands = ["-ex", "catch BreakGraphError", "-ex", "continue", "-ex", "bt"]
    replayed = sotdb("replay", "--batch", *commands, "trace", cwd=tmp_path).stdout
    assert "in forward of Attention (encoder.attention)\n" in replayed
    assert re.findall(r"#\d forward \(main.py:\d+\)(.*?) \+", replayed) == frames


def test_guards_takes_a_pattern(tmp_path):
    write(tmp_path, "main.py", GUARDS)
    answer = output_of("main.py", "run", "guards 2 LEN(*)|nothing", "guards absent-text", cwd=tmp_path)
    assert re.search(r"SIR_2 has \d+ guards, 1 with 'LEN\(\*\)\|nothing':\n  len\(items\) == 1", answer), answer
    assert re.search(r"guards, 0 with 'absent-text'\.\n", answer)


def test_a_baseline_with_the_first_releases_places_and_reasons_still_accepts_its_causes(tmp_path):
    def passes(*entries):
        rows = [{"signature": f"{number:016x}", "file": "main.py"} | entry for number, entry in enumerate(entries)]
        write(tmp_path, "baseline.json", json.dumps({"format": 1, "kind": "baseline", "causes": rows}))
        return sotdb("explain", "--baseline", "baseline.json", "main.py", cwd=tmp_path).returncode == 0

    write(tmp_path, "main.py", OLDER)
    miss = {"event": "GuardMiss", "reason": "value_changed"}
    length = miss | {"function": "step", "statement": "x = x + len(items)"}
    environment = miss | {"function": "__getitem__", "file": "<frozen os>"}
    assert passes(length, environment)
    assert not passes(length)
    assert not passes(length | {"statement": "x = x + 1"}, environment)
