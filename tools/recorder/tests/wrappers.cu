// A correct kernel for two CTAs that uses every wrapper which the sample does not. NO_WAIT breaks
// it.
#include "trace_analyze_cuda.h"

using namespace trace_analyze;

extern "C" __global__ void wrappers(int* data, void* buffer, unsigned bytes) {
    __shared__ alignas(128) int tile[64], copied[64];
    __shared__ unsigned long long loaded, greeted;
    __shared__ int lock, total;
    Recorder trace(buffer, bytes, {1, 1});
    const unsigned thread = threadIdx.x, peer = ~blockIdx.x & 1;
    const auto shared = [](void* address) { return unsigned(__cvta_generic_to_shared(address)); };
    if (thread == 0) {
        trace.mbarrier_init(&loaded, 1);
        trace.mbarrier_init(&greeted, 64);
        lock = 0;
        trace.store(&total, 0);
        trace.fence_proxy_async();
    }
    trace.cluster_arrive();
    trace.cluster_wait();

    trace.cp_async<4>(&copied[thread], &data[thread]);
    trace.cp_async_commit();
#ifndef NO_WAIT
    trace.cp_async_wait<0>();
#endif
    trace.syncwarp();
    int sum = trace.load(&copied[thread ^ 1]);

    if (thread == 0) {
        trace.mbarrier_arrive_expect_tx(&loaded, 256);
        trace.bulk_write(tile, 256, &loaded);
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, "
            "[%2];" ::"r"(shared(tile)),
            "l"(data), "r"(shared(&loaded))
            : "memory");
    }
    trace.mbarrier_wait(&loaded, 0);
    sum += trace.load(&tile[thread]);
    if (thread == 0) {
        trace.bulk_read(tile, 256);
        asm volatile(
            "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" ::"l"(data + 64),
            "r"(shared(tile))
            : "memory");
        trace.bulk_commit();
        trace.bulk_wait_read<0>();
    }

    if (thread % 32 == 0) {
        trace.lock(mutex(0), [&] {
            while (atomicCAS(&lock, 0, 1) != 0) {
            }
            __threadfence_block();
        });
        trace.store(&total, trace.load(&total) + 1);
        trace.unlock(mutex(0));
        __threadfence_block();
        atomicExch(&lock, 0);
    }
    if (thread < 32) {
        trace.barrier_arrive(1, 64);
    } else {
        trace.barrier_sync(1, 64);
        sum += trace.load(&total);
    }

    trace.mbarrier_arrive_in(&greeted, peer);
    trace.mbarrier_wait(&greeted, 0);
    sum += trace.load(static_cast<int*>(__cluster_map_shared_rank(&copied[thread], peer)));
    trace.cluster_arrive();
    trace.cluster_wait();
    if (thread == 0) trace.mbarrier_inval(&loaded);
    data[128 + thread] = sum;
}
