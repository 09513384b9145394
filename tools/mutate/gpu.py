"""Mutants of AMDGCN and PTX: each rewrites one match of one pattern, and keeps the line numbers."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mutants import Mutant

Rewrite = str | Callable[[re.Match[str]], str]
Operator = tuple[str, str, Rewrite]


def count_plus(amount: int) -> Rewrite:
    """Adds to the number in the second group, which follows the first."""
    return lambda match: f"{match[1]}{int(match[2], 0) + amount}"


NUMBER = r"(0x[0-9a-f]+|\d+)\b"
AMDGCN: list[Operator] = [
    ("barrier deleted", r"s_barrier(_signal|_wait)?\b[^;\n]*", "s_nop 0"),
    ("wait deleted", r"(s_waitcnt|s_wait_(load|ds|km|store)cnt\w*)\s[^;\n]*", "s_nop 0"),
    ("wait weakened", rf"(s_waitcnt\s[^;\n]*?vmcnt\(){NUMBER}", count_plus(1)),
    ("wait weakened", rf"(s_waitcnt\s[^;\n]*?lgkmcnt\(){NUMBER}", count_plus(1)),
    ("wait weakened", rf"(s_wait_(?:load|ds|km|store)cnt\w*\s+){NUMBER}", count_plus(1)),
]

OPERAND = r"\s*[^,;]+,\s*"
EMPTY = "mov.pred mutant, 0;"
PTX: list[Operator] = [
    ("barrier deleted", r"(bar|barrier)(\.cta)?\.(sync|arrive|warp|cluster)[^;]*;", EMPTY),
    ("post deleted", r"(mbarrier\.arrive\S*\s+_|tcgen05\.commit|cp\.async\.mbarrier)[^;]*;", EMPTY),
    ("post deleted", r"mbarrier\.arrive\S*\s+([%a-z]\w*)[^;]*;", r"mov.b64 \1, 0;"),
    ("wait deleted", r"mbarrier\.(?:try|test)_wait\S*\s+([%\w]+)[^;]*;", r"mov.pred \1, 1;"),
    ("wait deleted", r"(cp\.async(\.bulk)?\.wait_|wgmma\.wait_group|tcgen05\.wait)[^;]*;", EMPTY),
    (
        "wait weakened",
        rf"((?:cp\.async(?:\.bulk)?|wgmma)\.wait_group\S*\s+){NUMBER}",
        count_plus(1),
    ),
    ("commit deleted", r"(cp\.async(\.bulk)?|wgmma)\.commit_group[^;]*;", EMPTY),
    ("fence deleted", r"(fence\.|membar\.|wgmma\.fence|tcgen05\.fence)[^;]*;", EMPTY),
    (
        "order weakened",
        r"((?:atom|red|ld|st|mbarrier|barrier)\.[\w.:]*?)(?:release|acquire|acq_rel)\b",
        r"\1relaxed",
    ),
    ("count changed", rf"(mbarrier\.init\S*{OPERAND}){NUMBER}", count_plus(1)),
    ("count changed", rf"(mbarrier\.init\S*{OPERAND})([2-9]|[1-9]\d+)\b", count_plus(-1)),
    (
        "count changed",
        rf"(mbarrier\.arrive\.expect_tx\S*{OPERAND}{OPERAND}){NUMBER}",
        count_plus(-16),
    ),
    ("count changed", rf"((?:bar|barrier)\.(?:sync|arrive)\S*{OPERAND}){NUMBER}", count_plus(32)),
]
STATEMENT = r"(?<![\w.:%$])"


def mutants(kernel: Path) -> Iterator[Mutant]:
    text = kernel.read_text()
    for change, pattern, rewrite in PTX if kernel.suffix == ".ptx" else AMDGCN:
        for match in re.finditer(STATEMENT + pattern, text):
            before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
            if "//" in before or before.lstrip().startswith(";"):
                continue
            new = match.expand(rewrite) if isinstance(rewrite, str) else rewrite(match)
            line = text.count("\n", 0, match.start()) + 1
            yield Mutant(
                change,
                f"{kernel}:{line}: {' '.join(match[0].split())}",
                partial(write, kernel, match, new),
            )


def write(kernel: Path, match: re.Match[str], new: str, folder: Path) -> list[str]:
    text = match.string[: match.start()] + new + match.string[match.end() :]
    if new == EMPTY:
        # A deleted instruction may have a guard, so one with no effect takes its place.
        text = re.sub(r"^\{", "{ .reg .pred mutant;", text, flags=re.MULTILINE)
    (folder / kernel.name).write_text(text)
    return [str(folder / kernel.name), "--launch", str(kernel.with_suffix(".launch.json"))]
