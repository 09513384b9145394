"""Encodes the tensor descriptors that the host makes, as Triton's own launchers do."""

from __future__ import annotations

from ._arguments import Descriptor
from ._device import Json

# The element type of a tensor map whose `fp32` is rounded as it is loaded.
TF32 = 11
# Where each field of AMD's descriptor lies: its first bit and its width, innermost dimension first.
MOVER_SIZES = [(176, 32), (208, 32), (384, 32), (416, 32), (560, 32)]
MOVER_TILES = [(240, 16), (256, 16), (272, 16), (496, 16), (592, 16)]
MOVER_STRIDES = [(288, 48), (336, 48), (448, 48), (512, 48)]
MOVER_BYTES = 80


def encode(descriptor: Descriptor, address: int, warps: int) -> Json:
    """The parameter, for a tensor that the kernel finds at `address`."""
    if "elem_bits" in descriptor.layout:
        return {"bytes": list(_for_data_mover(descriptor, address, warps))}
    return {"tensor_map": _tensor_map(descriptor, address)}


def _tensor_map(descriptor: Descriptor, address: int) -> list[tuple[str, int, int]]:
    """Each field by the name, the ordinal and the value that `tensormap.replace` takes for it."""
    value, layout = descriptor.value, descriptor.layout
    sizes = [int(size) for size in reversed(value.shape)]
    if layout["fp4_padded"]:
        # The tensor's elements are pairs.
        sizes[0] *= 2
    box = list(reversed(layout["block_size"]))
    is_rounded = getattr(value, "round_f32_to_tf32", False)
    fields = {
        "global_address": [address],
        "rank": [len(sizes) - 1],
        "elemtype": [TF32 if is_rounded else layout["elem_type"]],
        "swizzle_mode": [layout["swizzle"]],
        "fill_mode": [int(getattr(value, "padding", "") == "nan")],
        "global_dim": sizes,
        "global_stride": [int(it) * layout["elem_size"] for it in reversed(value.strides[:-1])],
        "box_dim": box + [1] * (len(sizes) - len(box)),
        "element_stride": [1] * len(sizes),
    }
    if layout.get("is_im2col"):
        fields["element_stride"] = list(reversed(value.element_strides or [1] * len(sizes)))
        fields["lower_corner"] = list(reversed(value.pixel_box_lower_corner))
        fields["upper_corner"] = list(reversed(value.pixel_box_upper_corner))
    return [
        (name, ordinal, number % (1 << 64))
        for name, numbers in fields.items()
        for ordinal, number in enumerate(numbers)
    ]


def _for_data_mover(descriptor: Descriptor, address: int, warps: int) -> bytes:
    """The four groups of registers that gfx1250's tensor instructions take."""
    value, layout = descriptor.value, descriptor.layout
    bits = layout["elem_bits"]
    # It is enabled, has the type of an image, and gives an element's size as a power of two.
    word: int = 1 | address << 64 | 2 << 126 | (bits // 8).bit_length() - 1 << 144
    for interval, amount in layout.get("interval_padding_pairs") or []:
        interval_words, amount_words = interval * bits // 32, amount * bits // 32
        if interval_words and amount_words:
            word |= 1 << 148 | interval_words.bit_length() - 2 << 150 | amount_words - 1 << 153
    lists = [
        (MOVER_SIZES, value.shape),
        (MOVER_TILES, _tile_of_one_warp(layout["block_size"], warps)),
        (MOVER_STRIDES, value.strides[:-1]),
    ]
    for places, numbers in lists:
        for (first, width), number in zip(places, reversed(numbers), strict=False):
            word |= int(number) % (1 << width) << first
    return word.to_bytes(MOVER_BYTES, "little")


def _tile_of_one_warp(block: list[int], warps: int) -> list[int]:
    """Warps share out the outermost dimensions first."""
    if len(block) == 1:
        return [-(-block[0] // warps)]
    tile = []
    for size in block:
        shares = min(warps, 1 << size.bit_length() - 1)
        warps //= shares
        tile.append(-(-size // shares))
    return tile
