"""Prints the rate of 8-byte all-reduces in each arm over that of the first. Usage: take_turns.py ROUNDS

A virtual machine's speed drifts by more than the arms differ. So their jobs live side by side, and all but
one are stopped at any time. Each gets an equal share of the clock, and the ratio of their times is true.
"""

import contextlib
import math
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The library's folder and NCCL_BRAID_PROFILER. The control shows the method's own error.
ARMS = {
    "without": ("build-without", "0"),
    "control": ("build-without", "0"),
    "calls": ("build-with", "calls"),
    "times": ("build-with", "times"),
}
TURN_SECONDS = 0.02


def start(arm: str) -> "subprocess.Popen[str]":
    folder, profiler = ARMS[arm]
    command = f"build/braid try -b 8 -e 8 -n 20000 -w 500 --no-in-place --plugin {folder}".split()
    environment = {**os.environ, "NCCL_BRAID_PROFILER": profiler}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def signal_tree(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has ended
        os.kill(pid, number)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            signal_tree(int(child), number)


def microseconds(job: "subprocess.Popen[str]") -> float:
    output, _ = job.communicate()
    if job.returncode != 0 or "used the network Braid" not in output:
        sys.exit(output)
    return next(float(line.split()[5]) for line in output.splitlines() if not line.startswith("#"))


def run_round(arms: list[str]) -> dict[str, float]:
    jobs = {arm: start(arm) for arm in arms}
    try:
        for job in jobs.values():
            signal_tree(job.pid, signal.SIGSTOP)
        while any(job.poll() is None for job in jobs.values()):
            for job in jobs.values():
                if job.returncode is None:
                    signal_tree(job.pid, signal.SIGCONT)
                time.sleep(TURN_SECONDS)
                if job.returncode is None:
                    signal_tree(job.pid, signal.SIGSTOP)
    finally:
        for job in jobs.values():
            if job.returncode is None:
                signal_tree(job.pid, signal.SIGCONT)
    return {arm: microseconds(job) / len(arms) for arm, job in jobs.items()}


def main() -> None:
    first, *others = arms = list(ARMS)
    shifts = (number % len(arms) for number in range(int(sys.argv[1])))
    rounds = [run_round(arms[shift:] + arms[:shift]) for shift in shifts]
    print(f"{first}: {statistics.median(times[first] for times in rounds):.1f} us")
    for arm in others:
        # Times come in whole turns, so a median would stick to a step.
        logs = [math.log(times[first] / times[arm]) for times in rounds]
        mean, error = statistics.mean(logs), 2 * statistics.stdev(logs) / math.sqrt(len(logs))
        print(f"{arm}: {math.exp(mean):.3f} ({math.exp(mean - error):.3f} to {math.exp(mean + error):.3f})")


main()
