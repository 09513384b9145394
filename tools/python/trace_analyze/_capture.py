"""Saves each launch as a kernel with its launch file.

Invariant: a launch that cannot be saved leaves a gap in the folder, which rules out a clean
verdict.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from triton.runtime.cache import get_cache_manager

from ._arguments import INTEGERS, Arguments, Json, UnsupportedLaunch
from ._gaps import write_gap
from ._ir import follow
from ._loops import BY_BUDGET, affordable_trips, shortened
from ._targets import Target
from ._unwritten import Unwritten

# The compile options that tell configs apart, each with the value at which a label leaves it out.
OPTIONS = {
    "num_warps": None,
    "num_stages": None,
    "num_ctas": 1,
    "maxnreg": None,
    "waves_per_eu": 0,
    "matrix_instr_nonkdim": 0,
    "kpack": 1,
}
LONGEST_CONSTANT = 40
LONGEST_FILE_NAME = 150  # where Triton cuts a kernel's name


class Capture:
    def __init__(self, target: Target, folder: Path, max_trips: int) -> None:
        self.max_trips = max_trips
        self.aim(target, folder)

    def aim(self, target: Target, folder: Path) -> None:
        """Sends the next launches to `target`, and their files to `folder`."""
        self.target, self.folder = target, folder
        self.launches = 0
        self._saved: set[bytes] = set()
        # By the address of its storage: an integer tensor, its version, and the kernel that should
        # have written it.
        self._stale: dict[int, tuple[Any, int, str]] = {}
        self.unwritten = Unwritten()
        folder.mkdir(parents=True, exist_ok=True)

    def record(
        self, source: Any, metadata: Any, grid: Sequence[int], values: Sequence[Any]
    ) -> None:
        if 0 in grid:
            return
        self.launches += 1
        arguments = Arguments(
            getattr(metadata, "tensordesc_meta", None) or [], self._stale_writer(metadata.name)
        )
        try:
            for (name, kind), value in zip(source.signature.items(), values, strict=True):
                arguments.add(str(name), kind, value)
        except UnsupportedLaunch as reason:
            write_gap(
                self.folder,
                f"{metadata.name} [{label(source, metadata)}] was not checked: {reason}",
            )
            return
        ir = _artifact(source, metadata, "ttir") or _artifact(source, metadata, "ttgir")
        key = hashlib.sha256(repr((metadata.hash, grid, arguments.entries)).encode()).digest()
        if key not in self._saved:
            self._saved.add(key)
            self._shorten_loops(ir, grid, arguments)
            self._doubt_derived_values(arguments)
            self._save(source, metadata, grid, arguments)
        for index in follow(ir, _numbers(arguments), grid).written & arguments.tensors.keys():
            tensor = arguments.tensors[index]
            self.unwritten.skip(metadata.name, tensor)
            if index in arguments.integer_tensors:
                self._stale[tensor.untyped_storage().data_ptr()] = (
                    tensor,
                    _version(tensor),
                    metadata.name,
                )

    def _stale_writer(self, kernel: str) -> Any:
        def writer(tensor: Any) -> str | None:
            _, version, name = self._stale.get(
                tensor.untyped_storage().data_ptr(), (None, None, None)
            )
            # Autotuning launches one kernel many times on what it was first given.
            return name if version == _version(tensor) and name != kernel else None

        return writer

    def _doubt_derived_values(self, arguments: Arguments) -> None:
        for index, tensor in arguments.integer_tensors.items():
            entry = arguments.entries[index]
            if (kernel := self.unwritten.source(tensor)) and entry.keys() & {"values", "fill"}:
                arguments.is_exact = False
                arguments.assumptions.append(
                    f"`{entry['name']}` holds what PyTorch made of the output of `{kernel}`, "
                    "which did not run"
                )

    def _shorten_loops(self, ir: str, grid: Sequence[int], arguments: Arguments) -> None:
        numbers = _numbers(arguments)
        trips = affordable_trips(ir) if self.max_trips == BY_BUDGET else self.max_trips
        lowered = shortened(ir, numbers, grid, trips)
        for entry, real, value in zip(arguments.entries, numbers, lowered, strict=True):
            if value != real:
                entry["value"] = value
                arguments.is_exact = False
                arguments.assumptions.append(
                    f"{entry['name']} = {value} in place of {real}, "
                    f"to end a loop within {trips} trips"
                )

    def _save(self, source: Any, metadata: Any, grid: Sequence[int], arguments: Arguments) -> None:
        ctas = metadata.num_ctas
        launch = {
            "kernel": metadata.name,
            "label": label(source, metadata),
            "grid": [grid[0] * ctas, *grid[1:]],
            "block": [metadata.num_warps * self.target.warp_size],
            "cluster": [ctas],
            "shared_bytes": metadata.shared,
            "args": arguments.entries + _scratch(metadata, math.prod(grid) * ctas),
            "assumptions": arguments.assumptions,
            "exact": arguments.is_exact,
            "cooperative": bool(getattr(metadata, "launch_cooperative_grid", False)),
        }
        extension = "amdgcn" if self.target.is_amd else "ptx"
        stem = f"{len(self._saved):03}-{source.name[:LONGEST_FILE_NAME]}"
        (self.folder / f"{stem}.launch.json").write_text(json.dumps(launch), encoding="utf-8")
        (self.folder / f"{stem}.{extension}").write_text(
            _artifact(source, metadata, extension), encoding="utf-8"
        )


def label(source: Any, metadata: Any) -> str:
    """The constants and options of a compiled variant, as a `triton.Config` spells them."""
    parameters = [
        it for it in getattr(getattr(source, "fn", None), "params", []) if it.is_constexpr
    ]
    pairs = [(it.name, source.constants.get((it.num,))) for it in parameters]
    pairs += [
        (name, getattr(metadata, name))
        for name, usual in OPTIONS.items()
        if getattr(metadata, name, usual) != usual
    ]
    values = [getattr(value, "value", value) for _, value in pairs]
    texts = [str(getattr(value, "__name__", value))[:LONGEST_CONSTANT] for value in values]
    return ", ".join(f"{name}={text}" for (name, _), text in zip(pairs, texts, strict=True))


def _artifact(source: Any, metadata: Any, extension: str) -> str:
    path = get_cache_manager(metadata.hash).get_file(
        f"{source.name[:LONGEST_FILE_NAME]}.{extension}"
    )
    return Path(path).read_text(encoding="utf-8") if path else ""


def _numbers(arguments: Arguments) -> list[int | None]:
    return [entry["value"] if entry["type"] in INTEGERS else None for entry in arguments.entries]


def _version(tensor: Any) -> int:
    """PyTorch counts its own writes to a tensor, except in inference mode."""
    return 0 if tensor.is_inference() else int(tensor._version)


def _scratch(metadata: Any, ctas: int) -> list[Json]:
    """The pointers that Triton appends.

    AMD's metadata names the first later than its kernels took it.
    """
    names = [
        "global_scratch",
        *(["profile_scratch"] if hasattr(metadata, "profile_scratch_size") else []),
    ]
    return [
        {"name": name, "type": "ptr", "bytes": (getattr(metadata, f"{name}_size", 0) or 0) * ctas}
        for name in names
    ]
