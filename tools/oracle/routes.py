#!/usr/bin/env python3
"""Checks kernels by every route that their files allow, and prints where the routes disagree."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verdicts import Outcome

MANY_THREADS = "4"
Argument = str | Path


@dataclass(frozen=True)
class Report:
    inputs: list[dict[str, Any]]
    printed: str = ""
    """The standard error, which has what a program under `run` has printed."""

    @staticmethod
    def of(command: Sequence[Argument]) -> "Report":
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode not in (0, 1, 3) or not done.stdout:
            words = " ".join(map(str, command))
            sys.exit(f"{words}: status {done.returncode}\n{done.stderr}{done.stdout[:2000]}")
        return Report(json.loads(done.stdout)["inputs"], done.stderr)

    def outcomes(self) -> dict[str, Outcome]:
        """By kernel."""
        kernels: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        for each in self.inputs:
            kernels[each["kernel"]].append(each)
        return {name: Outcome.of(inputs) for name, inputs in kernels.items() if name}


class Routes:
    """Runs the command, and counts the comparisons between its routes."""

    def __init__(self, binary: str) -> None:
        self.binary = binary
        self.compared: Counter[str] = Counter()
        self.differing: Counter[str] = Counter()

    def check(self, *arguments: Argument, jobs: str = "1") -> Report:
        return Report.of([self.binary, "--format", "json", "--jobs", jobs, *arguments])

    def run(self, *arguments: Argument, jobs: str = "1") -> Report:
        return Report.of([self.binary, "run", "--format", "json", "--jobs", jobs, *arguments])

    def compare(self, route: str, what: Argument, usual: object, other: object) -> None:
        self.compared[route] += 1
        if usual != other:
            self.differing[route] += 1
            print(f"{what}: {route}: {other!s:.200}, but otherwise {usual!s:.200}", flush=True)

    def compare_verdicts(self, route: str, where: Path, usual: Report, other: Report) -> None:
        others = other.outcomes()
        for name, outcome in usual.outcomes().items():
            self.compare(route, f"{where} ({name})", outcome, others.get(name, Outcome("absent")))

    def compare_whole(self, route: str, where: Path, usual: Report, other: Report) -> None:
        """Threads may change nothing in a report."""
        others = iter(other.inputs)
        for each in usual.inputs:
            self.compare(route, f"{where} ({each['kernel']})", each, next(others, None))

    def of_file(self, kernel: Path, binaries: dict[str, Path]) -> Report:
        """Checks a kernel's text under the launch file beside it, and holds the rest to that."""
        usual = self.check(kernel)
        self.compare_whole("on many threads", kernel, usual, self.check(kernel, jobs=MANY_THREADS))
        self.compare_verdicts("plain detector", kernel, usual, self.check(kernel, "--plain"))
        for route, binary in binaries.items():
            other = self.check(binary, "--launch", kernel.with_suffix(".launch.json"))
            self.compare_verdicts(route, kernel, usual, other)
        for name, outcome in usual.outcomes().items():
            choice = ["--kernel", name] if len(usual.inputs) > 1 else []
            with tempfile.TemporaryDirectory() as folder:
                trace = Path(folder, "saved.trace.zst")
                simulate: list[Argument] = [self.binary, "simulate", kernel, *choice, "-o", trace]
                subprocess.run(simulate, capture_output=True)
                saved = Outcome.of(self.check(trace).inputs if trace.exists() else [])
            self.compare("saved by simulate", f"{kernel} ({name})", outcome, saved)
        return usual

    def of_program(self, program: Path, *arguments: str) -> Report:
        """Checks a program under `run`, and holds threads and saved traces to that."""
        saved = program.with_suffix(".saved")
        shutil.rmtree(saved, ignore_errors=True)
        usual = self.run("--save", saved, "--", program, *arguments)
        threaded = self.run("--save", saved, "--", program, *arguments, jobs=MANY_THREADS)
        self.compare_whole("run on many threads", program, usual, threaded)
        digests = (
            [line for line in report.printed.splitlines() if line.startswith("digest ")]
            for report in (usual, threaded)
        )
        for pair in zip(*digests, strict=True):
            self.compare("values on many threads", program, *pair)
        self.compare_verdicts("saved by run", program, usual, self.check(saved))
        return usual

    def print_table(self) -> None:
        print(f"\n{'route':24}{'compared':>10}{'differing':>10}")
        for route, count in sorted(self.compared.items()):
            print(f"{route:24}{count:10}{self.differing[route]:10}")


def assembled(clang: str, kernel: Path, folder: Path) -> dict[str, Path]:
    """A code object, unless this clang is too old for the file."""
    text = kernel.read_text(errors="replace") if kernel.suffix == ".amdgcn" else ""
    _, found, rest = text.partition("amdgcn-amd-amdhsa--")
    if not found or not kernel.with_suffix(".launch.json").exists():
        return {}
    processor = rest.partition('"')[0]
    binary = folder / "kernel.hsaco"
    options = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={processor}", "-x", "assembler"]
    done = subprocess.run([clang, *options, kernel, "-o", binary], capture_output=True)
    return {} if done.returncode else {"code object": binary}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", type=Path, nargs="+", help="PTX, AMDGCN or Tensix launch files")
    parser.add_argument("--binary", default="target/release/trace-analyze")
    parser.add_argument("--clang", default="clang-19", help="assembles AMDGCN")
    arguments = parser.parse_args()
    routes = Routes(arguments.binary)
    for kernel in arguments.kernels:
        with tempfile.TemporaryDirectory() as folder:
            routes.of_file(kernel, assembled(arguments.clang, kernel, Path(folder)))
    routes.print_table()
    return bool(routes.differing)


if __name__ == "__main__":
    sys.exit(main())
