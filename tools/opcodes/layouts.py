"""Where each instruction format keeps its opcode and operands, from AMD's ISA guides."""

from dataclasses import dataclass

VECTOR = 256  # A source field names a vector register from here on.


@dataclass(frozen=True)
class Field:
    """An operand's field, and the register that a probe names in it."""

    kind: str
    bit: int
    register: int
    # What a probe tries there, the likeliest first. LLVM wants some unused fields to be 0.
    values: tuple[int, ...]


def vector(bit: int, register: int, *others: int) -> Field:
    return Field("v", bit, register, (register, 0, *others))


def scalar(bit: int, register: int, *others: int) -> Field:
    return Field("s", bit, register, (register, 0, *others))


def source(bit: int, register: int) -> Field:
    return Field("x", bit, register, (VECTOR + register, register, 0))


def scalar_source(bit: int, register: int) -> Field:
    return Field("y", bit, register, (register, 0))


@dataclass(frozen=True)
class Layout:
    name: str
    prefix: int
    opcode_bit: int
    opcodes: range
    bytes: int
    fields: tuple[Field, ...] = ()
    # Bits that some opcodes need set, the likeliest first.
    variants: tuple[int, ...] = (0,)
    # The bits that are flipped, one at a time, to find an opcode's modifiers.
    modifier_bits: tuple[int, ...] = ()
    # Which half of a dual instruction it is.
    half: int | None = None
    # What is added to its opcodes in the table.
    key: int = 0


# Where several bits make one named value, they come lowest first.
VOP3_BITS = (8, 9, 10, 11, 12, 13, 59, 60, 14, 15, 61, 62, 63)
HIGH_HALVES = (0, 1 << 14, 3 << 59, 3 << 59 | 1 << 14)
SOURCES = (source(32, 64), source(41, 96), source(50, 80))
EXEC = 126


def scalar_layouts() -> list[Layout]:
    result, first, second = scalar(16, 32), scalar_source(0, 64), scalar_source(8, 96)
    return [
        Layout("sop2", 0b10 << 30, 23, range(96), 4, (result, first, second)),
        Layout("sopk", 0b1011 << 28, 23, range(29), 4, (result,)),
        Layout("sop1", 0b101111101 << 23, 8, range(256), 4, (result, first)),
        Layout("sopc", 0b101111110 << 23, 16, range(128), 4, (first, second)),
        Layout("sopp", 0b101111111 << 23, 16, range(128), 4),
    ]


def vector_layouts(generation: int) -> list[Layout]:
    result, first, second = vector(17, 32), source(0, 64), vector(9, 96)
    vop3, vop3p = (0b110100 << 26, 0xD38 << 20) if generation == 9 else (0b110101 << 26, 0xCC << 24)
    opcodes = range(896 if generation == 9 else 1024)
    packed = range(256 if generation == 12 else 128)
    three = (vector(0, 32, EXEC), *SOURCES)
    layouts = [
        Layout("vop2", 0, 25, range(62), 4, (result, first, second)),
        Layout("vop1", 0b0111111 << 25, 9, range(256), 4, (result, first)),
        Layout("vopc", 0b0111110 << 25, 17, range(256), 4, (first, second)),
        Layout("vop3", vop3, 16, opcodes, 8, (*three, scalar(8, 24)), (0,), VOP3_BITS),
        Layout("vop3p", vop3p, 16, packed, 8, three, HIGH_HALVES, VOP3_BITS),
    ]
    # A scaled product is the load of its scales, and then the product.
    fields: tuple[Field, ...] = (vector(64, 32), source(96, 64), source(105, 96), source(114, 80))
    fields += (source(32, 16), source(41, 24))
    bits = VOP3_BITS + tuple(64 + bit for bit in VOP3_BITS)
    unused = (0, VECTOR << 50, 128 << 50)
    variants = tuple(first | second for first in unused for second in (1 << 75, 0))
    for load in {9: [0x2C], 12: [0x35, 0x3A]}.get(generation, []):
        prefix = vop3p | load << 16 | vop3p << 64
        layouts.append(
            Layout("scaled", prefix, 80, packed, 16, fields, variants, bits, key=load << 8)
        )
    return layouts


def dual_layouts() -> list[Layout]:
    """While one half is probed, the other is a move."""
    short, long, move = 0b110010 << 26, 0xCF << 24, 8
    x = (vector(56, 32), source(0, 64), vector(9, 96))
    y = (Field("w", 49, 33, (16,)), source(32, 64), vector(41, 96))
    x3 = (vector(64, 32), source(0, 64), vector(48, 96), vector(56, 80))
    y3 = (vector(88, 32), source(32, 64), vector(72, 96), vector(80, 80))
    x_bits, y_bits = (41, 42, 43), (44, 45, 46, *range(80, 88))
    return [
        Layout("vopdx", short | move << 17, 22, range(16), 8, x, half=0),
        Layout("vopdy", short | move << 22, 17, range(32), 8, y, half=1),
        Layout("vopd3x", long | move << 12, 18, range(64), 12, x3, (0,), x_bits, half=0),
        Layout("vopd3y", long | move << 18, 12, range(64), 12, y3, (0,), y_bits, half=1),
    ]


def memory_layouts(generation: int) -> list[Layout]:
    base = Field("p", 0, 64, (32, 0))
    smem = (scalar(6, 32), base, scalar(57, 72))
    lds = (vector(56, 32), vector(32, 64), vector(40, 96), vector(48, 80))
    is_gds = 1 << (16 if generation == 9 else 17)
    layouts = [Layout("ds", 0b110110 << 26, 17 + (generation > 9), range(256), 8, lds, (0, is_gds))]
    if generation == 12:
        flat = (vector(32, 32), vector(64, 64), vector(55, 96), scalar(0, 72, 124))
        buffer = (vector(32, 32), vector(64, 64), scalar(41, 56), scalar(0, 72))
        returns, has_address = 1 << 52, 1 << 49
        tensor = 1 | 1 << 22 | 124 << 56 | 0x0C08_0400 << 64
        return [
            *layouts,
            Layout("smem", 0b111101 << 26, 13, range(64), 8, smem),
            Layout("flat", 0xEC << 24, 14, range(256), 12, flat, (returns, 0)),
            Layout("scratch", 0xED << 24, 14, range(256), 12, flat, (has_address, 0)),
            Layout("global", 0xEE << 24, 14, range(256), 12, flat, (returns, 0)),
            Layout("mubuf", 0b110001 << 26, 14, range(256), 12, buffer, (1 << 62 | 1 << 55, 0)),
            Layout("image", 0b110100 << 26, 14, range(256), 12, (), (1 << 22, tensor)),
        ]
    flat = (vector(56, 32), vector(32, 64), vector(40, 96), scalar(48, 72, 124, 125, 127))
    buffer = (vector(40, 32), vector(32, 64), Field("q", 48, 56, (14, 0)), scalar_source(56, 72))
    segment, returns, offen = (16, 1 << 14, 1 << 54) if generation == 11 else (14, 1 << 16, 1 << 12)
    address_modes = {9: (0, 1 << 13), 10: (0,), 11: (1 << 55,)}[generation]
    prefix, with_offset = 0b110111 << 26, 1 << 14 | 1 << 17
    scalar_prefix = (0b110000 if generation == 9 else 0b111101) << 26
    opcodes = range(128 if generation == 9 else 256)
    return [
        *layouts,
        Layout("smem", scalar_prefix, 18, range(256), 8, smem, (0, with_offset)),
        Layout("flat", prefix, 18, range(128), 8, flat, (returns, 0)),
        Layout("scratch", prefix | 1 << segment, 18, range(128), 8, flat, address_modes),
        Layout("global", prefix | 2 << segment, 18, range(128), 8, flat, (returns, 0)),
        Layout("mubuf", 0b111000 << 26, 18, opcodes, 8, buffer, (offen, 0, 1 << 16)),
        Layout("mtbuf", 0b111010 << 26, 16 if generation == 10 else 15, range(8), 8),
        Layout("image", 0b111100 << 26, 18, range(128), 8, (), (1 << 8, 1 << 8 | 1 << 12)),
    ]


def layouts(generation: int) -> list[Layout]:
    dual = dual_layouts() if generation >= 11 else []
    return scalar_layouts() + vector_layouts(generation) + dual + memory_layouts(generation)
