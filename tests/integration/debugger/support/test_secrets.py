"""No secret is in anything that sotdb writes. Every secret here is made up."""

import contextlib
import importlib.util
import json
import re
import shutil
import sqlite3
import stat
import tarfile
import textwrap
import zlib
from pathlib import Path

import pytest

from sotdb._core import mask_arguments
from support.debugging import sotdb

HERE = Path(__file__).parent
OLD_RECORDING = HERE / "fixtures" / "unmasked"  # Of programs/trainer.py, run as below, from before masking.
ARGUMENTS = ["--token", "FAKE-spaced", "--api-key=FAKE-joined", "db.password=FAKE-setting", "--max-tokens", "512"]
VARIABLES = {
    "WANDB_API_KEY": "FAKE-read-71c0de99",
    "AWS_SECRET_ACCESS_KEY": "FAKE-unread-3b1f88a2",
    "MODE": "was-read",
    "PROJECT": "never-read",
}
LEAK = re.compile(rb"FAKE[\w-]*|never-read")


def contents(path):
    """All the bytes of a file, a folder or a bundle, and of whatever zlib has packed in them."""
    if path.is_dir():
        data = b"".join(file.read_bytes() for file in sorted(path.rglob("*")) if file.is_file())
    elif path.suffix == ".gz":
        with tarfile.open(path) as archive:
            data = b"".join(archive.extractfile(member).read() for member in archive)
    else:
        data = path.read_bytes()
    parts = [data]
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", data):
        with contextlib.suppress(zlib.error):
            parts.append(zlib.decompressobj().decompress(data[start.start() :]))
    return b"\0".join(parts)


def leaks(path):
    return set(LEAK.findall(contents(path)))


def succeed(folder, *arguments, **variables):
    run = sotdb(*arguments, cwd=folder, **variables)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def commands(*lines):
    return ["--batch", *(word for line in lines for word in ("-ex", line))]


def write_program(folder, text):
    (folder / "main.py").write_text("import numpy as np\nimport sotdb\n" + textwrap.dedent(text))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with the recording of trainer.py, and each of its reports and exported graphs."""
    folder = tmp_path_factory.mktemp("trained")
    shutil.copy(HERE / "programs" / "trainer.py", folder)
    script = [f"explain {name} -o report.{name}" for name in ("text", "json", "sarif", "html")]
    script += [f"sir SIR_0 -o graph.{ending}" for ending in ("txt", "json", "dot", "py")]
    succeed(folder, "run", "--record", "rec", *commands("run", *script), "trainer.py", *ARGUMENTS, **VARIABLES)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        "rec",
        "report.text",
        "report.json",
        "report.sarif",
        "report.html",
        "graph.txt",
        "graph.json",
        "graph.dot",
        "graph.py",
    ],
)
def test_nothing_that_a_run_writes_has_a_secret(trained, name):
    assert leaks(trained / name) == set()
    assert b"<secret" in contents(trained / name).replace(b"\\u003c", b"<").replace(b"&lt;", b"<")


def test_an_exported_program_is_still_python(trained):
    assert "def graph(" in (text := (trained / "graph.py").read_text())
    compile(text, "graph.py", "exec")


@pytest.mark.sanitized
@pytest.mark.parametrize("is_old", [False, True])
def test_what_is_made_from_a_recording_has_no_secret_and_keeps_the_rest(trained, tmp_path, is_old):
    recording = OLD_RECORDING if is_old else trained / "rec"
    assert bool(leaks(recording)) == is_old
    listing = succeed(tmp_path, "collect", recording, "-o", "bundle.tar.gz")
    succeed(tmp_path, "export", recording, "--sqlite", "export.db", "--perfetto", "trace.json")
    succeed(tmp_path, "triage", "import", recording, "--db", "store.db")
    for name in ("bundle.tar.gz", "export.db", "trace.json", "store.db"):
        assert leaks(tmp_path / name) == set(), name
    with tarfile.open(tmp_path / "bundle.tar.gz") as archive:
        assert [line.split()[0] for line in listing.splitlines() if line.startswith("  ")] == archive.getnames()
    with contextlib.closing(sqlite3.connect(tmp_path / "export.db")) as database:
        assert database.execute("SELECT count(*) FROM guards WHERE text LIKE '%was-read%'").fetchone() == (2,)
    shown = succeed(tmp_path, "replay", "bundle.tar.gz", *commands("info recording", "locals", "print self"))
    for kept in ("--max-tokens 512", "'layers.11.query.weight'", "'gamma'", "eos_token='</s>'", "['alpha', 'beta']"):
        assert kept in shown
    assert "'gpt2-medium'" in shown and re.search(r"postgres://me:<secret \d+>@db/runs", shown)
    assert "damaged" not in shown and "cut off" not in shown


def test_recordings_and_bundles_are_for_their_owner_alone(trained, tmp_path):
    (tmp_path / "bundle.tar.gz").touch(0o644)
    succeed(tmp_path, "collect", trained / "rec", "-o", "bundle.tar.gz")
    for path in (tmp_path / "bundle.tar.gz", trained / "rec", *(trained / "rec").rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-dynamo"])
def test_a_cleaned_recording_replays_as_it_did(tmp_path, name):
    recording = HERE.parent / "trace" / "fixtures" / name
    succeed(tmp_path, "collect", recording, "-o", "bundle.tar.gz")
    with tarfile.open(tmp_path / "bundle.tar.gz") as archive:
        (tmp_path / "0.slice").write_bytes(archive.extractfile("recording/0.slice").read())
    script = commands(
        "info events", "info graphs", "goto event 1", "locals", "guards", "list", "reverse-stepi 9", "stack"
    )
    assert succeed(tmp_path, "replay", ".", *script) == succeed(tmp_path, "replay", recording, *script)


@pytest.mark.sanitized
@pytest.mark.parametrize("damage", ["flipped", "cut"])
def test_what_is_damaged_in_an_old_recording_is_left_out(tmp_path, damage):
    data = bytearray(next(OLD_RECORDING.rglob("0.slice")).read_bytes())
    place = data.rindex(b"Token FAKE-rotated")
    if damage == "flipped":
        data[place] ^= 1
    (tmp_path / "rec").mkdir()
    (tmp_path / "rec" / "0.slice").write_bytes(data if damage == "flipped" else data[: place + 15])
    succeed(tmp_path, "collect", "rec", "-o", "bundle.tar.gz")
    assert leaks(tmp_path / "bundle.tar.gz") == set()
    run = sotdb("replay", "bundle.tar.gz", *commands("info recording", "goto end"), cwd=tmp_path)
    assert ("damaged" if damage == "flipped" else "cut off") in run.stdout + run.stderr


def test_print_shows_real_values_at_a_live_stop_and_in_its_past(tmp_path):
    script = commands("catch BreakGraphError", "run", "print self.api_token", "reverse-next", "print t", "quit")
    shown = sotdb("run", *script, HERE / "programs" / "trainer.py", cwd=tmp_path, **VARIABLES).stdout
    assert len(re.findall("^'FAKE-attribute-[0-9a-f]+'$", shown, re.MULTILINE)) == 2, shown


def test_a_change_shows_and_signatures_do_not_depend_on_secrets(tmp_path):
    """The two tokens differ only past the length at which a report cuts a constant short."""
    reports = []
    for literal, start in (("FAKE-one-12345", "a1" * 50), ("FAKE-another-one-67890", "b2" * 60)):
        program = f"""
            import os
            @sotdb.capture
            def step(x, settings):
                if settings["jwt"] and x.sum() > 0 and dict(password={literal!r}):
                    return x
            for end in "xy":
                step(np.ones(2), {{"jwt": os.environ["START"] + end}})
            """
        write_program(tmp_path, program)
        options = ["--format", "json", "--baseline", "baseline.json", "--update-baseline"]
        reports.append(json.loads(succeed(tmp_path, "explain", *options, "main.py", START=start))["causes"])
        assert leaks(tmp_path / "baseline.json") == set() and start[:8] not in json.dumps(reports)
    (miss,) = (cause for cause in reports[0] if cause["event"] == "GuardMiss")
    assert re.fullmatch(r"'<secret \d+>'", miss["old"]) and re.fullmatch(r"'<secret \d+>'", miss["new"])
    assert miss["old"] != miss["new"]
    assert {cause["signature"] for cause in reports[0]} == {cause["signature"] for cause in reports[1]}


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_string_that_gets_its_name_after_it_was_written(tmp_path, is_killed):
    program = f"""
        import os
        def connect(user, password):
            return user
        @sotdb.capture
        def step(x, line):
            connect(*line.split(":"))
            return x if x.sum() > 0 else -x
        step(np.ones(2), "me:" + "fake".upper() + "-late")
        step(-np.ones(2), "you:" + "fake".upper() + "-later")
        step(np.ones(2), "me:" + "fake".upper() + "-late")
        if {is_killed}:
            os.kill(os.getpid(), 9)
        """
    write_program(tmp_path, program)
    sotdb("run", "--batch", "--record", "rec", "main.py", cwd=tmp_path)
    assert len(list((tmp_path / "rec").iterdir())) == 1
    assert leaks(tmp_path / "rec") == set()
    succeed(tmp_path, "collect", "rec", "-o", "bundle.tar.gz")
    succeed(tmp_path, "export", "rec", "--sqlite", "export.db")
    assert leaks(tmp_path / "bundle.tar.gz") == leaks(tmp_path / "export.db") == set()


def test_a_stream_that_is_cleaned_on_the_way_loses_nothing(tmp_path):
    counts = []
    for name in "password", "remark":
        program = f"""
            def connect(user, {name}):
                return user
            @sotdb.capture
            def step(x, line):
                connect(*line.split(":"))
                return x if x.sum() > 0 else -x
            for number in range(40):
                sotdb.reset()
                step(np.ones(2), "me:" + "fake".upper() + f"-{{number * 7919}}")
            """
        write_program(tmp_path, program)
        succeed(tmp_path, "run", "--batch", "--record", name, "main.py", SOTDB_RECORD_SLICE="4K")
        summary = succeed(tmp_path, "replay", *commands("info recording"), name)
        counts.append(re.search(r"\d+ instructions, 40 events and 40 steps", summary)[0])
    assert counts[0] == counts[1]
    assert leaks(tmp_path / "password") == set() and len(leaks(tmp_path / "remark")) >= 40


def test_the_strings_that_cache_hits_keep(tmp_path):
    """`label` is recorded as it is, and is known for a secret only where the bundle is made."""
    program = """
        class Client:
            @sotdb.capture
            def step(self, x, label):
                header = "Token " + self.api_token + label
                return x if x.sum() > 0 else -x
        client = Client()
        for turn in range(6):
            client.api_token = "fake".upper() + f"-{turn}-" + str(turn) * 9
            client.step(np.ones(2), f"plain-{turn}" if turn < 5 else "hidden-label")
        """
    write_program(tmp_path, program)
    succeed(tmp_path, "run", "--batch", "--record", "rec", "main.py")
    assert leaks(tmp_path / "rec") == set()
    succeed(tmp_path, "collect", "rec", "-o", "bundle.tar.gz", LABEL_PASSWORD="hidden-label")
    assert b"hidden-label" in contents(tmp_path / "rec") and b"hidden-label" not in contents(tmp_path / "bundle.tar.gz")
    script = commands("break main.py:8", "goto end", *["reverse-continue", "print label"] * 2)
    shown = succeed(tmp_path, "replay", "bundle.tar.gz", *script)
    assert re.search(r"'<secret \d+>'\n(.*\n)*.*'plain-4'", shown), shown


def test_secrets_in_containers_and_closures(tmp_path):
    program = """
        import collections
        def fake(kind):
            return "fake-".upper() + kind
        def make(secret):
            @sotdb.capture
            def step(x, login, **options):
                return x + 1 if secret else x
            return step
        login = collections.namedtuple("Login", "user password")
        make(fake("cell"))(np.ones(2), login("me", fake("tuple")), auth=("you", fake("pair")), api_keys=[fake("list")],
                           headers={"X-Api-Key": fake("header")}, private_key=fake("long") * 200,
                           passwd=fake("é'").encode())
        """
    write_program(tmp_path, program)
    succeed(tmp_path, "explain", "--record", "rec", "--format", "html", "-o", "page.html", "main.py")
    assert leaks(tmp_path / "rec") == leaks(tmp_path / "page.html") == set()


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_other_translators(tmp_path, framework):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    program = HERE / "programs" / "frameworks.py"
    succeed(
        tmp_path, "explain", "--record", "rec", "--format", "html", "-o", "page.html", program, framework, **VARIABLES
    )
    assert leaks(tmp_path / "rec") == leaks(tmp_path / "page.html") == set()
    assert b"<secret " in contents(tmp_path / "rec") and b"</s>" in contents(tmp_path / "rec")


SECRET_LINES = [
    'API_KEY = "FAKE-a"',
    "password: str = 'FAKEb'",
    'settings = {"clientSecret": "FAKE c", "lr": 0.1}',
    'login(user="me", passwd=b"FAKE-d")',
    'token = os.getenv("HF_TOKEN", "FAKEe")',
    'parser.add_argument("--api-key", type=str, default="FAKE-f")',
    'os.system("upload --password FAKE-g && GITHUB_TOKEN=FAKEh make")',
    'URL = "https://me:FAKE/i@j@example.com/a?sig=FAKE0123456789k"',
    'HEADERS = ["Authorization: Bearer FAKE0123456789l"]',
    'first, second = "ghp_FAKE' + "m" * 32 + '", "AKIAFAKE' + "N" * 12 + '"  # sk-FAKE' + "o1" * 12,
    'PEM = """-----BEGIN RSA PRIVATE ' + "KEY-----\nFAKE" + "pQ" * 30 + '\nFAKE12==\n-----END RSA PRIVATE KEY-----"""',
    'key = "FAKE-0123456789abcdef"',
]
READABLE_LINES = [
    'eos_token, pad_token_id, tokenizer = "</s>", 0, "bert-base-uncased"',
    'settings = {"bos_token": "<|startoftext|>", "max_tokens": "4096", "unk_token": "[UNK]", "token": "hello"}',
    'key = "encoder.layer.11.attention.self.key.weight"',
    'cache_key = "f3a9c1d2e4b5a6978877"',
    'rename("embed_tokens", "token_embedding", "decoder.embed_tokens")',
    "login(password=password, api_key=args.api_key, token=token2)",
    'PASSWORD_FILE, TOKEN_ENV = "secrets.txt", "HF_TOKEN"',
    'print("Password:", value, "is wrong")',
    'URL = f"postgres://me:{password}@db:5432/a@b"  # An sk-learn-compatible-estimator.',
    'NAMES = ("password", "secret", "token")',
]


@pytest.mark.sanitized
def test_sources_and_logs_are_masked_and_stay_readable(tmp_path):
    source = "".join(f"{line}\n" for line in READABLE_LINES + SECRET_LINES)
    (tmp_path / "job.py").write_text(source)
    (tmp_path / "job.log").write_text(
        "+ export DEPLOY_PASSWORD=FAKE-far-away\n"
        'Traceback (most recent call last):\n  File "job.py", line 11, in <module>\n    API_KEY = "FAKE-a"\n'
        "OSError: redis://:FAKE-url@cache refused FAKE-far-away "
        '{\\"api_key\\": \\"FAKE-json\\"} and auth_token: FAKE-77\n'
    )
    succeed(tmp_path, "triage", "import", "job.log", "--db", "store.db")
    assert leaks(tmp_path / "store.db") == set()
    run = sotdb("collect", "job.log", "-o", "bundle.tar.gz", cwd=tmp_path)
    assert "the source as it was" not in run.stderr and leaks(tmp_path / "bundle.tar.gz") == set()
    with tarfile.open(tmp_path / "bundle.tar.gz") as archive:
        masked = archive.extractfile("source/job.py").read().decode()
    assert masked.splitlines()[: len(READABLE_LINES)] == READABLE_LINES
    assert list(map(len, masked.splitlines())) == list(map(len, source.splitlines()))
    compile(masked, "job.py", "exec")


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ("--hf-token zq1 --hf_token=zq2 -password zq3", "--hf-token # --hf_token=# -password #"),
        ("WANDB_API_KEY=zq4 +db.password=zq5 --env=MY_SECRET=zq6", "WANDB_API_KEY=# +db.password=# --env=MY_SECRET=#"),
        ("--use-auth-token --steps 30", None),
        ("--jobserver-auth=3,4 --steps 3", None),
        ("--eos-token END --max_tokens=512 --text-key content --tokenizer t5 --token-dropout 0.1", None),
    ],
    ids=["options", "settings", "flag", "numbers", "modelling"],
)
def test_command_lines(given, masked):
    assert re.sub(r"<secret \d+>", "#", " ".join(mask_arguments(given.split()))) == (masked or given)


@pytest.mark.parametrize("is_named_first", [True, False])
def test_triage_masks_a_secret_that_is_named_anywhere_in_a_log(tmp_path, is_named_first):
    parts = [
        "+ export DEPLOY_PASSWORD=FAKE-far-away\n",
        'Traceback (most recent call last):\n  File "job.py", line 1, in <module>\n    login()\n'
        "OSError: the server refused FAKE-far-away\n",
    ]
    filler = "step 1 of the job went well\n" * 50_000
    (tmp_path / "job.log").write_text(filler + filler.join(parts if is_named_first else parts[::-1]))
    succeed(tmp_path, "triage", "import", "job.log", "--db", "store.db")
    stored = (tmp_path / "store.db").read_bytes()
    assert b"the server refused <secret" in stored and b"far-away" not in stored.lower()
