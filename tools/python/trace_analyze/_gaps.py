"""Tells the command about launches that were not captured."""

from __future__ import annotations

import json
from pathlib import Path


def write_gap(folder: Path, reason: str) -> None:
    """Adds `reason` to a trace with no events, so that every report format calls the run
    incomplete.
    """
    path = folder / "missing.trace.txt"
    line = f"header gap={json.dumps(reason, ensure_ascii=False)}\n"
    known = path.read_text(encoding="utf-8") if path.exists() else "agent script\n"
    if line not in known:
        path.write_text(line + known, encoding="utf-8", errors="replace")
