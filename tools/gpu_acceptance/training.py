"""A small training run that gives the same bits each time, unless the network changes them."""

from __future__ import annotations

import ctypes
import hashlib
from collections.abc import Callable

import torch
from torch import nn

from gpu_acceptance.jobs import Facts
from gpu_acceptance.member import Member

BLOCKS = 4
BATCH = 64
WARM_UPS = 3
STEPS = 20


def ddp(member: Member) -> Facts:
    with member.group():
        return _train(member, nn.parallel.DistributedDataParallel)


def fsdp(member: Member) -> Facts:
    try:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard
    except ImportError:
        with member.group():
            return {"skipped": f"PyTorch {torch.__version__} lacks fully_shard", "least_sent_bytes": 0}

    def shard(model: nn.Module) -> nn.Module:
        mesh = init_device_mesh(member.device.type, (member.ranks,))
        for block in model:
            fully_shard(block, mesh=mesh)
        fully_shard(model, mesh=mesh)
        return model

    with member.group():
        return _train(member, shard)


def _train(member: Member, distribute: Callable[[nn.Module], nn.Module]) -> Facts:
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    width = 2048 if member.on_gpu else 128
    model = nn.Sequential(*(nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(BLOCKS)))
    model_bytes = sum(parameter.nbytes for parameter in model.parameters())
    losses = []
    seconds: list[float] = []
    # Each rank has data of its own, so that its loss depends on the others' gradients.
    batch = torch.randn(member.ranks, BATCH, width)[member.rank].to(member.device)
    target = batch.roll(1, dims=1).tanh()
    model = distribute(model.to(member.device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(STEPS):
        with member.timed(seconds):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(batch), target)
            loss.backward()
            optimizer.step()
        losses.append(loss.item())
    return {
        "losses": losses,
        "weights": _digest(model),
        "seconds": seconds[WARM_UPS:],
        "least_sent_bytes": STEPS * model_bytes // 2,
    }


def _digest(model: nn.Module) -> str:
    """Of this rank's weights. One wrong gradient among millions need not show in a loss."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        shard = parameter.to_local() if hasattr(parameter, "to_local") else parameter
        values = shard.detach().cpu().contiguous()
        digest.update(ctypes.string_at(values.data_ptr(), values.nbytes))
    return digest.hexdigest()
