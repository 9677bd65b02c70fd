"""The parts of gpu_check.py. Only the ranks import PyTorch, so a hang in it cannot hold up the run."""
