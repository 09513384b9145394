#!/usr/bin/env python3
"""Compares the decoder with LLVM's, and counts each class of difference.

compare.py TRACE_ANALYZE FILE...    code objects, against llvm-objdump-22
compare.py TRACE_ANALYZE --random   random words of every format and instruction set
"""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import llvm
from generate import INSTRUCTION_SETS
from layouts import Layout, layouts

TRIALS = 6
# What a first source holds to announce a further word.
EXTENSIONS = (233, 234, 249, 250, 255)
Pair = tuple[str, str]
# Some bits, with their text and their length.
Sample = tuple[int, str, int]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def ours(binary: str, path: Path) -> dict[int, str]:
    listing = run(binary, "kernels", "--disassemble", path)
    return {int(at, 16): text for at, text in re.findall(r"^ *(0x\w+)  \S+  (.*)", listing, re.M)}


def of_object(binary: str, path: Path) -> Iterator[Pair]:
    """Addresses that only one of the two has are a difference in length."""
    dump = run("llvm-objdump-22", "-d", *["--mattr=+real-true16"] * is_true16(path), path)
    lines = re.findall(r"^\t(.*?) *// (\w+):", dump, re.M)
    theirs = {int(at, 16): text for text, at in lines}
    for address, text in ours(binary, path).items():
        yield text, theirs.get(address, "nothing")


def is_true16(path: Path) -> bool:
    return bool(re.search(r"gfx1[12]", run("llvm-readelf-22", "-h", path)))


def random_words(name: str, generation: int, layout: Layout, opcodes: range) -> list[Sample]:
    disassembler = llvm.Disassembler(f"gfx{name}", 64 if generation == 9 else 32)
    samples = []
    for opcode in opcodes:
        generator = random.Random(f"{name} {layout.name} {opcode}")
        for _ in range(TRIALS):
            bits = layout.prefix | opcode << layout.opcode_bit | generator.choice(layout.variants)
            for it in layout.fields:
                bits |= generator.choice(it.values) << it.bit
            for _ in range(generator.randrange(5)):
                bits ^= 1 << generator.randrange(8 * layout.bytes)
            if layout.name.startswith("vop") and generator.random() < 0.3:
                first = 32 * (layout.bytes > 4)
                bits = bits & ~(0x1FF << first) | generator.choice(EXTENSIONS) << first
            bits |= (generator.getrandbits(32) & generator.getrandbits(32)) << 8 * layout.bytes
            if decoded := disassembler.decode(bits):
                samples.append((bits, *decoded))
    return samples


def survivors(name: str, generation: int, layout: Layout, opcodes: range) -> list[Sample]:
    """LLVM crashes on some words. Their opcodes are left out."""
    try:
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(random_words, name, generation, layout, opcodes).result()
    except BrokenExecutor:
        halves = [opcodes[: len(opcodes) // 2], opcodes[len(opcodes) // 2 :]] * (len(opcodes) > 1)
        return [it for half in halves for it in survivors(name, generation, layout, half)]


def of_random_words(binary: str, name: str, generation: int) -> Iterator[Pair]:
    lines, theirs, address = [], {}, 0
    for layout in layouts(generation):
        for bits, text, size in survivors(name, generation, layout, layout.opcodes):
            words = (hex(bits >> 8 * at & 0xFFFFFFFF) for at in range(0, size, 4))
            lines.append(f"at{address}: .long {', '.join(words)}")
            theirs[address] = text
            address += size
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "words.amdgcn")
        head = f'.amdgcn_target "amdgcn-amd-amdhsa--gfx{name}"\nk:\n'
        path.write_text(head + "\n".join(lines) + "\n.amdhsa_kernel k\n.end_amdhsa_kernel\n")
        decoded_here = ours(binary, path)
    for address, text in theirs.items():
        yield decoded_here.get(address, "nothing"), text


def classify(own: str, other: str) -> str:
    """What differs, without the numbers."""
    words = [re.split(r",? ", it) for it in (own, other)]
    if words[0][0] != words[1][0]:
        return f"`{words[0][0].split('_')[0]}` for `{words[1][0].split('_')[0]}`"
    if re.match(r"s_c?branch", own):
        return "the target of a branch"
    if words[0][0].startswith(("image", "tbuffer")):
        return "the operands of an image or a typed buffer"
    differing = ([it for it in a if it not in b] for a, b in (words, words[::-1]))
    general = (re.sub(r"0x\w+|\d+(\.\d+)?", "N", " ".join(it)) for it in differing)
    return f"{own.split('_')[0]}: `{next(general)}` for `{next(general)}`"


def main() -> None:
    binary, *paths = sys.argv[1:]
    if paths == ["--random"]:
        sets = [(it, number) for number, names in INSTRUCTION_SETS.items() for it in names]
        pairs = (pair for it in sets for pair in of_random_words(binary, *it))
    else:
        pairs = (pair for path in paths for pair in of_object(binary, Path(path)))
    counts: Counter[str] = Counter()
    examples: dict[str, Pair] = {}
    for (own, raw), times in Counter(pairs).items():
        other = " ".join(re.sub(r"/\*.*?\*/|;.*", "", raw).split()).replace(" ,", ",")
        kind = "the same" if own == other else classify(own, other)
        counts[kind] += times
        examples.setdefault(kind, (own, other))
    for kind, count in counts.most_common():
        print(f"{count:9} {kind}\n{'':12}{examples[kind][0]}\n{'':12}{examples[kind][1]}")


if __name__ == "__main__":
    main()
