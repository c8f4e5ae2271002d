"""Sizes at the prompt and in recordings, under Dynamo and Paddle SOT."""

import collections
import importlib.util
import re

import pytest

from support.adapters import MARK, PROGRAMS, causes_of, session
from support.warm import python, sotdb


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"{module} is not installed")


def lines_of(program):
    numbered = enumerate((PROGRAMS / program).read_text().splitlines(), 1)
    return {text.partition("  # ")[2]: number for number, text in numbered if "  # " in text}


def stops_in(output):
    """(the fact, the line that stopped) for each stop of `catch size`."""
    return [
        (fact, int(line)) for fact, line in re.findall(r"Constrained: (.*)\nCatchpoint \d+, \w+ \(.*:(\d+)\)", output)
    ]


def replayed(folder, *commands):
    script = "".join(f"{command}\nprint '{MARK}'\n" for command in commands)
    run = sotdb("replay", "--batch", "-x", "-", folder, cwd=PROGRAMS, input=script)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout.split(f"'{MARK}'\n")[: len(commands)]


@needs("torch")
class TestDynamo:
    PROGRAM = "size_looks.py"
    LINES = lines_of(PROGRAM)
    LOOKS = ("print ids.shape", "print length", "print kept.shape", "origin ids.shape[1]", "origin count", "shapes")
    COMMANDS = ("catch size rows", "run", "up", *LOOKS, "origin hidden.shape[1]", "quit")

    @pytest.fixture(scope="class")
    @classmethod
    def shown(cls):
        return dict(zip(cls.COMMANDS, session(cls.PROGRAM, *cls.COMMANDS)))

    def test_a_size_is_caught_by_the_name_of_its_array(self, shown):
        assert stops_in(shown["run"]) == [("rows.shape[0] == 5", self.LINES["fixes"])]

    def test_symbols_are_shown_beside_values(self, shown):
        batch, length = re.fullmatch(r"\((s\d+): 2, (s\d+): 9\)\n", shown["print ids.shape"]).groups()
        assert shown["print length"] == f"{length}: 9\n"
        assert shown["print kept.shape"] == f"({batch}: 2, u0)\n"

    def test_the_origin_of_a_size_has_the_lines_that_constrained_it(self, shown):
        for origin in (shown["origin ids.shape[1]"], shown["origin hidden.shape[1]"], shown["shapes"]):
            assert re.search(r"s\d+: ids.shape\[1\] = 9, at least 5\n", origin)
            assert re.search(rf"ids.shape\[1\] > 4 +size_looks.py:{self.LINES['bounds']}\n", origin)

    def test_the_origin_of_a_size_from_data_has_its_statements(self, shown):
        origin = shown["origin count"]
        assert f"u1: made by mask.sum().item() in step, at most 99  size_looks.py:{self.LINES['counts']}" in origin
        assert re.findall(r"= \w+\.(\w+)\(\)", origin.partition("It was made by:")[2]) == ["sum", "item"]

    def test_a_recording_answers_as_the_live_run_does(self, shown, tmp_path):
        assert sotdb("run", "--batch", "--record", tmp_path / "run", self.PROGRAM, cwd=PROGRAMS).returncode == 0
        commands = ("catch size rows", "run", "up", *self.LOOKS, "quit")
        again = dict(zip(commands, replayed(tmp_path / "run", *commands)))
        assert stops_in(again["run"]) == stops_in(shown["run"])
        assert [again[look] for look in self.LOOKS] == [shown[look] for look in self.LOOKS]

    def test_looking_at_every_stop_leaves_the_same_graphs_and_guards(self, tmp_path):
        looks = ["bt", "list", "dis", "opcode", "stack", "locals", "args", "sir", "guards", "shapes --floats", "why"]
        looks += ["pe", "explain", "info graphs", "info events", "up", "locals", "print ids.shape", "print len(unread)"]
        looks += [
            "print unread.shape[0] > 3",
            "print ids.shape[1] == 9",
            "print int(rows.size(0))",
            "print ids.stride()",
        ]
        looks += ["origin ids.shape[1]", "origin ids", "display ids.size()", "undisplay", "print locals()"]
        body = "".join(f"{look}\n" for look in looks)
        script = f"catch size\ncommands\n{body}end\ncatch size unread.shape[0]\ncatch size kept if ids.shape[0] == 1\n"
        plain = python(self.PROGRAM, tmp_path / "plain", cwd=PROGRAMS)
        looked = sotdb("run", "--batch", "-x", "-", self.PROGRAM, tmp_path / "looked", cwd=PROGRAMS, input=script)
        assert plain.returncode == looked.returncode == 0 and "adapter failed" not in looked.stderr, looked.stderr
        lines = {line for _, line in stops_in(looked.stdout)}
        assert lines == {self.LINES[name] for name in ("bounds", "selects", "checks", "fixes", "returns")}
        assert "L['ids'].size()[1]" in (tmp_path / "plain").read_text()
        assert (tmp_path / "looked").read_text() == (tmp_path / "plain").read_text()


@needs("torch")
def test_an_export_stops_where_a_size_is_constrained():
    commands = ("catch size length", "run", "print ids.shape", "print length", "origin length", "quit")
    _, stop, shape, length, origin, _ = session("size_export.py", *commands)
    assert stops_in(stop) == [("ids.shape[1] > 4", lines_of("size_export.py")["bounds"])]
    assert re.fullmatch(r"s\d+: 9\n", length) and shape == f"(2, {length.strip()})\n"
    assert "ids.shape[1] = 9, at least 5" in origin


def logged_guards(log):
    """{(compilation, symbol): [(file name, line) of each of its guards]}, from what TORCH_LOGS=dynamic prints."""
    guards = {(entry, symbol): [] for entry, symbol in re.findall(r"\[(\d+/\d+)\] create_symbol (\w+) = ", log)}
    added = r"\[(\d+/\d+)\] (?:eval|runtime_assert) (.*?) \[guard added\] .*?  # (\S+):(\d+) in "
    for entry, condition, file, line in re.findall(added, log):
        for symbol in set(re.findall(r"\bs\d+", condition)):
            guards[entry, symbol].append((file.rpartition("/")[2], int(line)))
    return guards


def shown_guards(output):
    """The same from `shapes`. torch logs no guard for the sizes that it takes to be equal."""
    guards = collections.defaultdict(list)
    for row in output.splitlines():
        if heading := re.match(r"FX_(\S+) has", row):
            entry = heading[1]
        elif size := re.match(r"  (\w+): ", row):
            lines = guards[entry, size[1]]
        elif (place := re.fullmatch(r"    \S.*  (\S+):(\d+)", row)) and "(assumed" not in row:
            lines.append((place[1].rpartition("/")[2], int(place[2])))
    return guards


@needs("transformers")
def test_the_lines_of_each_symbol_of_three_models_agree_with_torchs_log():
    run = sotdb("run", "--batch", "-ex", "run", "-ex", "shapes all", "size_models.py", cwd=PROGRAMS)
    assert run.returncode == 0, run.stderr[-2000:]
    logged, shown = logged_guards(run.stderr), shown_guards(run.stdout)
    assert len({entry for entry, _ in shown}) == 3
    assert shown == logged and sum(map(len, shown.values())) >= 6
    assert "input_ids.shape[1] <= 512" in run.stdout and "args[" not in run.stdout


@needs("paddle")
class TestPaddle:
    PROGRAM = "size_paddle.py"
    LINES = lines_of(PROGRAM)

    def test_the_prompt(self):
        commands = ("catch size ids.shape[1]", "run", "shapes", "print ids.shape", "origin length", "quit")
        _, stop, shapes, shape, origin, _ = session(self.PROGRAM, *commands)
        assert stops_in(stop) == [("ids.shape[1] <= 5", self.LINES["bounds"])]
        symbol = re.search(r"(symint_\d+): ids.shape\[1\] = 4, from 1 to 5\n", shapes)[1]
        assert shape == f"[2, {symbol}: 4]\n"
        assert f"ids.shape[1] <= 5  size_paddle.py:{self.LINES['bounds']}" in origin

    def test_a_recompile_is_at_the_line_that_constrained_the_size(self):
        _, causes = causes_of(self.PROGRAM)
        constrained = {
            line: cause["count"] for (_, reason, line), cause in causes.items() if reason == "size_constrained"
        }
        assert constrained == {self.LINES["bounds"]: 1, self.LINES["fixes"]: 3}
        assert len(causes) == 3
