#!/usr/bin/env python3
"""Measures how many mutants `--fix` repairs, of those that lack one synchronising instruction."""

import argparse
import json
import random
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import gpu
from mutants import Mutant

FATES = ["repaired", "unrepaired", "unreported"]


def fate(binary: str, mutant: Mutant, kept: Path | None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        repaired = kept or Path(folder) / "repaired"
        repaired.unlink(missing_ok=True)
        options = ["--jobs", "1", "--format", "json", "--fix", str(repaired)]
        done = subprocess.run([binary, *options, *mutant.write(Path(folder))], capture_output=True)
        if not any(it["findings"] for it in json.loads(done.stdout)["inputs"]):
            return "unreported"
        return "repaired" if repaired.exists() else "unrepaired"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", type=Path, nargs="+", help="kernels that have no finding")
    parser.add_argument("--binary", default="target/release/trace-analyze")
    parser.add_argument("--sample", type=int, help="take so many of all the mutants, by a seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the repaired kernels")
    arguments = parser.parse_args()
    every = [
        ("PTX" if kernel.suffix == ".ptx" else "AMDGCN", mutant)
        for kernel in arguments.kernels
        for mutant in gpu.mutants(kernel)
        if mutant.change.endswith("deleted")
    ]
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    count = min(arguments.sample or len(every), len(every))
    totals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for index, (target, mutant) in enumerate(random.Random(arguments.seed).sample(every, count)):
        kept = arguments.keep and arguments.keep / f"{index}.{target.lower()}"
        result = fate(arguments.binary, mutant, kept)
        totals[target, mutant.change][result] += 1
        print(result, mutant.change, mutant.where, sep="\t", flush=True)
    print(f"\n{count} of {len(every)}".ljust(25), *(f"{name:>10}" for name in FATES))
    for (target, change), counts in sorted(totals.items()):
        print(f"{target:7}{change:17}", *(f"{counts[name]:10}" for name in FATES))


if __name__ == "__main__":
    main()
