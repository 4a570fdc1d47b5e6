"""The rig's private network: a bridge for the control plane, and a tap for each node."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

from harness.processes import run

# guest/init spells out the same addresses.
HOST = "10.77.0.1"
SERVICES = "10.96.0.0/16"
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def private_network(nodes: list[int]) -> Iterator[None]:
    """Moves this thread, and so whatever it starts, into a new namespace."""
    with open("/proc/thread-self/ns/net") as outside:
        _check(_libc.unshare(_CLONE_NEWNET))
        try:
            _wire(nodes)
            yield
        finally:
            _check(_libc.setns(outside.fileno(), _CLONE_NEWNET))


def _check(result: int) -> None:
    if result != 0:
        raise OSError(f"the rig needs root for its network namespace: {os.strerror(ctypes.get_errno())}")


def _wire(nodes: list[int]) -> None:
    commands = ["link set lo up", "link add br0 type bridge", f"address add {HOST}/24 dev br0", "link set br0 up"]
    for node in nodes:
        commands += [f"tuntap add tap{node} mode tap", f"link set tap{node} master br0 up"]
        commands.append(f"route add 10.244.{node}.0/24 via 10.77.0.1{node}")
    run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")
