#!/usr/bin/env python3
"""Writes the AMDGCN simulator's tables. It needs Debian's `llvm-22`, and about a minute."""

import re
from collections import defaultdict
from pathlib import Path

import llvm
import operations
from layouts import layouts
from probe import Prober, Shape

TABLES = Path(__file__).parents[2] / "collector/sim/amdgcn/tables"
# One processor for each instruction set. `arch/processors.rs` maps the others onto these.
INSTRUCTION_SETS = {
    9: ["900", "904", "906", "908", "90a", "942", "950"],
    10: ["1010", "1011", "1030"],
    11: ["1100", "1150"],
    12: ["1200", "1250"],
}

Row = tuple[str, int, str, str, str]


def in_both_wave_sizes(narrow: str, wide: str) -> str:
    """One operand, with both its widths if they differ."""
    if narrow.startswith("vcc"):
        return "vcc"
    widths = [re.findall(r":(\w+)", it) for it in (narrow, wide)]
    if widths[0] == widths[1]:
        return narrow
    return re.sub(r":\w+", f":{widths[0][0]}/{widths[1][0]}", narrow)


def shapes(name: str, generation: int) -> dict[tuple[str, int], Shape]:
    sizes = [64] if generation == 9 else [32] if name == "1250" else [32, 64]
    disassemblers = [llvm.Disassembler(f"gfx{name}", lanes) for lanes in sizes]
    found = {}
    for layout in layouts(generation):
        narrow, wide = (Prober(it, layout) for it in (disassemblers[0], disassemblers[-1]))
        for opcode in layout.opcodes:
            shape = narrow.shape(opcode)
            if shape is None:
                continue
            other = (len(sizes) > 1 and wide.shape(opcode)) or shape
            shape.operands = list(map(in_both_wave_sizes, shape.operands, other.operands))
            found[layout.name, layout.key + opcode] = shape
    products = [it for it in found.values() if re.match("v_(mfma|smfmac)_(?!ld)", it.mnemonic)]
    if products:
        passes = llvm.passes(f"gfx{name}", [it.example for it in products])
        for shape, count in zip(products, passes, strict=True):
            shape.modifiers.append(f"passes={count}")
    for number in range(64):
        get = next(key[1] for key, it in found.items() if it.mnemonic == "s_getreg_b32")
        text, _ = disassemblers[0].decode(0b1011 << 28 | get << 23 | 31 << 11 | number) or ("", 0)
        if register := re.search(r"HW_REG_\w+", text):
            found["hwreg", number] = Shape(register[0])
    return found


def main() -> None:
    mnemonics = set()
    for generation, names in INSTRUCTION_SETS.items():
        rows: dict[Row, list[str]] = defaultdict(list)
        for name in names:
            for (layout, opcode), shape in shapes(name, generation).items():
                operands, modifiers = " ".join(shape.operands), " ".join(shape.modifiers)
                rows[layout, opcode, shape.mnemonic, operands, modifiers].append(name)
                if layout != "hwreg":
                    mnemonics.add(re.sub("_e(32|64)$", "", shape.mnemonic))
        with (TABLES / f"gfx{generation}.tsv").open("w") as table:
            for row, sets in sorted(rows.items()):
                where = "*" if sets == names else ",".join(sets)
                print("\t".join([where, *map(str, row)]).rstrip(), file=table)
    with (TABLES / "operations.tsv").open("w") as table:
        for mnemonic in sorted(mnemonics | set(operations.ALIASES)):
            print("\t".join(operations.describe(mnemonic)).rstrip(), file=table)


if __name__ == "__main__":
    main()
