#!/usr/bin/env python3
"""Times all-reduce with CollNet against Ring and Tree, under stock NCCL on braid try's slow network.

Prints the tables of docs/collnet.md. Run it on a quiet machine; it takes about two minutes.
"""

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

Times = dict[int, float]  # microseconds by size

# One-way delay in microseconds, and rate in Mb/s.
NETWORKS = [(250, 4000), (1000, 1000), (4000, 250)]
PROTOCOLS = ["ll", "ll128", "simple"]


def run(braid: str, options: str) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "times.csv"
        command = [braid, "try", "--no-in-place", "--random-bytes", "--rounds", "3", "--csv", str(results)]
        subprocess.run([*command, *options.split()], check=True, stdout=subprocess.DEVNULL)
        with results.open() as rows:
            return {int(row["bytes"]): float(row["time_us"]) for row in csv.DictReader(rows)}


def best(runs: list[Times]) -> Times:
    return {size: min(times[size] for times in runs) for size in runs[0]}


def latency(braid: str, delay: int, rate: int) -> None:
    common = f"-N 8 -b 1K -e 64K -f 4 -w 10 -n {8000 // delay} --delay-us {delay} --rate-mbit {rate}"
    ring = run(braid, f"{common} --algo ring")
    tree = best([run(braid, f"{common} --algo tree --proto {protocol}") for protocol in PROTOCOLS])
    peers = run(braid, f"{common} --algo collnet-chain")
    for size, time in peers.items():
        print(
            f"| {delay} us, {rate} Mb/s | {size >> 10} KiB | {ring[size] / 1e3:.2f} | {tree[size] / 1e3:.2f} "
            f"| {time / 1e3:.2f} | {time / min(ring[size], tree[size]):.2f} |",
            flush=True,
        )


def bandwidth(braid: str, delay: int, rate: int) -> None:
    size = 32 << 20
    common = f"-N 4 -b {size} -e {size} -w 0 -n 1 --delay-us {delay} --rate-mbit {rate}"
    ring = run(braid, f"{common} --algo ring --proto simple")[size]
    peers = run(braid, f"{common} --algo collnet-chain")[size]
    servers = run(braid, f"{common} --algo collnet-chain --reducers 4")[size]
    print(
        f"| {delay} us, {rate} Mb/s | {size >> 20} MiB | {ring / 1e3:.0f} "
        f"| {ring / peers:.2f} | {ring / servers:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--braid", default="build/braid")
    parser.add_argument("--only", choices=["latency", "bandwidth"])
    arguments = parser.parse_args()
    if arguments.only != "bandwidth":
        print("| Network | Size | Ring, ms | Tree, ms | Peers, ms | Of the better |")
        print("|---|---|---|---|---|---|")
        for network in NETWORKS:
            latency(arguments.braid, *network)
    if arguments.only != "latency":
        print("\n| Network | Size | Ring, ms | Peers' speed-up | Four servers' speed-up |")
        print("|---|---|---|---|---|")
        for network in NETWORKS:
            bandwidth(arguments.braid, *network)


if __name__ == "__main__":
    main()
