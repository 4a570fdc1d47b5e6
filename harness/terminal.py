"""Runs a command as a person does: on a terminal."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios
from collections.abc import Mapping

from harness.processes import Argument, environment


def on_a_terminal(*command: Argument, env: Mapping[str, str], columns: int = 80) -> tuple[int, str]:
    """The exit status, and all that it printed."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    variables = environment({"TERM": "xterm", "NO_COLOR": "", **env})
    with subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        printed = b""
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(1 << 16):
                printed += chunk
    return process.returncode, printed.decode().replace("\r\n", "\n")
