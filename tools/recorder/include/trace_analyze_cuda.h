// The trace-analyze recorder for CUDA, from sm_70. It needs C++17 and no other header, so NVRTC
// takes it.
//
//     __global__ void kernel(float* out, void* buffer, unsigned bytes) {
//         __shared__ float tile[128];
//         trace_analyze::Recorder trace(buffer, bytes);
//         trace.store(&tile[threadIdx.x], 1.0f);
//         trace.syncthreads();
//         out[threadIdx.x] = trace.load(&tile[127 - threadIdx.x]);
//     }
//
// Define TRACE_ANALYZE to record. Without it each wrapper is its bare instruction. Recording adds
// no barrier and no fence, but it takes time, and it sees only what goes through the recorder.
#pragma once

#define TRACE_ANALYZE_INLINE __device__ __forceinline__
#define TRACE_ANALYZE_CEILING "4294967295"

#include "gpu.h"

namespace trace_analyze {
namespace detail {

#define TRACE_ANALYZE_SPECIAL(function, name)                \
    TRACE_ANALYZE_INLINE static u32 function() {             \
        u32 value;                                           \
        asm volatile("mov.u32 %0, " name ";" : "=r"(value)); \
        return value;                                        \
    }

struct Cuda {
    using Word = volatile u32;
    static constexpr u32 FLAGS = INDEPENDENT_LANES | DOMAINS_EXPIRE, CLOCK_BITS = 32;

    TRACE_ANALYZE_INLINE static const char* manifest() {
        return R"({"header":{"producer":"trace-analyze CUDA recorder",)"
               R"("unchecked":["global memory","operations that do not go through the recorder"],)"
               R"json("vocabulary":{"barrier":"__syncthreads()",)json"
               R"json("group_barrier":"cluster.sync()",)json"
               R"json("lane_barrier":"__syncwarp()","proxy_fence":"fence.proxy.async"}},)json"
               R"("group":"group","domain":"CTA","agent":"warp",)"
               R"("memories":[{"name":"shared memory","bytes":262144}],)"
               R"("queues":[{"name":"cp.async","wait":"cp.async.wait_group 0"},)"
               R"({"name":"bulk copies","wait":"cp.async.bulk.wait_group.read 0"}])";
    }

    TRACE_ANALYZE_SPECIAL(lane, "%%laneid")
    TRACE_ANALYZE_INLINE static u32 lanes() { return 32; }
    TRACE_ANALYZE_INLINE static u32 thread() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    TRACE_ANALYZE_INLINE static u32 threads() { return blockDim.x * blockDim.y * blockDim.z; }
    TRACE_ANALYZE_INLINE static u32 groups() {
        return gridDim.x * gridDim.y * gridDim.z / domains();
    }
    TRACE_ANALYZE_SPECIAL(cycles, "%%clock")
    TRACE_ANALYZE_INLINE static u32 offset(const volatile void* address) {
        return shared(address) & 0xffffff;
    }
    TRACE_ANALYZE_INLINE static u32 shared(const volatile void* address) {
        return u32(__cvta_generic_to_shared(const_cast<const void*>(address)));
    }

#if __CUDA_ARCH__ >= 900
    TRACE_ANALYZE_SPECIAL(domain, "%%cluster_ctarank")
    TRACE_ANALYZE_SPECIAL(domains, "%%cluster_nctarank")
    TRACE_ANALYZE_SPECIAL(nanoseconds, "%%globaltimer_lo")
    // Each multiprocessor counts its own cycles, so a cluster reads the device's timer.
    TRACE_ANALYZE_INLINE static u32 clock() { return domains() > 1 ? nanoseconds() : cycles(); }
    TRACE_ANALYZE_INLINE static u32 group() {
        u32 index;
        asm("{ .reg .u32 at, size;\n"
            "mov.u32 %0, %%clusterid.z;\n"
            "mov.u32 at, %%clusterid.y; mov.u32 size, %%nclusterid.y; mad.lo.u32 %0, %0, size, "
            "at;\n"
            "mov.u32 at, %%clusterid.x; mov.u32 size, %%nclusterid.x; mad.lo.u32 %0, %0, size, at; "
            "}"
            : "=r"(index));
        return index;
    }
    TRACE_ANALYZE_INLINE static bool is_shared(const volatile void* address) {
        u32 is;
        asm("{ .reg .pred p; isspacep.shared::cluster p, %1; selp.u32 %0, 1, 0, p; }"
            : "=r"(is)
            : "l"(address));
        return is;
    }
    TRACE_ANALYZE_INLINE static u32 place(const volatile void* address) {
        u32 rank;
        asm("getctarank.u64 %0, %1;" : "=r"(rank) : "l"(address));
        return rank == domain() ? 0 : (rank + 1) << 16;
    }
#else
    TRACE_ANALYZE_INLINE static u32 domain() { return 0; }
    TRACE_ANALYZE_INLINE static u32 domains() { return 1; }
    TRACE_ANALYZE_INLINE static u32 clock() { return cycles(); }
    TRACE_ANALYZE_INLINE static u32 group() {
        return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    TRACE_ANALYZE_INLINE static bool is_shared(const volatile void* address) {
        return __isShared(const_cast<const void*>(address));
    }
    TRACE_ANALYZE_INLINE static u32 place(const volatile void*) { return 0; }
#endif

    TRACE_ANALYZE_INLINE static u64 active() { return __activemask(); }
    TRACE_ANALYZE_INLINE static u32 count(u64 lanes) { return __popc(u32(lanes)); }
    TRACE_ANALYZE_INLINE static u64 peers(u64 lanes, u32 x, u32 y) {
        return __match_any_sync(u32(lanes), u64(x) << 32 | y);
    }
    TRACE_ANALYZE_INLINE static u32 from_first(u64 lanes, u32 value) {
        return __shfl_sync(u32(lanes), value, __ffs(u32(lanes)) - 1);
    }

    TRACE_ANALYZE_INLINE static Word* global(void* buffer) { return static_cast<Word*>(buffer); }
    TRACE_ANALYZE_INLINE static u32 add(Word* word, u32 amount) {
        return atomicAdd((u32*)word, amount);
    }
    TRACE_ANALYZE_INLINE static u32 claim(Word* cursor, u32 records) {
        return u32(atomicAdd((u64*)cursor, u64(records)));
    }
    TRACE_ANALYZE_INLINE static u64 take_if_free(Word* slot, u64 name) {
        return atomicCAS((u64*)slot, 0ull, name);
    }
    TRACE_ANALYZE_INLINE static void set_bits(Word* word, u32 bits) { atomicOr((u32*)word, bits); }
    TRACE_ANALYZE_INLINE static void store(Word* record, u32 a, u32 b, u32 c, u32 d) {
        asm volatile("st.volatile.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(record), "r"(a), "r"(b),
                     "r"(c), "r"(d));
    }
};

#undef TRACE_ANALYZE_SPECIAL

class CudaRecorder : public Notes<GpuRing<Cuda>> {
public:
    // Every thread makes one recorder, at the start of the kernel. `buffer` is zeroed global
    // memory, aligned to 16 bytes. With a null pointer, or room for under 128 records a ring,
    // nothing is recorded.
    //
    // nvcc evaluates the default `site` of an inherited constructor in this header, so it is not
    // inherited.
    TRACE_ANALYZE_INLINE CudaRecorder(void* buffer, u64 bytes, Groups groups = {0, 1},
                                      const char* objects = "", Site site = Site::here())
        : Notes(buffer, bytes, groups, objects, site) {}

    TRACE_ANALYZE_INLINE void syncthreads(Site site = Site::here()) {
        around(
            {MEET, DOMAIN_SCOPE | VARIANT, object(BARRIER, 0), 0, 0, 0}, [] { __syncthreads(); },
            site);
    }

    TRACE_ANALYZE_INLINE void syncwarp(u32 mask = ~0u, Site site = Site::here()) {
        around({SYNC_LANES, 0, {}, mask, 0, 0}, [=] { __syncwarp(mask); }, site);
    }

    // Named barriers, from 1: `syncthreads` has barrier 0.
    TRACE_ANALYZE_INLINE void barrier_sync(u32 id, u32 threads, Site site = Site::here()) {
        const auto meet = [=] {
            asm volatile("barrier.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
        };
        around({MEET, DOMAIN_SCOPE, object(BARRIER, id), threads, 0, 0}, meet, site);
    }

    TRACE_ANALYZE_INLINE void barrier_arrive(u32 id, u32 threads, Site site = Site::here()) {
        event({ARRIVE, DOMAIN_SCOPE, object(BARRIER, id), threads, 0, 0}, site);
        asm volatile("barrier.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
    }

    // From sm_80. `BYTES` is 4, 8 or 16.
    template <int BYTES>
    TRACE_ANALYZE_INLINE void cp_async(void* shared, const void* global, Site site = Site::here()) {
        access(WRITE, 0, COPIES + 1, shared, BYTES, 0, site);
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(Cuda::shared(shared)),
                     "l"(global), "n"(BYTES)
                     : "memory");
    }

    TRACE_ANALYZE_INLINE void cp_async_commit(Site site = Site::here()) {
        event({COMMIT, 0, {COPIES, 0}, 0, 0, 0}, site);
        asm volatile("cp.async.commit_group;" ::: "memory");
    }

    template <int PENDING>
    TRACE_ANALYZE_INLINE void cp_async_wait(Site site = Site::here()) {
        const auto drain = [] {
            asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
        };
        around({DRAIN_GROUPS, 0, {COPIES, 0}, PENDING, 0, 0}, drain, site);
    }

    TRACE_ANALYZE_INLINE void mbarrier_init(void* barrier, u32 count, Site site = Site::here()) {
        event({INIT, NO_ACQUIRE | NO_RELEASE, mbarrier(barrier), count, 0, 0}, site);
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(Cuda::shared(barrier)), "r"(count)
                     : "memory");
    }

    TRACE_ANALYZE_INLINE void mbarrier_inval(void* barrier, Site site = Site::here()) {
        event({INVALIDATE, NO_ACQUIRE | NO_RELEASE, mbarrier(barrier), 0, 0, 0}, site);
        asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(Cuda::shared(barrier)) : "memory");
    }

    TRACE_ANALYZE_INLINE void mbarrier_arrive(void* barrier, Site site = Site::here()) {
        event({SIGNAL, NO_ACQUIRE | DOMAIN_SCOPE, mbarrier(barrier), 1, 0, 0}, site);
        asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(
                         Cuda::shared(barrier))
                     : "memory");
    }

    // Returns once the phase with this parity has ended.
    TRACE_ANALYZE_INLINE void mbarrier_wait(void* barrier, u32 parity, Site site = Site::here()) {
        const auto spin = [=] {
            while (!has_ended(Cuda::shared(barrier), parity)) {
            }
        };
        around({WAIT_PHASE, NO_RELEASE, mbarrier(barrier), parity & 1, 0, 0}, spin, site);
    }

    // The rest need sm_90.
    TRACE_ANALYZE_INLINE void mbarrier_arrive_expect_tx(void* barrier, u32 bytes,
                                                        Site site = Site::here()) {
        event({SIGNAL, NO_ACQUIRE | DOMAIN_SCOPE, mbarrier(barrier), 1, bytes, 0}, site);
        asm volatile(
            "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(Cuda::shared(barrier)),
            "r"(bytes)
            : "memory");
    }

    // Arrives at the barrier that has this address in the CTA `rank`.
    TRACE_ANALYZE_INLINE void mbarrier_arrive_in(void* barrier, u32 rank,
                                                 Site site = Site::here()) {
        event({SIGNAL, NO_ACQUIRE,
               rank == Cuda::domain() ? mbarrier(barrier) : mbarrier(barrier).in(rank), 1, 0, 0},
              site);
        asm volatile(
            "{ .reg .u32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
            "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [remote]; }" ::"r"(
                Cuda::shared(barrier)),
            "r"(rank)
            : "memory");
    }

    // Describes a bulk or tensor copy into shared memory that follows, and that counts on
    // `barrier`.
    TRACE_ANALYZE_INLINE void bulk_write(void* shared, u32 bytes, void* barrier,
                                         Site site = Site::here()) {
        access(WRITE, ASYNC_PROXY | HELD, 0, shared, bytes, 0, site);
        event({TRANSFER, 0, mbarrier(barrier), bytes, 0, 0}, site);
    }

    // Describes a bulk or tensor copy out of shared memory that follows.
    TRACE_ANALYZE_INLINE void bulk_read(const void* shared, u32 bytes, Site site = Site::here()) {
        access(READ, ASYNC_PROXY, BULK_COPIES + 1, shared, bytes, 0, site);
    }

    TRACE_ANALYZE_INLINE void bulk_commit(Site site = Site::here()) {
        event({COMMIT, 0, {BULK_COPIES, 0}, 0, 0, 0}, site);
        asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    }

    template <int PENDING>
    TRACE_ANALYZE_INLINE void bulk_wait_read(Site site = Site::here()) {
        const auto drain = [] {
            asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
        };
        around({DRAIN_GROUPS, 0, {BULK_COPIES, 0}, PENDING, 0, 0}, drain, site);
    }

    TRACE_ANALYZE_INLINE void fence_proxy_async(Site site = Site::here()) {
        event({PROXY_FENCE, 0, {}, 0, 0, 0}, site);
        asm volatile("fence.proxy.async;" ::: "memory");
    }

    TRACE_ANALYZE_INLINE void cluster_arrive(Site site = Site::here()) {
        event({ARRIVE, 0, {BARRIER << 28 | OF_GROUP, 0}, 0, 0, 0}, site);
        asm volatile("barrier.cluster.arrive;" ::: "memory");
    }

    TRACE_ANALYZE_INLINE void cluster_wait(Site site = Site::here()) {
        const auto await = [] { asm volatile("barrier.cluster.wait;" ::: "memory"); };
        around({AWAIT, 0, {BARRIER << 28 | OF_GROUP, 0}, 0, 0, 0}, await, site);
    }

private:
    static constexpr u32 COPIES = 0, BULK_COPIES = 1;

    TRACE_ANALYZE_INLINE static Object mbarrier(void* address) {
        return object(PHASE_BARRIER, Cuda::offset(address));
    }

    TRACE_ANALYZE_INLINE static bool has_ended(u32 barrier, u32 parity) {
        u32 ended;
        asm volatile(
            "{ .reg .pred p;\n"
#if __CUDA_ARCH__ >= 900
            "mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2;\n"
#else
            "mbarrier.test_wait.parity.shared.b64 p, [%1], %2;\n"
#endif
            "selp.u32 %0, 1, 0, p; }"
            : "=r"(ended)
            : "r"(barrier), "r"(parity)
            : "memory");
        return ended;
    }
};

}  // namespace detail

using Recorder = detail::CudaRecorder;

}  // namespace trace_analyze
