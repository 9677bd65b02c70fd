"""Braid as `meson install` or the tarball leaves it, in a folder that it was not configured for."""

import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Installation:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.command = self.find("bin/braid")
        self.plugin = self.find("libnccl-net-braid.so")

    def find(self, ending: str) -> Path:
        found = list(self.root.rglob(ending))
        if len(found) != 1:
            raise SystemExit(f"{self.root} should hold one {ending}, and holds {len(found)}")
        return found[0]


@contextmanager
def installed(build: Path) -> Iterator[Installation]:
    # `ninja uninstall` reads this list of the last installation, which may have been a real one.
    log = build / "meson-logs/install-log.txt"
    earlier = log.rename(log.with_suffix(".kept")) if log.exists() else None  # it may belong to root
    with tempfile.TemporaryDirectory(prefix="braid-installed-") as root:
        try:
            command = ["meson", "install", "-C", str(build), "--no-rebuild", "--quiet", "--destdir", root]
            subprocess.run(command, check=True)
        finally:
            if earlier is None:
                log.unlink(missing_ok=True)
            else:
                earlier.replace(log)
        yield Installation(Path(root))


def plain_environment(**more: str) -> dict[str, str]:
    """Keeps traffic on loopback, and has nothing else that concerns NCCL or the loader."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("NCCL_", "LD_"))}
    return {**kept, "NCCL_SOCKET_IFNAME": "lo", "NCCL_BRAID_TRANSPORT": "socket", **more}


def tally(passed: int, failed: int) -> int:
    """Prints the line that tests/tally.py counts, and returns the exit status."""
    print(f"test cases: {passed + failed} | {passed} passed | {failed} failed")
    return 1 if failed or not passed else 0


def run_cases(cases: type[unittest.TestCase]) -> int:
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(cases))
    failed = len(result.failures) + len(result.errors)
    return tally(result.testsRun - failed, failed)
