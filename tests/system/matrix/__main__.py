"""Runs releases of NCCL over an installed Braid, and prints the table of docs/releases.md."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tests.system.install.installation import Installation, installed, plain_environment, tally
from tests.system.matrix.releases import RELEASES, Release, fetch

FIRST_PLAYED = 22
SIZES = ("-b", "1K", "-e", "1M", "-f", "32", "-n", "1", "-w", "0")


class Failure(Exception):
    pass


class Trial:
    def __init__(self, braid: Installation, release: Release, folder: Path) -> None:
        self.braid, self.release, self.folder = braid, release, folder
        self.options = ["--as-is", "--nccl", str(fetch(release.version)), "--logs", str(folder), *SIZES]
        if release.layouts_from:
            self.options += ["--layouts-from", str(fetch(release.layouts_from))]
        if not release.since(FIRST_PLAYED):
            self.options.append("--connect-only")

    def run(self, *options: str, **variables: str) -> str:
        """Returns what `braid try` printed, and the first rank's log. It checks the network itself."""
        # The folder stands in for one that the loader searches.
        variables["LD_LIBRARY_PATH"] = str(self.braid.plugin.parent)
        if "NCCL_ENV_PLUGIN" not in variables:
            variables["NCCL_NET_PLUGIN"] = "braid"
        command = [str(self.braid.command), "try", *options, *self.options]
        result = subprocess.run(command, env=plain_environment(**variables), capture_output=True, text=True)
        if result.returncode != 0:
            raise Failure(f"{' '.join(command)}\n{result.stderr}")
        text = result.stdout + (self.folder / "braid-rank0.log").read_text()
        # Older releases name the version only if it is not their newest.
        for version in re.findall(r"Loaded net plugin Braid \(v(\d+)\)", text):
            if int(version) != self.release.net:
                raise Failure(f"it took net v{version}")
        return text

    def expect(self, line: str, *options: str, **variables: str) -> None:
        if line not in self.run(*options, **variables):
            raise Failure(f"no line says {line!r}")

    def check_net(self) -> str:
        if not self.release.since(FIRST_PLAYED):
            self.run()
            return "connects"
        checks = ["split", "recreate"]
        if self.release.since(23):
            checks.append("bootstrap")
        if self.release.can_abort:
            checks.append("abort")
        self.run("all", "--gpus", "2", "--check", ",".join(checks))
        return "all collectives, one channel" if self.release.layouts_from else "all collectives"

    def check_collnet(self) -> str:
        if not self.release.since(FIRST_PLAYED) or self.release.layouts_from:
            return "not run"
        self.expect("# CollNet took", "--algo", "collnet-chain", "--check", "recreate")
        return "all-reduce"

    def check_tuner(self) -> str:
        if self.release.tuner is None:
            return "none"
        if self.release.since(FIRST_PLAYED):
            rules = self.folder / "rules.csv"
            rules.write_text("allreduce,0,4294967295,tree,ll,-1,-1,-1\n")
            self.expect("# Played for all-reduce: Tree/LL\n", NCCL_BRAID_TUNER_FILE=str(rules))
            return f"v{self.release.tuner}: obeyed"
        named = {} if self.release.since(21) else {"NCCL_TUNER_PLUGIN": "libnccl-tuner-braid.so"}
        self.expect("Braid would pick", NCCL_BRAID_TUNER="observe", **named)
        return f"v{self.release.tuner}: asked"

    def check_env(self) -> str:
        if self.release.env is None:
            return "none"
        said = self.run("--check", "split,recreate", NCCL_ENV_PLUGIN="braid")
        for line in (
            f"ENV/Plugin: Using Braid (v{self.release.env})",
            "the env plugin set",
            "# Braid carried",
        ):
            if line not in said:
                raise Failure(f"no line says {line!r}")
        return f"v{self.release.env}: turns Braid on"

    def check_profiler(self) -> str:
        if self.release.profiler is None:
            return "none"
        records = self.folder / "records"
        named = {} if self.release.since(28) else {"NCCL_PROFILER_PLUGIN": "libnccl-net-braid.so"}
        named |= {"NCCL_BRAID_METRICS_DIR": str(records), "NCCL_BRAID_PROFILER": "times"}
        self.run("sendrecv", "all-reduce", "--gpus", "2", **named)
        views = [json.loads(path.read_text())["communicators"][0] for path in records.glob("*.routine.json")]
        if sorted(view["rank"] for view in views if view["calls"]) != [0, 1, 2, 3] or len({view["id"] for view in views}) != 1:
            raise Failure(f"the records do not show one communicator of four ranks: {views}")
        is_timed = self.release.since(28)
        for view in views:
            _, kind, _, datatype, size, _, algorithm, protocol, _, entered, left = view["calls"][-1]
            is_right = (kind, datatype, size) == ("AllReduce", "ncclFloat32", 1 << 20)
            is_right &= algorithm in ("RING", "TREE") and protocol in ("LL", "LL128", "SIMPLE")
            if not is_right or (0 < entered <= left) != is_timed:
                raise Failure(f"the last call was recorded as {view['calls'][-1]}")
        return f"v{self.release.profiler}: calls{' and times' if is_timed else ''}"


def check(braid: Installation, release: Release) -> bool:
    with tempfile.TemporaryDirectory(prefix="braid-matrix-") as folder:
        try:
            trial = Trial(braid, release, Path(folder))
            cells = [f"v{release.net}: {trial.check_net()}", trial.check_collnet(), trial.check_tuner()]
            cells += [trial.check_env(), trial.check_profiler()]
        except (Failure, subprocess.CalledProcessError) as failure:
            print(f"| {release.version} | FAILED |\n{failure}", flush=True)
            return False
    print(f"| {release.version} | {' | '.join(cells)} |", flush=True)
    return True


def main() -> int:
    known = {release.version: release for release in RELEASES}
    parser = argparse.ArgumentParser(prog="python3 -m tests.system.matrix", description=__doc__)
    parser.add_argument("versions", nargs="*", help="default: all")
    parser.add_argument("--build", type=Path, default=Path("build"), help="a build to install and test")
    parser.add_argument("--installed", type=Path, help="instead, the folder that a tarball was unpacked in")
    options = parser.parse_args()
    for version in options.versions:
        if version not in known:
            parser.error(f"the matrix has no {version}; it has {', '.join(known)}")

    source = nullcontext(Installation(options.installed)) if options.installed else installed(options.build)
    with source as braid:
        print("| NCCL | Net | CollNet | Tuner | Env | Profiler |\n|---|---|---|---|---|---|")
        results = [check(braid, known[version]) for version in options.versions or known]
    return tally(results.count(True), results.count(False))


if __name__ == "__main__":
    sys.exit(main())
