"""The three compilers, `ptxas`, and the command under test, which TRACE_ANALYZE_BINARY names."""

import ctypes
import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SAMPLES = ROOT / "samples/recorder"
BINARY = os.environ.get("TRACE_ANALYZE_BINARY", ROOT / "target/debug/trace-analyze")


def run(*command, cwd=None, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def report(path, *options):
    return json.loads(run(BINARY, "--format", "json", path, *options, status=None).stdout)[
        "inputs"
    ][0]


def round_trip(kernel):
    """Runs a kernel that records itself in the simulator, and checks nothing but its buffer."""
    dump = kernel.with_name("dump.bin")
    run(
        BINARY,
        "simulate",
        kernel,
        "-o",
        kernel.with_name("simulated.trace.zst"),
        "--save-buffer",
        dump,
    )
    return report(dump)


def from_wheel(pattern):
    """A file of NVIDIA's wheels."""
    return next(
        path
        for root in find_spec("nvidia").submodule_search_locations
        for path in Path(root).glob(pattern)
    )


def header(target):
    return run(BINARY, "header", target).stdout


def nvrtc(source, defines, arch=90):
    ctypes.CDLL(str(from_wheel("cu13/lib/libnvrtc-builtins.so.*")), ctypes.RTLD_GLOBAL)
    library, program = ctypes.CDLL(str(from_wheel("cu13/lib/libnvrtc.so.*"))), ctypes.c_void_p()

    def strings(*texts):
        return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))

    def result(name):
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{name}")(program, text)
        return text.value.decode()

    included = (1, strings(header("cuda")), strings("trace_analyze_cuda.h"))
    library.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), source.name.encode(), *included
    )
    options = strings(f"-arch=compute_{arch}", "-std=c++17", *(f"-D{name}" for name in defines))
    status = library.nvrtcCompileProgram(program, len(options), options)
    log = result("ProgramLog")
    assert (status, log) == (0, ""), log
    source.with_suffix(".ptx").write_text(result("PTX"))
    return source.with_suffix(".ptx")


def ptxas(kernel):
    target = next(
        line.split()[1] for line in kernel.read_text().splitlines() if line.startswith(".target")
    )
    return run(from_wheel("cu13/bin/ptxas"), f"-arch={target}", kernel, "-o", os.devnull).stderr


def clang(source, defines, arch="gfx942"):
    source.with_name("trace_analyze_hip.h").write_text(header("hip"))
    device = [
        "-x",
        "hip",
        "--cuda-device-only",
        "-nogpuinc",
        "-nogpulib",
        f"--offload-arch={arch}",
        "-S",
    ]
    options = [
        "-O2",
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Wno-unused-command-line-argument",
    ]
    output = source.with_suffix(".amdgcn")
    compiler = shutil.which("clang-19") or "clang"
    run(
        compiler,
        *device,
        *options,
        *(f"-D{name}" for name in defines),
        source.name,
        "-o",
        output,
        cwd=source.parent,
    )
    return output


def gcc(source, defines, core, *extra):
    """Builds for one core, whose code then starts at 0x8000 times its number plus 1."""
    source.with_name("trace_analyze_tensix.h").write_text(header("tensix"))
    start = 0x8000 * (1 + ["brisc", "ncrisc", "trisc0", "trisc1", "trisc2"].index(core))
    options = [
        "-march=rv32im",
        "-mabi=ilp32",
        "-mno-relax",
        "-O2",
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
    ]
    bare = [
        "-fno-exceptions",
        "-ffreestanding",
        "-nostdlib",
        f"-Wl,-N,--no-warn-rwx-segments,-Ttext={start:#x}",
    ]
    names = [f"-D{name}" for name in [*defines, f"CORE={core.upper()}"]]
    output = source.with_suffix(f".{core}.elf")
    run(
        "riscv64-unknown-elf-g++",
        *options,
        *bare,
        *names,
        *extra,
        source.name,
        "-lgcc",
        "-o",
        output,
        cwd=source.parent,
    )
    return output
