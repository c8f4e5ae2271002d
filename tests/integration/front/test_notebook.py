"""`%%sotdb` and the prompt, in a real Jupyter kernel."""

import html

import pytest

from support.debugging import TIME_LIMIT, environment

manager = pytest.importorskip("jupyter_client.manager")

MODEL = """import numpy as np, sotdb

@sotdb.capture
def clip(x):
    y = x * 2
    return y if y.sum() > 0 else -y
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a cell, typing the answers at its prompts. Gives its status, all that it printed, and what it displayed."""
    kernel, client = manager.start_new_kernel(cwd=tmp_path_factory.mktemp("notebook"), env=environment())

    def run_cell(code, *answers):
        printed, displayed, waiting = [], [], list(answers)

        def take(message):
            content = message["content"]
            printed.append(content.get("text", "") + "".join(content.get("traceback", ())))
            displayed.extend([content["data"]] if "data" in content else [])

        def answer(message):
            assert message["content"]["prompt"] == "(sotdb) "
            client.input(waiting.pop(0))

        options = {"output_hook": take, "stdin_hook": answer, "allow_stdin": bool(answers), "timeout": TIME_LIMIT}
        reply = client.execute_interactive(code, stop_on_error=False, **options)
        assert not waiting
        return reply["content"]["status"], "".join(printed), displayed

    assert run_cell("%load_ext sotdb")[0] == run_cell(MODEL)[0] == "ok"
    yield run_cell
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def test_the_magic_shows_the_page_with_the_source_of_another_cell(run):
    for _ in range(2):
        status, _, [shown] = run("%%sotdb report\nresult = clip(np.ones(2))")
        assert status == "ok" and "--> In[2]:6 in clip\n    6 |     return y if y.sum() > 0" in shown["text/plain"]
        page = html.unescape(shown["text/html"])
        assert "y = x * 2" in page and '"label":"In[2]"' in page and "data_dependent_branch at In[2]:6" in page
    assert run("print(result.sum(), len(report.causes))")[1] == "4.0 1\n"


def test_a_cell_that_fails_still_fails_and_has_its_report(run):
    status, printed, [shown] = run("%%sotdb\nclip(np.ones(2))\nraise KeyError('lost')")
    assert status == "error" and printed.count("Traceback") == 1 and "data_dependent_branch" in shown["text/plain"]


def test_the_magics_cell_has_its_own_number(run):
    _, printed, [shown] = run("%%sotdb\nclip(np.ones(2)), clip(np.ones(3))\nprint(len(In) - 1)")
    assert f"--> In[{int(printed)}]:2 in <module>" in shown["text/plain"]


def test_another_magic_may_follow_and_an_empty_report_is_one_line(run):
    status, printed, [shown] = run("%%sotdb\n%%time\nidle = 1")
    assert status == "ok" and "Wall time" in printed
    assert list(shown) == ["text/plain"] and shown["text/plain"].startswith("Nothing was compiled: no function")


def test_a_stop_prompts_through_the_kernel(run):
    call = "sotdb.reset(); print('result', clip(np.ones(2)).sum())"
    run("sotdb.add_event('BreakGraphError')")
    status, printed, _ = run(call, "print y", "nonsense", "list", "continue")
    assert status == "ok" and printed.endswith("result 4.0\n")
    assert "f64[2]" in printed and "nonsense" in printed and "y = x * 2" in printed
    for _ in range(2):
        status, printed, _ = run(call, "quit")
        assert status == "error" and printed.endswith("'quit' ended this cell.") and "result" not in printed
    status, printed, _ = run(call)
    assert status == "ok" and "cannot ask for input" in printed and printed.endswith("result 4.0\n")
    run("sotdb.clear_event()")
    assert "Breakpoint 2, clip (In[2]:5)" in run("sotdb.add_breakpoint('In[2]', 5); " + call, "continue")[1]
    run("sotdb.BM.clear()")
