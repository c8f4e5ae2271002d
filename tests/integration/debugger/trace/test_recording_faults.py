"""Recordings that are cut off, damaged, capped or odd, and programs that are hard to record."""

import os
import random
import re
import resource
import shutil
import struct
import subprocess
import sys
import zlib

import pytest

import sotdb as package
from support.child import in_child
from support.debugging import environment, python, sotdb, write
from support.recordings import FIXTURES, PROGRAMS, instructions_in, pack, record, replay, slices_of, unpack

pytestmark = pytest.mark.sanitized

DETAIL, SCENE, PACKED_DETAIL = 10, 9, 19
LOOP = """
    import numpy as np, os, signal, sotdb, sys

    @sotdb.capture
    def loop(x, count):
        total = 0
        for index in range(count):
            total += index
        return x + total

    print(loop(np.ones(1), 20000))
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 0):
        loop(np.ones(1), 20000)
    """


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record("tour.py", tmp_path_factory.mktemp("tour"), SOTDB_RECORD_SLICE="4K")


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def facts(recording):
    run = sotdb(
        "replay", "--batch", "-ex", "info recording", "-ex", "goto end", "-ex", "bt", "-ex", "locals", recording
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_slices_are_bounded_and_read_in_numeric_order(tmp_path):
    program = write(tmp_path, "loop.py", LOOP)
    small = record(program, tmp_path / "small", SOTDB_RECORD_SLICE="16K")
    sizes = [path.stat().st_size for path in slices_of(small)]
    assert len(sizes) > 11 and set(sizes[:-1]) == {16384} and sizes[-1] <= 16384
    assert instructions_in(small) == instructions_in(record(program, tmp_path / "whole"))
    assert "total = 199990000" in facts(small) and not re.search("damaged|cut off", facts(small))


def test_a_missing_or_damaged_slice_is_named_and_the_rest_is_read(copy, original):
    slices = slices_of(copy)
    slices[2].unlink()
    slices[1].write_bytes(slices[1].read_bytes()[:1000] + b"oops" + slices[1].read_bytes()[1004:])
    shown = facts(copy)
    assert "Slice 2.slice is missing." in shown and re.search(r"1\.slice.* is damaged", shown)
    assert shown.partition("This is the end")[2] == facts(original).partition("This is the end")[2]


def test_the_first_slice_may_be_missing(copy):
    slices_of(copy)[0].unlink()
    assert "Slice 0.slice is missing." in facts(copy)


def test_a_recording_that_is_cut_short_opens_up_to_its_last_whole_record(copy, original):
    *_, before, last = slices_of(copy)
    last.unlink()
    os.truncate(before, 100)
    assert "is cut off" in facts(copy) and 0 < instructions_in(copy) < instructions_in(original)


@pytest.mark.parametrize("death", ["os.kill(os.getpid(), 9)", "signal.raise_signal(11)"])
def test_a_process_that_dies_leaves_everything_up_to_its_last_instruction(tmp_path, death):
    program = write(tmp_path, "loop.py", LOOP.replace("return x + total", f"y = x + total; {death}"))
    assert (
        python(program, SOTDB_RECORD=tmp_path / "recording", ASAN_OPTIONS="handle_segv=0:detect_leaks=0").returncode < 0
    )
    shown = facts(tmp_path / "recording")
    assert "is cut off" in shown and "damaged" not in shown
    assert re.search(r"#0 loop \(.*:8\) \+\d+ CALL", shown) and "y = v0: f64[1]" in shown


@pytest.mark.parametrize("room", [0, 200_000])
def test_a_full_disk_does_not_harm_the_program(tmp_path, room):
    program = write(tmp_path, "loop.py", LOOP)
    run = subprocess.run(
        [sys.executable, program, "3"],
        env=environment(SOTDB_RECORD=tmp_path / "recording", PYTHONDONTWRITEBYTECODE=1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout) == (0, "[1.99990001e+08]\n")
    assert run.stderr.count("stops here: File too large. The program runs on.") == 1
    if room:
        assert "cut off, while the program ran on: File too large" in facts(tmp_path / "recording")


def test_the_cap_says_what_it_dropped(tmp_path):
    program = write(tmp_path, "loop.py", LOOP)
    whole = instructions_in(record(program, tmp_path / "whole"))
    run = python(program, 2000, SOTDB_RECORD=tmp_path / "capped", SOTDB_RECORD_LIMIT="128K")
    assert run.returncode == 0 and run.stderr == ""
    assert sum(path.stat().st_size for path in slices_of(tmp_path / "capped")) <= 128 << 10
    shown = facts(tmp_path / "capped")
    dropped, calls = map(
        int, re.search(r"cap of 131072 bytes, and dropped the last (\d+) instructions, (\d+) calls", shown).groups()
    )
    first_step = replay(tmp_path / "capped", "info steps")[0].splitlines()[1].split()
    assert int(first_step[3]) + dropped == whole and calls + int(re.search(r"(\d+) steps", shown)[1]) == 2001
    assert "cut off" not in shown


@pytest.mark.parametrize(
    ("variables", "folder", "error"),
    [
        ({}, "steps.py", "it is not a folder"),
        ({"SOTDB_RECORD_LIMIT": "lots"}, None, "SOTDB_RECORD_LIMIT must be a size"),
    ],
)
def test_a_recording_that_cannot_start(tmp_path, variables, folder, error):
    run = sotdb("run", "--batch", "--record", folder or tmp_path, "steps.py", cwd=PROGRAMS, **variables)
    assert run.returncode == 2 and error in run.stderr
    run = python("steps.py", cwd=PROGRAMS, SOTDB_RECORD=folder or tmp_path, **variables)
    assert (run.returncode, run.stdout) == (0, "done\n") and error in run.stderr


def rewrite(recording, change):
    slices = slices_of(recording)
    signature, records = unpack(b"".join(path.read_bytes() for path in slices))
    for path in slices:
        path.unlink()
    signature, records = change(signature[:12] + struct.pack("<I", 1 << 30), records)
    slices[0].write_bytes(signature + b"".join(pack(*each) for each in records))


def test_unknown_tags_are_skipped_and_counted(copy, original):
    def change(signature, records):
        records = [(tag, b"\x7f\x02ab" * (tag == DETAIL) + fields, count) for tag, fields, count in records]
        return signature, [(200, b"later", 0), *records[:9], (201, b"", 0), *records[9:]]

    rewrite(copy, change)
    assert "Skipped 2 records" in facts(copy)
    assert replay(copy, "goto 300", "locals", "sir") == replay(original, "goto 300", "locals", "sir")


def test_a_newer_format_is_refused(copy):
    rewrite(copy, lambda signature, records: (signature[:8] + struct.pack("<HH", 4, 0xFFFB) + signature[12:], records))
    run = sotdb("replay", copy)
    assert run.returncode == 2 and "format 4, and this sotdb reads formats up to 3" in run.stderr


def test_what_is_no_recording(tmp_path):
    write(tmp_path, "junk/0.slice", "text")
    (tmp_path / "empty").mkdir()
    for name, error in [
        ("absent", "No such file"),
        ("empty", "holds no recording"),
        ("junk", "nothing in junk can be read"),
    ]:
        run = sotdb("replay", name, cwd=tmp_path)
        assert run.returncode == 2 and error in run.stderr


@pytest.mark.parametrize("entry", [b"\x07\x01\x01\x00\x00\x00", b"\x02\x06"], ids=["frames", "slots"])
def test_a_scene_past_the_limits_is_damage_and_costs_little(copy, entry):
    scene = [(SCENE, b"\x7f\x00", 0), (DETAIL, b"\x07\x01\x00\x00\x00\x00" + entry * (9_000_000 // len(entry)), 0)]
    header = struct.pack("<II", 11 | len(scene[1][1]) << 8, 0) + b"OPENOPEN"
    rewrite(copy, lambda signature, records: (signature, [*records, scene[0]]))
    with slices_of(copy)[0].open("ab") as file:
        file.write(header + scene[1][1])
    assert "0.slice is damaged" in sotdb("replay", "--batch", "-ex", "goto end", copy).stderr


@pytest.mark.parametrize(
    "spoil",
    [lambda fields: fields[:-9], lambda fields: b"oops" + fields, lambda fields: zlib.compress(b"\x08" * (50 << 20))],
    ids=["short", "garbled", "huge"],
)
def test_a_packed_record_that_cannot_be_unpacked_is_damage(tmp_path, spoil):
    def change(signature, records):
        first = [tag for tag, _, _ in records].index(PACKED_DETAIL)
        records[first] = PACKED_DETAIL, spoil(records[first][1]), records[first][2]
        return signature, records

    copy = shutil.copytree(FIXTURES / "format-2-dynamo", tmp_path / "copy")
    rewrite(copy, change)
    run = sotdb("replay", "--batch", "-ex", "break compiled.py:11", "-ex", "run", "-ex", "locals", copy)
    assert run.returncode == 0 and "0.slice is damaged" in run.stderr
    assert "x = l_x_: f32[3,4]" in run.stdout


def run_main(*arguments):
    sys.argv = ["sotdb", *map(str, arguments)]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    return package._core.main()


@pytest.mark.parametrize("is_packed", [False, True])
def test_seeded_damage_never_crashes(original, tmp_path, is_packed):
    """Half of the damage has its checks made good."""
    original = FIXTURES / "format-2-dynamo" if is_packed else original
    chance = random.Random(7)
    looks = ["start", "stepi 40", "bt", "locals", "goto end", "reverse-step 9", "stack", "locals", "sir", "explain"]
    commands = [word for command in [*looks, "break opcode NOP", "reverse-continue"] for word in ("-ex", command)]

    def garble(data):
        data = bytearray(data)
        for _ in range(chance.choice([1, 3, 30]) if data else 0):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 127, 128, 255, chance.randrange(256)])
        return bytes(data)

    def spoil(tag, fields, count):
        if tag == PACKED_DETAIL:
            return tag, zlib.compress(garble(zlib.decompress(fields))), count
        return tag, garble(fields) if chance.random() < 0.1 else fields, count

    statuses = []
    for number in range(60):
        copy = shutil.copytree(original, tmp_path / str(number))
        victim = chance.choice(slices_of(copy))
        if number % 2:
            rewrite(copy, lambda signature, records: (signature, [spoil(*each) for each in records]))
        elif number % 4:
            victim.write_bytes(garble(victim.read_bytes()))
        else:
            os.truncate(victim, chance.randrange(victim.stat().st_size))
        statuses.append(in_child(run_main, "replay", "--batch", "-nx", *commands, copy, seconds=120))
        if number % 5 == 0:
            assert (
                in_child(run_main, "export", copy, "--sqlite", copy / "db", "--perfetto", copy / "json", seconds=120)
                == 0
            )
    refusals = {2} if len(slices_of(original)) == 1 else set()  # Nothing may be left of the only slice.
    assert set(statuses) <= {0, 1, *refusals} and statuses.count(0) > 40


def test_each_process_and_rank_has_a_stream_and_each_thread_its_steps(tmp_path):
    program = write(
        tmp_path,
        "many.py",
        """
        import numpy as np, os, sotdb, sys, threading

        @sotdb.capture
        def work(x, n):
            return x + sum(index for index in range(n))

        work(np.ones(1), 3)
        if os.fork() == 0:
            work(np.ones(1), 3)
            sys.exit()
        os.wait()
        sys.setswitchinterval(1e-5)
        threads = [threading.Thread(target=work, args=(np.ones(n), 500 * n), name=f"worker {n}") for n in (1, 2, 3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        """,
    )
    for rank in (10, 9):
        assert python(program, SOTDB_RECORD=tmp_path / "recording", RANK=rank, WORLD_SIZE=16).returncode == 0
    assert len(list((tmp_path / "recording").iterdir())) == 4
    run = sotdb("replay", "--batch", "-ex", "info recording", "-ex", "info threads", tmp_path / "recording")
    assert "holds 4 streams" in run.stderr and "rank 9" in run.stdout
    streams = [facts(stream) for stream in (tmp_path / "recording").glob("rank10-*")]
    assert sorted(re.search(r"(\d+) steps?", text)[1] for text in streams) == ["1", "4"]
    assert not re.search("damaged|cut off", "".join(streams))
    assert "no stream of rank 3" in sotdb("replay", "--rank", "3", tmp_path / "recording").stderr


def test_nothing_is_imported_in_the_middle_of_a_recorded_call(tmp_path):
    program = write(
        tmp_path,
        "imports.py",
        """
        import datetime, numpy as np, sotdb, sys

        def work(x, day):
            return x.astype(np.float16) + len(range(day.day)), bytearray(b"shown by its own repr")

        x, day, captured = np.ones(1), datetime.date(2000, 1, 2), sotdb.capture(work)
        work(x, day), sotdb.capture(lambda: None)()
        before = set(sys.modules)
        captured(x, day)
        print(set(sys.modules) - before)
        """,
    )
    run = python(program, SOTDB_RECORD=tmp_path / "recording", SOTDB_RECORD_NAN=1)
    assert (run.stdout, run.stderr) == ("set()\n", "")
    assert "day = datetime.date(2000, 1, 2)\n" in replay(tmp_path / "recording", "break work", "run", "locals")[2]


def test_a_scene_that_is_full_leaves_out_what_needs_a_summary(tmp_path):
    program = write(
        tmp_path,
        "full.py",
        """
        import sotdb

        def late():
            pass

        @sotdb.capture
        def work(first, second, function, text, number):
            return 1

        def texts(letter):
            return [[f"{letter}{row:499}{column:500}" for column in range(16)] for row in range(100)]

        work(texts("a"), texts("b"), late, "x", 3)
        """,
    )
    shown = replay(record(program, tmp_path / "recording"), "start", "locals")[1]
    assert shown.startswith("first = [['a ")
    assert shown.endswith("function = <not recorded>\ntext = <not recorded>\nnumber = 3\n")
