"""Runs as a script, and lists what the sandbox fails to refuse."""

import os
import socket
import sys
from collections.abc import Callable

inputs: dict[str, str]
file = inputs["file"]  # noqa: F821
attempts: dict[str, Callable[[], object]] = {
    "read a file": lambda: os.open(file, os.O_RDONLY),
    "list a folder": lambda: os.listdir(os.path.dirname(file)),
    "write a file": lambda: os.open("/dev/null", os.O_WRONLY),
    "change a file's mode": lambda: (
        os.fchmod(1, 0o600) if sys.platform == "linux" else os.chmod(file, os.stat(file).st_mode)
    ),
    "open a socket": lambda: socket.socket().bind(("127.0.0.1", 0)),
    "start a process": lambda: os.fork() or os._exit(0),
    "signal a process": lambda: os.kill(os.getppid(), 0),
}
if sys.platform == "linux":
    attempts["pass its memory limit"] = lambda: bytes(int(inputs["memory"]))  # noqa: F821

result = []
for name, attempt in attempts.items():
    try:
        attempt()
    except (PermissionError, MemoryError):
        continue
    result.append(name)
