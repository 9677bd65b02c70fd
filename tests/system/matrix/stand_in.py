"""Runs `braid try` under a release of NCCL, on the stand-in for libibverbs with GPU memory."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.system.install.installation import plain_environment
from tests.system.matrix.releases import fetch

# NCCL's verbs code looks for the module only here, so the job gets mounts of its own.
WITH_PEERMEM = """
mount -t tmpfs none /sys/module
mkdir /sys/module/nvidia_peermem
touch /sys/module/nvidia_peermem/version
exec "$@"
"""


def try_on_stand_in(build: Path, version: str, options: list[str], variables: dict[str, str]) -> str:
    """Gives the first rank's log and the output."""
    environment = plain_environment(
        LD_LIBRARY_PATH=str(build / "tests/fixtures/strict_verbs"), STRICT_VERBS_GPU="peermem", **variables
    )
    with tempfile.TemporaryDirectory(prefix="braid-stand-in-") as logs:
        command = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-ec", WITH_PEERMEM, "sh"]
        command += [str(build / "braid"), "try", "--nccl", str(fetch(version)), "--logs", logs, *options]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        log = Path(logs, "braid-rank0.log")
        return (log.read_text() if log.exists() else "") + result.stdout + result.stderr
