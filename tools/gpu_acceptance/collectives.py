"""The workloads that call collectives directly. Their sums are exact in any order."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist

from gpu_acceptance.jobs import Facts
from gpu_acceptance.member import Member, verify
from gpu_acceptance.sockets import reset_connections

COUNTS = (1, 1000, 65_537, 1 << 22)
TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int32)
SMALL_BOUND = 32  # bfloat16 holds the sum of eight such numbers exactly.
RESETS = 4
QUEUED = 8
WARM_UPS = 2
TIMED = 7
WORKER_NAME = "braid worker"


def _each_collective(
    member: Member, inputs: list[torch.Tensor]
) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    """Runs each, and yields its name, its result and what that should be."""
    rank, ranks = member.rank, member.ranks
    own, total = inputs[rank], sum(inputs[1:], inputs[0])
    count = len(own) // ranks
    share = slice(rank * count, (rank + 1) * count)

    result = own.clone()
    dist.all_reduce(result)
    yield "all-reduce", result, total

    result = own.clone()
    dist.broadcast(result, src=0)
    yield "broadcast", result, inputs[0]

    result = own.clone()
    dist.reduce(result, dst=0)
    if rank == 0:
        yield "reduce", result, total

    result = torch.full_like(total, -1)
    dist.all_gather_into_tensor(result, own[:count])
    yield "all-gather", result, torch.cat([values[:count] for values in inputs])

    result = torch.full_like(total[share], -1)
    dist.reduce_scatter_tensor(result, own)
    yield "reduce-scatter", result, total[share]

    result = torch.full_like(total, -1)
    dist.all_to_all_single(result, own)
    yield "all-to-all", result, torch.cat([values[share] for values in inputs])

    result = torch.full_like(total, -1)
    ring = [
        dist.P2POp(dist.isend, own, (rank + 1) % ranks),
        dist.P2POp(dist.irecv, result, (rank - 1) % ranks),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    yield "send-recv", result, inputs[rank - 1]


def collectives(member: Member) -> Facts:
    verified = sent = 0
    # Some NCCL releases unload the plugin with the last communicator, so a second one follows the first.
    for _ in range(2):
        with member.group():
            for count in COUNTS if member.on_gpu else COUNTS[:-1]:
                for dtype in TYPES:
                    numbers = member.inputs(count * member.ranks, sent, SMALL_BOUND)
                    inputs = [values.to(dtype) for values in numbers]
                    for name, result, expected in _each_collective(member, inputs):
                        verify(f"{name} of {count} x {dtype}", result, expected)
                        verified += 1
                    sent += inputs[0].nbytes
    return {"verified": verified, "least_sent_bytes": sent}


def reset(member: Member) -> Facts:
    """The ranks take turns to break their connections while all-reduces are under way."""
    low, high = map(int, os.environ["NCCL_BRAID_PORT_RANGE"].split("-"))
    count = 1 << (22 if member.on_gpu else 19)
    resets = []
    with member.group():
        # The first round makes the connections, and the last shows that they still work.
        for turn in range(RESETS + 2):
            inputs = member.inputs(count * QUEUED, turn)
            result = inputs[member.rank].clone()
            member.meet()
            works = [dist.all_reduce(part, async_op=True) for part in result.chunk(QUEUED)]
            if 1 <= turn <= RESETS and turn % member.ranks == member.rank:
                while not works[0].is_completed():
                    time.sleep(0.0002)
                ways = reset_connections(range(low, high + 1))
                resets.append({"sockets": ways, "under_way": not works[-1].is_completed()})
            for work in works:
                work.wait()
            verify(f"round {turn} of all-reduces with resets", result, sum(inputs[1:], inputs[0]))
    return {"resets": resets, "least_sent_bytes": (RESETS + 2) * result.nbytes // 2}


def bandwidth(member: Member) -> Facts:
    seconds: list[float] = []
    with member.group():
        inputs = member.inputs(1 << (26 if member.on_gpu else 18), 0)
        total = sum(inputs[1:], inputs[0])
        for _ in range(WARM_UPS + TIMED):
            result = inputs[member.rank].clone()
            with member.timed(seconds):
                dist.all_reduce(result)
            verify("a timed all-reduce", result, total)
        workers = _count_workers()
    return {
        "bytes": total.nbytes,
        "seconds": seconds[WARM_UPS:],
        "workers": workers,
        "least_sent_bytes": len(seconds) * total.nbytes // 2,
    }


def _count_workers() -> int:
    """Braid starts them with its first bulk stream, so they also show that large messages were spread."""
    count = 0
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has ended.
            count += (thread / "comm").read_text().startswith(WORKER_NAME)
    return count
