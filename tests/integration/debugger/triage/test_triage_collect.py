"""`sotdb collect`, and the bundles that it writes."""

import gzip
import json
import resource
import shutil
import subprocess
import sys
import tarfile

import pytest

from support.debugging import python, sotdb
from support.triage import FIXTURES, LOGS, PROGRAMS, break_record, log, traceback


def collect(folder, *arguments, status=0, **options):
    """The run, and the bundle's files by name."""
    run = sotdb("collect", "-o", "bundle.tar.gz", *arguments, cwd=folder, **options)
    assert run.returncode == status, run.stdout + run.stderr
    if status != 0:
        return run, None
    with tarfile.open(folder / "bundle.tar.gz") as archive:
        files = {member.name: archive.extractfile(member).read().decode(errors="replace") for member in archive}
    assert [entry["name"] for entry in manifest(files)["contents"]] == list(files)[1:]
    return run, files


def manifest(files):
    return json.loads(files["manifest.json"])


@pytest.mark.sanitized
def test_a_bundle_from_a_trace(tmp_path):
    run, files = collect(tmp_path, LOGS / "dynamo" / "torch_trace.log", "--search", PROGRAMS)
    assert "[data_dependent_branch] at /srv/train/gate.py:6 in pick" in run.stdout
    assert files["source/gate.py"] == (PROGRAMS / "gate.py").read_text()
    assert "if y.mean() > 0:" in files["cause.txt"]
    assert any(line.startswith("=>    6") and "JUMP" in line for line in files["disassembly.txt"].splitlines())
    assert "l_x_ * 2" in files["sir.txt"] and "TENSOR_MATCH" in files["guards.txt"]
    assert files["log.txt"].count("Graph break in user code") == 1 and files["log.txt"].encode() in log(
        "dynamo/torch_trace"
    )
    assert json.loads(files["versions.json"])["failed"]["torch"] == "2.13.0"
    assert json.loads(files["settings.json"])["dynamo_config"]["recompile_limit"] == 8
    assert [entry["what"] for entry in manifest(files)["missing"]] == ["a recording"]


def test_the_gravest_cause_is_chosen_unless_another_is_named(store):
    fallback = '[eval_frame_callback] start to translate: <code object f at 0x1, file "/a.py", line 1>\n'
    fallback += "[Cache] Exceed max cache size, skip it\n"
    parts = {
        "odd_call": break_record() + break_record(line=9, kind="Later") * 5,
        "recompile_limit": fallback,
        "backend_compiler_failed": log("dynamo/backend_failure").decode(),
        "assertion_failed": log("dynamo/c_assert").decode(),
    }
    # The settings of a framework that is not there are one more missing piece.
    for package in ("torch", "paddle"):
        (store.folder / f"{package}.py").write_text("raise ImportError('absent')")
    text = ""
    for reason, part in parts.items():
        (store.folder / "job.log").write_text(text := text + part)
        assert manifest(collect(store.folder, "job.log")[1])["cause"]["reason"] == reason
    store.run("import", "job.log")
    [later] = store.causes("--reason", "later")
    run, files = collect(store.folder, "job.log", "--cause", later["signature"][:8])
    assert (manifest(files)["cause"]["signature"], manifest(files)["cause"]["count"]) == (later["signature"], 5)
    assert "lacks the framework's settings: ImportError: absent" in run.stderr
    assert (
        "no cause has the signature 'ffffffff'"
        in collect(store.folder, "job.log", "--cause", "ffffffff", status=1)[0].stderr
    )


def test_sources_are_sought_in_order_and_copied(tmp_path):
    places = ["first/pkg", "first", "second", "logged/pkg", "logs", "."]
    for folder in places:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "model.py").write_text(f"work()  # {folder}\n")
    (tmp_path / "logs" / "job.log").write_text(traceback("KeyError: 1", tmp_path / "logged/pkg/model.py", line=1))
    for folder in places:
        _, files = collect(tmp_path, "logs/job.log", "--search", "first", "--search", "second")
        assert files["source/model.py"] == (tmp_path / folder / "model.py").read_text()
        (tmp_path / folder / "model.py").unlink()
    run, files = collect(tmp_path, "logs/job.log")
    assert "warning: the bundle lacks the source of" in run.stderr
    assert "the disassembly" in [entry["what"] for entry in manifest(files)["missing"]]


def test_a_source_that_has_changed_is_pointed_out(tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('never run')\n")
    run, _ = collect(tmp_path, "-", input=traceback("KeyError: 1", line=1))
    assert "line 1 of source/model.py is no longer: work()" in run.stderr


@pytest.mark.sanitized
def test_no_secret_gets_in(tmp_path):
    (tmp_path / "id_rsa").write_text("private-key-text")
    (tmp_path / "link.py").symlink_to("id_rsa")
    frames = "".join(f'  File "{tmp_path / name}", line 1, in f\n' for name in ("id_rsa", "link.py"))
    (tmp_path / "job.log").write_text(
        f"Traceback (most recent call last):\n{frames}OSError: hf_abcdefgh is bad\nlater-output\n"
    )
    variables = {
        "TORCH_LOGS": "recompiles",
        "HF_TOKEN": "hf_abcdefgh",
        "TORCHINDUCTOR_CACHE_AUTH": "hunter2",
        "TORCHINDUCTOR_REDIS_URL": "redis://me:swordfish@cache",
        "UNLISTED": "unlisted-value",
    }
    _, files = collect(tmp_path, "job.log", **variables)
    assert json.loads(files["environment.json"])["TORCH_LOGS"] == "recompiles"
    assert manifest(files)["cause"]["message"] == "OSError: <secret 1> is bad"
    for secret in ("private-key-text", "hf_abcdefgh", "hunter2", "swordfish", "unlisted-value", "later-output"):
        assert secret not in "".join(files.values())


def test_the_output_is_never_an_input(tmp_path):
    shutil.copy(LOGS / "dynamo" / "faulthandler.log", tmp_path)
    shutil.copy(PROGRAMS / "ring.c", tmp_path)
    first, second = (collect(tmp_path, ".")[1] for _ in range(2))
    assert list(first) == list(second) and manifest(second)["cause"]["count"] == 1
    for name, original in [("faulthandler.log", LOGS / "dynamo"), ("ring.c", PROGRAMS)]:
        assert "would write over" in collect(tmp_path, "faulthandler.log", "-o", name, status=1)[0].stderr
        assert (tmp_path / name).read_bytes() == (original / name).read_bytes()


def test_a_full_disk_leaves_the_earlier_bundle(tmp_path):
    (tmp_path / "bundle.tar.gz").write_text("earlier")
    command = [
        sys.executable,
        "-B",
        "-m",
        "sotdb",
        "collect",
        LOGS / "dynamo" / "torch_trace.log",
        "-o",
        "bundle.tar.gz",
    ]
    cap = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # noqa: E731
    run = subprocess.run(command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert run.returncode == 1 and run.stderr.splitlines()[-1].startswith("sotdb: cannot write bundle.tar.gz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_clean_log_has_nothing_to_collect(tmp_path):
    assert "there is nothing to collect" in collect(tmp_path, "-", input="fine\n", status=1)[0].stderr
    assert list(tmp_path.iterdir()) == []


def test_a_bundle_can_be_imported(store):
    store.run("import", FIXTURES / "bundle-1.tar.gz", LOGS / "dynamo" / "c_assert.log")
    assert [(row["reason"], row["count"]) for row in store.causes()] == [("assertion_failed", 2)]


# ---- With recordings ----

MODEL = """import numpy
import sotdb

def clip(scores):
    top = scores.max()
    if top > 1:
        return scores / top
    return scores

def step(x):
    return clip(x * 3).sum()

sotdb.capture(step)(numpy.ones(2))
"""


def replay(folder, bundle, *commands, status=0):
    """In a folder of its own, which must stay as it was; so must the temporary one."""
    temporary = folder / "temporary"
    temporary.mkdir(exist_ok=True)
    before = sorted(folder.rglob("*"))
    options = [word for command in commands for word in ("-ex", command)]
    run = sotdb("replay", "--batch", *options, bundle, cwd=folder, TMPDIR=temporary)
    assert (run.returncode == 0) == (status == 0), run.stdout + run.stderr
    assert sorted(folder.rglob("*")) == before
    return run


def recorded(folder):
    folder.mkdir()
    (folder / "model.py").write_text(MODEL)
    assert sotdb("run", "--batch", "--record", "recording", "model.py", cwd=folder).returncode == 0
    return folder


@pytest.mark.sanitized
def test_a_bundle_replays_at_the_fault_elsewhere_with_the_sources_deleted(tmp_path):
    made = recorded(tmp_path / "made")
    run, files = collect(made, "recording")
    assert run.stderr == "" and files["source/model.py"] == MODEL
    assert "max" in files["sir.txt"] and "x is f64[2]" in files["guards.txt"]
    assert [line.split()[1] for line in files["disassembly.txt"].splitlines() if line.startswith("=>")] == ["6"]
    (tmp_path / "breakpoints.json").write_text(files["breakpoints.json"])
    stopped = sotdb(
        "run", "--batch", "-x", tmp_path / "breakpoints.json", "-ex", "run", "-ex", "bt", "model.py", cwd=made
    )
    assert "#0 clip (model.py:6)" in stopped.stdout

    (tmp_path / "elsewhere").mkdir()
    shutil.move(made / "bundle.tar.gz", tmp_path / "elsewhere")
    shutil.rmtree(made)
    shown = replay(tmp_path / "elsewhere", "bundle.tar.gz", "bt", "list", "print top").stdout
    assert f"#0 clip ({made}/model.py:6)" in shown and f"#1 step ({made}/model.py:11)" in shown
    assert "return scores / top" in shown and "f64[]" in shown


def test_a_recording_has_the_signatures_of_a_live_run_with_the_sources_deleted(store):
    made = recorded(store.folder / "made")
    [live] = json.loads(sotdb("explain", "--format", "json", "model.py", cwd=made).stdout)["causes"]
    (made / "model.py").unlink()
    assert "recording; 1 event of 1 cause; run made/recording" in store.run("import", "made").stdout
    assert "already imported" in store.run("import", next(made.rglob("*.slice"))).stdout
    assert [(row["signature"], row["statement"]) for row in store.causes()] == [(live["signature"], "if top > 1:")]


def test_ranks_of_a_recording_are_one_run_and_the_one_with_the_cause_is_bundled(store):
    source = MODEL.replace(
        "sotdb.capture(step)(numpy.ones(2))", "captured = sotdb.capture(step)\ncaptured(numpy.ones(2))"
    )
    (store.folder / "model.py").write_text(source + "import sys\ncaptured(numpy.ones(2, sys.argv[1]))\n")
    for rank, dtype in enumerate(["f8", "f4", "f8"]):
        variables = {"RANK": rank, "WORLD_SIZE": 3, "SOTDB_RECORD": "recording"}
        assert python("model.py", dtype, cwd=store.folder, **variables).returncode == 0
    store.run("import", "recording")
    assert [(each["run"], each["ranks"]) for each in store.report()["outliers"]] == [("recording", [1])]
    [miss] = store.causes("--reason", "dtype")
    _, files = collect(store.folder, "recording", "--cause", miss["signature"])
    assert (manifest(files)["rank"], json.loads(files["breakpoints.json"])["events"]) == (1, ["GuardMiss"])
    assert "[dtype_changed]" in replay(store.folder, "bundle.tar.gz").stdout


def test_a_crash_in_a_kernel_bundles_its_manifest_and_binary(tmp_path):
    kernels = tmp_path / "kernels"
    kernels.mkdir()
    (kernels / "fault.c").write_text("#include <stdlib.h>\nvoid fault(double *x) { abort(); }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "fault.c", "-o", "libfault.so"], cwd=kernels, check=True)
    kernel = {"name": "fault", "arguments": [{"name": "x", "array": "float64", "direction": "inout", "shape": [2]}]}
    (kernels / "faults.json").write_text(json.dumps({"format": 1, "library": "libfault.so", "kernels": [kernel]}))
    (kernels / "broken.json").write_text("{")
    source = MODEL.replace("    return clip", "    faults.fault(x)\n    return clip")
    (tmp_path / "model.py").write_text(source.replace("\n\n", "\nfaults = sotdb.load_kernels('faults')\n", 1))
    assert python("model.py", cwd=tmp_path, SOTDB_RECORD="recording", SOTDB_KERNEL_PATH=kernels).returncode != 0

    run, files = collect(tmp_path, "recording", SOTDB_KERNEL_PATH=kernels)
    assert "Crash [native_kernel] at model.py:11 in step" in run.stdout
    assert files["kernel/faults.json"] == (kernels / "faults.json").read_text()
    assert files["kernel/libfault.so"].startswith("\x7fELF")
    assert "#0 step (model.py:11)" in replay(tmp_path, "bundle.tar.gz", "bt").stdout
    assert "kernel/libfault.so" in collect(tmp_path, "recording", "--search", "kernels")[1]
    assert "no manifest on SOTDB_KERNEL_PATH has it" in collect(tmp_path, "recording")[0].stderr


def test_a_recording_of_dynamo(tmp_path):
    pytest.importorskip("torch")
    shutil.copy(PROGRAMS / "gate.py", tmp_path)
    assert sotdb("run", "--batch", "--record", "recording", "gate.py", cwd=tmp_path).returncode == 0
    (tmp_path / "gate.py").unlink()
    run, files = collect(tmp_path, "recording")
    assert manifest(files)["cause"]["signature"] == "19613a050bb2746b"  # As in torch_trace.log.
    assert run.stderr == "" and "mean" in files["sir.txt"]
    assert json.loads(files["settings.json"])["dynamo_config"]["recompile_limit"] == 8
    assert "#0 pick (gate.py:6)" in replay(tmp_path, "bundle.tar.gz", "bt").stdout


def test_a_bundle_of_format_1_from_a_log_shows_its_cause(tmp_path):
    shown = replay(tmp_path, FIXTURES / "bundle-1.tar.gz").stdout
    assert '=>    7 |     assert(at < 4 && "ring is full");' in shown and "It lacks a recording" in shown


def member(name, content=b"", **fields):
    header = tarfile.TarInfo(name)
    header.size = len(content)
    for key, value in fields.items():
        setattr(header, key, value)
    return header.tobuf(tarfile.GNU_FORMAT) + content + bytes(-len(content) % 512)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "members, message",
    [
        (member("../escaped", b"x"), "leads out of it"),
        (member("a/../../escaped", b"x"), "leads out of it"),
        (member("/absolute", b"x"), "leads out of it"),
        (member("link", type=tarfile.SYMTYPE, linkname=".."), "link is not a plain file"),
        (member("link", type=tarfile.LNKTYPE, linkname="../bad.tar.gz"), "link is not a plain file"),
        (member("pipe", type=tarfile.FIFOTYPE), "pipe is not a plain file"),
        (member("huge", size=1 << 40), "a bundle may hold 16 GB"),
        (member("short", size=1 << 20), "is damaged or cut off"),
        (member("other"), "it has no manifest.json"),
        (member("manifest.json", b'{"format": 2}'), "a bundle of format 2, and this sotdb reads up to format 1"),
        (member("manifest.json", b'{"format": 1, "cause": 3}'), 'has no "cause"'),
        (b"a log" * 300, "is not a bundle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_bundle_is_refused_and_leaves_nothing(tmp_path, members, message):
    (tmp_path / "bad.tar.gz").write_bytes(gzip.compress(members + bytes(1024)))
    assert message in replay(tmp_path, "bad.tar.gz", status=1).stderr


def test_nothing_in_a_bundle_is_run(tmp_path):
    made = recorded(tmp_path / "made")
    collect(made, "recording")
    marker = f"open({str(tmp_path / 'ran')!r}, 'w')"
    planted = {
        "breakpoints.json": json.dumps({"commands": [f"print {marker}"]}),
        "sitecustomize.py": marker,
        "source/model.py": marker,
    }
    with tarfile.open(made / "bundle.tar.gz") as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive}
    files |= {name: text.encode() for name, text in planted.items()}
    packed = b"".join(member(f"./{name}", content) for name, content in files.items())
    (tmp_path / "planted.tar.gz").write_bytes(gzip.compress(packed + bytes(1024)))
    assert "#0 clip" in replay(tmp_path, "planted.tar.gz", "bt").stdout
    assert not (tmp_path / "ran").exists()
