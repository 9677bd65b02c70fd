"""Reads lines of an arm and its time, and prints each arm's rate over that of the first, round by round."""

import math
import statistics
import sys


def main() -> None:
    times: dict[str, list[float]] = {}
    for line in sys.stdin:
        arm, time = line.split()
        times.setdefault(arm, []).append(float(time))
    first, *others = times
    print(f"{first}: {statistics.median(times[first]):.1f} us")
    for arm in others:
        ratios = sorted(theirs / own for theirs, own in zip(times[first], times[arm]))
        # The sign test's 95% interval for a median assumes nothing about the noise.
        edge = max(math.floor(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios))) - 1, 0)
        print(f"{arm}: {statistics.median(ratios):.3f} ({ratios[edge]:.3f} to {ratios[-1 - edge]:.3f})")


main()
