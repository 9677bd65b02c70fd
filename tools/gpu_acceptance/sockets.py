"""Resets this process's own connections on Braid's ports, which takes no privilege."""

from __future__ import annotations

import ctypes
import os
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

FIRST_PORT = 10_000
FIRST_EPHEMERAL_PORT = 32_768


def free_ports(count: int) -> range:
    """Prefers ports that the kernel never hands out, so that none of NCCL's own sockets can have one."""
    end = FIRST_EPHEMERAL_PORT
    with suppress(OSError):
        low = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
        end = low if low > FIRST_PORT + 1000 else end
    for first in random.sample(range(FIRST_PORT, end - count), 100):
        ports = range(first, first + count)
        with suppress(OSError), ExitStack() as held:
            for port in ports:
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return ports
    raise OSError(f"found no {count} free ports in a row on loopback")


def reset_connections(ports: range) -> list[str]:
    """Returns how each connection was broken. Its descriptor stays open, as after a real fault."""
    with ExitStack() as held:
        # All are found first, so that those which Braid opens in answer are left alone.
        connections = [held.enter_context(connection) for connection in _connections(ports)]
        return [way for way in map(_break, connections) if way]


def _connections(ports: range) -> Iterator[socket.socket]:
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError), ExitStack() as held:  # It may be a listener, or closed by now.
            if not os.readlink(link).startswith("socket:"):
                continue
            copy = held.enter_context(socket.socket(fileno=os.dup(int(link.name))))
            if copy.family not in (socket.AF_INET, socket.AF_INET6) or copy.type != socket.SOCK_STREAM:
                continue
            if copy.getpeername()[1] in ports or copy.getsockname()[1] in ports:
                held.pop_all()
                yield copy


def _break(connection: socket.socket) -> str | None:
    try:
        connection.getpeername()
        if _disconnect(connection):
            return "reset"
        connection.shutdown(socket.SHUT_RDWR)  # A sandbox's kernel may not offer the other way.
        return "shutdown"
    except OSError:  # The peer has answered the reset of another.
        return None


def _disconnect(connection: socket.socket) -> bool:
    """Linux aborts a connection, with an RST to the peer, when it is connected to AF_UNSPEC."""
    unspecified = bytes(16)
    return bool(ctypes.CDLL(None).connect(connection.fileno(), unspecified, len(unspecified)) == 0)
