"""The order of the source's folders, as docs/architecture.md draws it. A file may include only what is beneath it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Lowest first. Folders on one line call each other by design. The files at the top of a tree come last in it.
LAYERS = """
    vm
    translator/support
    translator/libraries
    translator/graph
    translator/kernels
    translator/text
    translator/record translator/replay translator/backends translator/capture
    translator/inspect
    translator
    debugger/support
    debugger/code
    debugger/target
    debugger/trace/format
    debugger/session
    debugger/trace/write
    debugger/trace/read
    debugger/job
    debugger/targets
    debugger/reports
    debugger/commands
    debugger/dap
    debugger/triage
    debugger/fuzz
    debugger/cli
    debugger/objects
    debugger
    python
"""
RANKS = {folder: rank for rank, line in enumerate(LAYERS.strip().splitlines()) for folder in line.split()}

# What the translator's folders implement, and all that the layers above may include of it.
PUBLIC = {f"translator/{name}.h" for name in ("translator", "observer", "inspect", "kernels")}
# It lays the translator's structures open, so it has one user.
OPEN_HEADER, ITS_USER = "translator/segments.h", "debugger/trace/write/"

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for tree in ("vm", "translator", "debugger", "python")
    for path in sorted((ROOT / tree).rglob("*.[ch]"))
}
INCLUDES = [(file, header) for file, text in SOURCES.items() for header in re.findall(r'#include "(.+)"', text)]


def layer_of(file):
    return max((folder for folder in RANKS if file.startswith(folder + "/")), key=len)


def test_every_folder_has_a_place_in_the_order():
    assert {layer_of(file) for file in SOURCES} == set(RANKS)
    assert [file for file in SOURCES if layer_of(file) in ("translator", "debugger") and file.count("/") > 1] == []


def test_includes_name_files_from_the_root():
    assert [(file, header) for file, header in INCLUDES if header not in SOURCES] == []


def test_includes_point_down():
    inner = [(file, header) for file, header in INCLUDES if header not in PUBLIC or file.startswith("vm/")]
    assert [(file, header) for file, header in inner if RANKS[layer_of(header)] > RANKS[layer_of(file)]] == []


def test_the_translator_is_seen_through_its_public_headers():
    seen = [(file, header) for file, header in INCLUDES if header.startswith("translator/") and header not in PUBLIC]
    outside = [(file, header) for file, header in seen if file in PUBLIC or not file.startswith("translator/")]
    assert [(file, header) for file, header in outside if header != OPEN_HEADER or not file.startswith(ITS_USER)] == []


def test_a_function_is_declared_in_the_layer_that_defines_it():
    """Otherwise a call could point up with no include to show it."""
    signature = r"^(?!static|typedef)\w[^(;{=\n]*\b(\w+)\([^;{]*\)[^;{]*"
    homes = {name: file for file, text in SOURCES.items() for name in re.findall(signature + r"\{", text, re.MULTILINE)}
    declared = [
        (name, file)
        for file, text in SOURCES.items()
        for name in re.findall(signature + ";", text, re.MULTILINE)
        if name in homes and file not in PUBLIC
    ]
    assert len(declared) > 500
    assert [(name, file) for name, file in declared if layer_of(file) != layer_of(homes[name])] == []


def test_the_top_of_the_debugger_stays_small():
    assert len([path for path in (ROOT / "debugger").iterdir() if path.is_file()]) <= 6
