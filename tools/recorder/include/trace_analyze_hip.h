// The trace-analyze recorder for HIP on AMD GPUs. It needs C++17 and no other header.
//
//     __global__ void kernel(float* out, void* buffer, unsigned bytes) {
//         __shared__ float tile[128];
//         trace_analyze::Recorder trace(buffer, bytes);
//         trace.store(&tile[threadIdx.x], 1.0f);
//         trace.syncthreads();
//         out[threadIdx.x] = trace.load(&tile[127 - threadIdx.x]);
//     }
//
// Define TRACE_ANALYZE to record. Without it each wrapper is its bare instruction.
//
// The compiler places `s_waitcnt`, and no wrapper can see where. So a trace shows a missing barrier
// but not a missing wait, says so, and is never clean. A record never waits for LDS operations. It
// does wait for vector memory, which also completes any load into LDS. Define TRACE_ANALYZE_CLOCK
// as well for timings; before gfx10.3 reading the clock waits for LDS operations too.
#pragma once

#define TRACE_ANALYZE_INLINE __attribute__((device, always_inline)) inline
#define TRACE_ANALYZE_CEILING "4294967295"

#include "gpu.h"

namespace trace_analyze {
namespace detail {

struct Hip {
    // A flat pointer would count on `lgkmcnt`, so waiting for it would also wait for LDS.
    template <class T>
    using Global = __attribute__((address_space(1))) T;
    using Word = Global<volatile u32>;
    static constexpr u32 FLAGS = LACKS_COMPLETIONS;

#if !defined(TRACE_ANALYZE_CLOCK)
    static constexpr u32 CLOCK_BITS = 0;
    TRACE_ANALYZE_INLINE static u32 clock() { return 0; }
#else
#if defined(__GFX11__) || defined(__gfx1030__) || defined(__gfx1031__) || defined(__gfx1032__)
    static constexpr u32 CLOCK_BITS = 20;
#else
    static constexpr u32 CLOCK_BITS = 32;
#endif
    TRACE_ANALYZE_INLINE static u32 clock() { return u32(__builtin_readcyclecounter()); }
#endif

    TRACE_ANALYZE_INLINE static const char* manifest() {
        return R"({"header":{"producer":"trace-analyze HIP recorder",)"
               R"("unchecked":["global memory","operations that do not go through the recorder"],)"
               R"json("vocabulary":{"barrier":"__syncthreads()"}},)json"
               R"("group":"workgroup","agent":"wave","memories":[{"name":"LDS","bytes":524288}])";
    }

    TRACE_ANALYZE_INLINE static u32 lanes() { return __builtin_amdgcn_wavefrontsize(); }
    TRACE_ANALYZE_INLINE static u32 lane() {
        return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    }
    TRACE_ANALYZE_INLINE static u32 thread() {
        const u32 row = __builtin_amdgcn_workitem_id_z() * __builtin_amdgcn_workgroup_size_y() +
                        __builtin_amdgcn_workitem_id_y();
        return row * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
    }
    TRACE_ANALYZE_INLINE static u32 threads() {
        return __builtin_amdgcn_workgroup_size_x() * __builtin_amdgcn_workgroup_size_y() *
               __builtin_amdgcn_workgroup_size_z();
    }
    TRACE_ANALYZE_INLINE static u32 columns() {
        return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();
    }
    TRACE_ANALYZE_INLINE static u32 rows() {
        return __builtin_amdgcn_grid_size_y() / __builtin_amdgcn_workgroup_size_y();
    }
    TRACE_ANALYZE_INLINE static u32 groups() {
        return columns() * rows() *
               (__builtin_amdgcn_grid_size_z() / __builtin_amdgcn_workgroup_size_z());
    }
    TRACE_ANALYZE_INLINE static u32 group() {
        const u32 row =
            __builtin_amdgcn_workgroup_id_z() * rows() + __builtin_amdgcn_workgroup_id_y();
        return row * columns() + __builtin_amdgcn_workgroup_id_x();
    }
    TRACE_ANALYZE_INLINE static u32 domain() { return 0; }
    TRACE_ANALYZE_INLINE static u32 domains() { return 1; }

    TRACE_ANALYZE_INLINE static bool is_shared(const volatile void* address) {
        return __builtin_amdgcn_is_shared((const __attribute__((address_space(0))) void*)address);
    }
    TRACE_ANALYZE_INLINE static u32 place(const volatile void*) { return 0; }
    TRACE_ANALYZE_INLINE static u32 offset(const volatile void* address) {
        return u32(u64(address));
    }

    TRACE_ANALYZE_INLINE static u64 ballot(bool is_true) {
        return __builtin_amdgcn_uicmp(is_true, 0, 33);
    }
    TRACE_ANALYZE_INLINE static u64 active() { return ballot(true); }
    TRACE_ANALYZE_INLINE static u32 count(u64 lanes) { return __builtin_popcountll(lanes); }
    TRACE_ANALYZE_INLINE static u32 from_first(u64 lanes, u32 value) {
        return __builtin_amdgcn_readlane(value, __builtin_ctzll(lanes));
    }
    TRACE_ANALYZE_INLINE static u64 peers(u64 lanes, u32 x, u32 y) {
        if (__builtin_constant_p(x) && __builtin_constant_p(y)) return lanes;
        u64 mine = 0;
        while (lanes != 0) {
            const u32 first_x = from_first(lanes, x), first_y = from_first(lanes, y);
            const bool is_same = x == first_x && y == first_y;
            const u64 same = ballot(is_same);
            mine = is_same ? same : mine;
            lanes &= ~same;
        }
        return mine;
    }

    TRACE_ANALYZE_INLINE static Word* global(void* buffer) { return (Word*)buffer; }
    TRACE_ANALYZE_INLINE static u32 add(Word* word, u32 amount) {
        return __hip_atomic_fetch_add((Global<u32>*)word, amount, __ATOMIC_RELAXED,
                                      __HIP_MEMORY_SCOPE_AGENT);
    }
    TRACE_ANALYZE_INLINE static u32 claim(Word* cursor, u32 records) {
        return u32(__hip_atomic_fetch_add((Global<u64>*)cursor, u64(records), __ATOMIC_RELAXED,
                                          __HIP_MEMORY_SCOPE_AGENT));
    }
    TRACE_ANALYZE_INLINE static u64 take_if_free(Word* slot, u64 name) {
        u64 found = 0;
        __hip_atomic_compare_exchange_strong((Global<u64>*)slot, &found, name, __ATOMIC_RELAXED,
                                             __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        return found;
    }
    TRACE_ANALYZE_INLINE static void set_bits(Word* word, u32 bits) { *word = *word | bits; }
    TRACE_ANALYZE_INLINE static void store(Word* record, u32 a, u32 b, u32 c, u32 d) {
        using Record = u32 __attribute__((ext_vector_type(4)));
        *(Global<volatile Record>*)record = Record{a, b, c, d};
    }
};

class HipRecorder : public Notes<GpuRing<Hip>> {
public:
    // Every thread makes one recorder, at the start of the kernel. `buffer` is zeroed global
    // memory, aligned to 16 bytes. With a null pointer, or room for under 128 records a ring,
    // nothing is recorded.
    //
    // It is not inherited, so that the default `site` is its caller with any compiler.
    TRACE_ANALYZE_INLINE HipRecorder(void* buffer, u64 bytes, Groups groups = {0, 1},
                                     const char* objects = "", Site site = Site::here())
        : Notes(buffer, bytes, groups, objects, site) {}

    // A barrier between fences, as `__syncthreads()` is.
    TRACE_ANALYZE_INLINE void syncthreads(Site site = Site::here()) {
        const auto meet = [] {
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
            __builtin_amdgcn_s_barrier();
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
        };
        barrier(meet, site);
    }

    // Runs `block`, which holds one `s_barrier` and any fences and waits of the kernel's own.
    template <class Block>
    TRACE_ANALYZE_INLINE void barrier(Block block, Site site = Site::here()) {
        around({MEET, 0, object(BARRIER, 0), 0, 0, 0}, block, site);
    }
};

}  // namespace detail

using Recorder = detail::HipRecorder;

}  // namespace trace_analyze
