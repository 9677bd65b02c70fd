"""Runs stock NCCL on 4 x 2 with a seeded fault, and prints how soon `braid report` named it.

From the project's root, after a build: python3 tests/plugin/recorder/rehearse.py [SEEDS]
"""

import json
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BRAID = "build/braid"
LIMIT_SECONDS = 15
FIRST_PORT = 20000
NAMESPACE = ("unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c")
LINK_UP = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo mtu 9000 up"

Findings = list[dict[str, Any]]


def shaping(port: int, mbit: int) -> str:
    """For this even port and the next."""
    return (
        " && tc qdisc add dev lo root handle 1: htb"
        f" && tc class add dev lo parent 1: classid 1:1 htb rate {mbit}mbit quantum 9000"
        f" && tc filter add dev lo parent 1: protocol ip u32 match ip dport {port} 0xfffe flowid 1:1"
    )


def has_begun(folder: Path) -> bool:
    logs = list(folder.glob("logs/*"))
    return len(logs) == 8 and all("Connected all rings" in log.read_text() for log in logs)


def watch(folder: Path, options: str, setup: str, is_named: Callable[[Findings], bool]) -> float | None:
    """The seconds from the first collective until the findings were these."""
    command = [*NAMESPACE, f'{LINK_UP}{setup} && exec "$@"', "sh", BRAID, "try", "-N", "4", "-g", "2"]
    command += ["--algo", "ring", "--random-bytes", "-w", "1", "-n", "100000", "--logs", f"{folder}/logs"]
    command += shlex.split(options)
    variables = {"NCCL_BRAID_METRICS_DIR": f"{folder}/records", "NCCL_BRAID_PROFILER": "times"}
    job = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL)
    try:
        while not has_begun(folder):
            if job.poll() is not None:
                sys.exit("the job did not start")
            time.sleep(0.1)
        began = time.monotonic()
        while (seconds := time.monotonic() - began) < LIMIT_SECONDS:
            report = subprocess.run([BRAID, "report", "--json", f"{folder}/records"], capture_output=True)
            findings = json.loads(report.stdout)["findings"] if report.returncode == 0 else []
            if is_named(findings):
                return seconds
            time.sleep(0.5)
        if not any('"transport": "socket"' in path.read_text() for path in folder.glob("records/*.json")):
            sys.exit("the records do not show that Braid carried the job")
        if findings:
            print(f"  It said instead: {findings}")
        return None
    finally:
        job.terminate()
        job.wait()


def blames(findings: Findings, cause: str, culprit: str) -> bool:
    return len(findings) == 1 and findings[0]["cause"] == cause and culprit in findings[0]["culprit"]


def blames_anyone(findings: Findings) -> bool:
    for finding in findings:
        print(f"  It said: {finding}")
    return bool(findings)


def rehearse(fault: str, seed: int, folder: Path) -> float | None:
    chance = random.Random(f"{fault} {seed}")
    rank = chance.randrange(8)
    size = chance.choice(["64K", "512K", "2M"])
    options = f"-b {size} -e {size}"
    if fault == "late rank":
        options += f" --late-rank {rank} --late-ms {chance.randrange(50, 200)}"
        return watch(folder, options, "", lambda found: blames(found, "late", f"rank {rank} on"))
    if fault == "mismatched call":
        options += f" --odd-rank {rank}"
        return watch(folder, options, "", lambda found: blames(found, "mismatch", f"rank {rank} on"))
    if fault == "slow link":
        return slow_link(chance, folder)
    return watch(folder, options, "", blames_anyone)


def slow_link(chance: random.Random, folder: Path) -> float | None:
    """Each node gets a port range of its own, and what comes to one node is shaped."""
    node = chance.randrange(4)
    mbit = chance.randrange(20, 60)
    ports = [FIRST_PORT + 2 * index for index in range(4)]
    launchers = " ".join(f"--launcher 'env NCCL_BRAID_PORT_RANGE={port}-{port + 1}'" for port in ports)
    setup = shaping(ports[node], mbit)
    receiver = re.compile(rf" to rank \d on .*, node{node}, over")
    return watch(
        folder,
        f"-b 2M -e 2M --proto simple {launchers}",
        setup,
        lambda found: blames(found, "slow", "the link") and bool(receiver.search(found[0]["culprit"])),
    )


def main() -> int:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    all_right = True
    for fault in ("late rank", "slow link", "mismatched call", "none"):
        times = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory(prefix="braid-rehearse-") as folder:
                times.append(rehearse(fault, seed, Path(folder)))
        named = [seconds for seconds in times if seconds is not None]
        all_right &= len(named) == (0 if fault == "none" else seeds)
        within = f", within {max(named):.1f} s" if named else ""
        print(f"Fault: {fault}. A culprit was named in {len(named)} of {seeds} runs{within}.", flush=True)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
