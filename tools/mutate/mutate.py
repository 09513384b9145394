#!/usr/bin/env python3
"""Measures what trace-analyze misses, by breaking the synchronisation of clean kernels bit by bit.

A mutant that comes out clean is checked again by the plain detector under many schedules. The exit
status is 1 if that finds an error after all, or if a mutant crashes or hangs the command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import gpu
import tensix
from mutants import Mutant

FATES = ["caught", "warned", "incomplete", "redundant", "missed", "failed"]
TIMEOUT_SECONDS = 600


def mutants(kernel: Path) -> tuple[str, Iterator[Mutant]]:
    """A kernel's target, and its mutants."""
    if kernel.name.endswith(".launch.json"):
        return "Tensix", tensix.of_launch_file(kernel)
    if kernel.name.endswith(".tthost.zst"):
        return "Tensix", tensix.of_recording(kernel)
    return "PTX" if kernel.suffix == ".ptx" else "AMDGCN", gpu.mutants(kernel)


def check(command: list[str]) -> tuple[int, int]:
    """The exit status, and how many findings there are. A hang has the status -1."""
    try:
        done = subprocess.run(
            [*command, "--format", "json"], capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return -1, 0
    return done.returncode, len(
        json.loads(done.stdout)["inputs"][0]["findings"]
    ) if done.returncode == 0 else 0


def fate(binary: str, mutant: Mutant, warnings: int, schedules: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [binary, "--jobs", "1", *mutant.write(Path(folder))]
        status, findings = check(command)
        if status != 0:
            return {1: "caught", 3: "incomplete"}.get(status, "failed")
        if findings > warnings:
            return "warned"
        status, _ = check([*command, "--plain", "--groups", "0", "--schedules", str(schedules)])
        return {0: "redundant", 1: "missed", 3: "incomplete"}.get(status, "failed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "kernels", type=Path, nargs="+", help="clean kernels, Tensix launch files or recordings"
    )
    parser.add_argument("--binary", default="target/release/trace-analyze")
    parser.add_argument(
        "--schedules", type=int, default=12, help="for each mutant that comes out clean"
    )
    arguments = parser.parse_args()
    totals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for kernel in arguments.kernels:
        status, warnings = check([arguments.binary, str(kernel)])
        if status != 0:
            sys.exit(f"{kernel} is not clean to begin with")
        target, changed = mutants(kernel)
        every = list(changed)
        if not every:
            sys.exit(f"{kernel} gives no mutants")
        for mutant in every:
            result = fate(arguments.binary, mutant, warnings, arguments.schedules)
            totals[target, mutant.change][result] += 1
            print(result, mutant.change, mutant.where, sep="\t", flush=True)
    print(f"\n{'':24}", *(f"{name:>10}" for name in FATES))
    for (target, change), counts in sorted(totals.items()):
        print(f"{target:7}{change:17}", *(f"{counts[name]:10}" for name in FATES))
    return any(counts["missed"] or counts["failed"] for counts in totals.values())


if __name__ == "__main__":
    sys.exit(main())
