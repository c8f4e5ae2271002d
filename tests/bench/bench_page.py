"""How the page of `--format html` grows with a graph, and how long its reader waits.

The graph is a seeded chain that hardly folds. Each time is the CPU time of the page's thread in headless Chromium, and
the median of 5. It fails if a click at ten times the size takes over 100 ms, or opening over ten times as long.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.browser import Browser  # noqa: E402
from support.debugging import ROOT, sotdb  # noqa: E402

PROGRAM = ROOT / "tests" / "integration" / "debugger" / "reports" / "programs" / "long.py"
SIZES = (5_000, 50_000)
ROUNDS = 5

CLICK = "[...document.querySelectorAll(arguments[0])].at(-1).dispatchEvent(new MouseEvent('click', {bubbles: true}))"
CLICKS = {
    "a click on a statement": "#rows .row",
    "a click on a line": "#source .recorded",
    "the first drawing": "[data-tab=drawing]",
    "a click on a node": ".node",
}


def busy_milliseconds(browser: Browser) -> float:
    browser.settle()
    metrics = browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(1000 * metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def one_round(browser: Browser, page: Path) -> dict[str, float]:
    browser.driver.switch_to.new_window("tab")  # It has a process of its own, whose clock starts from nothing.
    browser.resize(1500, 900)
    browser.driver.execute_cdp_cmd("Performance.enable", {})
    browser.driver.get(page.as_uri())
    times = {"opening": busy_milliseconds(browser)}
    assert f"SIR{int(page.stem):,}" in browser.texts("#tabs button")
    for name, selector in CLICKS.items():
        start = busy_milliseconds(browser)
        browser.evaluate(CLICK, selector)
        times[name] = busy_milliseconds(browser) - start
    browser.driver.close()
    browser.driver.switch_to.window(browser.driver.window_handles[0])
    return times


def main() -> int:
    medians = []
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        pages = [Path(folder) / f"{size}.html" for size in SIZES]
        for size, page in zip(SIZES, pages):
            sotdb("explain", "--format", "html", "-o", page, PROGRAM, size).check_returncode()
        rounds = [[one_round(browser, page) for page in pages] for _ in range(ROUNDS)]
        for size, page, samples in zip(SIZES, pages, zip(*rounds)):
            medians.append({name: statistics.median(sample[name] for sample in samples) for name in samples[0]})
            times = ", ".join(f"{name} {time:.0f} ms" for name, time in medians[-1].items())
            print(f"{size:,} statements, {page.stat().st_size / 1e6:.1f} MB: {times}")
    small, large = medians
    slowest_click = max(time for name, time in large.items() if name.startswith("a click"))
    print(f"ten times the statements open in {large['opening'] / small['opening']:.1f} times as long")
    return int(slowest_click > 100 or large["opening"] > 10 * small["opening"])


if __name__ == "__main__":
    sys.exit(main())
