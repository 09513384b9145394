"""The devices that a script can be told it has."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

# A typical device of each target: the shared memory that one block can ask for, in KiB, its
# processors and its name. The first decides which autotune configs can launch, the second sizes
# persistent grids, and libraries look up their tuned configs by the third.
DEVICES = {
    "gfx900": (64, 64, "AMD Instinct MI25"),
    "gfx906": (64, 60, "AMD Instinct MI50"),
    "gfx908": (64, 120, "AMD Instinct MI100"),
    "gfx90a": (64, 104, "AMD Instinct MI210"),
    "gfx942": (64, 304, "AMD Instinct MI300X"),
    "gfx950": (160, 256, "AMD Instinct MI355X"),
    "gfx1250": (320, 256, "AMD Instinct MI450"),
    "sm_70": (96, 80, "Tesla V100-SXM2-32GB"),
    "sm_75": (64, 40, "Tesla T4"),
    "sm_80": (163, 108, "NVIDIA A100-SXM4-80GB"),
    "sm_86": (99, 84, "NVIDIA RTX A6000"),
    "sm_87": (163, 16, "NVIDIA Orin"),
    "sm_89": (99, 142, "NVIDIA L40S"),
    "sm_90": (227, 132, "NVIDIA H100 80GB HBM3"),
    "sm_100": (227, 148, "NVIDIA B200"),
    "sm_103": (227, 148, "NVIDIA B300"),
    "sm_107": (327, 148, "NVIDIA Rubin"),
    "sm_110": (227, 20, "NVIDIA Thor"),
    "sm_120": (99, 170, "NVIDIA GeForce RTX 5090"),
    "sm_121": (99, 48, "NVIDIA GB10"),
}
RDNA = (64, 48, "AMD Radeon Graphics")


@dataclass(frozen=True)
class Target:
    arch: str
    shared_bytes: int
    processors: int
    product: str

    @staticmethod
    def parse(name: str) -> Target:
        arch = re.sub(r"^sm_?(\d+)[af]?$", r"sm_\1", name.strip().lower())
        device = RDNA if re.fullmatch(r"gfx1(03|1[0-5]|20)[0-9]", arch) else DEVICES.get(arch)
        if device is None:
            raise ValueError(
                f"unknown target `{name}`; "
                f"the targets are {', '.join(DEVICES)}, gfx103x, gfx11xx and gfx120x"
            )
        return Target(arch, device[0] * 1024, device[1], device[2])

    @staticmethod
    def parse_all(names: Iterable[str]) -> list[Target]:
        """Each name may be a list with commas. A target that is named twice counts once."""
        targets = list(
            dict.fromkeys(Target.parse(name) for text in names for name in text.split(","))
        )
        if not targets:
            raise ValueError("no target was named")
        return targets

    @property
    def is_amd(self) -> bool:
        return self.arch.startswith("gfx")

    @property
    def warp_size(self) -> int:
        return 64 if self.arch.startswith("gfx9") else 32

    @property
    def capability(self) -> tuple[int, int]:
        """What PyTorch reports: (9, 0) for sm_90, and (9, 4) for gfx942."""
        digits = self.arch[3:-1] if self.is_amd else self.arch[3:]
        return int(digits[:-1]), int(digits[-1])

    @property
    def threads_per_processor(self) -> int:
        if self.is_amd or self.capability in ((7, 0), (8, 0)) or self.capability[0] in (9, 10):
            return 2048
        return 1024 if self.capability == (7, 5) else 1536
