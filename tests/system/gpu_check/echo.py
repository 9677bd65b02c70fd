"""A connection from this process to itself through the built library, driven as NCCL would."""

import ctypes
import os
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_ulong, c_void_p
from typing import Any

SLOTS = (
    "name init devices getProperties listen connect accept regMr regMrDmaBuf deregMr isend irecv iflush test "
    "closeSend closeRecv closeListen"
).split()
HOST_MEMORY = 1
WARNING = 2
MOST_BYTES = 4 << 20


def write_log(text: str) -> None:
    with open(os.environ["NCCL_DEBUG_FILE"], "a") as log:
        print("host:1:1 [0] NCCL", text, file=log)


def _log(level: int, _flags: int, _file: bytes, _line: int, pattern: bytes, text: bytes) -> None:
    write_log(("WARN " if level == WARNING else "INFO ") + (pattern % text).decode())


LOGGER = CFUNCTYPE(None, c_int, c_ulong, c_char_p, c_int, c_char_p, c_char_p)(_log)


class Echo:
    def __init__(self) -> None:
        self._table = (c_void_p * len(SLOTS)).in_dll(ctypes.CDLL("libnccl-net-braid.so"), "ncclNetPlugin_v6")
        self._call("init", LOGGER)
        handle = ctypes.create_string_buffer(128)
        listener, self._sender, self._receiver = c_void_p(), c_void_p(), c_void_p()
        self._call("listen", 0, handle, byref(listener))
        while not (self._sender and self._receiver):
            if not self._sender:
                self._call("connect", 0, handle, byref(self._sender))
            if not self._receiver:
                self._call("accept", listener, byref(self._receiver))
        self._call("closeListen", listener)
        self._source, self._source_memory = self._register(self._sender)
        self._target, self._target_memory = self._register(self._receiver)

    def carry(self, address: int, size: int) -> None:
        """Replaces these bytes by what arrives when they are sent."""
        ctypes.memmove(self._source, address, size)
        target = byref(c_void_p(ctypes.addressof(self._target))), byref(c_int(size)), byref(c_int(0))
        receive, send = c_void_p(), c_void_p()
        while not receive:
            self._call("irecv", self._receiver, 1, *target, byref(self._target_memory), byref(receive))
        while not send:
            self._call("isend", self._sender, self._source, size, 0, self._source_memory, byref(send))
        waiting = [receive, send]
        while waiting:
            waiting = [request for request in waiting if not self._is_done(request)]
        ctypes.memmove(address, self._target, size)

    def close(self) -> None:
        self._call("deregMr", self._sender, self._source_memory)
        self._call("deregMr", self._receiver, self._target_memory)
        self._call("closeSend", self._sender)
        self._call("closeRecv", self._receiver)

    def _register(self, end: c_void_p) -> tuple[Any, c_void_p]:
        buffer, memory = ctypes.create_string_buffer(MOST_BYTES), c_void_p()
        self._call("regMr", end, buffer, MOST_BYTES, HOST_MEMORY, byref(memory))
        return buffer, memory

    def _is_done(self, request: c_void_p) -> bool:
        done = c_int()
        self._call("test", request, byref(done), byref(c_int()))
        return bool(done)

    def _call(self, slot: str, *arguments: Any) -> None:
        status = CFUNCTYPE(c_int)(self._table[SLOTS.index(slot)] or 0)(*arguments)
        if status != 0:
            raise RuntimeError(f"{slot} returned {status}")
