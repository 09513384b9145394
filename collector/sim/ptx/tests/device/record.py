#!/usr/bin/env python3
"""Runs each line of instructions.txt on the first NVIDIA GPU, and rewrites the checksum that starts
it.
"""

import ctypes
from pathlib import Path

HERE = Path(__file__).parent
THREADS, ROUNDS = 1024, 3
DRIVER = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if status := getattr(DRIVER, name)(*arguments):
        raise RuntimeError(f"{name} failed with {status}")


def start() -> ctypes.c_uint64:
    """Opens the device, and returns a buffer for the results."""
    context, buffer = ctypes.c_void_p(), ctypes.c_uint64()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(8 * THREADS * ROUNDS))
    return buffer


def run(ptx: str, name: str, buffer: ctypes.c_uint64) -> list[int]:
    module, function, results = (
        ctypes.c_void_p(),
        ctypes.c_void_p(),
        (ctypes.c_uint64 * (THREADS * ROUNDS))(),
    )
    call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
    call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(buffer))
    call("cuLaunchKernel", function, 1, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    call("cuMemcpyDtoH_v2", results, buffer, ctypes.c_size_t(ctypes.sizeof(results)))
    call("cuModuleUnload", module)
    return list(results)


def checksum(results: list[int]) -> int:
    total = 0
    for result in results:
        total = ((total << 7 | total >> 57) * 31 + result) % (1 << 64)
    return total


def main() -> None:
    buffer, frame, listing = start(), (HERE / "frame.ptx").read_text(), HERE / "instructions.txt"
    bodies = [line.split(" ", 1)[1] for line in listing.read_text().splitlines()]
    sums = [checksum(run(frame.replace("INSTRUCTIONS", body), "test", buffer)) for body in bodies]
    listing.write_text(
        "".join(f"{total:016x} {body}\n" for total, body in zip(sums, bodies, strict=True))
    )


if __name__ == "__main__":
    main()
