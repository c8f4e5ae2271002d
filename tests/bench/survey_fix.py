"""Run `sotdb fix` on the programs in surveyed/ that have breaks, and count what becomes of each line with a break.

A line that several programs share counts once. The status is 1 if `fix` fails, or leaves a line with no reason given.
"""

import argparse
import collections
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from survey_forecast import SURVEYED, is_set_aside, real_causes, sites, warm

ROW = re.compile(r"(?m)^\d+\. (\w+): (\S+):(\d+) .*\n((?: {3}.*\n)*)")


def states_of(program, name):
    """The state of each line that has a row, or None if `fix` fails."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "sotdb", "fix", "-o", Path(folder, "patch"), program.name, name]
        run = subprocess.run(command, cwd=SURVEYED, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"==== {name}\n{run.stdout}", flush=True)
    states = {}
    for state, file, line, body in ROW.findall(run.stdout):
        if state == "left":
            state = "offered" if "offered:" in body else "explained" if "why:" in body else "unexplained"
        states.setdefault(("/".join(Path(file).parts[-2:]), int(line)), state)
    return states if run.returncode in (0, 1) and states else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set-aside", action="store_true", help="survey the third that is set aside, and not the rest")
    parser.add_argument("-k", default="", help="only programs whose file/name contains this")
    parser.add_argument("--cache", type=Path, default=Path("build/survey"), help="keeps the frameworks' own answers")
    arguments, outcomes = parser.parse_args(), {}
    for program in sorted(SURVEYED.glob("*.py")):
        for name in warm.python(program).stdout.split():
            if is_set_aside(name) != arguments.set_aside or arguments.k not in f"{program.stem}/{name}":
                continue
            real = real_causes(program, name, arguments.cache)
            if new := set() if isinstance(real, str) else sites(real).keys() - outcomes:
                states = states_of(program, name)
                outcomes |= {site: "failed" if states is None else states.get(site, "unexplained") for site in new}
    totals = collections.Counter(outcomes.values())
    print(f"{len(outcomes)} lines:", ", ".join(f"{count} {state}" for state, count in totals.most_common()))
    return bool(totals["failed"] or totals["unexplained"])


if __name__ == "__main__":
    sys.exit(main())
