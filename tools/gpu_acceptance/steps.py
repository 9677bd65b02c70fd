"""Each step runs its jobs and judges them. It returns lines for people, and leaves figures in `facts`."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from dataclasses import asdict, dataclass, field

from gpu_acceptance.evidence import compression_ratio
from gpu_acceptance.jobs import STOCK, Facts, Failure, Job, Launcher, Outcome
from gpu_acceptance.sockets import free_ports

NAMES = ("collectives", "windows", "reset", "ddp", "fsdp", "workers")
# With three ranks or more, the two networks may add in different orders.
LOSS_TOLERANCE = 1e-4
# Ranks on one card take turns on it. Large buffers keep the sockets busy while a rank waits for its turn.
SWEEP_VARIABLES = {"NCCL_BUFFSIZE": str(32 << 20)}


class Skipped(Exception):
    """This machine or release cannot run the step, with or without Braid."""


@dataclass
class Step:
    launcher: Launcher
    worker_counts: list[int]
    facts: Facts = field(default_factory=dict)

    def run(self, name: str) -> list[str]:
        lines: list[str] = getattr(self, name)()
        return lines

    def collectives(self) -> list[str]:
        _, braid = self._both("collectives")
        verified = sum(result["verified"] for result in braid.results)
        return [f"{verified} results were right in every element", *_carried(braid)]

    def windows(self) -> list[str]:
        if self.launcher.rehearsal:
            raise Skipped("Gloo has no windows")
        # Braid runs even where stock makes no window, because the call must not crash there either.
        stock, braid = self._both("windows")
        _require_of_braid_what_stock_does(stock, braid)
        return [
            f"all-reduces through a window of {braid.results[0]['bytes']} bytes were right",
            *_carried(braid),
        ]

    def reset(self) -> list[str]:
        if self.launcher.rehearsal:
            raise Skipped("Gloo does not recover from a reset")
        ports = free_ports(4 * self.launcher.ranks)
        braid = self._run(Job("reset", "socket", {"NCCL_BRAID_PORT_RANGE": f"{ports[0]}-{ports[-1]}"}))
        resets = [reset for result in braid.results for reset in result["resets"]]
        if not resets or not all(reset["sockets"] for reset in resets):
            raise Failure(f"a reset found no connection on Braid's ports, {ports[0]} to {ports[-1]}")
        under_way = sum(reset["under_way"] for reset in resets)
        if under_way == 0:
            raise Failure("no reset came while an all-reduce was under way")
        reconnects = sum(evidence.reconnects for evidence in braid.evidence)
        if reconnects < len(resets):
            raise Failure(f"Braid counted only {reconnects} reconnects after {len(resets)} resets")
        ways = Counter(way for reset in resets for way in reset["sockets"])
        broken = " and ".join(f"{count} sockets by {way}" for way, count in ways.items())
        return [
            f"broke {broken} in {len(resets)} rounds, {under_way} of them with all-reduces under way",
            f"Braid reconnected {reconnects} times, and every element was right",
            *_carried(braid),
        ]

    def ddp(self) -> list[str]:
        return self._training("ddp", replicated=True)

    def fsdp(self) -> list[str]:
        return self._training("fsdp", replicated=False)

    def workers(self) -> list[str]:
        rates = self.facts["gigabytes_per_second"] = {}
        rates[STOCK] = _rate(self._run(Job("workers", STOCK, SWEEP_VARIABLES)))
        lines = [f"stock NCCL         {rates[STOCK]:6.2f} GB/s"]
        for count in self.worker_counts:
            variables = {**SWEEP_VARIABLES, "NCCL_SOCKET_NTHREADS": str(count)}
            braid = self._run(Job("workers", "socket", variables, str(count)))
            started = [result["workers"] for result in braid.results]
            if not self.launcher.rehearsal and set(started) != {count}:
                raise Failure(f"with NCCL_SOCKET_NTHREADS={count}, the ranks started {started} workers")
            rate = rates[str(count)] = _rate(braid)
            lines.append(f"Braid, {count:2} workers  {rate:6.2f} GB/s  {rate / rates[STOCK]:5.2f} x stock")
        return [f"all-reduce of {braid.results[0]['bytes'] >> 20} MiB, bytes over the median time", *lines]

    def _training(self, workload: str, replicated: bool) -> list[str]:
        stock, braid = self._both(workload)
        _require_of_braid_what_stock_does(stock, braid)
        agreement = compare_training(stock.results, braid.results, replicated)
        times = {STOCK: 1000 * _median_seconds(stock), "braid": 1000 * _median_seconds(braid)}
        self.facts["step_milliseconds"] = times
        losses = braid.results[0]["losses"]
        return [
            f"the loss fell from {losses[0]:.6f} to {losses[-1]:.6f} in {len(losses)} steps; {agreement}",
            f"median step: stock {times[STOCK]:.1f} ms, Braid {times['braid']:.1f} ms",
            *_carried(braid),
            *self._compression(workload, stock, replicated),
        ]

    def _compression(self, workload: str, stock: Outcome, replicated: bool) -> list[str]:
        """Within one host the link is never the bottleneck, so compression has to be forced."""
        braid = self._run(Job(workload, self.launcher.transport, {"NCCL_BRAID_COMPRESS": "1"}, "compressed"))
        compare_training(stock.results, braid.results, replicated)
        ratio = self.facts["compression_ratio"] = compression_ratio(braid.evidence)
        if ratio is None:
            return []
        return [
            f"with compression forced, the results were the same and the traffic shrank {ratio:.2f} times"
        ]

    def _both(self, workload: str) -> tuple[Outcome, Outcome]:
        """Stock goes first, so that a fault of the machine is not laid to Braid."""
        return self._run(Job(workload, STOCK)), self._run(Job(workload, self.launcher.transport))

    def _run(self, job: Job) -> Outcome:
        outcome = self.launcher.run(job)
        self.facts.setdefault("jobs", {})[job.name] = asdict(outcome)
        return outcome


def compare_training(stock: list[Facts], braid: list[Facts], replicated: bool) -> str:
    """Takes each rank's results, and says how closely they agree."""
    exact = len(stock) == 2  # The sum of two numbers is the same in either order.
    for rank, (theirs, ours) in enumerate(zip(stock, braid)):
        for step, (expected, loss) in enumerate(zip(theirs["losses"], ours["losses"])):
            if not math.isclose(loss, expected, rel_tol=0 if exact else LOSS_TOLERANCE):
                raise Failure(
                    f"rank {rank}'s loss at step {step} is {loss} over Braid, {expected} over stock"
                )
        if not ours["losses"][-1] < ours["losses"][0]:
            raise Failure(f"rank {rank}'s loss did not fall, over stock or Braid")
        if exact and ours["weights"] != theirs["weights"]:
            raise Failure(f"rank {rank}'s final weights differ between stock and Braid")
    if replicated and len({result["weights"] for result in braid}) > 1:
        raise Failure("the ranks ended with different weights over Braid")
    return "losses and weights equal stock's" if exact else f"losses within {LOSS_TOLERANCE:.2%} of stock's"


def _require_of_braid_what_stock_does(stock: Outcome, braid: Outcome) -> None:
    reason = next((result["skipped"] for result in braid.results if "skipped" in result), None)
    if reason and any("skipped" in result for result in stock.results):
        raise Skipped(reason)
    if reason:
        raise Failure(f"it works over stock NCCL, but over Braid: {reason}")


def _carried(outcome: Outcome) -> list[str]:
    return [
        f"rank {rank}: Braid carried {size} bytes over {transport}"
        for rank, evidence in enumerate(outcome.evidence)
        for transport, size in evidence.sent_bytes.items()
    ]


def _median_seconds(outcome: Outcome) -> float:
    """An iteration lasts as long as its slowest rank."""
    return float(statistics.median(map(max, zip(*(result["seconds"] for result in outcome.results)))))


def _rate(outcome: Outcome) -> float:
    return float(outcome.results[0]["bytes"] / _median_seconds(outcome) / 1e9)
