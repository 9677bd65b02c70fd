"""Compression of real tensors: the codec alone, and under stock NCCL on the slow network."""

import csv
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.figures.collectives import COLLECTIVES
from tests.figures.measuring import BRAID, ROOT, print_table
from tests.system.install.installation import plain_environment

FILES = [
    "weights.bf16",
    "activations.bf16",
    "grads.r4.bf16",
    "grads-autocast.r1.fp32",
    "grads-autocast.r4.fp32",
]
FILES += ["grads.r4.fp32", "grads.r4.fp16"]
NETWORK = ["--nodes", "4", "--rate-mbit", "1000", "--delay-us", "100"]
ONE_SIZE = ["--net", "both", "-b", "16M", "-e", "16M", "-w", "1", "--round-bytes", "32M"]


def folders() -> list[Path]:
    named = os.environ.get("BRAID_TENSORS")
    if not named:
        sys.exit(
            "Set BRAID_TENSORS to folders that tools/capture_tensors.py has filled, with colons between."
        )
    return [Path(folder) for folder in named.split(":")]


def codec() -> None:
    for folder in folders():
        print(folder.name, flush=True)
        files = [str(folder / name) for name in FILES]
        subprocess.run([str(ROOT / "build/tests/plugin/codec/codec_benchmark"), *files], check=True)


def tried(*options: str) -> str:
    return subprocess.check_output([str(BRAID), "try", *options], env=plain_environment(), text=True)


def speed_up(*options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "times.csv"
        tried(*options, *ONE_SIZE, "--csv", str(file))
        times = {
            row["network"]: float(row["time_us"]) for row in csv.DictReader(file.read_text().splitlines())
        }
    return f"{times['stock'] / times['braid']:.2f}"


def step_speed_up(workload: str, *files: Path) -> str:
    output = tried("--workload", workload, "--rounds", "3", *NETWORK, *(f"--data={file}" for file in files))
    return str(re.findall(r"a speed-up of ([\d.]+)x", output)[0])


def rows_of(folder: Path) -> Iterator[tuple[str, str]]:
    gradients = folder / "grads.r1.bf16"
    yield "DDP step", step_speed_up("ddp", folder / "grads-autocast.r1.fp32")
    yield "FSDP step", step_speed_up("fsdp", folder / "weights.bf16", gradients)
    for name in COLLECTIVES:
        yield name, speed_up(name, *NETWORK, f"--data={gradients}")
    # Sixteen stand-in GPUs need a slower network, or the processor sets the pace.
    four_by_four = ["--nodes", "4", "--gpus", "4", "--rate-mbit", "250", "--delay-us", "400", "--rounds", "3"]
    yield (
        "all-reduce on 4 x 4, CollNet",
        speed_up(*four_by_four, "--algo=collnet-chain", f"--data={gradients}"),
    )


def under_nccl() -> None:
    columns = {folder.name: dict(rows_of(folder)) for folder in folders()}
    names = next(iter(columns.values()))
    print_table(
        ["Speed-up", *columns], ([name, *(rows[name] for rows in columns.values())] for name in names)
    )
