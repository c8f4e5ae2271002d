"""Measure `sotdb --help` beside `python -c pass`, with the installed command of the environment that runs this.

The two take turns, and a figure is the median ratio of the pairs. An empty environment is the hardest case, since
whatever else is installed slows both sides alike.
"""

import os
import statistics
import sys
import time

PAIRS, LIMIT = 200, 2.0


def measure(*command: str) -> tuple[float, float]:
    """Seconds on the clock, and on the processor."""
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def main() -> int:
    sotdb = os.path.join(os.path.dirname(sys.executable), "sotdb")
    pairs = [(measure(sys.executable, "-c", "pass"), measure(sotdb, "--help")) for _ in range(PAIRS)]
    ratios = []
    for index, name in enumerate(("clock", "processor")):
        ratios.append(statistics.median(ours[index] / plain[index] for plain, ours in pairs))
        plain, ours = (1000 * statistics.median(pair[side][index] for pair in pairs) for side in (0, 1))
        print(f"{name:10} python -c pass {plain:5.1f} ms   sotdb --help {ours:5.1f} ms   ratio {ratios[-1]:.2f}")
    print(f"The limit is {LIMIT}: {'met' if max(ratios) <= LIMIT else 'MISSED'}.")
    return max(ratios) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
