"""The devices that a script can be told it has."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

# The shared memory that one block can ask for, in KiB, and the processors of a typical device.
# The first decides which autotune configs can launch, and the second sizes persistent grids.
DEVICES = {
    "gfx900": (64, 64),
    "gfx906": (64, 60),
    "gfx908": (64, 120),
    "gfx90a": (64, 104),
    "gfx942": (64, 304),
    "gfx950": (160, 256),
    "gfx1250": (320, 256),
    "sm_70": (96, 80),
    "sm_75": (64, 40),
    "sm_80": (163, 108),
    "sm_86": (99, 84),
    "sm_87": (163, 16),
    "sm_89": (99, 142),
    "sm_90": (227, 132),
    "sm_100": (227, 148),
    "sm_103": (227, 148),
    "sm_107": (327, 148),
    "sm_110": (227, 20),
    "sm_120": (99, 170),
    "sm_121": (99, 48),
}
RDNA = (64, 48)


@dataclass(frozen=True)
class Target:
    arch: str
    shared_bytes: int
    processors: int

    @staticmethod
    def parse(name: str) -> Target:
        arch = re.sub(r"^sm_?(\d+)[af]?$", r"sm_\1", name.strip().lower())
        device = RDNA if re.fullmatch(r"gfx1(03|1[0-5]|20)[0-9]", arch) else DEVICES.get(arch)
        if device is None:
            raise ValueError(
                f"unknown target `{name}`; "
                f"the targets are {', '.join(DEVICES)}, gfx103x, gfx11xx and gfx120x"
            )
        return Target(arch, device[0] * 1024, device[1])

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
