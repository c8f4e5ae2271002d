"""Makes recordings, replays them, and takes their bytes apart by the description in docs/formats.md."""

import re
import struct

from support.adapters import torch_is_before
from support.debugging import ROOT, sotdb

PROGRAMS = ROOT / "tests" / "integration" / "debugger" / "trace" / "programs"
FIXTURES = PROGRAMS.parent / "fixtures"
MARK = "====="
LOOKS = ("bt all", "stack", "locals", "sir", "guards", "up", "stack", "locals")
# A recording has the modules of its frames at events alone.
MODULE = re.compile(r"(?m)^(#\d+ \S+ \(\S+\)) of \w+(?: \(\S+\))?")
CONTENTS = re.compile(r"(?<=\]) (min \S+ max \S+|value \S+|\d+ of \d+ true|\(no numbers to show\)|\(empty\))")


def record(program, folder, **variables):
    run = sotdb("run", "--batch", "--record", folder, program, cwd=variables.pop("cwd", PROGRAMS), **variables)
    assert run.returncode == 0 and "sotdb:" not in run.stderr, run.stderr
    return folder


def session(subcommand, subject, commands, cwd=PROGRAMS, **variables):
    """What each command printed. The stop that a command leads to counts as its output."""
    script = "".join(f"{command}\necho {MARK}\n" for command in commands)
    run = sotdb(subcommand, "--batch", "-x", "-", subject, cwd=cwd, input=script, **variables)
    assert run.returncode == 0 and "adapter failed" not in run.stderr, run.stdout[-2000:] + run.stderr
    return run.stdout.split(f"{MARK}\n")[: len(commands)]


def replay(recording, *commands, **settings):
    return session("replay", recording, commands, **settings)


def instructions_in(recording):
    return int(re.search(r": (\d+) instructions?,", replay(recording, "info recording")[0])[1])


def _in_order(text):
    """Torch 2.9 keeps a graph's guards in a set, so they come in another order in each run."""
    is_unordered = re.match(r"FX_\S+ has \d+ guards:", text) and torch_is_before(10)
    return "".join(sorted(text.splitlines(keepends=True))) if is_unordered else text


def views(subcommand, subject, first, move, count, looks=LOOKS, **variables):
    """What the looking commands show at each of `count` stops, without what only a live run has."""
    commands = [first, *looks] + [move, *looks] * (count - 1)
    texts = session(subcommand, subject, commands, **variables)
    shown = [_in_order(MODULE.sub(r"\1", CONTENTS.sub("", text))) for text in texts]
    return [shown[start + 1 : start + 1 + len(looks)] for start in range(0, len(shown), len(looks) + 1)]


def assert_replay_is_live(program, recording, looks=LOOKS, **variables):
    """Returns the number of instructions that were compared, each reached from both sides."""
    count = instructions_in(recording)
    live = views("run", program, "start", "stepi", count, looks, **variables)
    forwards = views("replay", recording, "start", "stepi", count, looks)
    backwards = views("replay", recording, f"goto {count}", "reverse-stepi", count, looks)[::-1]
    assert len(live) == count
    for number, (expected, ahead, behind) in enumerate(zip(live, forwards, backwards, strict=True), 1):
        assert "".join(ahead) == "".join(expected), f"instruction {number}"
        assert behind == ahead, f"instruction {number}, going backwards"
    return count


def slices_of(recording):
    return sorted(recording.glob("*/*.slice"), key=lambda path: int(path.stem))


def check(data):
    def stir(state, word):
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> 29

    state = stir(1, len(data) << 8)
    for start in range(0, len(data) + 1, 8):
        state = stir(state, int.from_bytes(data[start : start + 8], "little"))
    return stir(state, 0) >> 32


def pack(tag, fields, count=0):
    header = struct.pack("<III", tag | len(fields) << 8, count, check(fields))
    return header + struct.pack("<I", check(header)) + fields


def unpack(data):
    """The signature of a whole stream, and (tag, fields, count) for each of its records."""
    records, offset = [], 16
    while offset < len(data):
        word, count = struct.unpack_from("<II", data, offset)
        records.append((word & 255, data[offset + 16 : offset + 16 + (word >> 8)], count))
        assert pack(*records[-1]) == data[offset : offset + 16 + (word >> 8)]
        offset += 16 + (word >> 8)
    return data[:16], records
