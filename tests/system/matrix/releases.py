"""NVIDIA's own wheels of NCCL: at least one for each interface version and each way of unloading."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Release:
    version: str
    net: int
    tuner: int | None = None
    env: int | None = None
    profiler: int | None = None
    can_abort: bool = True  # Some wait for unfinished transfers for ever, over NCCL's own sockets too.
    layouts_from: str | None = None  # For a wheel without debug information.

    def since(self, minor: int) -> bool:
        return int(self.version.split(".")[1]) >= minor


RELEASES = (
    Release("2.17.1", net=6),
    Release("2.18.3", net=6),
    Release("2.19.3", net=7, tuner=1),
    Release("2.20.5", net=8, tuner=1),
    Release("2.21.5", net=8, tuner=2),
    Release("2.22.3", net=8, tuner=3),
    Release("2.23.4", net=8, tuner=3, profiler=1, can_abort=False),
    Release("2.24.3", net=9, tuner=4, profiler=2, can_abort=False),
    Release("2.26.5", net=10, tuner=4, profiler=3),
    Release("2.27.5", net=10, tuner=4, profiler=4),
    Release("2.28.9", net=11, tuner=5, env=1, profiler=5),
    Release("2.29.7", net=11, tuner=5, env=1, profiler=6),
    Release("2.30.7", net=12, tuner=6, env=2, profiler=6),
    Release("2.31.2", net=12, tuner=6, env=2, profiler=7),
    Release("2.32.3", net=12, tuner=6, env=2, profiler=7),
    Release("2.32.7", net=12, tuner=6, env=2, profiler=7, layouts_from="2.32.3"),
)


def fetch(version: str) -> Path:
    """Returns the folder that holds this wheel, which is downloaded once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "braid/nccl"
    if not (cache / version).exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as part:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
            pip += ["--target", f"{part}/wheel", f"nvidia-nccl-cu12=={version}"]
            if subprocess.run(pip).returncode != 0:  # pip does not resume a download that breaks off
                subprocess.run(pip, check=True)
            Path(part, "wheel").rename(cache / version)
    return cache / version
