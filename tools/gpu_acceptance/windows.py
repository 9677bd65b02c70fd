"""Registers a window across the hosts, and sends verified data through it."""

from __future__ import annotations

from ctypes import byref, c_void_p

import torch
import torch.distributed as dist

from gpu_acceptance.jobs import Facts, Failure
from gpu_acceptance.member import Member, verify
from gpu_acceptance.nccl import INT32, SUM, WINDOW_SYMMETRIC, Nccl, UniqueId, loaded_library

COUNT = 1 << 20
WINDOW_BYTES = 4 * COUNT


def windows(member: Member) -> Facts:
    with member.group():
        path = loaded_library("libnccl.so")
        if path is None:
            return _skipped("this PyTorch has no NCCL as a shared library")
        nccl = Nccl(path)
        if not nccl.has("ncclCommWindowRegister"):
            return _skipped(f"NCCL {nccl.version()} lacks ncclCommWindowRegister, which came with 2.27")
        communicator = _connect(nccl, member)
        memory = c_void_p()
        nccl.call("ncclMemAlloc", byref(memory), WINDOW_BYTES)
        facts = _use_window(nccl, member, communicator, memory)
        nccl.call("ncclCommDestroy", communicator)
        nccl.call("ncclMemFree", memory)
        return facts


def _skipped(reason: str) -> Facts:
    return {"skipped": reason, "least_sent_bytes": 0}


def _connect(nccl: Nccl, member: Member) -> c_void_p:
    identity = UniqueId()
    if member.rank == 0:
        nccl.call("ncclGetUniqueId", byref(identity))
    shared = torch.tensor(list(bytes(identity)), dtype=torch.uint8, device=member.device)
    dist.broadcast(shared, src=0)
    identity = UniqueId.from_buffer_copy(bytes(shared.tolist()))
    communicator = c_void_p()
    nccl.call("ncclCommInitRank", byref(communicator), member.ranks, identity, member.rank)
    return communicator


def _use_window(nccl: Nccl, member: Member, communicator: c_void_p, memory: c_void_p) -> Facts:
    window = c_void_p()
    try:
        nccl.call(
            "ncclCommWindowRegister", communicator, memory, WINDOW_BYTES, byref(window), WINDOW_SYMMETRIC
        )
    except Failure as refusal:  # It counts against Braid only if stock NCCL is not refused too.
        return _skipped(str(refusal))

    inputs = member.inputs(COUNT, 0, 1 << 20)
    result = torch.full_like(inputs[0], -1)
    member.finish()
    # Into the window, within it and out of it, so that no CUDA library is needed to copy.
    stations = [inputs[member.rank].data_ptr(), memory, memory, result.data_ptr()]
    for source, target in zip(stations, stations[1:]):
        nccl.call("ncclAllReduce", source, target, COUNT, INT32, SUM, communicator, None)
    member.finish()
    verify("all-reduces through a window", result, sum(inputs[1:], inputs[0]) * member.ranks**2)

    if not window:
        return _skipped(f"NCCL {nccl.version()} accepts the call, but makes no window between these hosts")
    nccl.call("ncclCommWindowDeregister", communicator, window)
    return {"bytes": WINDOW_BYTES, "least_sent_bytes": 3 * WINDOW_BYTES // 2}
