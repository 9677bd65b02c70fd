"""Collectives under stock NCCL, with the CPU stand-in for the GPU."""

import csv
import subprocess
import tempfile
from pathlib import Path

from tests.figures.measuring import BRAID, print_table
from tests.system.install.installation import plain_environment

COLLECTIVES = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]


def size_text(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB"


def print_speed_ups(*options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "times.csv"
        command = [str(BRAID), "try", *COLLECTIVES, "--net", "both", "--random-bytes", "--csv", str(file)]
        subprocess.run([*command, *options], env=plain_environment(), stdout=subprocess.DEVNULL, check=True)
        rows = list(csv.DictReader(file.read_text().splitlines()))
    times = {(row["collective"], int(row["bytes"]), row["network"]): float(row["time_us"]) for row in rows}
    sizes = sorted({size for _, size, _ in times})
    print_table(
        ["Speed-up", *map(size_text, sizes)],
        (
            [name, *(f"{times[name, size, 'stock'] / times[name, size, 'braid']:.2f}" for size in sizes)]
            for name in COLLECTIVES
        ),
    )


def on_loopback() -> None:
    print_speed_ups("--rounds", "21", "-n", "50", "--round-bytes", "32M")


def on_a_slow_network() -> None:
    network = ["--nodes", "4", "--instance", "ecs.gn7i-c32g1.8xlarge", "--slowdown", "20"]
    print_speed_ups(*network, "--rounds", "15", "-n", "10", "-w", "1", "--round-bytes", "1M")
