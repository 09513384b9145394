"""Mutants of Tensix programs: each changes one instruction or polling loop, in an ELF file or a
recording.
"""

import json
import re
import struct
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mutants import Mutant

DELETIONS = {
    0xA0: "mutex deleted",
    0xA1: "mutex deleted",
    0xA2: "stall deleted",
    0xA3: "init deleted",
    0xA4: "post deleted",
    0xA5: "get deleted",
    0xA6: "wait deleted",
}
STALLWAIT = 0xA2
SEMINIT = 0xA3
BLOCK_BITS = [1 << bit for bit in range(15, 24)]
CONDITION_BITS = [1 << bit for bit in range(15)]
BLOCKS_FPU, BLOCKS_CONFIG = BLOCK_BITS[6:8]
CORE_STORES = 1 << 13 | 1 << 10
"""Wormhole's bit and Blackhole's. On Wormhole the second is for SrcA, and blocks the FPU."""
TENSIX_NOP = 0x0200_0000
RISCV_NOP = 0x13
RISCV_LOW_BITS = 3
LOAD, IMMEDIATE, STORE, LUI, BRANCH = 0x03, 0x13, 0x23, 0x37, 0x63
PC_BUFFER = 0xFFE8_0000
SYNCS = (PC_BUFFER + 4, PC_BUFFER + 8)
"""A load from these waits for the thread, and for its MOP."""
INSTRUCTION_BUFFER = 0xFFE4_0000
LONGEST_POLL = 6


def inline(instruction: int) -> int:
    """A Tensix instruction stands in RISC-V code rotated left by two bits."""
    return (instruction << 2 | instruction >> 30) & 0xFFFF_FFFF


def as_pushed(word: int) -> int:
    """The inverse of `inline`."""
    return (word >> 2 | word << 30) & 0xFFFF_FFFF


def without_poll(words: tuple[int, ...], index: int) -> list[int]:
    """If this is a branch back over a few instructions that load and do not store, that loop with
    no load or branch.
    """
    word = words[index]
    offset = (
        word >> 31 << 12 | (word >> 7 & 1) << 11 | (word >> 25 & 0x3F) << 5 | (word >> 8 & 0xF) << 1
    ) - (1 << 13)
    if word & 0x7F != BRANCH or not -4 * LONGEST_POLL <= offset < 0:
        return []
    body = words[index + offset // 4 : index]
    opcodes = [earlier & 0x7F for earlier in body]
    if LOAD not in opcodes or STORE in opcodes:
        return []
    return [RISCV_NOP if earlier & 0x7F == LOAD else earlier for earlier in body] + [RISCV_NOP]


def constant_accesses(words: tuple[int, ...]) -> Iterator[tuple[int, int, int | None]]:
    """The position and address of each load and store whose address `lui` and `addi` have built,
    and what a store writes if they have built that too.
    """
    known: dict[int, int] = {}
    for index, word in enumerate(words):
        target, base, value = word >> 7 & 31, word >> 15 & 31, word >> 20 & 31
        immediate = (word >> 20 ^ 0x800) - 0x800
        if word & 0x7F == LUI:
            known[target] = word & 0xFFFF_F000
        elif word & 0x707F == IMMEDIATE and base in known:
            known[target] = known[base] + immediate
        elif word & 0x7F == LOAD:
            if base in known:
                yield index, known[base] + immediate, None
            known.pop(target, None)
        elif word & 0x7F == STORE and base in known and value in known:
            yield index, known[base] + (immediate & ~31 | target), known[value]


def deletion(instruction: int) -> str | None:
    guards_stores = instruction & CORE_STORES and not instruction & BLOCKS_FPU
    if instruction >> 24 == STALLWAIT and (instruction & BLOCKS_CONFIG or guards_stores):
        return "config stall deleted"
    return DELETIONS.get(instruction >> 24)


def weaker_stalls(instruction: int) -> Iterator[tuple[str, int]]:
    """A mask of 0 stands for a default, so a stall always keeps one bit of each."""
    prefix = "config " if deletion(instruction) == "config stall deleted" else ""
    for change, bits in ("stall weakened", CONDITION_BITS), ("block narrowed", BLOCK_BITS):
        present = [bit for bit in bits if instruction & bit]
        if instruction >> 24 == STALLWAIT and len(present) > 1:
            yield from ((prefix + change, instruction ^ bit) for bit in present)


def changes(elf: bytes) -> Iterator[tuple[str, int, list[int]]]:
    """The sort, file offset and new words of each change to the sections that hold code."""
    (table,), (size, count) = struct.unpack_from("<I", elf, 32), struct.unpack_from("<HH", elf, 46)
    for header in range(table, table + size * count, size):
        flags, _, start, length = struct.unpack_from("<4I", elf, header + 8)
        words = struct.unpack_from(f"<{length // 4}I", elf, start) if flags & 4 else ()
        for index, address, stored in constant_accesses(words):
            if stored is None and address in SYNCS:
                yield "sync deleted", start + 4 * index, [RISCV_NOP]
            elif stored and address == INSTRUCTION_BUFFER and (change := deletion(stored)):
                yield change, start + 4 * index, [RISCV_NOP]
        for index, word in enumerate(words):
            instruction = as_pushed(word)
            if change := deletion(instruction):
                yield change, start + 4 * index, [inline(TENSIX_NOP)]
            for change, weaker in weaker_stalls(instruction):
                yield change, start + 4 * index, [inline(weaker)]
            if instruction >> 24 == SEMINIT:
                yield "count changed", start + 4 * index, [inline(instruction + (1 << 20))]
            if loop := without_poll(words, index):
                yield "poll deleted", start + 4 * (index + 1 - len(loop)), loop


def patched(data: bytes, offset: int, words: list[int]) -> bytes:
    return data[:offset] + struct.pack(f"<{len(words)}I", *words) + data[offset + 4 * len(words) :]


def described(name: str, elf: bytes, offset: int, words: list[int]) -> str:
    """The place of a change. That of a Tensix instruction also has the words, to show its masks."""
    (old,) = struct.unpack_from("<I", elf, offset)
    place = f"{name}+{offset:#x}"
    if old & 3 == RISCV_LOW_BITS:
        return place
    return f"{place}: {as_pushed(old):#010x} becomes {as_pushed(words[0]):#010x}"


def of_launch_file(path: Path) -> Iterator[Mutant]:
    launch = json.loads(path.read_text())
    programs = {
        core: str(path.resolve().parent / name) for core, name in launch["programs"].items()
    }

    def write(core: str, offset: int, words: list[int], folder: Path) -> list[str]:
        (folder / "mutant.elf").write_bytes(
            patched(Path(programs[core]).read_bytes(), offset, words)
        )
        (folder / path.name).write_text(
            json.dumps(launch | {"programs": programs | {core: "mutant.elf"}})
        )
        return [str(folder / path.name)]

    for core, name in programs.items():
        elf = Path(name).read_bytes()
        for change, offset, words in changes(elf):
            where = f"{path}: {described(name, elf, offset, words)}"
            yield Mutant(change, where, partial(write, core, offset, words))


def of_recording(path: Path) -> Iterator[Mutant]:
    """The loader rewrites some instructions, so each is found by the most code around it that is
    unchanged.
    """
    recording = subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout
    kernels = path.with_name(path.name.replace(".tthost.zst", ".kernels"))
    listed = Path(f"{kernels}.json").read_text()

    def write(old: bytes, new: bytes, folder: Path) -> list[str]:
        (folder / "mutant.tthost").write_bytes(recording.replace(old, new))
        if kernels.is_dir():
            # It holds the launch layout.
            (folder / "mutant.kernels").symlink_to(kernels.resolve())
        return [str(folder / "mutant.tthost")]

    for name in sorted(
        name for name in set(re.findall(r'"([^"]+\.elf)"', listed)) if "firmware" not in name
    ):
        elf = (path.parent / name).read_bytes()
        for change, offset, words in changes(elf):
            spans = [
                slice(offset - before, offset + 4 * len(words) + after)
                for before, after in [(32, 32), (24, 0), (0, 24), (4, 4)]
            ]
            for span in [span for span in spans if elf[span] in recording][:1]:
                new = patched(elf, offset, words)[span]
                where = f"{path}: {described(name, elf, offset, words)}"
                yield Mutant(change, where, partial(write, elf[span], new))
