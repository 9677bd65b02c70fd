"""With default settings, stock NCCL never runs LL128 over an eRDMA path that tears its lines."""

import argparse
import itertools
import re
import sys
from pathlib import Path

from tests.system.install.installation import tally
from tests.system.matrix.stand_in import try_on_stand_in

SET_UPS = (("erdma-standard", 1), ("erdma-compat", 2))  # With the GPUs of a node.
SIZES = ["all-reduce", "all-gather", "-b", "16K", "-e", "4M", "-f", "16", "-n", "1", "-w", "0"]


def fault_in(build: Path, version: str, device: str, gpus: int, mtu: int) -> str | None:
    variables = {"STRICT_VERBS_DEVICE": device, "STRICT_VERBS_MTU": str(mtu), "NCCL_BRAID_TRANSPORT": "auto"}
    # The NIC is beside an NVLink GPU, which is where NCCL likes LL128 best.
    layout = ["--gpus", str(gpus), "--nics", "erdma_0" if mtu == 8500 else "erdma_0-host"]
    said = try_on_stand_in(build, version, [*SIZES, *layout], variables)
    if "# PASSED" not in said or "messages over erdma" not in said:
        return "\n".join(["it did not pass over eRDMA", *said.splitlines()[-20:]])
    if ", staged" in said:
        return "Braid copied what it received"
    # At the safe MTU it must run, or the others would prove nothing.
    plays_ll128 = bool(re.search(r"^# Played for .*/LL128", said, re.MULTILINE))
    return None if plays_ll128 == (mtu == 8500) else f"LL128 {'ran' if plays_ll128 else 'did not run'}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.system.matrix.ll128", description=__doc__)
    parser.add_argument("versions", nargs="*", default=["2.28.9", "2.30.7"], help="default: %(default)s")
    parser.add_argument("--build", type=Path, default=Path("build"), help="a build with the tests")
    arguments = parser.parse_args()
    runs = list(itertools.product(arguments.versions, SET_UPS, (8500, 1500)))
    failed = 0
    for version, (device, gpus), mtu in runs:
        if fault := fault_in(arguments.build.resolve(), version, device, gpus, mtu):
            failed += 1
            print(f"FAILED {version} {device} at MTU {mtu}: {fault}")
    return tally(len(runs) - failed, failed)


if __name__ == "__main__":
    sys.exit(main())
