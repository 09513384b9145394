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
from functools import cache
from itertools import chain
from pathlib import Path
from random import Random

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
    every = chain(gpu.mutants(kernel), gpu.memory_model_mutants(kernel))
    return "PTX" if kernel.suffix == ".ptx" else "AMDGCN", every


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


@cache
def warnings_of(binary: str, kernel: Path) -> int:
    status, warnings = check([binary, "--jobs", "1", str(kernel)])
    if status != 0:
        sys.exit(f"{kernel} is not clean to begin with")
    return warnings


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
    parser.add_argument("--sample", type=int, help="at most so many of each target and sort")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sorts: defaultdict[tuple[str, str], list[tuple[Path, Mutant]]] = defaultdict(list)
    for kernel in arguments.kernels:
        target, changed = mutants(kernel)
        every = list(changed)
        if not every and arguments.sample is None:
            sys.exit(f"{kernel} gives no mutants")
        for mutant in every:
            sorts[target, mutant.change].append((kernel, mutant))
    totals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sort, members in sorted(sorts.items()):
        count = min(arguments.sample or len(members), len(members))
        for index in sorted(Random(f"{arguments.seed} {sort}").sample(range(len(members)), count)):
            kernel, mutant = members[index]
            warnings = warnings_of(arguments.binary, kernel)
            result = fate(arguments.binary, mutant, warnings, arguments.schedules)
            totals[sort][result] += 1
            print(result, mutant.change, mutant.where, sep="\t", flush=True)
    print(f"\n{'':29}", *(f"{name:>10}" for name in ["made", *FATES]))
    for (target, change), counts in sorted(totals.items()):
        row = [len(sorts[target, change]), *(counts[name] for name in FATES)]
        print(f"{target:7}{change:22}", *(f"{count:10}" for count in row))
    return any(counts["missed"] or counts["failed"] for counts in totals.values())


if __name__ == "__main__":
    sys.exit(main())
