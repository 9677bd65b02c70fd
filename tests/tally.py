"""Counts the Catch2 test cases in Meson's test logs, and fails if any failed."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

ALL_PASSED = re.compile(r"^All tests passed \(.* in (\d+) test cases?\)", re.MULTILINE)
# A failure, or the heading with the name of its test case.
FAILURE = re.compile(r"^.*: FAILED:\n(?:.+\n){0,20}|(?<=-{79}\n)(?:[^-\n].*\n)+(?=-{79}\n)", re.MULTILINE)
SUMMARY = re.compile(r"^test cases:(.*)", re.MULTILINE)


def count_program(output: str, succeeded: bool) -> Counter[str]:
    counts = Counter(passed=sum(int(number) for number in ALL_PASSED.findall(output)))
    for summary in SUMMARY.findall(output):
        for number, outcome in re.findall(r"(\d+) (passed|failed|skipped)", summary):
            counts[outcome] += int(number)
    # A crash, a time-out or a run of no tests leaves no line that says so.
    if counts["failed"] == 0 and (not succeeded or counts["passed"] == 0):
        counts["failed"] = 1
    return counts


def print_failures(name: str, result: str, output: str) -> None:
    """Meson has printed them too, but far above, and only the end of a long output."""
    print(f"Failed: {name} ({'no test was counted' if result == 'OK' else result})")
    for excerpt in FAILURE.findall(output)[:10]:
        print(excerpt)


def count_log(log: Path) -> Counter[str]:
    lines = log.read_text().splitlines() if log.exists() else []
    if not lines:
        print(f"{log} has no results: the build failed")
        return Counter(failed=1)
    total: Counter[str] = Counter()
    for line in lines:
        test = json.loads(line)
        if test["result"] == "SKIP":
            print(f"{test['name']}: {test['stdout'].strip()}")
            total["skipped"] += 1
            continue
        counts = count_program(test["stdout"], test["result"] == "OK")
        if counts["failed"]:
            print_failures(test["name"], test["result"], test["stdout"])
        total += counts
    return total


def main() -> int:
    total = sum((count_log(Path(name)) for name in sys.argv[1:]), Counter[str]())
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
