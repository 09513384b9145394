"""Gluon kernels that fill slots of shared memory by asynchronous copies, with their model and their
source. The compiler places the barriers, and the source says how many copies may be outstanding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Literal

from targets import Target
from verdicts import Expected

TRIPS = 4
IMPORTS = {
    "sm_90": "nvidia.ampere import async_copy",
    "gfx1250": "amd.cdna5 import async_copy, tdm",
}
HEAD = """from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.{imports}

WRITE = gl.constexpr(gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))
READ = gl.constexpr(gl.BlockedLayout([1, 8], [32, 1], [1, 4], [1, 0]))
SHARED = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))


@gluon.jit
def offsets(layout: gl.constexpr):
    rows = gl.arange(0, 32, gl.SliceLayout(1, layout))
    return rows[:, None] * 32 + gl.arange(0, 32, gl.SliceLayout(0, layout))[None, :]

"""

Step = tuple[Literal["copy", "wait", "read"], int]
"""The number is a slot, or for a wait the copies that it leaves outstanding."""


@dataclass(frozen=True)
class Ring:
    slots: int
    rotates: bool
    """The slots move on by one in each trip."""
    prefers_tensor_mover: bool
    trip: tuple[Step, ...]


def hazards(ring: Ring) -> set[str]:
    """The sorts of step that meet an outstanding copy in their slot."""
    found: set[str] = set()
    outstanding: list[int] = []
    for i in range(TRIPS):
        for kind, number in ring.trip:
            slot = (number + i * ring.rotates) % ring.slots
            if kind == "wait":
                del outstanding[: max(len(outstanding) - number, 0)]
            elif slot in outstanding:
                found.add(kind)
            if kind == "copy":
                outstanding.append(slot)
    return found


def expected(ring: Ring) -> Expected:
    return Expected.RACY if hazards(ring) else Expected.CORRECT


def generate(random: Random) -> Ring:
    """Two copies to one slot are in order on some targets only, so no ring has those."""
    wanted = random.choice([set(), {"read"}])
    while True:
        slots = random.randint(2, 4)
        trip: list[Step] = [("wait", random.randrange(4)) for _ in range(random.randint(1, 2))]
        trip += [("copy", random.randrange(slots)) for _ in range(random.randint(1, 3))]
        trip += [("read", random.randrange(slots)) for _ in range(random.randint(1, 2))]
        random.shuffle(trip)
        ring = Ring(slots, random.random() < 0.5, random.random() < 0.5, tuple(trip))
        if hazards(ring) == wanted:
            return ring


def kernel_lines(name: str, ring: Ring, target: Target) -> Iterator[str]:
    is_tensor_mover = ring.prefers_tensor_mover and not target.is_nvidia
    wait = "tdm.async_wait" if is_tensor_mover else "async_copy.wait_group"

    def copy(slot: str, tile: str) -> str:
        if is_tensor_mover:
            return f"tdm.async_load(view, [({tile}) * 32, 0], ring.index({slot}))"
        call = "async_load" if target.is_nvidia else "global_to_shared"
        pointers = f"source + ({tile}) * 1024 + offsets(WRITE)"
        return f"async_copy.{call}(ring.index({slot}), {pointers}); async_copy.commit_group()"

    yield f"@gluon.jit\ndef {name}(source, out, trips):"
    yield f"    ring = gl.allocate_shared_memory(gl.int32, [{ring.slots}, 32, 32], SHARED)"
    yield "    total = gl.zeros([32, 32], gl.int32, READ)"
    if is_tensor_mover:
        yield "    view = tdm.make_tensor_descriptor(source, [512, 32], [32, 1], [32, 32], SHARED)"
    yield from (f"    {copy(str(slot), str(slot))}" for slot in range(ring.slots))
    yield f"    {wait}(0)"
    yield "    for i in range(trips):"
    for position, (kind, number) in enumerate(ring.trip):
        slot = f"(i + {number}) % {ring.slots}" if ring.rotates else str(number)
        texts = {
            "copy": copy(slot, f"i + {position + 4}"),
            "wait": f"{wait}({number})",
            "read": f"total = total * 31 + ring.index({slot}).load(READ)",
        }
        yield f"        {texts[kind]}"
    yield f"    {wait}(0)"
    yield "    gl.store(out + offsets(READ), total)\n\n"
    yield f"{name}[(1,)](zeros(16384), zeros(1024), {TRIPS})\n\n"


def script(rings: dict[str, Ring], target: Target) -> str:
    """It follows the script of `triton_source`."""
    lines = (line for name, it in rings.items() for line in kernel_lines(name, it, target))
    return "\n".join([HEAD.format(imports=IMPORTS[target.name]), *lines]) if rings else ""
