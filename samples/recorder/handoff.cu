// Warp 0 hands rows to warp 1 through one slot of shared memory and two mbarriers.
// The flaw: warp 1 frees the slot before it has read it. Define FIXED for the repaired twin.
#include "trace_analyze_cuda.h"

extern "C" __global__ void handoff(int* sums, int rounds, void* buffer, unsigned bytes) {
    __shared__ int slot[32];
    __shared__ unsigned long long full, empty;
    trace_analyze::Recorder trace(buffer, bytes);
    const int lane = threadIdx.x % 32;
    if (threadIdx.x == 0) {
        trace.mbarrier_init(&full, 32);
        trace.mbarrier_init(&empty, 32);
    }
    trace.syncthreads();

    int sum = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        if (threadIdx.x < 32) {
            trace.mbarrier_wait(&empty, (round & 1) ^ 1);
            trace.store(&slot[lane], round * lane);
            trace.mbarrier_arrive(&full);
        } else {
            trace.mbarrier_wait(&full, round & 1);
#ifdef FIXED
            sum += trace.load(&slot[31 - lane]);
            trace.mbarrier_arrive(&empty);
#else
            trace.mbarrier_arrive(&empty);
            sum += trace.load(&slot[31 - lane]);
#endif
        }
    }
    sums[threadIdx.x] = sum;
}
