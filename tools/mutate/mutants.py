"""What the makers of mutants share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mutant:
    """A kernel with one piece of synchronisation deleted or weakened."""

    change: str
    """The sort of change, by which results are summed."""
    where: str
    write: Callable[[Path], list[str]]
    """Writes it into an empty folder, and gives the arguments that check it."""
