// BRISC passes 500 pages to NCRISC, which wants WANTED.
// The circular buffer is a stand-in for tt-metal's.
static volatile unsigned* const pushed = reinterpret_cast<volatile unsigned*>(0x90000);
static volatile unsigned* const popped = pushed + 4;

inline void cb_reserve_back(int, unsigned pages) { while (2 - (*pushed - *popped) < pages) {} }
inline void cb_push_back(int, unsigned pages) { *pushed = *pushed + pages; }
inline void cb_wait_front(int, unsigned pages) { while (*pushed - *popped < pages) {} }
inline void cb_pop_front(int, unsigned pages) { *popped = *popped + pages; }

#include "trace_analyze_tensix.h"

using namespace trace_analyze;

extern "C" void kernel() {
    Recorder trace({0x100000, BYTES, BRISC | NCRISC}, CORE, TRACE_ANALYZE_CIRCULAR_BUFFER(0, 2));
    for (u32 page = 0; page < 500; ++page) {
        if (CORE == BRISC) {
            trace.cb_reserve_back(0, 1);
            trace.write(0x91000 + page % 2 * 64, 64);
            trace.cb_push_back(0, 1);
        } else {
            trace.cb_wait_front(0, page == 400 ? WANTED : 1);
            trace.read(0x91000 + page % 2 * 64, 64);
            trace.cb_pop_front(0, 1);
        }
    }
}

asm(".globl _start\n_start: li sp, 0xFFB00800\ncall kernel\nebreak");
