"""One rank's place in its job, and what all workloads share."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist

from gpu_acceptance.jobs import Failure


@dataclass
class Member:
    rank: int
    ranks: int
    backend: str
    folder: Path
    groups_made: int = 0

    @property
    def on_gpu(self) -> bool:
        return self.backend == "nccl"

    @property
    def device(self) -> torch.device:
        if not self.on_gpu:
            return torch.device("cpu")
        return torch.device("cuda", self.rank % torch.cuda.device_count())

    @contextmanager
    def group(self) -> Iterator[None]:
        """An error leaves the group as it is, because destroying it could wait for ever."""
        if self.on_gpu:
            torch.cuda.set_device(self.device)
        self.groups_made += 1
        store = dist.FileStore(str(self.folder.parent / f"store{self.groups_made}"), self.ranks)
        dist.init_process_group(self.backend, store=store, rank=self.rank, world_size=self.ranks)
        yield
        gc.collect()  # A model that outlives its group can deadlock with Gloo's threads when it is freed.
        self.meet()
        dist.destroy_process_group()

    def meet(self) -> None:
        dist.all_reduce(torch.zeros(1, device=self.device))
        self.finish()

    def finish(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    @contextmanager
    def timed(self, seconds: list[float]) -> Iterator[None]:
        self.meet()
        start = time.perf_counter()
        yield
        self.finish()
        seconds.append(time.perf_counter() - start)

    def inputs(self, count: int, seed: int, bound: int = 1 << 31) -> list[torch.Tensor]:
        """Every rank's random whole numbers. The CPU draws them, because unlike cards draw unlike ones."""
        generator = torch.Generator().manual_seed(seed)
        return [
            torch.randint(bound, (count,), generator=generator, dtype=torch.int32).to(self.device)
            for _ in range(self.ranks)
        ]


def verify(what: str, result: torch.Tensor, expected: torch.Tensor) -> None:
    if torch.equal(result, expected):
        return
    wrong = (result != expected).nonzero().flatten()
    first = int(wrong[0])
    raise Failure(
        f"wrong results in {what}: {len(wrong)} of {len(result)} elements; "
        f"element {first} is {result[first].item()} instead of {expected[first].item()}"
    )
