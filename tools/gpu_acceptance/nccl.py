"""The calls of PyTorch's own NCCL that windows need. PyTorch's way to them changes with each release."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from gpu_acceptance.jobs import Failure

INT32 = 2
SUM = 0
WINDOW_SYMMETRIC = 1


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


SIGNATURES: dict[str, list[Any]] = {
    "ncclGetUniqueId": [POINTER(UniqueId)],
    "ncclCommInitRank": [POINTER(c_void_p), c_int, UniqueId, c_int],
    "ncclCommDestroy": [c_void_p],
    "ncclMemAlloc": [POINTER(c_void_p), c_size_t],
    "ncclMemFree": [c_void_p],
    "ncclCommWindowRegister": [c_void_p, c_void_p, c_size_t, POINTER(c_void_p), c_int],
    "ncclCommWindowDeregister": [c_void_p, c_void_p],
    "ncclAllReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
}


def loaded_library(prefix: str) -> str | None:
    """The path of the first file in this process whose name starts so."""
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    paths = (line.split(maxsplit=5)[-1] for line in lines)
    return next((path for path in paths if Path(path).name.startswith(prefix)), None)


class Nccl:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.ncclGetErrorString.restype = ctypes.c_char_p

    def version(self) -> str:
        code = c_int()
        self._library.ncclGetVersion(ctypes.byref(code))
        return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"

    def has(self, name: str) -> bool:
        return hasattr(self._library, name)

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, name)
        function.argtypes = SIGNATURES[name]
        status = function(*arguments)
        if status != 0:
            raise Failure(f"{name} failed: {self._library.ncclGetErrorString(status).decode()}")
