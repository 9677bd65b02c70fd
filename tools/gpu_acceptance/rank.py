"""The process of one rank. It leaves result.json or error.txt in its folder."""

from __future__ import annotations

import ctypes
import faulthandler
import json
import os
import platform
import signal
import sys
import traceback
from pathlib import Path

from gpu_acceptance.jobs import Facts, Failure
from gpu_acceptance.nccl import loaded_library

PLUGIN = "libnccl-net-braid.so"


def describe(backend: str) -> Facts:
    import torch

    if not torch.distributed.is_available():
        raise Failure("this PyTorch was built without torch.distributed")
    facts = {
        "pytorch": torch.__version__,
        "kernel": platform.release(),
        "cores": len(os.sched_getaffinity(0)),
    }
    if backend == "gloo":
        return facts
    try:
        ctypes.CDLL(PLUGIN)
    except OSError as error:
        raise Failure(f"cannot load Braid ({error}); name its library with --plugin") from None
    if not torch.cuda.is_available():
        raise Failure("PyTorch sees no GPU; `braid try` needs none, and --backend gloo rehearses this run")
    return {
        **facts,
        "nccl": ".".join(map(str, torch.cuda.nccl.version())),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "plugin": loaded_library("libnccl-net"),
    }


def work(workload: str, order: Facts) -> Facts:
    try:
        from gpu_acceptance import collectives, member, training, windows
    except ImportError as error:
        raise Failure(f"{sys.executable} cannot import PyTorch ({error}); use the job's Python") from None
    if workload == "describe":
        return describe(order["backend"])
    workloads = {
        "collectives": collectives.collectives,
        "windows": windows.windows,
        "reset": collectives.reset,
        "ddp": training.ddp,
        "fsdp": training.fsdp,
        "workers": collectives.bandwidth,
    }
    return workloads[workload](
        member.Member(order["rank"], order["ranks"], order["backend"], Path(order["folder"]))
    )


def run(workload: str, order: Facts) -> None:
    folder = Path(order["folder"])
    faulthandler.enable()
    faulthandler.dump_traceback_later(0.9 * order["seconds"])  # Shows where it hung, before it is killed.
    signal.alarm(int(order["seconds"]) + 10)  # Frees the card even if the run itself is killed.
    try:
        (folder / "result.json").write_text(json.dumps(work(workload, order)))
    except Exception as error:
        traceback.print_exc()
        text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        (folder / "error.txt").write_text(" ".join(text.split()))
        sys.stderr.flush()
        os._exit(1)  # PyTorch's clean-up would wait for the other ranks.


def main() -> None:
    order = json.loads(sys.argv[2])
    run(sys.argv[1], order)
    # Gloo's threads can abort Python's shutdown. With NCCL, a clean exit is part of what is checked.
    if order["backend"] == "gloo":
        os._exit(0)


if __name__ == "__main__":
    main()
