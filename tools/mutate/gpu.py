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

ACCESS = r"(?:global|flat|buffer)_(?:load|store)\w*\s[^;\n]*?"
COUNTER = r"s_wait_(?:async|tensor)cnt\s+|s_waitcnt_vscnt\s+null,\s*"
AMDGCN_MEMORY_MODEL: list[Operator] = [
    ("wait deleted", rf"(?:{COUNTER})\w+", "s_nop 0"),
    ("wait weakened", rf"({COUNTER}){NUMBER}", count_plus(1)),
    ("release deleted", r"(buffer_wbl2|global_wb)\b[^;\n]*", "s_nop 0"),
    ("acquire deleted", r"(buffer_(inv|wbinvl1|gl[01]_inv)\w*|global_inv)\b[^;\n]*", "s_nop 0"),
    ("scope narrowed", r"(buffer_(?:wbl2|inv))(?: sc0)? sc1", r"\1 sc0"),
    ("scope narrowed", r"((?:global|flat|buffer)_\w+\s[^;\n]*?SCOPE_)(?:DEV|SYS)", r"\1SE"),
    ("atomic made plain", rf"({ACCESS})(?: (?:sc0|sc1|glc|dlc|scope:\w+))+", r"\1"),
]

STRONG = r"(?:\.(?:relaxed|acquire|release|volatile|cta|cluster|gpu|sys)\b)"
PTX_MEMORY_MODEL: list[Operator] = [
    (
        "scope narrowed",
        r"((?:atom|red|ld|st|mbarrier|fence(?!\.(?:proxy|mbarrier)))[\w.:]*?\.)(?:cluster|gpu|sys)\b",
        r"\1cta",
    ),
    ("scope narrowed", r"membar\.(?:gl|sys)", "membar.cta"),
    # With no scope, an atomic has that of the device.
    ("scope narrowed", r"(atom|red)(?![\w.:]*\.(?:cta|cluster|gpu|sys|shared)\b)\.", r"\1.cta."),
    ("atomic made plain", rf"((?:ld|st)(?:\.global|\.shared)?){STRONG}+", r"\1"),
    ("fence weakened", r"fence\.(?:sc|acq_rel)\b", "fence.acquire"),
    ("fence weakened", r"fence\.(?:sc|acq_rel)\b", "fence.release"),
    ("wait weakened", r"(cp\.async\.bulk\.wait_group)(?=\s)", r"\1.read"),
]
STATEMENT = r"(?<![\w.:%$])"


def mutants(kernel: Path) -> Iterator[Mutant]:
    """Those of the barriers, waits and fences that shared memory needs."""
    return rewritten(kernel, PTX if kernel.suffix == ".ptx" else AMDGCN)


def memory_model_mutants(kernel: Path) -> Iterator[Mutant]:
    """Those of scopes, caches, and the waits for stores and copies."""
    return rewritten(kernel, PTX_MEMORY_MODEL if kernel.suffix == ".ptx" else AMDGCN_MEMORY_MODEL)


def rewritten(kernel: Path, operators: list[Operator]) -> Iterator[Mutant]:
    text = kernel.read_text()
    for change, pattern, rewrite in operators:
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
