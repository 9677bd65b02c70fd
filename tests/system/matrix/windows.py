"""Registers a window across nodes, which starts NCCL's own verbs code beside Braid, on the stand-in."""

import argparse
import itertools
import sys
from pathlib import Path

from tests.system.install.installation import tally
from tests.system.matrix.stand_in import try_on_stand_in

WINDOW = ["--check", "window", "-b", "64K", "-e", "64K", "-n", "1", "-w", "0"]
REGISTERED = ("registered window: OK", "ncclRmaProxyConnectOnce", "# PASSED")
# A name, options, variables, and what the output and the first rank's log must say.
CASES: tuple[tuple[str, list[str], dict[str, str], tuple[str, ...]], ...] = (
    ("over verbs", ["--nics", "mlx5_0"], {"NCCL_BRAID_TRANSPORT": "ib"}, REGISTERED),
    ("over TCP, with two GPUs a node", ["--gpus", "2"], {}, REGISTERED),
    ("with no RDMA device", [], {"STRICT_VERBS_DEVICE": "none"}, ("NCCL made no window",)),
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.system.matrix.windows", description=__doc__)
    parser.add_argument("versions", nargs="*", default=["2.30.7", "2.32.3"], help="default: %(default)s")
    parser.add_argument("--build", type=Path, default=Path("build"), help="a build with the tests")
    arguments = parser.parse_args()
    failed = 0
    runs = list(itertools.product(arguments.versions, CASES))
    for version, (name, options, variables, expected) in runs:
        said = try_on_stand_in(arguments.build.resolve(), version, WINDOW + options, variables)
        if missing := [words for words in expected if words not in said]:
            failed += 1
            print(f"FAILED {version} {name}: no line says {missing[0]!r}", *said.splitlines()[-20:], sep="\n")
    return tally(len(runs) - failed, failed)


if __name__ == "__main__":
    sys.exit(main())
