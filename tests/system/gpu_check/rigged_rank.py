"""A rank of gpu_check.py on Gloo, whose all-reduces first pass through the real Braid.

The first argument names a fault, which strikes only the jobs over Braid.
"""

import ctypes
import json
import os
import signal
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_void_p
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from gpu_acceptance import nccl, rank

from tests.system.gpu_check.echo import Echo, write_log

IDENTITY = bytes(range(128))
COMMUNICATOR = 1 << 40  # A pointer that was cut to an int would show.
WINDOW = 1 << 41


def route_through(echo: Echo) -> None:
    proxy, over_gloo = ThreadPoolExecutor(1), dist.all_reduce

    def carry(tensor: torch.Tensor) -> None:
        echo.carry(tensor.data_ptr(), tensor.nbytes)
        over_gloo(tensor)

    def all_reduce(tensor: torch.Tensor, async_op: bool = False) -> Any:
        work: Future[None] = proxy.submit(carry, tensor)
        return SimpleNamespace(wait=work.result, is_completed=work.done) if async_op else work.result()

    dist.all_reduce = all_reduce


def stand_in_for_nccl() -> None:
    """C functions with the prototypes of nccl.h, written apart from those under test."""
    memory = ctypes.create_string_buffer(4 << 20)

    def put(place: Any, value: int) -> int:
        place[0] = value
        return 0

    def get_unique_id(place: int) -> int:
        ctypes.memmove(place, IDENTITY, len(IDENTITY))
        return 0

    def init_rank(place: Any, ranks: int, identity: nccl.UniqueId, own: int) -> int:
        right = (bytes(identity), ranks, own) == (IDENTITY, dist.get_world_size(), dist.get_rank())
        return put(place, COMMUNICATOR) if right else 4

    def register(communicator: int, address: int, size: int, place: Any, flags: int) -> int:
        right = (communicator, address, size, flags) == (
            COMMUNICATOR,
            ctypes.addressof(memory),
            len(memory),
            1,
        )
        return put(place, WINDOW) if right else 4

    def all_reduce(
        source: int, target: int, count: int, kind: int, op: int, communicator: int, _: int
    ) -> int:
        values = torch.empty(count, dtype=torch.int32)
        ctypes.memmove(values.data_ptr(), source, values.nbytes)
        dist.all_reduce(values)
        ctypes.memmove(target, values.data_ptr(), values.nbytes)
        return 0 if (kind, op, communicator) == (2, 0, COMMUNICATOR) else 4

    pointer, out = c_void_p, POINTER(c_void_p)
    library = SimpleNamespace(
        ncclGetErrorString=CFUNCTYPE(c_char_p, c_int)(lambda _: b"invalid argument"),
        ncclGetUniqueId=CFUNCTYPE(c_int, pointer)(get_unique_id),
        ncclCommInitRank=CFUNCTYPE(c_int, out, c_int, nccl.UniqueId, c_int)(init_rank),
        ncclCommDestroy=CFUNCTYPE(c_int, pointer)(lambda given: given != COMMUNICATOR),
        ncclMemAlloc=CFUNCTYPE(c_int, out, c_size_t)(lambda place, _: put(place, ctypes.addressof(memory))),
        ncclMemFree=CFUNCTYPE(c_int, pointer)(lambda given: given != ctypes.addressof(memory)),
        ncclCommWindowRegister=CFUNCTYPE(c_int, pointer, pointer, c_size_t, out, c_int)(register),
        ncclCommWindowDeregister=CFUNCTYPE(c_int, pointer, pointer)(lambda _, given: given != WINDOW),
        ncclAllReduce=CFUNCTYPE(c_int, pointer, pointer, c_size_t, c_int, c_int, pointer, pointer)(
            all_reduce
        ),
    )
    patch("gpu_acceptance.windows.loaded_library", return_value="libnccl.so.2").start()
    patch("gpu_acceptance.nccl.ctypes", SimpleNamespace(CDLL=lambda _: library, c_char_p=c_char_p)).start()


def corrupt_one_element() -> None:
    honest = dist.all_to_all_single

    def all_to_all(result: torch.Tensor, values: torch.Tensor) -> None:
        honest(result, values)
        if dist.get_rank() == 1 and len(result) > 1000:
            result[777] += 1

    dist.all_to_all_single = all_to_all


def lose_gradients() -> None:
    honest = torch.nn.parallel.DistributedDataParallel

    def wrap(model: torch.nn.Module) -> Any:
        next(model.parameters()).register_hook(lambda gradient: gradient * dist.get_rank())
        return honest(model)

    torch.nn.parallel.DistributedDataParallel = wrap


FAULTS = {
    "none": lambda: None,
    "corrupt": corrupt_one_element,
    "gradients": lose_gradients,
    "old-nccl": patch.multiple(nccl.Nccl, has=lambda *_: False, version=lambda _: "2.26.2").start,
    "sandbox": patch("gpu_acceptance.sockets._disconnect", return_value=False).start,
    "no-reset": patch("gpu_acceptance.sockets._break", return_value="reset").start,
}


def main() -> None:
    signal.alarm(60)  # The echo connects before the rank sets its own limit.
    fault = FAULTS[sys.argv.pop(1)]
    stand_in_for_nccl()
    if os.environ["NCCL_NET_PLUGIN"] == "none":
        write_log("INFO Using network Socket")
        return rank.main()
    echo = Echo()
    write_log("INFO Using network Braid")
    route_through(echo)
    fault()
    rank.run(sys.argv[1], json.loads(sys.argv[2]))
    echo.close()
    os._exit(0)


if __name__ == "__main__":
    main()
