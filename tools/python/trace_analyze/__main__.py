"""`python -m trace_analyze --arch ARCH SCRIPT`: checks every Triton launch of an
unmodified script.
"""

from __future__ import annotations

import argparse
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ._command import QUOTE_ANY_SOURCE, binary, new_folder
from ._gaps import write_gap
from ._loops import BY_BUDGET
from ._targets import Target


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m trace_analyze",
        usage="%(prog)s --arch ARCH [OPTION ...] SCRIPT.py [ARGUMENT ...]",
        description="Runs a script with no GPU, and checks each Triton launch and autotune config "
        "for races.",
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
        help="lower the arguments that make a loop longer than this; 0 keeps them "
        "(default: 64, or more for a small kernel)",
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


def capture(target: Target, folder: Path, max_trips: int, script: Sequence[str]) -> None:
    folder.mkdir(parents=True)
    command = [
        sys.executable,
        "-m",
        "trace_analyze._script",
        target.arch,
        str(folder),
        str(max_trips),
        *script,
    ]
    if status := subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        write_gap(
            folder,
            f"{script[0]} ended with status {status}, so its later launches were not checked",
        )


def main(arguments: Sequence[str]) -> int:
    own, script = split_at_script(arguments)
    command_line = parser()
    options, forwarded = command_line.parse_known_args(own)
    try:
        targets, command = Target.parse_all(options.arch), binary()
    except (ValueError, FileNotFoundError) as error:
        command_line.error(str(error))
    if not script or not Path(script[0]).is_file():
        command_line.error(f"{script[0]}: no such file" if script else "name a script")
    if options.max_trips < 0 and options.max_trips != BY_BUDGET:
        command_line.error("--max-trips cannot be negative")
    if not importlib.util.find_spec("triton"):
        command_line.error("Triton is not installed here; run `pip install triton`")
    root = options.keep or new_folder()
    folders = [root / target.arch for target in targets]
    if taken := next((folder for folder in folders if folder.exists()), None):
        command_line.error(
            f"{taken} exists, and its files would be checked too; remove it or name another folder"
        )

    for target, folder in zip(targets, folders, strict=True):
        capture(target, folder, options.max_trips, script)
    check = [command, QUOTE_ANY_SOURCE, *forwarded, *map(str, folders)]
    status = subprocess.run(check, check=False).returncode
    # Any other report points into these files, so they stay.
    if status == 0 and not options.keep:
        shutil.rmtree(root)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
