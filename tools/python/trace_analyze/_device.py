"""The simulated device: a process of the `trace-analyze` command, and connections to it.

`collector/runtime/src/tensors/protocol.rs` is the other end. The device reads and writes tensors
through this process's memory file, which a connection hands over.
"""

from __future__ import annotations

import json
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ._command import NAME, QUOTE_ANY_SOURCE, binary

Json = dict[str, Any]
# A socket's whole path must fit in 108 bytes.
LONGEST_FOLDER = 64


class DeviceError(RuntimeError):
    """The device's process has ended, and has said why."""


class Connection:
    """One process's way to a device."""

    def __init__(self, address: str) -> None:
        self._lock = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        self._replies = self._socket.makefile("rb")
        try:
            self._socket.connect(address)
            with open("/proc/self/mem", "r+b", buffering=0) as memory:
                socket.send_fds(self._socket, [b"\0"], [memory.fileno()])
            self.wants_launch_files = bool(self._receive()["wants_launch_files"])
        except (ConnectionError, DeviceError) as error:
            self.close()
            raise DeviceError(f"{NAME} did not start") from error

    def ask(self, **request: object) -> Json:
        """Sends one request, by its name, and waits for the reply."""
        with self._lock:
            self._socket.sendall(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
            self._socket.sendall(b"\n")
            try:
                return self._receive()
            except BaseException:
                # After a timeout or Ctrl-C, the next reply would be taken for another request's.
                self.close()
                raise

    def _receive(self) -> Json:
        if not (line := self._replies.readline()):
            raise DeviceError(f"{NAME} has ended")
        reply: Json = json.loads(line)
        return reply

    def close(self) -> None:
        # A forked child may hold the socket too.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._replies.close()
        self._socket.close()


class Device:
    """Checks what is launched on it, and writes the report when it is closed."""

    def __init__(
        self, program: str, kernels: Path, options: Sequence[str], output: IO[str] | None = None
    ) -> None:
        """`options` go to the command, which prints to `output` or else where this process does."""
        usual = tempfile.gettempdir()
        parent = usual if len(usual.encode()) <= LONGEST_FOLDER else "/tmp"
        self._folder = tempfile.TemporaryDirectory(prefix=f"{NAME}-", dir=parent)
        self.address = str(Path(self._folder.name, "socket"))
        command = [binary(), "serve-python", f"--program={program}", f"--folder={kernels}"]
        command += [QUOTE_ANY_SOURCE, *options]
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self.address)
            listener.listen()
            self._process = subprocess.Popen(
                command, stdin=listener.fileno(), stdout=output, stderr=output
            )
        self.connection: Connection | None = None
        """It keeps the device open. There is none if the command has refused its options."""
        with suppress(DeviceError):
            self.connection = Connection(self.address)

    def close(self, is_interrupted: bool = False) -> int:
        """Returns the command's exit status."""
        if is_interrupted:
            self._process.terminate()
            self._process.wait()
        if self.connection:
            self.connection.close()
        status = self._process.wait()
        self._folder.cleanup()
        return status
