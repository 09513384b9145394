"""What a program's source says of it, and whether a report agrees."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

RACES = {"read-after-write", "write-after-read", "write-after-write"}


@dataclass(frozen=True)
class Outcome:
    """What all routes must agree on: the worst that a report says of one program."""

    level: str
    """`error`, `incomplete`, `warning` or `clean`; or `absent` if it says nothing."""
    has_race: bool = False

    @staticmethod
    def of(inputs: list[dict[str, Any]]) -> "Outcome":
        """Takes the inputs of a JSON report that belong to the program."""
        findings = [finding for each in inputs for finding in each["findings"]]
        for severity in "error", "warning":
            if kinds := {it["kind"] for it in findings if it["severity"] == severity}:
                return Outcome(severity, bool(kinds & RACES))
            if any(each["verdict"] != "clean" for each in inputs):
                return Outcome("incomplete")
        return Outcome("clean" if inputs else "absent")

    def __str__(self) -> str:
        has_other_kind = self.level in ("error", "warning") and not self.has_race
        return f"{self.level} (no race)" if has_other_kind else self.level


class Expected(Enum):
    CORRECT = "correct"
    """It has no race, so there must be no finding."""
    RACY = "racy"
    """A race must be an error."""
    UNACQUIRED = "unacquired"
    """It lacks only an acquire, for which a warning is enough."""
    OPEN = "open"
    """The source has a race that its code for this target need not have."""

    def allows(self, outcome: Outcome) -> bool:
        match self:
            case Expected.CORRECT:
                return outcome.level == "clean"
            case Expected.RACY:
                return outcome.level == "error" and outcome.has_race
            case Expected.UNACQUIRED:
                return outcome.has_race
            case Expected.OPEN:
                return outcome.level not in ("absent", "incomplete")
