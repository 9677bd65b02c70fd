"""Runs `braid bench`, and prints what it gives as Markdown."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tests.system.install.installation import plain_environment

ROOT = Path(__file__).resolve().parents[2]
BRAID = Path(os.environ.get("BRAID_TEST_COMMAND", ROOT / "build/braid"))

Case = dict[str, Any]


def in_own_network(set_up: str) -> list[str]:
    """A prefix for a command, which then has a loopback of its own."""
    return ["unshare", "--net", "sh", "-ec", f'ip link set lo up\n{set_up}\nexec "$@"', "sh"]


def bench(*options: str, prefix: Sequence[str] = (), **variables: str) -> list[Case]:
    command = [*prefix, str(BRAID), "bench", "--json", *options]
    cases: list[Case] = json.loads(subprocess.check_output(command, env=plain_environment(**variables)))[
        "cases"
    ]
    return cases


def figure(case: Case, arm: str = "braid", field: str = "value") -> float:
    return float(case["arms"][arm]["median"][field])


def paired_ratios(case: Case, arm: str) -> list[float]:
    pairs = zip(case["arms"]["braid"]["samples"], case["arms"][arm]["samples"])
    return [ours["value"] / theirs["value"] for ours, theirs in pairs]


def with_range(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()
