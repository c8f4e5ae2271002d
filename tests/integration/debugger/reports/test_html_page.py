"""The page of `--format html`, used as a reader uses it: in Chromium, with the mouse and the keyboard."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import sotdb as library
from support import warm
from support.browser import Browser, Keys
from support.debugging import Terminal, output_of, python, sotdb, write

PROGRAMS = Path(__file__).parent / "programs"
CURRENT_CAUSE = ".cause[aria-current=true]"
CURRENT_GRAPH = "#graph option:checked"
CURRENT_LINE = "#source [aria-selected=true] .code"

needs_torch = pytest.mark.skipif(not warm.is_installed("torch"), reason="needs torch")


@pytest.fixture(scope="module")
def chromium():
    with Browser() as started:
        yield started


@pytest.fixture
def browser(chromium):
    """A test fails if the page raises, or tries to load anything."""
    chromium.resize(1500, 900)
    chromium.prefer("light")
    yield chromium
    assert chromium.complaints() == []
    assert chromium.evaluate("performance.getEntriesByType('resource')") == []


def page_of(folder, *arguments, cwd=PROGRAMS, **variables):
    run = warm.sotdb("explain", "--format", "html", "-o", folder / "page.html", *arguments, cwd=cwd, **variables)
    assert run.returncode == 0, run.stderr
    return folder / "page.html"


@pytest.fixture(scope="module")
def layers_file(tmp_path_factory):
    return page_of(tmp_path_factory.mktemp("page"), "layers.py")


@pytest.fixture
def page(browser, layers_file):
    browser.open(layers_file)
    return browser


def test_causes_are_ranked_as_in_the_json_report_and_the_first_is_open(page):
    report = json.loads(sotdb("explain", "--format", "json", "layers.py", cwd=PROGRAMS).stdout)
    first, second, third = (cause["message"] for cause in report["causes"])
    assert page.texts(".cause .message") == [first, second, f"{third} (2 → 3)"]
    assert [text.split(" · ")[0] for text in page.texts(".cause .cost")] == ["5 times", "5 times", "2 times"]
    assert page.text("#totals").startswith(f"3 causes · {report['graphs']} graphs · {report['operations']} operations")
    assert page.text(f"{CURRENT_CAUSE} .remedy") == "compute both sides and choose with where()"
    assert page.text("#source mark") == "x.max() > -100"
    assert page.text("#rows [aria-selected=true] .code").endswith(", -100)")


def test_causes_are_filtered_and_searched(page):
    page.click("#kinds button", "recompile")
    assert page.texts(".cause .message") == ["the shape of an array changed (2 → 3)"]
    page.click("#kinds button", "break")
    assert page.texts(".cause .number") == ["1", "2"]
    page.press("/", "FLOAT layers.py")
    assert page.texts(".cause .number") == ["2"]
    page.press(Keys.ENTER)
    assert page.text("#source mark") == "float(x.sum())"
    page.press("/", "no such words")
    assert page.text("#causes") == "No cause matches."
    page.click("#timeline .miss")  # A cause that is chosen elsewhere is shown whatever the filter.
    assert "x.shape[0] was 2, and is now 3" in page.text(CURRENT_CAUSE)


def test_lines_have_the_colours_of_their_graphs_and_breaks_their_reason_and_remedy(page):
    colours = {}
    for code in ("np.tanh", "x.max()", "np.sqrt", "def forward"):
        stripes = page.find("#source .line", code).find_elements("css selector", ".stripes i:not(.weak)")
        colours[code] = {stripe.get_attribute("title"): page.style(stripe, "backgroundColor") for stripe in stripes}
    assert colours["np.tanh"] == colours["x.max()"] and colours["def forward"] == {}
    assert len(colours["np.tanh"]) == len(colours["np.sqrt"]) == 2
    assert len({*colours["np.tanh"].values(), *colours["np.sqrt"].values()}) == 4
    assert colours["np.tanh"]["SIR_0"] == page.style(page.find("#swatch"), "backgroundColor")
    assert page.texts("#source .note.current .words") == [
        "▲ 1 this branch depends on the contents of an array [data_dependent_branch]",
        "hint: compute both sides and choose with where()",
    ]
    page.click("#source .note", "array_data_read")
    assert page.text(f"{CURRENT_CAUSE} .number") == "2"


def test_a_click_in_the_source_the_bytecode_or_the_sir_lights_the_other_two(page):
    assert page.find("#source").is_displayed() and page.find("#rows").is_displayed()
    assert not page.find("#bytecode").is_displayed()
    page.click("#fold")
    page.click("#source .line", "np.tanh")
    assert page.text("#routine") == "Layer.__call__"
    assert [re.search(r"= (\w+)", row)[1] for row in page.texts("#rows .lit")] == ["matmul", "tanh"] * 6
    assert {"LOAD_GLOBAL", "BINARY_OP", "CALL"} <= set(page.texts("#bytecode .lit .opname"))
    assert "RETURN_VALUE" not in page.texts("#bytecode .lit .opname")
    assert page.text("#line-summary .faint").startswith("Line 13: 12 statements")

    page.click("#bytecode .row", "(@)")
    assert page.text("#source mark") == "x @ self.weight"
    assert [re.search(r"= (\w+)", row)[1] for row in page.texts("#rows .lit")] == ["matmul"] * 6

    page.click("#rows .row", "add(")
    assert (page.text("#source mark"), page.text(CURRENT_LINE).strip()) == ("x + hidden", "return x + hidden")
    assert page.text("#bytecode .lit").endswith("(+)")

    page.click("#source .line", "np.sqrt")  # It went into another graph.
    assert page.text(CURRENT_GRAPH).startswith("SIR_1")
    assert len(page.texts("#rows .lit")) == 2


def test_a_constraint_on_a_size_is_linked_to_its_line(browser, tmp_path):
    browser.open(page_of(tmp_path, "sizes.py", cwd=PROGRAMS.parent.parent / "programs"))
    browser.evaluate("selectGraph(graphs.at(-1))")
    browser.click("#tabs button", "Sizes")
    assert len(browser.texts("#rows .row")) == 4 and "rows.shape[0] = 4, fixed" in browser.texts("#rows .row")[2]
    browser.click("#rows .row", "rows.shape[0] == 4")
    assert "range(rows.shape[0])" in browser.text(CURRENT_LINE)


def test_guards_are_linked_to_their_lines_and_can_be_searched(page):
    page.click("#tabs button", "Guards")
    page.click("#find")
    page.press("weight f64[4,4]")
    assert len(page.texts("#rows .row")) == 6
    page.press(Keys.ENTER)
    assert "self.weight" in page.text(CURRENT_LINE)


def test_the_drawing_folds_repeated_layers(page):
    page.click("#tabs button", "Drawing")
    assert page.texts(".node .name") == ["matmul", "tanh", "add", "max", "gt"]
    assert page.text(".repeat .label") == "×6 LAYERS[0]"
    # A piece for each row that an edge crosses: x to add has three, add to max has two, and the other four have one.
    assert len(page.texts(".edge")) == 9
    page.click(".control", "Next repetition")
    assert (page.text(".repeat .label"), page.text(".repeat .round")) == ("×6 LAYERS[1]", "2/6")
    page.click(".node", "tanh")
    assert page.text("#source mark") == "np.tanh(x @ self.weight)"
    page.press(Keys.RIGHT, Keys.RIGHT, "d")
    assert page.text("#rows [aria-selected=true] .symbol") == "v10"
    page.press("d", Keys.ENTER)
    page.resize(1500, 2000)
    page.settle()
    assert page.texts(".node .name") == ["matmul", "tanh", "add"] * 6 + ["max", "gt"]
    assert page.text(".node.current title").startswith("v10 = tanh(v9)")
    page.click(".control", "Fold")
    assert page.text(".repeat .round") == "4/6"


def test_repeats_are_found_as_a_search_of_every_period_would(page):
    """Seeded sequences of few tokens, which are full of overlapping and nested repeats."""
    sequences = [np.random.default_rng(seed).integers(0, 2 + seed % 2, 40).tolist() for seed in range(200)]
    found = page.evaluate("arguments[0].map(tokens => findRepeats(tokens, 0, tokens.length))", sequences)
    for tokens, repeats in zip(sequences, found):
        end = 0
        for repeat in repeats:
            start, period, count = repeat["start"], repeat["period"], repeat["count"]
            assert start >= end
            end = start + period * count
            assert tokens[start:end] == tokens[start : start + period] * count
        text = "".join(map(str, tokens))
        runs = [re.match(rf"(.{{{period}}})\1+", text[start:]) for start in range(40) for period in range(1, 21)]
        best = max((len(run[0]) - len(run[1]) for run in runs if run), default=0)
        assert max(((each["count"] - 1) * each["period"] for each in repeats), default=0) == (best if best >= 4 else 0)


def test_the_timeline_has_each_step_that_translated(page):
    assert page.texts("#timeline thead th") == ["step", "1", "2–3", "4", "5"]
    assert page.texts("#timeline td") == ["▲▲", "cached", "◆▲◆▲", "cached"]
    page.click("#timeline td:nth-of-type(3) .translation")
    assert page.text(CURRENT_GRAPH).startswith("SIR_3")
    assert page.text("#graph-summary").startswith("step 4") and "recompile 3" in page.text("#graph-summary")


def test_the_timeline_names_the_rank(browser, tmp_path):
    browser.open(page_of(tmp_path, "--rank", "1", "layers.py", RANK=1, WORLD_SIZE=2))
    assert browser.text("#timeline tbody th") == "rank 1"


def test_it_works_by_keyboard_alone(page):
    page.press("n")
    assert page.text(f"{CURRENT_CAUSE} .number") == "2"
    page.press("1", Keys.END, "k", Keys.UP)
    assert page.text(f"{CURRENT_CAUSE} .number") == "1"
    page.press("2", Keys.DOWN)  # Over the two rows of the break's note.
    assert "np.sqrt" in page.text(CURRENT_LINE)
    page.press("3", Keys.END)
    assert page.text("#bytecode [aria-selected=true] .opname") == "RETURN_VALUE"
    page.press("[", "4", Keys.HOME, "j")
    assert page.text("#source mark") == "np.tanh(x @ self.weight)"
    page.press("z")
    assert page.find("#graph-pane").size["width"] > 1400
    page.press(Keys.ESCAPE, "]", "]")
    assert page.find("#graph-pane").size["width"] < 700 and page.text(CURRENT_GRAPH).startswith("SIR_2")
    page.press("5", Keys.RIGHT)
    assert page.text(CURRENT_GRAPH).startswith("SIR_0")
    page.press("?")
    assert page.find("#keys").is_displayed()
    page.press(Keys.ESCAPE)
    assert not page.find("#keys").is_displayed()
    reached = set()
    for _ in range(40):
        page.press(Keys.TAB)
        reached.add(page.evaluate("document.activeElement.id"))
    assert {"search", "causes", "file", "source", "bytecode", "graph", "rows", "theme"} <= reached


def test_it_follows_the_system_theme_until_told_otherwise(page):
    def is_dark():
        pane = page.find("#source-pane")
        ground, ink = (
            sum(map(int, re.findall(r"\d+", page.style(pane, name)))) for name in ("backgroundColor", "color")
        )
        assert abs(ground - ink) > 500
        return ground < ink

    assert not is_dark()
    page.prefer("dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
    page.press("t")
    assert is_dark()


def test_an_address_can_name_a_cause(page, layers_file):
    page.click(".cause", "shape of an array")
    signature = page.texts(f"{CURRENT_CAUSE} dd")[-1].split(" · ")[-1]
    page.open(layers_file, f"#{signature}")
    assert page.text(f"{CURRENT_CAUSE} .number") == "3"


@pytest.mark.sanitized
def test_only_the_functions_that_took_part_are_in_the_file(layers_file):
    text = layers_file.read_text()
    assert "return x + hidden" in text and "not part of any function" not in text and "default_rng" not in text


def test_source_names_and_messages_stay_text(browser, tmp_path):
    markup = "</script><!--<script><img src=x onerror=document.title=1>&amp;"
    line = f'    größe = "é𝄞{markup}\u202e\x1b"; return float(x.sum()), tag + größe'
    name = "<b id=bold>\"'&.py"
    program = f"""import numpy as np, sotdb
def f(x, tag):
{line}
f.__code__ = f.__code__.replace(co_name={markup!r}, co_qualname={markup!r} + "\\udc80")
captured = sotdb.capture(f)
captured(np.ones(2), "<u>")
captured(np.ones(2), "</script>")
"""
    browser.open(page_of(tmp_path, write(tmp_path, name, program).name, cwd=tmp_path))
    assert browser.text(CURRENT_LINE) == line.replace("\u202e", "\\u202e").replace("\x1b", "\\x1b")
    assert browser.text("#source mark") == "float(x.sum())"
    assert (browser.driver.title, browser.text("#title")) == (f"{name} · sotdb", name)
    assert browser.text("#routine") == f"{markup}\\udc80"
    assert browser.texts(".cause .place")[0] == f"{name}:3 in {markup}"
    browser.click(".cause", "recompile")
    assert "was '<u>', and is now '</script>'" in browser.text(CURRENT_CAUSE)
    for tab in ("Drawing", "Inputs", "Guards", "Effects"):
        browser.click("#tabs button", tab)
        assert browser.texts("img, u, #bold") == []


def test_a_graph_of_5000_statements_is_drawn_a_screenful_at_a_time(browser, tmp_path):
    def element_count():
        return browser.evaluate("document.querySelectorAll('*').length")

    browser.open(page_of(tmp_path, "long.py", 5000))
    assert browser.text("#causes") == "No breaks, fallbacks or recompiles."
    assert "SIR5,000" in browser.texts("#tabs button")
    browser.press("4", Keys.END)
    assert browser.text("#rows [aria-selected=true] .symbol") == "v4999" and element_count() < 1500
    browser.press("d")
    assert browser.text(".node.current title").startswith("v4999 = sub(v4998, v4997)") and element_count() < 1500
    browser.press("/", "v2500:", Keys.ENTER)
    assert browser.text(".node.current title").startswith("v2500 = ") and browser.find(".node.current").is_displayed()


def test_thousands_of_graphs_causes_and_steps(browser, tmp_path):
    functions = "".join(f"@sotdb.capture\ndef f{n}(x):\n    return float(x.sum())\nf{n}(ONE)\n" for n in range(1050))
    program = write(tmp_path, "many.py", f"import numpy, sotdb\nONE = numpy.ones(1)\n{functions}")
    browser.open(page_of(tmp_path, program))
    assert browser.text("#totals").startswith("1,050 causes · 2,100 graphs")
    assert browser.text("#totals").endswith("the latest 1100 graphs are shown")
    assert len(browser.texts(".cause")) == 100 and len(browser.texts("#timeline thead th")) <= 201
    browser.click("#causes .link", "Show more")
    assert len(browser.texts(".cause")) == 200
    browser.click("#timeline td:last-child .translation")
    assert browser.text(CURRENT_GRAPH).endswith("f1044")
    browser.press("/", "f1049", Keys.ENTER)
    assert browser.text(CURRENT_GRAPH).startswith("SIR_2098")


def test_past_its_limit_a_page_has_only_the_summaries_of_graphs(tmp_path):
    program = """
        import resource, sotdb

        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        ROWS = [[0.5] * 10_000 for _ in range(17)]

        def total(rows):
            return sum(item for row in rows for item in row)

        for _ in range(4):
            sotdb.capture(total)(ROWS)
    """
    text = page_of(tmp_path, write(tmp_path, "wide.py", program)).read_text()
    graphs = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])["details"]["graphs"]
    assert [("tables" in graph, graph["guards"] // 10_000) for graph in graphs] == [(True, 17)] * 3 + [(False, 17)]


def test_a_program_that_captures_nothing_says_how_to(browser, tmp_path):
    run = sotdb("explain", "--format", "html", write(tmp_path, "plain.py", "print('its own output')"))
    assert (run.stdout[:15], run.stderr) == ("<!DOCTYPE html>", "its own output\n")
    browser.open(write(tmp_path, "page.html", run.stdout))
    browser.press(*"np][12345dgz")
    assert "--capture FILE:QUALNAME" in browser.text("#causes")


def test_the_prompt_writes_the_page_so_far(browser, tmp_path):
    output_of("layers.py", "catch GuardMiss", "run", f"explain html -o {tmp_path}/page.html", "quit", cwd=PROGRAMS)
    browser.open(tmp_path / "page.html")
    assert browser.texts("#timeline td") == ["▲▲", "cached", "◆"] and len(browser.texts("#graph option")) == 3


def test_a_page_is_not_poured_into_a_terminal():
    with Terminal("-m", "sotdb", "explain", "--format", "html", "layers.py", cwd=PROGRAMS) as terminal:
        assert "add -o report.html" in terminal.wait() and terminal.status() == 2


def clipped(x):
    return x * 2 if x.sum() > 0 else x  # </iframe>"


def test_a_report_in_a_notebook_is_the_page_in_a_frame_of_its_own(browser, tmp_path):
    report = pickle.loads(pickle.dumps(library.explain(clipped, np.ones(3))))
    notebook = (
        f"<!DOCTYPE html><meta charset=utf-8><link rel=icon href=data:,><p>In</p>{report._repr_html_()}<p>Out</p>"
    )
    browser.resize(960, 900)
    browser.open(write(tmp_path, "notebook.html", notebook))
    assert browser.texts("p") == ["In", "Out"]
    assert browser.evaluate("document.querySelector('iframe').contentDocument") is None
    browser.driver.switch_to.frame(0)
    assert browser.text("#title") == "clipped" and browser.text(CURRENT_LINE).endswith('# </iframe>"')
    browser.click("#rows .row", "sum")
    assert browser.text("#source mark") == "x.sum()"
    browser.click("#show-keys")
    browser.click("#close-keys")
    assert not browser.find("#keys").is_displayed()
    browser.driver.switch_to.default_content()


def test_the_bytecode_is_that_of_the_running_function(browser, tmp_path):
    """A notebook compiles each statement alone, and `np.exp(x)` then compiles differently than in a module."""
    program = """
        import ast, dis, linecache, sys, sotdb
        cell = "import numpy as np\\ndef f(x):\\n    return np.exp(x) + 1\\n"
        linecache.cache["<cell>"] = (len(cell), None, cell.splitlines(True), "<cell>")
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), "<cell>", "exec"))
        open("page.html", "w", encoding="utf-8").write(sotdb.explain(f, np.ones(2)).html())
        print(*(f"+{each.offset}{each.opname}" for each in dis.get_instructions(f)))
    """
    run = python(write(tmp_path, "kernel.py", program), cwd=tmp_path)
    browser.open(tmp_path / "page.html")
    browser.press("b")
    shown = zip(browser.texts("#bytecode .offset"), browser.texts("#bytecode .opname"))
    assert list(map("".join, shown)) == run.stdout.split()


def test_long_lines_wrap_and_the_cause_is_still_in_view(browser, tmp_path):
    lines = [f"    x = x + {number}  # {'long ' * 60}" for number in range(80)]
    program = "\n".join(
        ["import numpy, sotdb", "@sotdb.capture", "def f(x):", *lines, "    print(x)", "f(numpy.ones(1))"]
    )
    (tmp_path / "long.py").write_text(program)
    browser.open(page_of(tmp_path, "long.py", cwd=tmp_path))
    assert browser.evaluate("byId('source').scrollWidth <= byId('source').clientWidth")
    assert browser.find("#source .line", "x + 79").size["height"] > 40
    pane, line = browser.find("#source").rect, browser.find(CURRENT_LINE).rect
    assert browser.text(CURRENT_LINE).strip() == "print(x)" and pane["y"] < line["y"] < pane["y"] + pane["height"]


@needs_torch
def test_a_forecast_says_so_and_its_consequences_are_on_the_timeline(browser, tmp_path):
    program = """
        import torch

        class Stack(torch.nn.Module):
            def forward(self, x):
                for _ in range(2):
                    if x.sum() > 0:
                        x = x.sin()
                return x

        torch.compile(Stack())(torch.ones(2))
    """
    browser.open(page_of(tmp_path, "--native", write(tmp_path, "looping.py", program)))
    assert browser.text(".notice").startswith("A forecast") and "ms" not in browser.text(".cost")
    assert browser.text(".cause .place").endswith("in forward of Stack")
    assert browser.texts("#timeline td") == ["▲▼"]
    assert browser.find("#timeline .fallback").get_attribute("title").endswith("runs eagerly\nfrom break 1")


@needs_torch
def test_a_mismatch_opens_at_the_graph_of_its_call(browser, tmp_path):
    program = """
        import torch

        def backend(graph, inputs):
            return graph if len(inputs) == 1 else lambda *values: [each + 1 for each in graph(*values)]

        double = torch.compile(lambda x: x * 2, backend=backend)
        double(torch.ones(2)), double(torch.ones(3))
    """
    page = tmp_path / "page.html"
    run = warm.sotdb("check", "--format=html", "-o", page, write(tmp_path, "wrong.py", program))
    assert run.returncode == 1, run.stderr
    browser.open(page)
    assert browser.text(".cost") == "1 call" and browser.text(CURRENT_GRAPH).startswith("FX_0/1")


@needs_torch
def test_dynamo_graphs_are_linked_and_folded_too(browser, tmp_path):
    program = """
        import torch

        @torch.compile(backend="eager")
        def f(x):
            for _ in range(5):
                x = x.sin() + x
            return x if x.sum() > 0 else x.cos()

        for size in (2, 2, 2, 3):
            f(torch.ones(size))
    """
    browser.open(page_of(tmp_path, write(tmp_path, "compiled.py", program)))
    browser.click(".cause", "▲ break")
    assert browser.text(CURRENT_GRAPH).startswith("FX_0/0")
    browser.click("#rows .row", "sin")
    assert browser.text("#source mark") == "x.sin()"
    browser.press("d")
    assert browser.texts(".node .name") == ["sin", "add", "sum", "gt"]
    browser.click("#tabs button", "Effects")
    assert browser.text("#rows") == "This translator does not list a graph's effects."
    assert browser.texts("#timeline thead th") == ["step", "1", "2–3", "4"]


@pytest.fixture
def triage(browser, tmp_path):
    """Opens the page of an action of `sotdb triage`, on real logs."""
    logs = PROGRAMS.parents[1] / "triage" / "logs" / "dynamo"
    store = ["triage", "--db", tmp_path / "store.db"]
    imported = sotdb(*store, "import", *(logs / name for name in ("two_ranks.log", "breaks_2.13.log", "c_assert.log")))
    assert imported.returncode == 0, imported.stderr

    def show(*action):
        run = sotdb(*store, *action, "--format", "html", "-o", tmp_path / "page.html")
        assert run.stderr == ""
        browser.open(tmp_path / "page.html")

    return show


def test_triage_has_a_lane_for_each_rank_and_points_out_the_one_that_differs(browser, triage):
    triage("list")
    assert browser.texts("#timeline tbody th") == [
        "breaks_2.13.log",
        "two_ranks.log · rank 0",
        "two_ranks.log · rank 1",
    ]
    assert [row.count("◆") for row in browser.texts("#timeline tbody tr")[1:]] == [0, 5]
    assert browser.text(".notice b") == "In two_ranks.log, rank 1 differs from rank 0"
    assert "ring is full" in browser.text(CURRENT_CAUSE) and not browser.find("#graph-pane").is_displayed()
    browser.click("#timeline tbody tr:last-child .miss")
    assert "the shape of an array changed" in browser.text(CURRENT_CAUSE)
    browser.press(Keys.UP, *"][d34")
    browser.click(".cause", "clamp_scores")
    assert browser.text(CURRENT_LINE).startswith("if ") and "hint: " in browser.text("#source")


def test_triage_shows_one_cause_with_its_log_and_two_runs_with_what_changed(browser, triage):
    triage("diff", "two_ranks.log", "c_assert.log")
    assert browser.text("#title") == "two_ranks.log → c_assert.log"
    assert len(browser.texts(".badge.new")) == 1 and len(browser.texts(".badge.gone")) == 4
    triage("show", browser.texts(f"{CURRENT_CAUSE} dd")[-1].split(" · ")[-1])
    assert browser.text(".cause pre").startswith("ring: ring.c:7: ring_put: Assertion")
