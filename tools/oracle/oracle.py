#!/usr/bin/env python3
"""Holds trace-analyze to programs whose verdict is known from their source.

It generates them from a seed, compiles them with nvcc, clang and Triton, and checks them by every
route. The exit status is 1 if a report disagrees with the source, or with another route.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import cpp_source
import families
import model
import rings
import streams
import triton_source
from compilers import Compilers
from routes import Routes
from statements import Kernel
from targets import TARGETS, Target
from verdicts import Expected, Outcome

PARTS = ["kernels", "streams", "triton"]
COLUMNS = [*(it.value for it in Expected), "of those found", "wrong"]


@dataclass
class Oracle:
    seed: int
    count: int
    folder: Path
    compilers: Compilers
    routes: Routes
    totals: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def named(self, family: str) -> Iterator[tuple[str, Random]]:
        """A program depends on nothing but the seed and its name."""
        for number in range(self.count):
            yield f"{family}_{number}", Random(f"{self.seed} {family} {number}")

    def generate(self, is_triton: bool) -> dict[str, Kernel]:
        """Only its compiler touches shared memory in Triton."""
        return {
            name: families.kernel(random, family, is_triton)
            for family in families.FAMILIES
            if not (is_triton and family == "shared")
            for name, random in self.named(family)
        }

    def judge(self, source: Path, name: str, expected: Expected, outcome: Outcome | None) -> None:
        outcome = outcome or Outcome("absent")
        language = "Triton" if source.suffix == ".py" else "C++"
        counts = self.totals[f"{name.rpartition('_')[0]} in {language}"]
        counts[expected.value] += 1
        counts["of those found"] += expected == Expected.OPEN and outcome.level != "clean"
        if not expected.allows(outcome):
            counts["wrong"] += 1
            print(f"{source} ({name}): {outcome}, but its source is {expected.value}", flush=True)

    def check_kernels(self, kernels: dict[str, Kernel], target: Target) -> None:
        folder = self.folder / f"kernels-{target.name}"
        built = self.compilers.build(cpp_source.program(kernels), target, folder)
        launches = [cpp_source.launch(name, kernel) for name, kernel in kernels.items()]
        built.text.with_suffix(".launch.json").write_text(json.dumps(launches, indent=1))
        as_text = self.routes.of_file(built.text, built.binaries)
        under_run = self.routes.of_program(built.program)
        self.routes.compare_verdicts("under run", built.text, as_text, under_run)
        outcomes = as_text.outcomes()
        for name, kernel in kernels.items():
            self.judge(folder / "main.cu", name, model.expected(kernel, target), outcomes.get(name))

    def check_streams(self, target: Target) -> None:
        hosts = {name: streams.generate(random) for name, random in self.named("streams")}
        folder = self.folder / f"streams-{target.name}"
        built = self.compilers.build(streams.program(hosts), target, folder)
        for name, host in hosts.items():
            outcome = Outcome.of(self.routes.run("--", built.program, name).inputs)
            self.judge(folder / "main.cu", name, streams.expected(host), outcome)

    def check_triton(self, kernels: dict[str, Kernel], target: Target) -> None:
        named = self.named("ring") if target.name in rings.IMPORTS else iter(())
        pipelines = {name: rings.generate(random) for name, random in named}
        folder = self.folder / f"triton-{target.name}"
        script = triton_source.script(kernels, target) + rings.script(pipelines, target)
        from_python = self.compilers.run_script(script, target, folder)
        expected = {name: model.expected(kernel, target) for name, kernel in kernels.items()}
        expected |= {name: rings.expected(ring) for name, ring in pipelines.items()}
        outcomes = from_python.outcomes()
        for name, verdict in expected.items():
            self.judge(folder / "main.py", name, verdict, outcomes.get(name))
            suffix = "ptx" if target.is_nvidia else "amdgcn"
            text = next(folder.glob(f"kept/*/*-{name}.{suffix}"))
            binary = next(folder.glob(f"cache/*/{name}.hsaco"), None)
            as_text = self.routes.of_file(text, {"code object": binary} if binary else {})
            self.routes.compare_verdicts("from Python", text, as_text, from_python)

    def print_table(self) -> None:
        print(f"\n{'family':20}", *(f"{column:>10}" for column in COLUMNS))
        for family, counts in sorted(self.totals.items()):
            print(f"{family:20}", *(f"{counts[it]:{max(len(it), 10)}}" for it in COLUMNS))


def located(program: str) -> str:
    """Builds run in other folders."""
    return str(Path(shutil.which(program) or program).absolute())


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="the programs of each family")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--binary", type=located, default="target/release/trace-analyze")
    parser.add_argument("--nvcc", type=located, default="nvcc")
    parser.add_argument("--clang", type=located, default="clang++-19")
    parser.add_argument(
        "--python", default=sys.executable, help="one with PyTorch, Triton 3.9 and trace_analyze"
    )
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="oracle-"))
    compilers = Compilers(arguments.binary, arguments.nvcc, arguments.clang, arguments.python)
    oracle = Oracle(arguments.seed, arguments.count, folder, compilers, Routes(arguments.binary))
    targets = [TARGETS[name] for name in arguments.targets]
    with_cpp = [target for target in targets if target.is_nvidia or target.has_hip]
    if "kernels" in arguments.parts:
        kernels = oracle.generate(is_triton=False)
        for target in with_cpp:
            oracle.check_kernels(kernels, target)
    if "streams" in arguments.parts:
        # The order of streams depends on the vendor alone.
        for target in {target.is_nvidia: target for target in with_cpp}.values():
            oracle.check_streams(target)
    if "triton" in arguments.parts:
        kernels = oracle.generate(is_triton=True)
        for target in targets:
            oracle.check_triton(kernels, target)
    oracle.print_table()
    oracle.routes.print_table()
    if oracle.routes.differing or any(counts["wrong"] for counts in oracle.totals.values()):
        print(f"\nThe programs are kept in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0 if oracle.totals else "these parts have no program for these targets"


if __name__ == "__main__":
    sys.exit(main())
