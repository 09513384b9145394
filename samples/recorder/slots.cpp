// The math core fills two slots and the pack core empties them, with one semaphore for each direction.
// The flaw: pack skips every eighth tile and then does not give its slot back, so both cores end up waiting.
// Define FIXED for the repaired twin, and CORE as TRISC1 or TRISC2.
#include "trace_analyze_tensix.h"

using namespace trace_analyze;

#define FULL 1
#define FREE 2
constexpr u32 TILES = 20, BLOCK_SYNC_UNIT = 2;

extern "C" void kernel() {
    Recorder trace({0x100000, 0x10000, TRISC1 | TRISC2}, CORE,
                   TRACE_ANALYZE_SEMAPHORE(FULL, 0, 2) TRACE_ANALYZE_SEMAPHORE(FREE, 2, 2));
    for (u32 tile = 0; tile < TILES; ++tile) {
        if (CORE == TRISC1) {
            trace.sem_wait_nonzero(FREE, BLOCK_SYNC_UNIT);
            trace.sem_get(FREE);
            trace.sem_post(FULL);
        } else {
            trace.sem_wait_nonzero(FULL, BLOCK_SYNC_UNIT);
            trace.sem_get(FULL);
#ifndef FIXED
            if (tile % 8 == 7) continue;
#endif
            trace.sem_post(FREE);
        }
    }
}

// With no firmware, a core sets its own stack, and ends once its Tensix thread has.
asm(".globl _start\n"
    "_start: li sp, 0xFFB00800\n"
    "call kernel\n"
    "li t0, 0xFFE80004\n"
    "lw t0, 0(t0)\n"
    "ebreak");
