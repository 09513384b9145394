"""Builds generated programs. Each compiler runs once, and keeps its intermediate files."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from routes import Argument, Report
from targets import Target

HEADERS = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Built:
    program: Path
    text: Path
    """Its kernels as PTX or AMDGCN."""
    binaries: dict[str, Path]
    """The other files that hold them, by the name of that route."""


@dataclass(frozen=True)
class Compilers:
    binary: str
    nvcc: str
    clang: str
    python: str

    def build(self, source: str, target: Target, folder: Path) -> Built:
        folder.mkdir(parents=True)
        (folder / "main.cu").write_text(source)
        program = folder / "main"
        command = self.cuda(target) if target.is_nvidia else self.hip(target)
        # Under `run` a program links with no vendor's library installed.
        build: list[Argument] = [self.binary, "run", "--", *command, f"-I{HEADERS}", "-o", program]
        done = subprocess.run(build, cwd=folder, capture_output=True, text=True)
        if not program.exists():
            sys.exit(f"{folder / 'main.cu'} does not compile:\n{done.stderr}")
        if target.is_nvidia:
            return Built(program, folder / "main.ptx", {})
        stem = folder / f"main-hip-amdgcn-amd-amdhsa-{target.name}"
        binaries = {
            "code object": stem.with_suffix(".out"),
            "bundle": next(folder.glob("*.hipfb")),
            "host program": program,
        }
        return Built(program, stem.with_suffix(".s"), binaries)

    def cuda(self, target: Target) -> list[str]:
        """The program holds only PTX, which saves the time of `ptxas`."""
        libraries = Path(shutil.which(self.nvcc) or self.nvcc).resolve().parents[1] / "lib"
        arch = target.name.replace("sm_", "compute_")
        return [self.nvcc, "-w", "--keep", f"-arch={arch}", f"-L{libraries}", "main.cu"]

    def hip(self, target: Target) -> list[str]:
        options = "-O2 -w -save-temps -gline-tables-only -nogpuinc -nogpulib --hip-version=6.3.0"
        arch = f"--offload-arch={target.name}"
        return [self.clang, *options.split(), arch, "-x", "hip", "main.cu", "-lamdhip64"]

    def run_script(self, source: str, target: Target, folder: Path) -> Report:
        """It leaves kernels and launch files in `kept`, and their binaries in `cache`."""
        folder.mkdir(parents=True)
        script = folder / "main.py"
        script.write_text(source)
        os.environ.update(TRACE_ANALYZE=self.binary, TRITON_CACHE_DIR=str(folder / "cache"))
        options = ["--arch", target.name, "--format", "json", "--keep", str(folder / "kept")]
        report = Report.of([self.python, "-m", "trace_analyze", *options, script])
        if "Traceback" in report.printed:
            sys.exit(f"{script} fails:\n{report.printed}")
        return report
