// In each round, every thread passes its value through LDS to a thread of the other wave.
// The flaw: no barrier keeps a round's stores from the last round's loads. Define FIXED for the repaired twin.
#include "trace_analyze_hip.h"

extern "C" __attribute__((global)) void rotate(int* values, int rounds, void* buffer, unsigned bytes) {
    __attribute__((shared)) int tile[128];
    trace_analyze::Recorder trace(buffer, bytes);
    const int thread = __builtin_amdgcn_workitem_id_x();
    int value = thread;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        trace.store(&tile[thread], value);
        trace.syncthreads();
        value = trace.load(&tile[(thread + 64) % 128]) + 1;
#ifdef FIXED
        trace.syncthreads();
#endif
    }
    values[thread] = value;
}
