#!/usr/bin/env python3
"""Reads the Tensix recorder's debug buffers through tt-exalens, also while the cores hang.

    read_rings.py 0x100000 1-1 1-2 -o dump.bin
    trace-analyze dump.bin

It has run only against a stand-in for tt-exalens 0.4, and never on a device.
"""

import argparse
import struct
import sys
from pathlib import Path

MAGIC = b"TRACEBUF"
VERSION = 1
CONTROL_BYTES = 128
RECORD_BYTES = 16
L1_BYTES = 1536 << 10


def buffer_bytes(control: bytes) -> int:
    """The size of the buffer that starts with this control block."""
    if not control.startswith(MAGIC):
        raise ValueError(
            "there is no debug buffer; was the kernel built with TRACE_ANALYZE defined?"
        )
    version, _, groups, domains, agents, _, _, capacity, tallies, manifest = struct.unpack_from(
        "<10I", control, 8
    )
    if version != VERSION:
        raise ValueError(
            f"the buffer has version {version}, and this script reads version {VERSION}"
        )
    ring = RECORD_BYTES * (1 + tallies + capacity)
    size: int = CONTROL_BYTES + manifest + groups * (RECORD_BYTES + domains * agents * ring)
    if size > L1_BYTES:
        raise ValueError(
            f"the control block gives a size of {size} bytes, which is more than L1 has"
        )
    return size


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "address", type=lambda text: int(text, 0), help="where the buffer lies in L1"
    )
    parser.add_argument("tiles", nargs="+", metavar="tile", help="X-Y on the NoC, or logical X,Y")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("dump.bin"), help="default: dump.bin"
    )
    parser.add_argument("--device", type=int, default=0, help="default: 0")
    arguments = parser.parse_args()
    try:
        from ttexalens.tt_exalens_lib import read_from_device
    except ImportError:
        print("error: this needs tt-exalens: pip install tt-exalens", file=sys.stderr)
        return 2

    def read(tile: str, size: int) -> bytes:
        return bytes(
            read_from_device(tile, arguments.address, device_id=arguments.device, num_bytes=size)
        )

    buffers = []
    for tile in arguments.tiles:
        try:
            buffers.append(read(tile, buffer_bytes(read(tile, CONTROL_BYTES))))
        except ValueError as error:
            print(f"error: tile {tile}, address {arguments.address:#x}: {error}", file=sys.stderr)
    if buffers:
        arguments.output.write_bytes(b"".join(buffers))
    return 0 if len(buffers) == len(arguments.tiles) else 2


if __name__ == "__main__":
    sys.exit(main())
