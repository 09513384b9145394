"""The processors, and what each may do right although the source does not ask for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Leniency:
    """Order that the model grants beyond what the source states."""

    lockstep: int = 1
    """So many neighbouring threads count as one."""
    scopes: bool = False
    """An atomic access of any scope is atomic for the whole device."""
    releases: bool = False
    """Every write of a flag releases."""
    acquires: bool = False
    """Every read of a flag acquires."""
    writes_need_acquire: bool = True
    """Otherwise a plain write follows all that its thread has observed."""
    shared_guesses: bool = False
    """In shared memory, the load before a compare-and-swap is atomic."""


@dataclass(frozen=True)
class Target:
    name: str
    lanes: int
    leniency: Leniency
    has_hip: bool = False
    """clang 19 compiles for it."""

    @property
    def is_nvidia(self) -> bool:
        return self.name.startswith("sm_")


def amd(name: str, lanes: int, writes_back: bool = False, has_hip: bool = True) -> Target:
    """A wave runs in step, and its code does not show every scope. Where no cache has to be written
    back, a release is only a wait, which a compiler may have placed for another reason. An
    acquire only drops what a cache holds, which no write needs.
    """
    leniency = Leniency(
        lanes, scopes=True, releases=not writes_back, writes_need_acquire=False, shared_guesses=True
    )
    return Target(name, lanes, leniency, has_hip)


TARGETS = {
    target.name: target
    for target in [
        Target("sm_90", 32, Leniency()),
        amd("gfx90a", 64),
        amd("gfx942", 64, writes_back=True),
        amd("gfx1100", 32),
        amd("gfx1201", 32),
        amd("gfx1250", 32, has_hip=False),
    ]
}
