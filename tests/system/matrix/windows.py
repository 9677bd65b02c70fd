"""Registers a window across nodes, which starts NCCL's own verbs code beside Braid, on the stand-in."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.system.install.installation import plain_environment, tally
from tests.system.matrix.releases import fetch

# NCCL's verbs code looks for the module only here, so the job gets mounts of its own.
WITH_PEERMEM = """
mount -t tmpfs none /sys/module
mkdir /sys/module/nvidia_peermem
touch /sys/module/nvidia_peermem/version
exec "$@"
"""
REGISTERED = ("registered window: OK", "ncclRmaProxyConnectOnce", "# PASSED")
# A name, options, variables, and what the output and the first rank's log must say.
CASES: tuple[tuple[str, list[str], dict[str, str], tuple[str, ...]], ...] = (
    ("over verbs", ["--nics", "mlx5_0"], {"NCCL_BRAID_TRANSPORT": "ib"}, REGISTERED),
    ("over TCP, with two GPUs a node", ["--gpus", "2"], {}, REGISTERED),
    ("with no RDMA device", [], {"STRICT_VERBS_DEVICE": "none"}, ("NCCL made no window",)),
)


def run(build: Path, version: str, options: list[str], variables: dict[str, str]) -> str:
    environment = plain_environment(
        LD_LIBRARY_PATH=str(build / "tests/fixtures/strict_verbs"), STRICT_VERBS_GPU="peermem", **variables
    )
    with tempfile.TemporaryDirectory(prefix="braid-window-") as logs:
        command = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-ec", WITH_PEERMEM, "sh"]
        command += [str(build / "braid"), "try", "--check", "window", "--nccl", str(fetch(version))]
        command += ["-b", "64K", "-e", "64K", "-n", "1", "-w", "0", "--logs", logs, *options]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        log = Path(logs, "braid-rank0.log")
        return (log.read_text() if log.exists() else "") + result.stdout + result.stderr


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.system.matrix.windows", description=__doc__)
    parser.add_argument("versions", nargs="*", default=["2.30.7", "2.32.3"], help="default: %(default)s")
    parser.add_argument("--build", type=Path, default=Path("build"), help="a build with the tests")
    arguments = parser.parse_args()
    failed = 0
    runs = list(itertools.product(arguments.versions, CASES))
    for version, (name, options, variables, expected) in runs:
        said = run(arguments.build.resolve(), version, options, variables)
        if missing := [words for words in expected if words not in said]:
            failed += 1
            print(f"FAILED {version} {name}: no line says {missing[0]!r}", *said.splitlines()[-20:], sep="\n")
    return tally(len(runs) - failed, failed)


if __name__ == "__main__":
    sys.exit(main())
