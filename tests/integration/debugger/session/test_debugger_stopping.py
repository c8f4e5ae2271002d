"""Where the debugger stops, and what it shows there."""

import dis
import gzip
import re
import zipfile

import pytest

from support.debugging import PROGRAMS, batch, output_of, python, write

pytestmark = pytest.mark.sanitized


def stops(printed):
    return re.findall(r"reakpoint \d+, (\S+) \((.*):(\d+)\)", printed)


@pytest.mark.parametrize(
    "location, count",
    [
        ("layers.py:9", 6),  # In an inlined callee, and the second time in cached code.
        ("layers.py:20", 6),  # A call written over four lines is one arrival.
        ("layers.py:27", 8),  # A loop's head is reached once more than its body.
        ("programs/layers.py:29", 2),
        (f"{PROGRAMS}/../programs/./layers.py:29", 2),
        ("ayers.py:29", 0),
        ("other/layers.py:29", 0),
        ("layers.py:9 in scale", 6),
        ("layers.py:9 in layer", 0),
        ("layers.py:9 at 9998", 0),
        ("layers.py:9 if factor > 1", 4),
        ("layer", 6),
        ("Stack.layer", 6),
        ("tack.layer", 0),
        ("layers:Stack.forward", 2),
        ("numpy:forward", 0),
        ("op matmul", 6),
        ("op numpy.sum", 2),
    ],
)
def test_how_often_a_breakpoint_stops(location, count):
    run = batch("layers.py", f"break {location}")
    assert len(stops(run.stdout)) == count
    assert ("was never reached" in run.stderr) == (count == 0)


def test_a_breakpoint_set_after_its_code_was_cached_stops(tmp_path):
    source = """
        import numpy as np, sotdb
        @sotdb.capture
        def f(x):
            return x + 1
        f(np.ones(2)); f(np.ones(2))
        sotdb.add_breakpoint("late.py", 4)
        f(np.ones(2))
        sotdb.remove_breakpoint("late.py", 4)
        f(np.ones(2))
        print(sotdb.stats()["translations"])
    """
    printed = python(write(tmp_path, "late.py", source), cwd=tmp_path).stdout
    assert stops(printed) == [("f", "late.py", "4")] and printed.endswith("\n1\n")


def test_a_pending_breakpoint_moves_when_its_file_is_met_and_matches_through_links(tmp_path):
    write(tmp_path, "library/real.py", "def f(n):\n    # nothing\n    return n\n")
    (tmp_path / "library/alias.py").symlink_to("real.py")
    program = write(tmp_path, "main.py", "import sotdb, library.alias\nsotdb.capture(library.alias.f)(1)")
    printed = output_of(program, "break real.py:2", cwd=tmp_path)
    assert "pending until the file is imported" in printed
    assert "line 2 of library/alias.py has no code; moved to line 3." in printed
    assert stops(printed) == [("f", "library/alias.py", "3")]


def test_a_break_in_the_middle_of_a_line_is_not_a_new_arrival(tmp_path):
    source = "import numpy as np, sotdb\n@sotdb.capture\ndef f(x):\n    return float(x.sum()) + float(x.max())\n"
    program = write(tmp_path, "middle.py", source + "f(np.ones(2)); f(np.ones(2))")
    assert len(stops(output_of(program, "break 4", "catch All"))) == 2


def test_generators_and_callbacks_of_builtins_are_inlined_frames(tmp_path):
    source = """
        import sotdb
        def key(n):
            return -n
        def numbers():
            yield 1
            yield 2
        @sotdb.capture
        def f():
            return sorted(numbers(), key=key)
        f()
    """
    printed = output_of(write(tmp_path, "calls.py", source), "b 6", "tb key", "run", "bt", "c", "bt", cwd=tmp_path)
    assert re.findall(r"(?m)^#(\d) (\w+)", printed) == [("0", "numbers"), ("1", "f"), ("0", "key"), ("1", "f")]


def test_instructions_are_those_that_dis_shows(tmp_path):
    source = "def f(a, b):\n    c = (a + b, a * b)\n    return c[0] - c[1]\n"
    names = {}
    exec(source, names)
    instructions = [(str(row.offset), row.opname) for row in dis.get_instructions(names["f"])]
    program = write(tmp_path, "straight.py", source + "import sotdb\nsotdb.capture(f)(2, 3)")
    listed = output_of(program, "start", "dis all")
    assert re.findall(r"\+(\d+) (\w+)", listed) == instructions
    stepped = output_of(program, "start", "opcode", *["stepi"] * (len(instructions) - 2))
    assert re.findall(r"=>.*\+(\d+) (\w+)", stepped) == instructions[1:]
    counted = output_of(program, "run", "info opcodes alpha").splitlines()
    opnames = [row[1] for row in instructions]
    assert counted == [f"{name:<20} {opnames.count(name)}" for name in sorted(set(opnames))]
    offset, name = instructions[-2]
    assert f"+{offset} {name}" in output_of(program, f"break straight.py:3 in f at {offset}")
    assert len(stops(output_of(program, f"break opcode {name}"))) == opnames.count(name)


def test_code_without_source_shows_its_bytecode(tmp_path):
    program = write(tmp_path, "made.py", "import sotdb\nexec('def f(n):\\n return -n')\nsotdb.capture(f)(1)")
    printed = output_of(program, "break <string>:2", "run", "dis", "list")
    assert "f (<string>:2), which has no source" in printed and "UNARY_NEGATIVE" in printed
    assert "There is no source for <string>" in printed


def test_a_condition_that_fails_stops_and_says_why():
    run = batch("layers.py", "tbreak scale if missing")
    assert len(stops(run.stdout)) == 1
    assert run.stderr == "The condition of breakpoint 1 failed: NameError: name 'missing' is not defined\n"


def test_control_characters_are_shown_escaped(tmp_path):
    source = "import sotdb\ndef f(text):  # \x1b[2J\u202e\n    raise KeyError(text)  # \x07\n"
    program = write(
        tmp_path, "a\x1b.py", source + "try: sotdb.capture(f)('\\x1b]0;x\\x07\\x9b')\nexcept KeyError: pass"
    )
    printed = output_of(program, "catch exception", "run", "bt", "list", "locals", "pe", "stack", "dis", "guards")
    assert re.findall(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed) == []
    assert "\\x1b[2J\\u202e" in printed and "KeyError: '\\x1b]0;x\\x07\\x9b'" in printed


def test_big_values_are_cut():
    values = ["'x' * 10**7", "list(range(10**6))", "10**10**5", "{n: [n] * 1000 for n in range(1000)}"]
    lines = output_of("layers.py", *(f"print {value}" for value in values), "quit").splitlines()
    assert len(lines) == 4 and max(map(len, lines)) < 3000
    assert lines[0].endswith("... (10000000 long)") and lines[1].endswith("99, ... 999900 more]")


@pytest.mark.parametrize(
    "expression, shown",
    [
        ("np.array([1.5, np.nan, -np.inf])", "f64[3] min -inf max 1.5, 1 NaN, 1 infinite"),
        ("np.full(2, np.nan)", "f64[2] all NaN"),
        ("np.zeros((0, 3), np.float32)", "f32[0,3] (empty)"),
        ("np.arange(3) > 0", "bool[3] 2 of 3 true"),
        ("np.float32(2.5)", "f32[] value 2.5"),
        ("np.dtype('f4'), {1: np.ones(2)}.values()", "(dtype('float32'), dict_values[f64[2]])"),
        ("__import__('signal').SIGINT", "<Signals.SIGINT: 2>"),
        ("Stack()", "Stack(weight=f32[3,3], calls=0)"),
        ("{'w': np.ones(2), 'f': scale, 's': Stack()}", "{'w': f64[2], 'f': <function scale>, 's': <Stack>}"),
    ],
)
def test_how_values_are_shown(expression, shown):
    assert output_of("layers.py", "run", f"print {expression}").splitlines()[-1] == shown


def test_the_manager_from_python(tmp_path):
    source = """
        import pathlib, sotdb
        from sotdb import BM
        number = BM.add("nets/model.py", 12, co_name="forward", offset=24)
        BM.add(pathlib.Path("model.py"), 20)
        assert BM.hit("/srv/nets/model.py", 12, "forward", 24) and BM.hit("/srv/model.py", 20, "any", 2)
        assert not BM.hit("/srv/nets/model.py", 12, "forward", 26) and not BM.hit("/srv/nets/model.py", 12, "f", 24)
        assert not BM.hit("/srv/subnets/model.py", 12, "forward", 24) and not BM.hit("/srv/my_model.py", 20)
        BM.remove(number)
        assert [(row["file"], row["line"]) for row in BM.breakpoints] == [("model.py", 20)]
        sotdb.add_event("all")
        sotdb.clear_event(sotdb.InnerError)
        BM.clear()
        assert (BM.breakpoints, BM.events) == ([], ["BreakGraphError", "FallbackError", "GuardMiss", "Mismatch"])
        sotdb.clear_event()
        assert not BM.on_event("GuardMiss")
        for mistake in (lambda: BM.add_event("Oops"), BM.bt, lambda: BM.remove("a.py", 1), lambda: BM.add("a.py", 0)):
            try:
                mistake()
            except sotdb.CommandError as error:
                print(error)
        def inner():
            BM.bt()
            BM.up()
            BM.addn(28, 29)
        @sotdb.capture
        def outer():
            inner()
            n = 1
            return n
        outer()
    """
    run = python(write(tmp_path, "manager.py", source), cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines()[:4] == [
        "unknown event 'Oops' (the events are BreakGraphError, FallbackError, InnerError, GuardMiss, Mismatch, All)",
        "no translation is in progress",
        "there is no breakpoint at a.py:1",
        "the line must be a whole number from 1 up, not '0'",
    ]
    assert "#0 inner (manager.py:22)" in run.stdout and "#1 outer (manager.py:27)" in run.stdout
    assert stops(run.stdout) == [("outer", "manager.py", "28"), ("outer", "manager.py", "29")]


def test_explain_from_python():
    import numpy as np

    import sotdb

    def clipped(x, *, limit):
        y = x * 2
        return y if y.max() < limit else y - 1

    for function in (clipped, captured := sotdb.capture(clipped), captured):
        function(np.ones(2), limit=1.0)
        report = sotdb.explain(function, np.ones(2), limit=1.0)
        assert report.result.tolist() == [1.0, 1.0]
        assert [graph.operations for graph in report.graphs] == [3, 1] and report.graphs[0].text.startswith("SIR_")
        assert [(cause.reason, cause["function"], cause.count) for cause in report.causes] == [
            ("data_dependent_branch", "clipped", 1)
        ]
        assert str(report).startswith("2 graphs with 4 operations") and "y.max() < limit" in str(report)
    with pytest.raises(ZeroDivisionError):
        sotdb.explain(lambda: 1 / 0)


def test_operands_are_worded_as_dis_words_them(tmp_path):
    source = (
        "class Wide(dict):\n"
        "    def f(self, a, *rest, b=2.5):\n"
        "        c, d = {key: a for key in rest}, f'{a!r:>{b}} é'\n"
        "        with open(__file__, mode='rb') as file:\n"
        "            c[...] = a is not None and a in {1, 2} or -b <= 3j\n"
        + "".join(f"        for item in rest: a += self.field{number}[{number}:]\n" for number in range(140))
        + "        return super().get(file, lambda: d)\n"
    )
    names = {}
    exec(source, names)
    expected = [
        (
            ">>" * row.is_jump_target,
            str(row.offset),
            row.opname,
            "" if row.arg is None else str(row.arg),
            re.sub(r"<code object .*", lambda _, row=row: f"<code {row.argval.co_qualname}>", row.argrepr),
        )
        for row in dis.get_instructions(names["Wide"].f)
    ]
    program = write(tmp_path, "wide.py", source + "import sotdb\nsotdb.capture(Wide().f)(2)")
    listed = output_of(program, "start", "dis all")
    assert re.findall(r"(?m)(>>)? +\+(\d+) (\w+) *(\d*)(?: \((.*)\))?$", listed) == expected


@pytest.mark.parametrize("stopped, waiting", [("in_a_thread(work)", "wait()"), ("in_a_thread(wait)", "work()")])
def test_quit_among_threads_loses_nothing_that_was_written(tmp_path, stopped, waiting):
    source = f"""
        import gzip, threading, zipfile, numpy, sotdb
        @sotdb.capture
        def step(x):
            return x + 1
        def work():
            with open("inner.txt", "w") as inner:
                inner.write("inner")
                step(numpy.ones(2))
        in_a_thread, wait = lambda target: threading.Thread(target=target).start(), threading.Event().wait
        plain, packed, archive = open("plain.txt", "w"), gzip.open("packed.gz", "wt"), zipfile.ZipFile("all.zip", "w")
        plain.write("plain"), packed.write("packed"), archive.writestr("member", "member")
        {stopped}
        {waiting}
        """
    run = batch(write(tmp_path, "job.py", source), "break step", "run", "quit 3", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (3, "")
    assert [(tmp_path / name).read_text() for name in ("inner.txt", "plain.txt")] == ["inner", "plain"]
    assert gzip.decompress((tmp_path / "packed.gz").read_bytes()) == b"packed"
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert archive.read("member") == b"member"
