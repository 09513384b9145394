"""Builds kernels with each header, runs them in the simulators, and checks what they recorded."""

import json
import re
import shutil
from pathlib import Path

import pytest
from toolchains import BINARY, ROOT, SAMPLES, clang, gcc, nvrtc, ptxas, report, round_trip, run

ON = ["TRACE_ANALYZE"]
HERE = Path(__file__).parent


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SAMPLES, tmp_path / "samples"))


def kinds(checked):
    return [finding["kind"] for finding in checked["findings"]]


def quoted(checked, source):
    """The lines of `source` that the first finding points at."""
    lines = source.read_text().splitlines()
    frames = [site["source"] for site in checked["findings"][0]["sites"]]
    assert {frame["file"] for frame in frames} == {source.name}
    return {lines[frame["line"] - 1].strip() for frame in frames}


def slots(folder, defines):
    for core in ["trisc1", "trisc2"]:
        gcc(folder / "slots.cpp", defines, core)
    return folder / "slots.launch.json"


@pytest.mark.parametrize("arch", [80, 90])
def test_cuda_sample_and_twin(folder, arch):
    source = folder / "handoff.cu"
    kernel = nvrtc(source, ON, arch)
    assert ptxas(kernel) == ""
    flawed = round_trip(kernel)
    assert kinds(flawed) in (["write-after-read"], ["read-after-write"])
    assert {
        "trace.store(&slot[lane], round * lane);",
        "sum += trace.load(&slot[31 - lane]);",
    } <= quoted(flawed, source)
    fixed = round_trip(nvrtc(source, [*ON, "FIXED"], arch))
    assert (fixed["verdict"], kinds(fixed)) == ("clean", [])


def test_a_site_names_its_file_wherever_that_name_lies(folder):
    """The recorder's own site is its caller's, and another copy of the name is the same file."""
    source = folder / "handoff.cu"
    text = source.read_text()
    store = "trace.store(&slot[lane], round * lane"
    line = 1 + text[: text.index(store)].count("\n")
    source.write_text(text.replace(store, f'{store}, {{"./handoff.cu" + 2, {line}}}'))
    kernel = nvrtc(source, ON)
    assert any(it.startswith(store) for it in quoted(round_trip(kernel), source))
    dumped = run(BINARY, "dump", kernel.with_name("dump.bin")).stdout
    assert set(re.findall(r'^ *source \S+ "(.*?)"', dumped, re.MULTILINE)) == {"handoff.cu"}


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_hip_sample_and_twin(folder, arch):
    source = folder / "rotate.hip"
    flawed = round_trip(clang(source, ON, arch))
    assert kinds(flawed) in (["write-after-read"], ["read-after-write"])
    assert "trace.store(&tile[thread], value);" in quoted(flawed, source)
    fixed = round_trip(clang(source, [*ON, "FIXED"], arch))
    assert (fixed["verdict"], kinds(fixed), len(fixed["incomplete"])) == ("incomplete", [], 1)


def test_tensix_sample_and_twin(folder):
    flawed = round_trip(slots(folder, ON))
    assert kinds(flawed) == ["wait-never-fires"]
    assert "deadlock" in flawed["findings"][0]["message"]
    assert {
        f"trace.sem_wait_nonzero({name}, BLOCK_SYNC_UNIT);" for name in ["FULL", "FREE"]
    } == quoted(flawed, folder / "slots.cpp")
    fixed = round_trip(slots(folder, [*ON, "FIXED"]))
    assert (fixed["verdict"], kinds(fixed), len(fixed["incomplete"])) == ("incomplete", [], 1)


def test_the_other_cuda_wrappers(tmp_path):
    source = Path(shutil.copy(HERE / "wrappers.cu", tmp_path))
    buffers = [{"type": "ptr", "bytes": 1 << 17, "fill": "zero"}] * 2
    launch = {
        "grid": [4],
        "block": [64],
        "cluster": [2],
        "args": [*buffers, {"type": "u32", "value": 1 << 17}],
    }
    source.with_suffix(".launch.json").write_text(json.dumps(launch))
    kernel = nvrtc(source, ON)
    assert ptxas(kernel) == ""
    correct = round_trip(kernel)
    assert (correct["verdict"], kinds(correct), correct["coverage"]["groups"]) == ("clean", [], 1)
    assert set(kinds(round_trip(nvrtc(source, [*ON, "NO_WAIT"])))) == {"read-after-write"}


@pytest.mark.parametrize(
    ("size", "wanted", "expected"),
    [(1 << 19, 1, []), (1 << 13, 1, []), (1 << 13, 3, ["wait-never-fires"])],
)
def test_circular_buffers_in_whole_and_wrapped_rings(tmp_path, size, wanted, expected):
    source = Path(shutil.copy(HERE / "pages.cpp", tmp_path))
    programs = {
        core: gcc(source, [*ON, f"BYTES={size}", f"WANTED={wanted}"], core).name
        for core in ["brisc", "ncrisc"]
    }
    launch = tmp_path / "pages.launch.json"
    launch.write_text(json.dumps({"arch": "wormhole", "programs": programs}))
    checked = round_trip(launch)
    assert kinds(checked) == expected
    assert all("deadlock" in finding["message"] for finding in checked["findings"])
    assert any("lost" in reason for reason in checked["incomplete"]) == (size == 1 << 13)


def test_recording_on_hip_adds_no_wait_for_lds(folder):
    """With a bare `s_barrier` the store is still in flight there, and the simulator must still see
    that.
    """
    source = folder / "rotate.hip"
    bare = 'trace.barrier([] { asm volatile("s_barrier" ::: "memory"); });'
    source.write_text(source.read_text().replace("trace.syncthreads();", bare))
    for defines in [[], ON]:
        assert "read-after-write" in kinds(report(clang(source, [*defines, "FIXED"])))


def test_recording_on_cuda_adds_no_fence_or_barrier(folder):
    def ordering(defines):
        text = nvrtc(folder / "handoff.cu", defines).read_text()
        return set(
            re.findall(
                r"\b(?:fence|membar|bar|barrier|mbarrier)\.[\w.:]+|\.(?:release|acq_rel|sc)\b", text
            )
        )

    assert ordering(ON) == ordering([])


TWINS = {
    "cuda": """#include "trace_analyze_cuda.h"
        extern "C" __global__ void k(int* out, void* buffer) {
            __shared__ int tile[64];
            int *own = &tile[threadIdx.x], *other = &tile[threadIdx.x ^ 32];
        #ifdef WRAPPED
            trace_analyze::Recorder trace(buffer, 1 << 20);
            trace.store(own, 1); trace.syncthreads(); *out = trace.load(other);
        #else
            *own = 1; __syncthreads(); *out = *other;
        #endif
        }""",
    "hip": """#include "trace_analyze_hip.h"
        extern "C" __attribute__((global)) void k(int* out, [[maybe_unused]] void* buffer) {
            __attribute__((shared)) int tile[128];
            const unsigned thread = __builtin_amdgcn_workitem_id_x();
            int *own = &tile[thread], *other = &tile[thread ^ 64];
        #ifdef WRAPPED
            trace_analyze::Recorder trace(buffer, 1 << 20);
            trace.store(own, 1); trace.barrier([] { __builtin_amdgcn_s_barrier(); });
            *out = trace.load(other);
        #else
            *own = 1; __builtin_amdgcn_s_barrier(); *out = *other;
        #endif
        }""",
    "tensix": """#include "trace_analyze_tensix.h"
        extern "C" void k() {
        #ifdef WRAPPED
            trace_analyze::Recorder trace({0x100000, 0x10000}, trace_analyze::CORE);
            trace.mutex_acquire(2); trace.sem_init(1, 2, 0);
            trace.sem_wait_room(1, 0x142); trace.mutex_release(2);
        #else
            volatile unsigned* const queue = reinterpret_cast<volatile unsigned*>(0xFFE40000);
            *queue = 0xA0000002; *queue = 0xA3200008; *queue = 0xA6A1000A; *queue = 0xA1000002;
        #endif
        }""",
}


@pytest.mark.parametrize("target", TWINS)
def test_a_recorder_that_is_off_leaves_the_same_instructions(tmp_path, target):
    source = tmp_path / "twin.cpp"
    source.write_text(TWINS[target])
    build = {"cuda": nvrtc, "hip": clang, "tensix": lambda *given: gcc(*given, "trisc1", "-S")}[
        target
    ]

    def opcodes(defines):
        return sorted(
            re.findall(r"^\t([a-z][\w.]*)", build(source, defines).read_text(), re.MULTILINE)
        )

    assert opcodes(["WRAPPED"]) == opcodes([]) != opcodes(["WRAPPED", *ON])


KERNELS = sorted([*(ROOT / "samples").rglob("*.ptx"), *(ROOT / "tests/cli/kernels").glob("*.ptx")])


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda path: path.stem)
def test_an_instrumented_kernel_assembles(tmp_path, kernel):
    run(BINARY, "instrument", kernel, "-o", tmp_path / "traced.ptx")
    assert "serialized" not in ptxas(tmp_path / "traced.ptx")


def test_the_exalens_script_reads_each_tile(folder):
    round_trip(slots(folder, ON))
    (folder / "ttexalens").mkdir()
    (folder / "ttexalens/__init__.py").touch()
    (folder / "ttexalens/tt_exalens_lib.py").write_text(
        "def read_from_device(location, addr, device_id=0, num_bytes=4):\n"
        "    dump = open('dump.bin', 'rb').read() if location == '1-1' else b''\n"
        "    l1 = bytes(0x100000) + dump + bytes(4096)\n"
        "    return l1[addr : addr + num_bytes]\n"
    )
    (folder / "read_rings.py").write_text(run(BINARY, "header", "exalens").stdout)
    done = run(
        "python3", "read_rings.py", "0x100000", "1-1", "1-2", "-o", "read.bin", cwd=folder, status=2
    )
    assert "tile 1-2, address 0x100000: there is no debug buffer" in done.stderr
    assert (folder / "read.bin").read_bytes() == (folder / "dump.bin").read_bytes()
