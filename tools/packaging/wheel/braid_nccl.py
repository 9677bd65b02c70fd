"""Loads Braid's env plugin, which lies where the loader does not search. NCCL then finds it by its name.

braid_nccl.pth imports this when Python starts with NCCL_ENV_PLUGIN=braid. A program that sets the variable
later, or leaves it to nccl.conf, imports this itself before it uses NCCL.
"""

import ctypes
from pathlib import Path


def _load() -> ctypes.CDLL:
    here = Path(__file__).resolve()
    for prefix in list(here.parents)[:4]:  # from the folder of `pip --target` up to that of lib/pythonX.Y
        library = prefix / "libexec/braid/libnccl-env-braid.so"
        if library.exists():
            return ctypes.CDLL(str(library))
    raise ImportError(f"no libexec/braid/libnccl-env-braid.so is above {here}; install braid-nccl again")


_plugin = _load()
