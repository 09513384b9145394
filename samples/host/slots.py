"""A model of two agents that hand tiles through two slots, which writes its own trace.

The consumer frees a slot before it has read it. `--fixed` repairs that.

    python samples/host/slots.py run.trace.txt && trace-analyze run.trace.txt
"""

import sys

from trace_analyze import TraceWriter

SLOTS = 2
TILE_BYTES = 64
is_fixed = "--fixed" in sys.argv

with TraceWriter(sys.argv[1], hertz=1_000_000_000) as trace:
    producer = trace.agent("producer")
    consumer = trace.agent("consumer")
    tiles = trace.memory("tiles", SLOTS * TILE_BYTES)
    full = trace.declare("semaphore", "full", max=SLOTS)
    empty = trace.declare("semaphore", "empty", value=SLOTS, max=SLOTS)

    for step in range(10):
        offset = step % SLOTS * TILE_BYTES
        cycle = 100 * step

        producer.wait(empty)
        producer.get(empty)
        producer.write(tiles, offset, TILE_BYTES)
        producer.post(full, cycle=cycle + 80)

        consumer.wait(full, begin=cycle + 20, end=cycle + 80)
        consumer.get(full)
        if not is_fixed:
            consumer.post(empty)
        consumer.read(tiles, offset, TILE_BYTES)
        if is_fixed:
            consumer.post(empty)
