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
