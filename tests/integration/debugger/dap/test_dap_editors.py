"""The editors' configurations. `make test-editor` installs Helix and tmux for the session that needs them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from support.dap import Client, Refused, wait_until
from support.debugging import ROOT, environment, write

MANUAL = (ROOT / "docs/editors.md").read_text()


def test_the_extension_is_packed_under_its_own_name(tmp_path):
    subprocess.run([sys.executable, ROOT / "packaging/extension.py", tmp_path], check=True)
    with zipfile.ZipFile(*tmp_path.glob("sotdb-*.vsix")) as archive:
        manifest = ElementTree.fromstring(archive.read("extension.vsixmanifest"))
        package = json.loads(archive.read(manifest.find(".//{*}Asset").get("Path")))
    identity = manifest.find(".//{*}Identity")
    assert [identity.get(key) for key in ("Id", "Publisher", "Version")] == ["sotdb", "sotdb", package["version"]]
    assert package["contributes"]["debuggers"][0]["type"] == "sotdb"


def test_the_manifest_and_the_manual_list_the_settings_that_the_server_reads():
    [debugger] = json.loads((ROOT / "editors/vscode/package.json").read_text())["contributes"]["debuggers"]
    settings = debugger["configurationAttributes"]["launch"]["properties"]
    table = MANUAL.partition("## Launching")[2].partition("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", table)))) == set(settings)
    with Client() as client:
        client.initialize(adapterID="sotdb")
        for name in settings:
            with pytest.raises(Refused, match=f"'{name}' must be"):
                client.request("launch", {name: 0.5})


def test_the_manuals_example_stops_at_a_break():
    example = re.search(r"(?s)```json\n(.*?)```", MANUAL)[1].replace("${workspaceFolder}", str(ROOT))
    with Client() as client:
        assert client.begin(**json.loads(example)["configurations"][0]).go()["description"] == "BreakGraphError"


def complete_as_specified(typed, item):
    units, start = typed.encode("utf-16-le"), 2 * (item["start"] - 1)
    after = units[start + 2 * item["length"] :]
    return units[:start].decode("utf-16-le") + item.get("text", item["label"]) + after.decode("utf-16-le")


def complete_as_nvim_dap(typed, item):
    kept = (
        typed.encode()[: item["start"]].decode() if "start" in item and item["length"] else re.sub(r"\w*$", "", typed)
    )
    return kept + item.get("text", item["label"])


def complete_as_vs_code(typed, item):
    assert "start" not in item  # The editor would match the typed word against text cut at the wrong place.
    units = typed.encode("utf-16-le")
    return units[: len(units) - 2 * item["length"]].decode("utf-16-le") + item.get("text", item["label"])


COMPLETIONS = {
    "sco": "scores",
    "grö": "größe",
    "scores.sha": "scores.shape",
    "scores.": "scores.T",
    "'é😀' + sco": "'é😀' + scores",
    "reverse-n": "reverse-next",
    "`info gra": "`info graphs",
    "break scoring.py:w": "break scoring.py:weigh",
    "catch breakg": "catch BreakGraphError",
}


@pytest.mark.parametrize(
    ("identity", "complete", "encoding", "unit"),
    [
        ({}, complete_as_specified, "utf-16-le", 2),
        ({"clientID": "vscode"}, complete_as_vs_code, "utf-16-le", 2),
        ({"clientID": "neovim"}, complete_as_nvim_dap, "utf-8", 1),
        ({"clientId": "neovim"}, complete_as_nvim_dap, "utf-8", 1),
    ],
)
def test_each_editor_completes_to_the_whole_word(tmp_path, identity, complete, encoding, unit):
    program = """
        import numpy, sotdb
        @sotdb.capture
        def weigh(scores, größe):
            return scores * größe
        weigh(numpy.ones(2), 3)
        """
    write(tmp_path, "scoring.py", program)
    with Client(cwd=tmp_path) as client:
        client.initialize(adapterID="sotdb", **identity)
        client.launch(program="scoring.py", stopOnEntry=True)
        client.go()
        for typed, whole in COMPLETIONS.items():
            items = client.completions(text=typed, column=len(typed.encode(encoding)) // unit + 1)["targets"]
            assert complete(typed, min(items, key=lambda item: item["label"])) == whole


@pytest.mark.parametrize(
    ("editor", "threads", "reason", "all_stopped"),
    [("neovim", 0, "pause", True), ("neovim", 1, "interrupt", False), ("vscode", 1, "pause", False)],
)
def test_a_pause_is_told_so_that_the_editor_goes_to_it(tmp_path, editor, threads, reason, all_stopped):
    program = f"""
        import threading, time
        for _ in range({threads}):
            threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        print("busy")
        time.sleep(600)
        """
    write(tmp_path, "waiting.py", program)
    with Client(cwd=tmp_path) as client:
        client.initialize(adapterID="sotdb", clientID=editor)
        client.launch(program="waiting.py")
        client.configurationDone()
        client.await_output("busy")
        stop = client.go("pause")
        assert (stop["reason"], stop["allThreadsStopped"]) == (reason, all_stopped)


@pytest.mark.skipif(not (shutil.which("hx") and shutil.which("tmux")), reason="no Helix; see `make test-editor`")
def test_helix_sets_a_breakpoint_steps_and_reads_variables(tmp_path):
    write(tmp_path, "bin/sotdb", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m sotdb "$@"\n').chmod(0o755)
    write(tmp_path, "helix/languages.toml", (ROOT / "editors/helix/languages.toml").read_text())
    shutil.copy(ROOT / "samples/attention.py", tmp_path)
    variables = environment(PATH=f"{tmp_path / 'bin'}:{os.environ['PATH']}", XDG_CONFIG_HOME=tmp_path, LANG="C.UTF-8")

    def tmux(*words):
        command = ["tmux", "-f", os.devnull, "-S", "socket", *words]
        return subprocess.run(command, cwd=tmp_path, env=variables, check=True, capture_output=True, text=True).stdout

    def press(*keys, until):
        tmux("send-keys", *keys)
        wait_until(lambda: re.search(until, tmux("capture-pane", "-p")))

    tmux("new-session", "-d", "-x", "140", "-y", "50", "hx", "attention.py")
    try:
        wait_until(lambda: "def attend" in tmux("capture-pane", "-p"))
        press(":25", "Enter", "Space", "G", "b", until=r"◯ +25")
        press("Escape", until=r"\A(?![\s\S]*Toggle breakpoint)")
        press(":debug-start program attention.py", "Enter", until="stopped because of breakpoint")
        press(":debug-eval scores.shape", "Enter", until=r"\(8, 8\)")
        press(":debug-eval sir", "Enter", until=r"SIR_0\(")
        press("Space", "G", "i", until=r"▶ +17")
        press("n", until=r"▶ +18")
        press("v", until=r"scores: ndarray = f32\[8,8\] min -19.7182 max 16.2459[\s\S]*limit: float = 15.0")
        press("t", until="Terminated debugging session")
    finally:
        print(tmux("capture-pane", "-p"))
        tmux("kill-server")
