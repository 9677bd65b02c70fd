"""Starts the ranks of one job, each posing as a host of its own, and collects what they return."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_acceptance.evidence import Evidence

Facts = dict[str, Any]

STOCK = "stock"


class Failure(Exception):
    """Something that the run set out to show does not hold."""


@dataclass(frozen=True)
class Job:
    workload: str
    network: str  # STOCK, or the transport of Braid's that must carry the data
    variables: dict[str, str] = field(default_factory=dict)
    variant: str = ""

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.workload, self.network, self.variant]))


@dataclass
class Outcome:
    results: list[Facts]
    evidence: list[Evidence]  # Empty in a rehearsal.


@dataclass
class Launcher:
    folder: Path
    ranks: int
    backend: str
    transport: str
    job_seconds: float
    deadline: float
    rank_command: tuple[str, ...]
    library_folder: Path | None = None
    rehearsal: bool = False  # Braid is not in the path, so nothing is asked about the network.

    def describe_machine(self) -> Facts:
        return self._run_ranks(Job("describe", self.transport), 1)[0]

    def run(self, job: Job) -> Outcome:
        try:
            results = self._run_ranks(job, self.ranks)
            if self.rehearsal:
                return Outcome(results, [])
            evidence = [self._prove(job, rank, result) for rank, result in enumerate(results)]
            return Outcome(results, evidence)
        except Failure as failure:
            raise Failure(f"{job.name}: {failure}") from None

    def environment(self, job: Job, rank: int) -> dict[str, str]:
        files = self._files(job, rank)
        variables = {"NCCL_RAS_ENABLE": "0", "OMP_NUM_THREADS": "1", **os.environ}
        variables.pop("NCCL_COMM_ID", None)  # It would name another job's first rank.
        variables.update(
            NCCL_HOSTID=f"node{rank}",
            NCCL_MNNVL_ENABLE="0",  # NVLink between hosts would pass the network by.
            NCCL_SOCKET_IFNAME="lo",
            NCCL_BRAID_IFNAME="lo",
            GLOO_SOCKET_IFNAME="lo",
            NCCL_DEBUG="INFO",
            NCCL_DEBUG_SUBSYS="INIT,NET,ENV",
            NCCL_DEBUG_FILE=str(files / "nccl.log"),
            NCCL_BRAID_METRICS_DIR=str(files),
            CUBLAS_WORKSPACE_CONFIG=":4096:8",  # cuBLAS repeats its bits only with this.
            RANK=str(rank),
        )
        if self.transport == "socket":
            variables["NCCL_IB_DISABLE"] = "1"
        if job.network == STOCK:
            for name in ("NCCL_NET", "NCCL_TUNER_PLUGIN", "NCCL_ENV_PLUGIN"):
                variables.pop(name, None)
            variables["NCCL_NET_PLUGIN"] = "none"
        else:
            variables.update(NCCL_NET_PLUGIN="braid", NCCL_NET="Braid", NCCL_BRAID_TRANSPORT=job.network)
            if "braid" in variables.get("NCCL_ENV_PLUGIN", ""):  # it would load its own copy of Braid
                variables["NCCL_ENV_PLUGIN"] = "none"
        _prepend(variables, "PYTHONPATH", Path(__file__).resolve().parents[1])
        if self.library_folder:
            _prepend(variables, "LD_LIBRARY_PATH", self.library_folder)
        return {**variables, **job.variables}

    def _files(self, job: Job, rank: int) -> Path:
        return self.folder / job.name / f"rank{rank}"

    def _prove(self, job: Job, rank: int, result: Facts) -> Evidence:
        evidence = Evidence.read(self._files(job, rank))
        if job.network == STOCK:
            doubt = evidence.doubt_of_stock()
        else:
            doubt = evidence.doubt_of_braid(job.network, result["least_sent_bytes"])
        if doubt:
            raise Failure(f"rank {rank} {doubt}")
        return evidence

    def _run_ranks(self, job: Job, ranks: int) -> list[Facts]:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise Failure("not started, because the run's time is up (see --timeout)")
        seconds, option = min((self.job_seconds, "--job-timeout"), (left, "--timeout"))
        processes: list[subprocess.Popen[bytes]] = []
        try:
            for rank in range(ranks):
                processes.append(self._start(job, rank, ranks, seconds))
            statuses = _wait(processes, seconds)
        finally:
            for process in processes:
                process.kill()
                process.wait()
        if any(statuses):
            raise Failure("; ".join(self._ending(job, rank, end) for rank, end in enumerate(statuses) if end))
        if None in statuses:
            raise Failure(f"the ranks did not end within {seconds:.0f} s (see {option})")
        try:
            return [json.loads((self._files(job, rank) / "result.json").read_text()) for rank in range(ranks)]
        except FileNotFoundError as error:
            raise Failure(f"a rank ended without writing {error.filename}") from None

    def _start(self, job: Job, rank: int, ranks: int, seconds: float) -> subprocess.Popen[bytes]:
        files = self._files(job, rank)
        files.mkdir(parents=True)
        order = dict(rank=rank, ranks=ranks, backend=self.backend, folder=str(files), seconds=seconds)
        with (files / "output.txt").open("wb") as output:
            return subprocess.Popen(
                [*self.rank_command, job.workload, json.dumps(order)],
                env=self.environment(job, rank),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def _ending(self, job: Job, rank: int, status: int) -> str:
        files = self._files(job, rank)
        ending = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
        error = files / "error.txt"
        cause = error.read_text() if error.exists() else f"see {files / 'output.txt'}"
        return "; ".join([f"rank {rank} {ending}: {cause}", *Evidence.read(files).warnings[:1]])


def _prepend(variables: dict[str, str], name: str, folder: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, [str(folder), variables.get(name)]))


def _wait(processes: list[subprocess.Popen[bytes]], seconds: float) -> list[int | None]:
    """Returns at the first failure, because the other ranks would wait for that one for ever."""
    deadline = time.monotonic() + seconds
    while True:
        statuses = [process.poll() for process in processes]
        if any(statuses) or None not in statuses or time.monotonic() >= deadline:
            return statuses
        time.sleep(0.05)
