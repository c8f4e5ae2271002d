"""Compare the forecast of `explain --native` with the real Dynamo and Paddle SOT, on the programs in surveyed/.

A site is a line with a break. Recall is the share of the framework's sites that were forecast. Precision is the share
of the forecast sites, hidden ones aside, that the framework has. A false alarm is a forecast break in a program that
the framework takes whole. A third of the families of programs is set aside by a hash of their names. Don't read those
while writing rules: their figures are the ones that say how the rules do on code that they have not seen.
"""

import argparse
import collections
import hashlib
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import warm

SURVEYED = Path(__file__).with_name("surveyed")
# Dynamo meets this break only in a comprehension that it compiles alone, after another break has split its caller.
CONSEQUENCE = "missing_tp_iternext"


def is_set_aside(name):
    return hashlib.sha256(name.partition("/")[0].encode()).digest()[0] % 3 == 0


def explain(program, name, *options):
    """The causes, or else the last line of the program's error."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        run = warm.sotdb("explain", *options, "--format", "json", "-o", report, program.name, name, cwd=SURVEYED)
        if run.returncode != 0:
            return (run.stderr.strip() or f"status {run.returncode}").splitlines()[-1][:200]
        return json.loads(report.read_text())["causes"]


def real_causes(program, name, cache):
    edition = hashlib.sha256(program.read_bytes()).hexdigest()[:8]
    path = cache / f"{program.stem}-{edition}" / f"{name.replace('/', '-')}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(explain(program, name)))
    return json.loads(path.read_text())


def sites(causes):
    """Each site, with its causes."""
    found = collections.defaultdict(list)
    for cause in causes:
        if cause["event"] == "BreakGraphError" and cause["reason"] != CONSEQUENCE:
            found["/".join(Path(cause["file"]).parts[-2:]), cause["line"]].append(cause)
    return found


def compare(real, forecast, verbose):
    shown = {site for site, causes in forecast.items() if not all(cause.get("hidden_behind") for cause in causes)}
    for label, table, wrong in ("missed", real, real.keys() - forecast), ("extra", forecast, shown - real.keys()):
        for site in sorted(wrong) if verbose else ():
            print(f"    {label} {site[0]}:{site[1]} {table[site][0]['reason']}: {table[site][0]['statement']}")
    signatures = {cause["signature"] for causes in forecast.values() for cause in causes}
    return collections.Counter(
        with_breaks=int(bool(real)),
        taken_whole=int(not real),
        sites=len(real),
        foreseen=len(real.keys() & forecast),
        same_signature=sum(causes[0]["signature"] in signatures for causes in real.values()),
        shown=len(shown),
        real=len(shown & real.keys()),
        false_alarms=int(bool(forecast) and not real),
    )


def summarize(label, totals):
    recall, precision = totals["foreseen"] / (totals["sites"] or 1), totals["real"] / (totals["shown"] or 1)
    print(f"{label}: recall {recall:.0%}, precision {precision:.0%};", *(f"{n} {v}," for n, v in totals.items()))


def survey(program, arguments):
    totals = collections.Counter()
    for name in warm.python(program).stdout.split():
        if is_set_aside(name) != arguments.set_aside or arguments.k not in f"{program.stem}/{name}":
            continue
        real = real_causes(program, name, arguments.cache)
        if isinstance(real, str):
            print(f"{name}: left out, as it fails under the framework: {real}", flush=True)
            continue
        forecast = explain(program, name, "--native")
        if isinstance(forecast, str):
            print(f"{name}: FAILS under --native: {forecast}")
            forecast, totals["failed"] = [], totals["failed"] + 1
        row = compare(sites(real), sites(forecast), arguments.verbose)
        print(f"{name}: {row['foreseen']} of {row['sites']} foreseen, {row['shown'] - row['real']} extra", flush=True)
        totals.update(row)
    summarize(program.stem, totals)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set-aside", action="store_true", help="survey the third that is set aside, and not the rest")
    parser.add_argument("-k", default="", help="only programs whose file/name contains this")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each site that is missed or extra")
    parser.add_argument("--cache", type=Path, default=Path("build/survey"), help="keeps the frameworks' own answers")
    arguments, totals = parser.parse_args(), collections.Counter()
    for program in sorted(SURVEYED.glob("*.py")):
        totals.update(survey(program, arguments))
    summarize("all", totals)
    return bool(totals["failed"])


if __name__ == "__main__":
    sys.exit(main())
