// One spelling for CUDA and HIP. HIP's few functions are declared here, so it needs no ROCm.
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __HIP__
#define API(name) hip##name
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define ORDER(name) __ATOMIC_##name
#define SCOPE_block __HIP_MEMORY_SCOPE_WORKGROUP
#define SCOPE_device __HIP_MEMORY_SCOPE_AGENT
#define SCOPE_system __HIP_MEMORY_SCOPE_SYSTEM
#define LOAD __hip_atomic_load
#define STORE __hip_atomic_store
#define ADD __hip_atomic_fetch_add
#define EXCHANGE __hip_atomic_exchange
#define SWAP(word, old, value, order, scope) \
  __hip_atomic_compare_exchange_strong(word, old, value, order, ORDER(RELAXED), scope)
#define FENCE_block() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup")
#define FENCE_device() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")
#define FENCE_system() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "")
#define MEET(scope, barrier) \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, scope), barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope))
#define __syncthreads() MEET("workgroup", __builtin_amdgcn_s_barrier)
#define __syncwarp() MEET("wavefront", __builtin_amdgcn_wave_barrier)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x) : x(x), y(1), z(1) {}
};
typedef struct Stream *hipStream_t;
typedef struct Event *hipEvent_t;
typedef struct Graph *hipGraph_t;
typedef struct GraphExec *hipGraphExec_t;
enum { hipMemcpyDeviceToHost = 2, hipMemcpyDeviceToDevice = 3, hipStreamCaptureModeGlobal = 0 };
extern "C" {
int __hipPushCallConfiguration(dim3, dim3, size_t = 0, hipStream_t = 0);
int hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t);
int hipMalloc(void **, size_t);
int hipMemcpy(void *, const void *, size_t, int);
int hipMemcpyAsync(void *, const void *, size_t, int, hipStream_t);
int hipMemsetAsync(void *, int, size_t, hipStream_t);
int hipDeviceSynchronize();
int hipGetLastError();
int hipStreamCreateWithFlags(hipStream_t *, unsigned);
int hipStreamSynchronize(hipStream_t);
int hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned);
int hipStreamBeginCapture(hipStream_t, int);
int hipStreamEndCapture(hipStream_t, hipGraph_t *);
int hipGraphInstantiateWithFlags(hipGraphExec_t *, hipGraph_t, unsigned long long);
int hipGraphLaunch(hipGraphExec_t, hipStream_t);
int hipEventCreate(hipEvent_t *);
int hipEventRecord(hipEvent_t, hipStream_t);
int hipEventSynchronize(hipEvent_t);
}
#else
#define API(name) cuda##name
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define ORDER(name) __NV_ATOMIC_##name
#define SCOPE_block __NV_THREAD_SCOPE_BLOCK
#define SCOPE_device __NV_THREAD_SCOPE_DEVICE
#define SCOPE_system __NV_THREAD_SCOPE_SYSTEM
#define LOAD __nv_atomic_load_n
#define STORE __nv_atomic_store_n
#define ADD __nv_atomic_fetch_add
#define EXCHANGE __nv_atomic_exchange_n
#define SWAP(word, old, value, order, scope) \
  __nv_atomic_compare_exchange_n(word, old, value, false, order, ORDER(RELAXED), scope)
#define FENCE_block __threadfence_block
#define FENCE_device __threadfence
#define FENCE_system __threadfence_system
#endif

#define INLINE static __device__ inline __attribute__((always_inline))
#define CHECK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

struct alignas(8) Two { unsigned a, b; };
struct alignas(16) Four { unsigned a, b, c, d; };

// Unordered stores of equal values are no race, so every store has a value of its own.
INLINE unsigned mix(unsigned number) { return number * 2654435761u >> 8; }
INLINE void put(unsigned short *to, unsigned value) { *to = value; }
INLINE void put(unsigned *to, unsigned value) { *to = value; }
INLINE void put(Two *to, unsigned value) { *to = {value, ~value}; }
INLINE void put(Four *to, unsigned value) { *to = {value, ~value, value * 3, value * 5}; }
INLINE unsigned get(unsigned value) { return value; }
INLINE unsigned get(Two value) { return value.a + value.b * 3; }
INLINE unsigned get(Four value) { return value.a + value.b * 3 + value.c * 5 + value.d * 7; }

// Returns its first guess, which another thread may have made stale.
INLINE unsigned swap(unsigned *word, unsigned value) {
  unsigned guess = *word, old = guess;
  while (!SWAP(word, &old, old * 3 + value, ORDER(RELAXED), SCOPE_device)) {}
  return guess;
}

static unsigned *filled(size_t bytes, int byte) {
  void *buffer;
  CHECK(API(Malloc)(&buffer, bytes));
  CHECK(API(MemsetAsync)(buffer, byte, bytes, 0));
  CHECK(API(DeviceSynchronize)());
  return (unsigned *)buffer;
}

static unsigned digest(const unsigned *buffer, size_t bytes) {
  unsigned *words = (unsigned *)malloc(bytes), sum = 0;
  CHECK(API(Memcpy)(words, buffer, bytes, API(MemcpyDeviceToHost)));
  for (size_t index = 0; index < bytes / 4; index++) sum = sum * 31 + words[index];
  free(words);
  return sum;
}
