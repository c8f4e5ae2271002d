"""Capture real models, check every bit of four calls with new data, and list what still breaks their graphs.

The exit status is 1 if any captured call differs from a plain one.
"""

import argparse
import collections
import os
import sys
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Each workload runs in a forked child.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import transformers.modeling_layers  # noqa: F401 - slow to import, so the children inherit it.

from models.catalogue import GROUPS, WORKLOADS
from models.check import causes, check
from support.child import ChildFailed, in_child


def examine(name):
    result = check(WORKLOADS[name])
    return result, [] if result.one_graph else causes(WORKLOADS[name])


def place_of(cause):
    file = str(cause["file"]).rpartition("site-packages/")[2].removeprefix(f"{Path.cwd()}/")
    return f"{file}:{cause['line']} in {cause['function']}: {cause.get('detail') or ''}".removesuffix(": ")


def survey(name, places, verbose):
    """Print one row. Return whether the workload is exact, and whether it is one graph."""
    try:
        result, found = in_child(examine, name, seconds=300)
    except ChildFailed as failure:
        print(f"  {name:32} FAILED: {failure if verbose else str(failure).strip().splitlines()[-1][:200]}", flush=True)
        return False, False
    for cause in found:
        places[cause["reason"]][place_of(cause)].add(name)
    first, later = result.first_call, result.all_calls["translations"] - result.first_call["translations"]
    print(
        f"  {name:32} {first['translations']:4} graphs {first['ops']:5} ops {first['breaks']:3} breaks",
        f"{first['fallbacks']:2} fallbacks {later:4} more graphs in later calls",
        f"DIFFERS: {result.difference[:200]}" if result.difference else "",
        flush=True,
    )
    return result.difference is None, result.one_graph


def print_reasons(places, most_places):
    def affected(by_place):
        return len(set().union(*by_place.values()))

    for reason, by_place in sorted(places.items(), key=lambda item: -affected(item[1])):
        print(f"\n{reason}: {affected(by_place)} workloads, {len(by_place)} places")
        for place, names in sorted(by_place.items(), key=lambda item: -len(item[1]))[:most_places]:
            print(f"  {len(names):3}  {place}  ({', '.join(sorted(names)[:3])})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"workloads, or groups: {', '.join(GROUPS)}; the default is all")
    parser.add_argument("--list", action="store_true", help="print the names")
    parser.add_argument("--places", type=int, default=15, metavar="N", help="places to show for each reason")
    parser.add_argument("-v", action="store_true", help="show the traceback of a failure")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*GROUPS, *WORKLOADS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}; see --list")

    places = collections.defaultdict(lambda: collections.defaultdict(set))
    outcomes = {}
    for group, members in GROUPS.items():
        names = [name for name in members if not arguments.names or {group, name} & set(arguments.names)]
        if arguments.list:
            print(f"{group}: {' '.join(names)}")
        elif names:
            print(group)
            outcomes[group] = [survey(name, places, arguments.v) for name in names]
    print_reasons(places, arguments.places)
    print()
    for group, rows in outcomes.items():
        exact, whole = map(sum, zip(*rows))
        print(
            f"{group:14} {len(rows):3} workloads, {exact:3} bit-equal, {whole:3} in one graph ({whole / len(rows):.0%})"
        )
    return 0 if all(exact for rows in outcomes.values() for exact, _ in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
