"""`python -m trace_analyze --arch ARCH SCRIPT`: checks every Triton launch of an
unmodified script.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._command import binary, new_folder
from ._device import Device, DeviceError
from ._loops import BY_BUDGET
from ._targets import Target

INCOMPLETE = 3


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m trace_analyze",
        usage="%(prog)s --arch ARCH [OPTION ...] SCRIPT.py [ARGUMENT ...]",
        description="Runs a script on a simulated GPU, and checks each Triton launch and autotune "
        "config for races.",
        epilog="Other options before the script go to trace-analyze, whose exit status this "
        "command returns. What the script prints goes to standard error.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--arch",
        action="append",
        required=True,
        help="a target such as gfx942 or sm_90; repeatable",
    )
    parser.add_argument(
        "--max-trips",
        type=int,
        default=BY_BUDGET,
        metavar="N",
        help="in a launch that is too long to compute, lower the arguments that make a loop longer "
        "than this; 0 keeps them (default: 64, or more for a small kernel)",
    )
    parser.add_argument(
        "--max-configs",
        type=int,
        metavar="N",
        help="check at most N autotune configs of each kernel (default: all)",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="save the kernels and launch files in a new FOLDER",
    )
    return parser


def split_at_script(arguments: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The options, and the script with its own arguments.

    `--` comes before a script with another ending.
    """
    for index, argument in enumerate(arguments):
        if argument == "--":
            return arguments[:index], arguments[index + 1 :]
        if argument.lower().endswith(".py") and not argument.startswith("-"):
            return arguments[:index], arguments[index:]
    return arguments, []


def run_script(device: Device, settings: dict[str, Any], script: Sequence[str]) -> None:
    """Runs it for one target, and tells the device what it has left undone."""
    assert device.connection
    command = [sys.executable, "-m", "trace_analyze._script", json.dumps(settings), *script]
    if status := subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        reason = f"{script[0]} ended with status {status}, so its later launches were not checked"
        device.connection.ask(script_failed=reason)
    elif not Path(settings["folder"], settings["arch"]).exists():
        device.connection.ask(no_launch=settings["arch"])


def main(arguments: Sequence[str]) -> int:
    own, script = split_at_script(arguments)
    command_line = parser()
    options, forwarded = command_line.parse_known_args(own)
    try:
        targets = Target.parse_all(options.arch)
        binary()
    except (ValueError, FileNotFoundError) as error:
        command_line.error(str(error))
    if not script or not Path(script[0]).is_file():
        command_line.error(f"{script[0]}: no such file" if script else "name a script")
    if options.max_trips < 0 and options.max_trips != BY_BUDGET:
        command_line.error("--max-trips cannot be negative")
    if options.max_configs is not None and options.max_configs < 1:
        command_line.error("--max-configs must be at least 1")
    if not importlib.util.find_spec("triton"):
        command_line.error("Triton is not installed here; run `pip install triton`")
    root = options.keep or new_folder()
    folders = [root / target.arch for target in targets]
    if taken := next((folder for folder in folders if folder.exists()), None):
        command_line.error(
            f"{taken} exists, and its files would be checked too; remove it or name another folder"
        )

    device = Device(script[0], root, forwarded)
    settings = {
        "address": device.address,
        "folder": str(root.absolute()),
        "keeps_launches": bool(options.keep),
        "max_trips": options.max_trips,
        "max_configs": options.max_configs,
    }
    try:
        for target in targets if device.connection else []:
            run_script(device, settings | {"arch": target.arch}, script)
    except (KeyboardInterrupt, ConnectionError, DeviceError):
        status = device.close(is_interrupted=True)
    else:
        status = device.close()
    # Any other report points into these files, so they stay.
    if not options.keep and (status == 0 or not any(root.iterdir())):
        shutil.rmtree(root)
    # A device that was killed has checked nothing.
    return status if status >= 0 else INCOMPLETE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
