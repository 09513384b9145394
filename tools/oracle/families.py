"""Random kernels. Each starts correct, loses the barriers that it does not need, and then in most
cases has one statement weakened. The model alone says what that does.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from model import is_correct
from statements import (
    ALWAYS,
    Access,
    Action,
    Barrier,
    Fence,
    Kernel,
    Post,
    Scope,
    Statement,
    Wait,
)

PERMUTATIONS = ["t", "t", "t ^ 1", "t ^ 32", "t ^ 64", "127 - t", "(t + 1) % 128", "t * 5 % 128"]
APART = ["t + 128", "t * 2", "t * 2 + 1"]
MOVING = ["t + (i & 1) * 128", "(t ^ 64) + (i & 1) * 128", "(t + i * 32) % 128"]
CROWDED = ["0", "t >> 1", "t & 31", "t >> 6"]
GUARDS = [ALWAYS] * 6 + ["t < 32", "t >= 64", "t == 0", "t == 127", "(t & 1) == 0", "t < 100"]
NOTHING = Barrier(when="0 == 1")
"""Holds the place of a statement that was deleted."""
NO_BARRIERS: list[Statement] = [Barrier(32), Fence("block"), Fence("device")]
"""What is mistaken for a barrier of the block."""


def access(random: Random, tile: str | None, is_triton: bool, is_in_loop: bool = False) -> Access:
    actions: list[Action] = ["read", "write", "add", "swap"]
    action = random.choices(actions, [4, 4, 1, not is_triton])[0]
    indices = PERMUTATIONS + APART + MOVING * (2 * is_in_loop) + CROWDED * (action != "write")
    is_plain = action in ("read", "write")
    width = random.choice([2, 4, 4, 4, 8, 16]) if is_plain and not is_triton else 4
    return Access(action, tile, random.choice(indices), width, random.choice(GUARDS))


def phases(random: Random, tile: str | None, is_triton: bool) -> Kernel:
    """Accesses of one block with barriers between them, some of them in a loop."""
    count = random.randint(2, 5)
    first = random.randrange(count)
    loop = range(2 * first, 2 * random.randint(first + 1, count)) if random.random() < 0.5 else None
    statements: list[Statement] = []
    for _ in range(count):
        is_in_loop = len(statements) in (loop or ())
        statements += [access(random, tile, is_triton, is_in_loop), Barrier()]
    if not loop:
        return Kernel(1, tuple(statements))
    # The analyzer folds the long loop.
    return Kernel(1, tuple(statements), loop, random.choice([3, 32]))


def shared(random: Random, is_triton: bool) -> Kernel:
    return phases(random, None, is_triton)


def block(random: Random, is_triton: bool) -> Kernel:
    return phases(random, "b", is_triton)


def grid(random: Random, is_triton: bool) -> Kernel:
    """Blocks that keep to their own tiles, but for atomics. Many of them run on several threads."""
    blocks = random.choice([4, 4, 100])
    common = Access("add", str(blocks), random.choice(CROWDED), when=random.choice(GUARDS))
    if not is_triton and random.random() < 0.5:
        common = replace(common, action="swap", index="0", when="t == 0")
    write = Access("write", "b", random.choice(PERMUTATIONS), when=random.choice(GUARDS))
    own = write, Barrier(), access(random, "b", is_triton)
    return Kernel(blocks, (*own, common) if random.random() < 0.6 else own)


def ordered(random: Random, use: Post | Wait, is_triton: bool) -> list[Statement]:
    """A flag that is released or acquired for the whole block, in one of three ways."""
    fence = Fence(random.choice(["device", "system"]), use.when)
    relaxed = replace(use, is_ordered=False)
    ways: list[list[Statement]] = [
        [Barrier(), use],
        [Barrier(), fence, relaxed],
        [replace(fence, when=ALWAYS), Barrier(), relaxed],
    ]
    way = ways[0] if is_triton else random.choice(ways)
    return way if isinstance(use, Post) else way[::-1]


def handoff(random: Random, is_triton: bool) -> Kernel:
    """Blocks that pass a tile on: along a chain of flags, through a counter, or under a lock."""
    blocks = random.randint(2, 3)
    scopes: list[Scope] = ["device", "device", "system"]
    scope = random.choice(scopes)
    workers = random.choice([ALWAYS, ALWAYS, "t == 0", "t >= 64"])

    def touch(action: Action, tile: str, where: str) -> list[Statement]:
        index = "t" if workers != ALWAYS else random.choice(PERMUTATIONS)
        return [Access(action, tile, index, when=f"({where}) & ({workers})")]

    def flag(use: Post | Wait) -> list[Statement]:
        return ordered(random, replace(use, when=f"({use.when}) & (t == 0)"), is_triton)

    def wait(number: int, where: str, count: int = 1) -> list[Statement]:
        use = Wait("load", number, True, scope, where, count)
        return flag(replace(use, how="add") if is_triton or random.random() < 0.3 else use)

    pairs: list[tuple[Action, Action]] = [("write", "read"), ("write", "write"), ("read", "write")]
    first, second = random.choices(pairs, [3, 1, 1])[0]
    last = f"b == {blocks - 1}"
    match random.choice(["chain", "counter", "lock"]):
        case "chain":
            statements = touch(first, "0", "b == 0")
            for link in range(blocks - 1):
                post = Post("exchange", link, True, scope, f"b == {link}")
                if not is_triton and random.random() < 0.6:
                    post = replace(post, how="store")
                statements += flag(post) + wait(link, f"b == {link + 1}")
            statements += touch(second, "0", last)
        case "counter":
            statements = touch(first, "b", ALWAYS) + flag(Post("add", 0, True, scope, ALWAYS))
            statements += wait(0, last, blocks) + touch(second, "0", last)
        case _:
            statements = flag(Wait("lock", 0, True, scope, ALWAYS))
            statements += [*touch("read", "0", ALWAYS), Barrier(), *touch("write", "0", ALWAYS)]
            statements += flag(Post("unlock", 0, True, scope, ALWAYS))
    return Kernel(blocks, tuple(statements))


FAMILIES: dict[str, Callable[[Random, bool], Kernel]] = {
    "shared": shared,
    "block": block,
    "grid": grid,
    "handoff": handoff,
}


def with_statement(kernel: Kernel, position: int, new: Statement) -> Kernel:
    statements = kernel.statements
    return replace(kernel, statements=(*statements[:position], new, *statements[position + 1 :]))


def changeable(kernel: Kernel, is_triton: bool) -> Iterator[tuple[int, Statement]]:
    """Triton may put a barrier beside a flag itself, so those barriers always stay."""
    has_flags = any(isinstance(it, Post) for it in kernel.statements)
    for position, statement in enumerate(kernel.statements):
        is_fixed = is_triton and has_flags and isinstance(statement, Barrier)
        if statement != NOTHING and not is_fixed:
            yield position, statement


def tightened(random: Random, kernel: Kernel, is_triton: bool) -> Kernel:
    barriers = [at for at, it in changeable(kernel, is_triton) if isinstance(it, Barrier)]
    for position in random.sample(barriers, len(barriers)):
        for less in [NOTHING] if is_triton else [NOTHING, Barrier(32)]:
            if is_correct(candidate := with_statement(kernel, position, less)):
                kernel = candidate
                break
    return kernel


def weaker(random: Random, kernel: Kernel, position: int, is_triton: bool) -> Iterator[Statement]:
    match statement := kernel.statements[position]:
        case Barrier():
            yield NOTHING
            if position in kernel.loop:
                yield replace(statement, when=f"i != {max(kernel.trips - 4, 1)}")
            if not is_triton:
                yield random.choice(NO_BARRIERS)
        case Fence():
            yield NOTHING
            yield replace(statement, scope="block")
        case Post() | Wait():
            yield replace(statement, scope="block")
            if statement.is_ordered:
                yield replace(statement, is_ordered=False)
        case Access(action="swap"):
            yield replace(statement, action="swap_and_keep")
        case Access(action="add") if kernel.blocks > 1:
            yield replace(statement, scope="block")
        case Access(tile="b") if kernel.blocks > 1:
            # One block strays into the tile of another.
            stray, victim = random.sample(range(kernel.blocks), 2)
            yield replace(statement, tile=f"b + (b == {stray}) * {victim - stray}")


def kernel(random: Random, family: str, is_triton: bool) -> Kernel:
    made = tightened(random, FAMILIES[family](random, is_triton), is_triton)
    assert is_correct(made), made
    changes = [
        (position, new)
        for position, _ in changeable(made, is_triton)
        for new in weaker(random, made, position, is_triton)
    ]
    if changes and random.random() < 0.6:
        made = with_statement(made, *random.choice(changes))
    return without_gaps(made)


def without_gaps(kernel: Kernel) -> Kernel:
    def moved(position: int) -> int:
        return position - kernel.statements[:position].count(NOTHING)

    statements = tuple(it for it in kernel.statements if it != NOTHING)
    loop = range(moved(kernel.loop.start), moved(kernel.loop.stop))
    return replace(kernel, statements=statements, loop=loop)
