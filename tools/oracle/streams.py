"""Host programs that queue work on streams, with their happens-before model and their source."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from verdicts import Expected

LEGACY = 0
BLOCKING = (1, 2)
"""These wait for the legacy stream, and it for them. Streams 3 and 4 do not."""
STREAMS = 5
EVENTS = 3
PARTS = 3
PART_BYTES = 1024


@dataclass(frozen=True)
class Work:
    """It reads or writes parts of one buffer. `bump` is atomic, and the host waits for `fetch`."""

    kind: Literal["kernel", "copy", "fill", "bump", "fetch"]
    stream: int
    reads: int | None
    writes: int | None


@dataclass(frozen=True)
class Order:
    kind: Literal["record", "wait", "sync_event", "sync_stream", "sync_device"]
    stream: int = LEGACY
    event: int = 0


Call = Work | Order


@dataclass(frozen=True)
class Host:
    calls: tuple[Call, ...]
    is_graph: bool
    """The calls are captured, and run as a graph."""


def conflict(a: Work, b: Work) -> bool:
    def overwrites(writer: Work, other: Work) -> bool:
        return writer.writes is not None and writer.writes in (other.reads, other.writes)

    return not a.kind == b.kind == "bump" and (overwrites(a, b) or overwrites(b, a))


def races(host: Host) -> Iterator[tuple[Work, Work]]:
    """Each stream, each event and the host has the set of the work that it follows."""
    streams: defaultdict[int, set[int]] = defaultdict(set)
    events: defaultdict[int, set[int]] = defaultdict(set)
    awaited: set[int] = set()
    earlier: dict[int, Work] = {}
    for number, call in enumerate(host.calls):
        if isinstance(call, Work) or call.kind in ("record", "wait"):
            implied = BLOCKING if call.stream == LEGACY else [LEGACY] * (call.stream in BLOCKING)
            streams[call.stream].update(awaited, *(streams[other] for other in implied))
        follows = streams[call.stream]
        if isinstance(call, Work):
            unordered = (work for at, work in earlier.items() if at not in follows)
            yield from ((work, call) for work in unordered if conflict(work, call))
            earlier[number] = call
            follows.add(number)
        if call.kind in ("fetch", "sync_stream"):
            awaited |= follows
        elif call.kind == "sync_device":
            awaited.update(earlier)
        elif call.kind == "record":
            events[call.event] = set(follows)
        elif call.kind == "wait":
            follows |= events[call.event]
        elif call.kind == "sync_event":
            awaited |= events[call.event]


def expected(host: Host) -> Expected:
    def may_store_the_same(a: Work, b: Work) -> bool:
        return "copy" in (a.kind, b.kind) and a.writes == b.writes

    found = list(races(host))
    if not found:
        return Expected.CORRECT
    return Expected.OPEN if all(may_store_the_same(*pair) for pair in found) else Expected.RACY


def work(random: Random, is_graph: bool) -> Work:
    stream = random.randrange(1 if is_graph else 0, STREAMS)
    source, target = random.sample(range(PARTS), 2)
    choices = [
        Work("kernel", stream, source, target),
        Work("copy", stream, source, target),
        Work("fill", stream, None, target),
        Work("bump", stream, None, target),
        Work("fetch", LEGACY, source, None),
    ]
    return random.choices(choices, [4, 1, 1, 2, not is_graph])[0]


def orders(random: Random, first: Work, second: Work, is_graph: bool) -> list[Order]:
    record = Order("record", first.stream, random.randrange(EVENTS))
    wait = replace(record, kind="wait", stream=second.stream)
    ways = [[record, wait]] * 4
    if not is_graph:
        ways += [[record, replace(record, kind="sync_event")], [Order("sync_device")]]
        ways += [[Order("sync_stream", first.stream)]] * (first.stream != LEGACY)
    return random.choice(ways)


def generate(random: Random) -> Host:
    """Adds order wherever the model finds a race. Most programs then lose or misplace one call."""
    is_graph = random.random() < 0.3
    calls: list[Call] = []
    for _ in range(random.randint(3, 7)):
        new = work(random, is_graph)
        while race := next(races(Host((*calls, new), is_graph)), None):
            calls += orders(random, *race, is_graph)
        calls.append(new)
    positions = [at for at, call in enumerate(calls) if isinstance(call, Order)]
    if positions and random.random() < 0.65:
        position = random.choice(positions)
        call = calls.pop(position)
        if random.random() < 0.4:
            calls.insert(random.randint(0, position), call)
    return Host(tuple(calls), is_graph)


def call_text(call: Call, number: int) -> str:
    stream = f"streams[{call.stream}]"
    if isinstance(call, Order):
        event = f"events[{call.event}]"
        return {
            "record": f"CHECK(API(EventRecord)({event}, {stream}));",
            "wait": f"CHECK(API(StreamWaitEvent)({stream}, {event}, 0));",
            "sync_event": f"CHECK(API(EventSynchronize)({event}));",
            "sync_stream": f"CHECK(API(StreamSynchronize)({stream}));",
            "sync_device": "CHECK(API(DeviceSynchronize)());",
        }[call.kind]
    source, target = f"part({call.reads})", f"part({call.writes})"
    launch = f"<<<2, 128, 0, {stream}>>>"
    copy = f"{target}, {source}, {PART_BYTES}, API(MemcpyDeviceToDevice), {stream}"
    return {
        "kernel": f"transform{launch}({source}, {target}, {number + 1});",
        "copy": f"CHECK(API(MemcpyAsync)({copy}));",
        "fill": f"CHECK(API(MemsetAsync)({target}, {number + 1}, {PART_BYTES}, {stream}));",
        "bump": f"bump{launch}({target});",
        "fetch": f"digest({source}, {PART_BYTES});",
    }[call.kind]


def program(hosts: dict[str, Host]) -> str:
    """It runs the one that its argument names."""
    lines = [
        f"#define STREAMS {STREAMS}\n#define EVENTS {EVENTS}",
        f"#define PARTS {PARTS}\n#define PART_BYTES {PART_BYTES}",
        '#include "streams.h"\n',
    ]
    for name, host in hosts.items():
        calls = (f"  {call_text(call, number)}" for number, call in enumerate(host.calls))
        lines += [f"static void {name}() {{", *calls, "}\n"]
    lines.append("int main(int, char **arguments) {")
    for name, host in hosts.items():
        how = "as_graph" if host.is_graph else "at_once"
        lines.append(f'  if (!strcmp(arguments[1], "{name}")) {how}({name});')
    return "\n".join([*lines, "}\n"])
