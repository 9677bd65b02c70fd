"""Reads one pair of `braid bench --json` results a line, and prints the median ratio with its 95% interval."""

import json
import math
import statistics
import sys


def main() -> None:
    ratios = []
    for line in sys.stdin:
        first, second = (result["cases"][0]["arms"]["braid"]["median"] for result in json.loads(line))
        ratios.append(first["value"] / second["value"])
    ratios.sort()
    # The sign test's interval for a median assumes nothing about the noise.
    edge = max(math.floor(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios))) - 1, 0)
    print(f"{statistics.median(ratios):.3f} ({ratios[edge]:.3f} to {ratios[-1 - edge]:.3f}), {len(ratios)} pairs")


main()
