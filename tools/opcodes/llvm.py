"""LLVM's AMDGPU disassembler, called through its C interface, and its scheduling model."""

import ctypes
import subprocess

VERSION = 22
TRIPLE = "amdgcn-amd-amdhsa"

_library = ctypes.CDLL(f"libLLVM-{VERSION}.so")
for _part in ("TargetInfo", "TargetMC", "Disassembler"):
    getattr(_library, f"LLVMInitializeAMDGPU{_part}")()
_library.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
_library.LLVMDisasmInstruction.restype = ctypes.c_size_t


class Disassembler:
    """For one processor and size of wave."""

    def __init__(self, processor: str, lanes: int) -> None:
        features = f"+wavefrontsize{lanes}"
        if processor.startswith(("gfx11", "gfx12")):
            features += ",+real-true16"
        names = (name.encode() for name in (TRIPLE, processor, features))
        context = _library.LLVMCreateDisasmCPUFeatures(*names, None, 0, None, None)
        self._context = ctypes.c_void_p(context)
        self._text = ctypes.create_string_buffer(512)

    def decode(self, bits: int) -> tuple[str, int] | None:
        """The instruction that starts at bit 0, and its length in bytes."""
        length = _library.LLVMDisasmInstruction(
            self._context,
            bits.to_bytes(24, "little"),
            ctypes.c_uint64(24),
            ctypes.c_uint64(0),
            self._text,
            ctypes.c_size_t(len(self._text)),
        )
        text = " ".join(self._text.value.decode().split())
        return (text, length) if length and "/*" not in text else None


def passes(processor: str, instructions: list[str]) -> list[int]:
    """For how long the scheduling model has each MFMA hold its unit."""
    command = [f"llvm-mca-{VERSION}", f"-mtriple={TRIPLE}", f"-mcpu={processor}"]
    command += ["-all-views=false", "-instruction-info", "-iterations=1"]
    text = "\n".join(instructions)
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    rows = done.stdout.split("Instructions:")[-1].strip().splitlines()
    return [round(float(row.split()[2])) for row in rows]
