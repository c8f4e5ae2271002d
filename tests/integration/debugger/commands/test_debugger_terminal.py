"""The prompt, at a real pseudo-terminal."""

import pytest

from support.debugging import PROGRAMS, Terminal, write

pytestmark = pytest.mark.sanitized


def debug(*arguments, **settings):
    return Terminal("-m", "sotdb", "run", *arguments, **settings)


def test_end_of_input_quits_at_a_stop_and_the_program_unwinds(tmp_path):
    source = "import sotdb\ntry:\n    sotdb.capture(lambda: 1)()\n    print('went on')\nfinally:\n    print('unwound')"
    with debug("-ex", "start", write(tmp_path, "program.py", source)) as terminal:
        terminal.wait()
        terminal.child.sendeof()
        assert terminal.wait().endswith("quit\nunwound\n")
        assert terminal.status() == 0


def test_the_prompt_outlives_the_program_and_keeps_its_status(tmp_path):
    with debug("-ex", "run", write(tmp_path, "program.py", "raise SystemExit(7)")) as terminal:
        assert "The program exited with status 7." in terminal.wait()
        terminal.child.sendline("quit")
        assert terminal.status() == 7


def test_ctrl_c_at_the_prompt_clears_the_line():
    with debug("layers.py") as terminal:
        terminal.wait()
        terminal.child.send("echo half")
        terminal.child.expect("half")
        terminal.child.sendintr()
        terminal.wait()
        assert terminal.type("echo whole") == "whole\n"


def test_ctrl_c_stops_a_translation_at_its_current_instruction(tmp_path):
    source = """
        import os, sotdb
        stop = []
        @sotdb.capture
        def spin():
            print("spinning", flush=True)
            while not os.path.exists("done"):
                stop.clear()
            return "finished"
        print(spin())
    """
    with debug("-ex", "run", write(tmp_path, "spin.py", source), cwd=tmp_path) as terminal:
        terminal.child.expect("spinning")
        terminal.child.sendintr()
        assert "Interrupted." in terminal.wait()
        assert "spin (spin.py:" in terminal.type("bt")
        (tmp_path / "done").touch()
        assert "finished" in terminal.type("continue")


def test_ctrl_c_outside_translation_stops_in_plain_python(tmp_path):
    source = """
        import time
        def wait(seconds):
            print("waiting", flush=True)
            while True:
                time.sleep(seconds)
        wait(0.01)
    """
    with debug("-ex", "run", write(tmp_path, "wait.py", source), cwd=tmp_path) as terminal:
        terminal.child.expect("waiting")
        terminal.child.sendintr()
        assert "Interrupted outside translation." in terminal.wait()
        assert [row.split()[1] for row in terminal.type("bt").splitlines()] == ["wait", "<module>"]
        assert terminal.type("print seconds") == "0.01\n"
        assert terminal.type("stack") == "the plain Python target cannot show the operand stack\n"


def test_ctrl_c_abandons_a_slow_expression():
    with debug("layers.py") as terminal:
        terminal.wait()
        terminal.child.sendline("print [print(6 * 7, flush=True), any(False for _ in iter(int, 1))]")
        terminal.child.expect("42")
        terminal.child.sendintr()
        assert "KeyboardInterrupt" in terminal.wait()


@pytest.mark.parametrize(
    "keys, answer",
    [
        ("tbr\tlayers\t19", "Temporary breakpoint 2 at layers.py:19"),
        ("break layers.\tStack.forw\t", "Breakpoint 2 at layers.py:Stack.forward"),
        ("catch fallb\texception_g\t", "Catchpoint 2: FallbackError exception_groups"),
        ("print 1 + fac\t", "2"),
        ("print x.nd\t", "2"),
        ("info thr\t", "MainThread"),
    ],
)
def test_tab_completes(keys, answer):
    with debug("-ex", "break scale", "-ex", "run", "layers.py") as terminal:
        terminal.wait()
        assert answer in terminal.type(keys).splitlines()[-1]


def test_history_lasts_and_can_be_searched(tmp_path):
    with debug("layers.py", XDG_STATE_HOME=tmp_path) as terminal:
        terminal.wait()
        terminal.type("print 111 * 3")
        terminal.type("print 222 * 3")
    with debug("layers.py", XDG_STATE_HOME=tmp_path, TERM="xterm") as terminal:
        terminal.wait()
        for keys, answer in [("\x10\n", "666"), ("\x12111\n", "333")]:
            terminal.child.send(keys)
            terminal.child.expect(answer)
            terminal.wait()


def test_keys_are_emacs_unless_editrc_says_otherwise(tmp_path):
    with debug("layers.py") as terminal:
        terminal.child.maxread = 1  # So that a read always ends at the prompt that Ctrl-A redraws.
        terminal.wait()
        assert terminal.type("cho emacs\x01e") == "emacs\n"
    write(tmp_path, ".editrc", "bind -v\n")
    with debug("layers.py", HOME=tmp_path) as terminal:
        terminal.wait()
        assert terminal.type("cho vi\x1bIe") == "vi\n"


def test_text_is_kept_whatever_the_locale():
    with debug("layers.py", LC_ALL="C") as terminal:
        terminal.wait()
        assert terminal.type("echo café 模型") == "café 模型\n"


@pytest.mark.parametrize("variables, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour(variables, coloured):
    with debug("-ex", "break scale", "layers.py", TERM="xterm", **variables) as terminal:
        assert ("\x1b[32mscale\x1b[0m" in terminal.wait()) == coloured


def test_long_output_is_paged():
    with debug("layers.py", rows=10) as terminal:
        terminal.wait()
        terminal.child.sendline("list 1,35")
        terminal.child.expect("--More--")
        assert "  9 |" in terminal.child.before and " 10 |" not in terminal.child.before
        terminal.child.send(" ")
        terminal.child.expect("--More--")
        assert " 18 |" in terminal.child.before
        terminal.child.send("q")
        assert " 19 |" not in terminal.wait()
        terminal.type("set pagination off")
        assert " 35 |" in terminal.type("list 1,35")


def test_the_program_keeps_its_piped_input(tmp_path):
    program = write(
        tmp_path, "echo.py", "import sys, sotdb\nsotdb.capture(lambda: 1)()\nprint(sys.stdin.read().upper())"
    )
    with debug(program, piped=b"piped words") as terminal:
        terminal.wait()
        assert "<lambda>" in terminal.type("start")
        assert "PIPED WORDS" in terminal.type("continue")


def test_a_bad_line_in_a_script_leads_to_the_prompt(tmp_path):
    script = write(tmp_path, "commands", "break scale\nbrake layer\nrun\n")
    with debug("-x", script, "layers.py") as terminal:
        printed = terminal.wait()
        assert f"{script}:2: unknown command 'brake'; did you mean 'break'?\nSkipped the 1 command after it." in printed
        assert "Breakpoint 1, scale" in terminal.type("run")


@pytest.mark.parametrize(
    "request_, inside, stop",
    [
        ("sotdb.add_breakpoint(__file__, 5)", "pass", "Breakpoint 1, double (plain.py:5)"),
        ("sotdb.add_event('BreakGraphError')", "sotdb.psdb.breakgraph()", "[requested_break]"),
        ("", "sotdb.psdb.breakpoint()", "Stopped by psdb.breakpoint().\ndouble (plain.py:5)"),
    ],
)
def test_the_python_interface_opens_the_same_prompt(tmp_path, request_, inside, stop):
    source = (
        f"import sotdb\n{request_}\n@sotdb.capture\ndef double(n):\n    {inside}\n    return n * 2\nprint(double(21))"
    )
    with Terminal(write(tmp_path, "plain.py", source), cwd=tmp_path) as terminal:
        assert stop in terminal.wait()
        assert terminal.type("print n") == "21\n"
        assert "double (plain.py:6)" in terminal.type("next")
        assert terminal.type("print sotdb.BM.bt()").startswith("#0 double (plain.py:6)")
        assert terminal.type("continue") == "42\n"


def test_threads_stop_one_at_a_time(tmp_path):
    source = """
        import threading, sotdb
        @sotdb.capture
        def work(name):
            return name
        threads = [threading.Thread(target=work, args=(name,), name=name) for name in ("left", "right")]
        for thread in threads:
            thread.start()
    """
    with debug("-ex", "break work", "-ex", "run", write(tmp_path, "two.py", source), cwd=tmp_path) as terminal:
        printed = terminal.wait()
        first, second = ("left", "right") if "[Thread left]" in printed else ("right", "left")
        assert second not in printed
        while "waiting to stop" not in (listing := terminal.type("info threads")):
            assert second not in terminal.type("print name")
        assert any(row.startswith("*") and first in row and "work (two.py:4)" in row for row in listing.splitlines())
        terminal.child.send("junk")
        terminal.child.expect("junk")
        terminal.child.sendintr()
        terminal.wait()
        assert terminal.type("continue").startswith(f"[Thread {second}]\nBreakpoint 1, work")
        assert terminal.type("print name") == f"'{second}'\n"
        assert "exited with status 0" in terminal.type("continue")


def test_an_empty_line_repeats_only_what_is_safe_to_repeat():
    with debug(PROGRAMS / "layers.py") as terminal:
        terminal.wait()
        terminal.type("break scale")
        assert terminal.type("") == ""
