"""Finds an opcode's name, operands and modifiers from what LLVM prints for trial words.

Each field of a trial word names another register, so a printed operand shows which field it came
from and how wide it is. `collector/sim/amdgcn/tables/README.md` has the notation of the result.
"""

import itertools
import re
from dataclasses import dataclass, field

from layouts import Layout
from llvm import Disassembler

REGISTER = re.compile(r"([vsa])(?:(\d+)|\[(\d+):(\d+)\])(\.l)?$")
NAMED_OPERANDS = ("vcc", "vcc_lo", "off", "null")
LITERAL = 0x12345678
# Those whose operands are not decoded, since no wave gets past them.
UNDECODED = ("mtbuf", "image")
MEMORY = ("ds", "smem", "flat", "scratch", "global", "mubuf")
# As LLVM prints them.
MODIFIER_ORDER = """bitop3 op_sel op_sel_hi index_key matrix_a_fmt matrix_b_fmt matrix_a_scale
    matrix_b_scale matrix_a_scale_fmt matrix_b_scale_fmt matrix_a_reuse matrix_b_reuse neg_lo neg_hi
    cbsz abid blgp neg byte_sel scale_sel bound_ctrl fi high clamp omod""".split()  # noqa: SIM905


@dataclass
class Printed:
    mnemonic: str
    operands: list[str]
    modifiers: dict[str, str]


@dataclass
class Shape:
    mnemonic: str
    operands: list[str] = field(default_factory=list)
    modifiers: list[str] = field(default_factory=list)
    example: str = ""


def split(text: str) -> Printed:
    mnemonic, _, rest = text.partition(" ")
    operands: list[str] = []
    modifiers: dict[str, str] = {}
    for piece in re.split(r", (?![^(]*\))", rest) if rest else []:
        for index, word in enumerate(re.split(r" (?![^(]*\))", piece)):
            if re.match(r"\w+:", word) or index > 0:
                name, _, value = word.partition(":")
                modifiers[name] = value
            else:
                operands.append(word)
    return Printed(mnemonic, operands, modifiers)


class Prober:
    def __init__(self, llvm: Disassembler, layout: Layout) -> None:
        self.llvm = llvm
        self.layout = layout

    def print(self, bits: int) -> Printed | None:
        layout = self.layout
        decoded = self.llvm.decode(bits | LITERAL << 8 * layout.bytes)
        if decoded is None or decoded[1] not in (layout.bytes, layout.bytes + 4):
            return None
        return split(decoded[0].split(" :: ")[layout.half or 0])

    def shape(self, opcode: int) -> Shape | None:
        layout = self.layout
        choices = itertools.product(*(it.values for it in layout.fields))
        for variant, values in itertools.product(layout.variants, choices):
            bits = layout.prefix | opcode << layout.opcode_bit | variant
            for it, value in zip(layout.fields, values, strict=True):
                bits |= value << it.bit
            printed = self.print(bits)
            if printed and layout.name in UNDECODED:
                return Shape(printed.mnemonic)
            if printed and (shape := self.read(bits, printed)):
                return self.without_unused_fields(bits, shape)
        return None

    def without_unused_fields(self, bits: int, shape: Shape) -> Shape:
        """A field that is no operand of this opcode may lie over its modifiers."""
        if not self.layout.modifier_bits:
            return shape
        for it in self.layout.fields:
            if it.kind in "sv" and not any(f"@{it.bit}:" in text for text in shape.operands):
                bits &= ~(it.register << it.bit)
        for trial in (bits & ~(1 << 75), bits) if self.layout.name == "scaled" else (bits,):
            printed = self.print(trial)
            if printed and (cleared := self.read(trial, printed)):
                return cleared
        return shape

    def read(self, bits: int, printed: Printed) -> Shape | None:
        """Nothing if a field that the trial left empty turns out to be an operand."""
        operands = [self.operand(text) for text in printed.operands]
        if "?" in operands:
            return None
        shape = Shape(printed.mnemonic, operands)
        shape.example = f"{printed.mnemonic} {', '.join(printed.operands)}"
        if self.layout.name in ("sopp", "sopk", "sop1", "sopc"):
            self.read_immediate(bits, shape)
        elif self.layout.name in MEMORY:
            shape.operands = [it for it in operands if "@" in it]
            if self.layout.name == "ds":
                offsets = self.print(bits | 0x0101)
                shape.modifiers = [it for it in (offsets or printed).modifiers if it != "gds"]
        else:
            self.read_modifiers(bits, printed, shape)
        return shape

    def operand(self, text: str) -> str:
        if text in NAMED_OPERANDS:
            return text
        if text in (hex(LITERAL), hex(LITERAL & 0xFFFF)):
            return "literal"
        register = REGISTER.match(text)
        if not register:
            return "?" if re.search(r"\b(exec|[vs]\[?\d)", text) else "immediate"
        file, only, first, last, half = register.groups()
        number = int(only or first)
        width = "h" if half else str(int(last or only) - number + 1)
        for it in self.layout.fields:
            if it.register == number:
                kind = "s" if (it.kind, file) == ("v", "s") else it.kind
                return f"{kind}@{it.bit}:{width}" + "+acc" * (file == "a")
        return "?"

    def read_immediate(self, bits: int, shape: Shape) -> None:
        """Tells how an immediate is spelt from two of its values."""
        if self.layout.name == "sop1":
            shape.operands = [it.replace("immediate", "message") for it in shape.operands]
            return
        if self.layout.name == "sopc":
            shape.operands = [it.replace("immediate", "gpr_idx") for it in shape.operands]
            return
        small, large = (self.llvm.decode(bits | value) for value in (1, 100))
        one, hundred = (it[0].partition(" ")[2] if it else "" for it in (small, large))
        calls = {"hwreg(": "hwreg", "vmcnt(": "waitcnt", "gpr_idx(": "gpr_idx"}
        spelling = next((name for call, name in calls.items() if call in one), None)
        if spelling is None and shape.mnemonic in ("s_wait_alu", "s_waitcnt_depctr"):
            spelling = "depctr"
        elif spelling is None:
            is_decimal = hundred.endswith("100")
            spelling = "decimal" if is_decimal else "hex" if one.endswith("0x1") else "number"
        shape.operands = [it.replace("immediate", spelling) for it in shape.operands]

    def read_modifiers(self, bits: int, base: Printed, shape: Shape) -> None:
        has_carry = any(it.startswith("s@8:") for it in shape.operands)
        candidates = [it for it in self.layout.modifier_bits if not (has_carry and 8 <= it < 15)]
        # For each modifier, the bit behind each of its entries, or behind each bit of its number.
        found: dict[str, dict[int, int]] = {}
        lists: dict[str, str] = {}
        for bit in candidates:
            flipped = self.print(bits ^ 1 << bit)
            if not flipped or flipped.mnemonic != base.mnemonic:
                continue
            for index, texts in enumerate(zip(base.operands, flipped.operands, strict=False)):
                if attribute := changed_attribute(*texts):
                    shape.operands[index] += f"+{attribute}{bit}"
            for name, value in flipped.modifiers.items():
                if value == base.modifiers.get(name):
                    continue
                name = "omod" if name in ("mul", "div") else name
                places = found.setdefault(name, {})
                if value.startswith("["):
                    entries = value.strip("[]").split(",")
                    old = str(bits >> bit & 1)
                    # A list that is left out holds its defaults.
                    lists[name] = ("1" if name in base.modifiers else old) * len(entries)
                    places.update({at: bit for at, it in enumerate(entries) if it != old})
                elif value[:1].isdigit() and name != "omod":
                    places[int(value, 0).bit_length() - 1] = bit
                else:
                    places[len(places)] = bit
                    lists[name] = "" if value else "flag"
        for name in sorted(found, key=MODIFIER_ORDER.index):
            shape.modifiers.append(spell_modifier(name, found[name], lists.get(name, "")))


def changed_attribute(old: str, new: str) -> str | None:
    changes = {
        "neg": f"-{old}",
        "abs": f"|{old}|",
        "sext": f"sext({old})",
        "hi": old.replace(".l", ".h"),
        "acc": f"a{old[1:]}",
    }
    return next((name for name, text in changes.items() if new == text != old), None)


def spell_modifier(name: str, places: dict[int, int], defaults: str) -> str:
    if defaults == "flag":
        return f"{name}@{places[0]}"
    count = len(defaults) or max(places) + 1
    bits = ",".join(str(places.get(at, "_")) for at in range(count))
    return f"{name}:{'!' * defaults.startswith('1')}[{bits}]" if defaults else f"{name}:{bits}"
