"""Child processes that cannot outlive this one."""

import contextlib
import ctypes
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
D = TypeVar("D", bound="Daemon")
Argument = str | Path
Completed = subprocess.CompletedProcess[str]

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def _die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    """Never the user's cluster, and no proxy between loopback addresses."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("KUBE", "HELM_", "TF_", "AWS_"))}
    inherited = {k: v for k, v in inherited.items() if not k.lower().endswith("_proxy")}
    return {**inherited, "KUBECONFIG": os.devnull, **(extra or {})}


def run(
    *command: Argument,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    cwd: Path | None = None,
    check: bool = True,
    seconds: float = 300,
) -> Completed:
    result = subprocess.run(
        command, env=environment(env), input=stdin, cwd=cwd, capture_output=True, text=True, timeout=seconds
    )
    if check and result.returncode != 0:
        raise RuntimeError(f"{command} exited with {result.returncode}\n{result.stdout}{result.stderr}")
    return result


class Daemon:
    """Start it from the main thread: the kernel ends it when the starting thread ends."""

    def __init__(self, command: Sequence[Argument], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=_die_with_parent,
            )

    def wait_for(self, what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
        def alive_and_probed() -> T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"exited while waiting for {what}:\n{self.log.read_text()[-3000:]}")
            return probe()

        return wait_for(what, alive_and_probed, seconds)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self: D) -> D:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    """The probe's first true value. A server that is not listening yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := probe():
                return value
        except OSError:
            pass
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)


def free_port() -> int:
    """Below the kernel's own range, so that no other test's connection takes it before its server does."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as listener:
            listener.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 32_000)))
            return int(listener.getsockname()[1])
