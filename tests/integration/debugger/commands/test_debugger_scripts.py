"""Command files and breakpoint files, as people save them."""

import json
import re
from pathlib import Path

import pytest

from support.debugging import PROGRAMS, batch, output_of, python, sotdb, write

pytestmark = pytest.mark.sanitized

FIXTURES = Path(__file__).parent / "fixtures"
COMMANDS = (FIXTURES / "format-1.sotdb").read_text()
JSON = (FIXTURES / "format-1.json").read_text()


def saved_after(path):
    return output_of("layers.py", f"source {path}", "echo --", "save breakpoints /dev/stdout", "quit").split("--\n")[1]


def assert_reads_as_the_fixture(path):
    assert saved_after(path) == COMMANDS + "Saved 5 breakpoints to /dev/stdout.\n"


SAVINGS = {
    "as is": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip().encode(),
    "tabs and blank lines": lambda text: text.replace("\n", " \t\n\n\t").encode(),
    "comments": lambda text: ("# café\n" + re.sub(r"(?m)(?<!factor)$", "  # a note", text)).encode("latin-1"),
    "letter case": lambda text: text.replace("break", "BREAK").replace("FallbackError", "fallbackerror").encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("text", [COMMANDS, JSON], ids=["commands", "json"])
def test_a_file_reads_like_a_clean_one(tmp_path, text, saving):
    (tmp_path / "my points").write_bytes(SAVINGS[saving](text))
    assert_reads_as_the_fixture(tmp_path / "my points")


def test_json_may_have_numbers_as_strings_nulls_and_trailing_commas(tmp_path):
    text = JSON.replace('"line": 9', '"line": " 9", "offset": null').replace('"ignore": 1}', '"ignore": 1.0,},')
    assert_reads_as_the_fixture(write(tmp_path, "points.json", text))


def test_saved_json_reads_back(tmp_path):
    output_of("layers.py", f"source {FIXTURES}/format-1.sotdb", f"save breakpoints {tmp_path}/points.json", "quit")
    assert json.loads((tmp_path / "points.json").read_text()) == json.loads(JSON)


@pytest.mark.parametrize("name", ["my model.py", "o'brien.py", 'say "hi".py', "模型.py", "a #1.py", "in at.py"])
def test_any_path_can_be_typed_saved_and_read(tmp_path, name):
    program = write(tmp_path, name, "import sotdb\n@sotdb.capture\ndef f():\n    return 1\nf()\n")
    for saved in ("points", "points.json"):
        output_of(program, f"break {name}:4", f"save breakpoints {saved}", "quit", cwd=tmp_path)
        assert f"Breakpoint 1, f ({name}:4)" in output_of(program, options=["-x", saved], cwd=tmp_path)


@pytest.mark.parametrize(
    "text, error",
    [
        ("\n# note\nbrake scale\n", "3: unknown command 'brake'; did you mean 'break'?"),
        ("break layers.py:0", "1: the line must be a whole number from 1 up, not '0'"),
        ("break layers.py:99999999999", "1: the line must be at most 2147483647, not 99999999999"),
        ("break layers.py", "1: the line is missing; write layers.py:LINE"),
        ("break layers.py:9 on scale", "1: unexpected 'on scale'; see 'help break'"),
        ("break 'layers.py:9", "1: the quote is not closed in 'layers.py:9"),
        ("break scale\ncommands\nprint x", "2: 'commands' has no 'end'"),
        ("break scale\ncommands\nprint zz\nend", "3: NameError: name 'zz' is not defined"),
        ("break scale\nrun\nassert factor == 2", "3: assertion failed: factor == 2"),
        ("source bad", "1: scripts nest more than 32 deep; does bad source itself?"),
        ("# sotdb breakpoints, format 2", "1: this file has format 2, and needs a newer sotdb"),
        ("\x7fELF\0\0", "1: this is not a text file in UTF-8 or UTF-16"),
        ('{"format": 2, "new": 1}', "1: this file has format 2, and needs a newer sotdb"),
        ('{"breakpoints": [\n{"file": "a.py"}]}', "2: this breakpoint has no 'line'"),
        (
            '{"breakpoints": [{"file": "a.py",\n\n"line": 1.5}]}',
            "3: 'line' must be a whole number from 1 up, not '1.5'",
        ),
        ('{"breakpoints": [{"file": 3, "line": 1}]}', "1: 'file' must be a string"),
        ('{"events": [],\n"events": []}', "2: 'events' is given twice"),
        ('{"events": ["All"]}\nmore', "2: invalid JSON near 'more'"),
        ('{"events": [', "1: invalid JSON that ends too soon"),
        ('{"events": ["A\\u0000"]}', "1: a string contains \\u0000"),
        ("[" * 5000, "1: invalid JSON near '" + "[" * 40 + "...'"),
        (
            '{\n"brakepoints": []}',
            "2: unknown key 'brakepoints' (the keys are format, breakpoints, events, commands); "
            "did you mean 'breakpoints'?",
        ),
        (
            '{"events": ["All",\n"GardMiss"]}',
            "2: unknown event 'GardMiss' (the events are BreakGraphError, FallbackError, InnerError, GuardMiss, "
            "Mismatch, All); did you mean 'GuardMiss'?",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_named_and_ends_a_batch(tmp_path, text, error):
    (tmp_path / "bad").write_text(text)
    run = batch(PROGRAMS / "layers.py", options=["-x", "bad"], cwd=tmp_path)
    assert (run.returncode, run.stderr) == (1, f"bad:{error}\n")
    assert "total" not in run.stdout


def test_an_endless_file_is_refused():
    assert batch("layers.py", "source /dev/zero").stderr == "/dev/zero is larger than the limit of 16 MB for a script\n"


def test_commands_run_in_the_order_given(tmp_path):
    inner = write(tmp_path, "inner", "echo 3")
    outer = write(tmp_path, "outer", f"echo 2\nsource {inner}\necho 4")
    run = sotdb("run", "-ex", "echo 1", "-x", outer, "-x", "-", "-ex", "quit", "layers.py", input="echo 5")
    assert run.stdout.split() == ["1", "2", "3", "4", "5"]


def test_the_init_file_comes_from_the_config_folder_only(tmp_path):
    write(tmp_path, "config/sotdb/init", "echo mine")
    for name in (".sotdbinit", "init", "sotdb/init", ".config/sotdb/init"):
        write(tmp_path / "project", name, "echo planted")
    program, folder = PROGRAMS / "layers.py", tmp_path / "project"
    assert output_of(program, "quit", cwd=folder, XDG_CONFIG_HOME=tmp_path / "config") == "mine\n"
    assert output_of(program, "quit", cwd=folder, XDG_CONFIG_HOME=tmp_path / "config", options=["-nx"]) == ""
    assert output_of(program, "quit", cwd=folder, XDG_CONFIG_HOME=".", HOME=".") == ""


def test_the_environment_names_a_script_for_any_launcher(tmp_path):
    script = write(tmp_path, "points", "tbreak scale if factor == 3\nrun\nprint factor\ncontinue")
    expected = "Temporary breakpoint 1, scale (layers.py:9)\n    9 |     y = x * factor\n3\ntotal 90.0\ntotal 90.0\n"
    for run in (python("layers.py", SOTDB_BREAKPOINTS=script), batch("layers.py", SOTDB_BREAKPOINTS=script)):
        assert (run.returncode, run.stdout.split("\n", 1)[1], run.stderr) == (0, expected, "")


def test_the_log_holds_commands_output_and_errors(tmp_path):
    batch(
        "layers.py", f"set logging {tmp_path}/log", "print 1 + 1", "set logging off", "echo x", "set logging on", "zz"
    )
    expected = "(sotdb) print 1 + 1\n2\n(sotdb) set logging off\n(sotdb) zz\nunknown command 'zz'; try 'help'\n"
    assert (tmp_path / "log").read_text() == expected


def test_saving_never_overwrites_source(tmp_path):
    program = write(tmp_path, "program.py", "pass\n")
    assert batch(program, f"save breakpoints {program}").returncode == 1
    assert program.read_text() == "pass\n"
