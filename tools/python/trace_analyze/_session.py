"""The launches that make one report: those of a script, of a test or of a call of `check`."""

from __future__ import annotations

import itertools
import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from ._command import NAME, Report, discard_if_clean, new_folder
from ._device import Connection, Device, DeviceError, Json


class Session:
    """One whose device another process has started."""

    def __init__(self, folder: Path, address: str = "", keeps_launches: bool = False) -> None:
        self.folder = folder
        """Where its kernels are saved, in a folder for each target."""
        self._keeps_launches = keeps_launches
        self.launches = 0
        self.has_invented_data = False
        """The host has read values that were not computed."""
        self.tuned: dict[object, object] = {}
        """For each call of an autotuner whose configs have been checked, the one that it keeps."""
        self._address = address
        self._connections: dict[int, Connection] = {}
        """By the process, since a forked child needs its own."""
        self._files: dict[str, Path] = {}

    @property
    def keeps_launches(self) -> bool:
        """Whether each launch is described in a file."""
        return self._keeps_launches or self.connection().wants_launch_files

    def ask(self, **request: object) -> Json:
        return self.connection().ask(**request)

    def connection(self) -> Connection:
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = self._connect()
        return self._connections[os.getpid()]

    def _connect(self) -> Connection:
        return Connection(self._address)

    def save(self, key: str, arch: str, name: str, text: str) -> Path:
        """The file of the kernel with this `key`. Files are numbered in the order of their use."""
        if key not in self._files:
            (self.folder / arch).mkdir(parents=True, exist_ok=True)
            first = 1 + sum(path.parent.name == arch for path in self._files.values())
            for number in itertools.count(first):
                path = self.folder / arch / f"{number:03}-{name}"
                # A forked process may have taken the number.
                with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                    file.write(text)
                    break
            self._files[key] = path
        return self._files[key]


class OwnSession(Session):
    """One that starts a device when it first needs one."""

    def __init__(self, program: str, options: Sequence[str] = ()) -> None:
        super().__init__(new_folder())
        self._program, self._options = program, options
        self._device: Device | None = None
        self._output: IO[str] | None = None

    @property
    def is_used(self) -> bool:
        return self._device is not None

    @property
    def _report_file(self) -> Path:
        return self.folder / "report.json"

    def _connect(self) -> Connection:
        if self._device:
            return Connection(self._device.address)
        self._output = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")  # noqa: SIM115
        options = [f"--format=json={self._report_file}", *self._options]
        self._device = Device(self._program, self.folder, options, self._output)
        if not self._device.connection:
            self.close()
            raise DeviceError(f"{NAME} did not start")
        return self._device.connection

    def close(self) -> Report | None:
        """The report, unless the device was never needed."""
        device, self._device = self._device, None
        if not device or not self._output:
            self.folder.rmdir()
            return None
        status = device.close()
        with self._output as output:
            output.seek(0)
            text = output.read()
        if not self._report_file.exists():
            raise DeviceError(f"{NAME} ended with status {status}: {text.strip()}")
        found = json.loads(self._report_file.read_bytes())
        self._report_file.unlink()
        report = Report(found["verdict"], found["inputs"], text)
        discard_if_clean(self.folder, report)
        return report
