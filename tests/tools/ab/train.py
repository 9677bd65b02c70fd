"""A small data-parallel job on the CPU that prints its step times. PAUSE_MS slows each step."""

import os
import time

import torch

torch.distributed.init_process_group("gloo")
weights = torch.zeros(64, 64, requires_grad=True)
for step in range(8):
    start = time.perf_counter()
    (torch.randn(8, 64) @ weights).sum().backward()
    torch.distributed.all_reduce(weights.grad)
    time.sleep(float(os.environ["PAUSE_MS"]) / 1000)
    if torch.distributed.get_rank() == 0:
        print(f"step {step} step_time_ms={(time.perf_counter() - start) * 1000:.2f}", flush=True)
torch.distributed.destroy_process_group()
