"""Prints the tables of docs/performance.md, and draws its plot. Run it as root, on a quiet machine."""

import argparse
import multiprocessing
import sys

from tests.figures import collectives, compression, loopback, slow_flow

PARTS = {
    "tcp": loopback.standard_cases,
    "iperf": loopback.against_iperf,
    "connections": loopback.many_connections,
    "slow-flow": slow_flow.one_slow_flow,
    "collectives": collectives.on_loopback,
    "slow-collectives": collectives.on_a_slow_network,
}
# These need real tensors, so they run only by name.
TENSOR_PARTS = {"codec": compression.codec, "compression": compression.under_nccl}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.figures", description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=PARTS | TENSOR_PARTS, help="by default, all that need no tensors"
    )
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else PARTS:
        # A part may leave its process in another network namespace.
        process = multiprocessing.Process(target=(PARTS | TENSOR_PARTS)[name])
        process.start()
        process.join()
        if process.exitcode != 0:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
