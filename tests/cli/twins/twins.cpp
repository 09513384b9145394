// Kernels that compile for PTX and for AMDGCN, and must get the same verdict on both.
// expected.json gives each verdict, and the script `compile` remakes the assembly.
//
// A group has 128 threads, so a thread and its partner are in different warps or waves.

#define DEVICE static inline __attribute__((device, always_inline))
#define SHARED __attribute__((shared))
// `data` has unknown contents. twins.launch.json gives `numbers`.
#define KERNEL(name) \
  extern "C" __attribute__((global)) void name(int *out, const int *data, const float *numbers)

#ifdef __NVPTX__
DEVICE unsigned thread() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE unsigned group() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE void barrier() { __nvvm_bar_sync(0); }
DEVICE void release(int *flag, int value) {
  asm volatile("st.release.cta.u32 [%0], %1;" : : "l"(flag), "r"(value) : "memory");
}
DEVICE int acquire(int *flag) {
  int value;
  asm volatile("ld.acquire.cta.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}
#else
DEVICE unsigned thread() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE unsigned group() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DEVICE void release(int *flag, int value) {
  __hip_atomic_store(flag, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
}
DEVICE int acquire(int *flag) {
  return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP);
}
#endif

DEVICE unsigned partner() { return thread() ^ 64; }
DEVICE unsigned own() { return 128 * group() + thread(); }
// Keeps the compiler from moving or merging the accesses on either side.
DEVICE void keep_order() { asm volatile("" : : : "memory"); }

KERNEL(exchange) {
  SHARED int tile[128];
  tile[thread()] = data[own()];
  barrier();
  out[own()] = tile[partner()];
}

KERNEL(exchange_without_barrier) {
  SHARED int tile[128];
  tile[thread()] = data[own()];
  keep_order();
  out[own()] = tile[partner()];
}

KERNEL(reuse_without_barrier) {
  SHARED int tile[128];
  tile[thread()] = data[own()];
  barrier();
  int first = tile[partner()];
  keep_order();
  tile[thread()] = first + 1;
  barrier();
  out[own()] = tile[partner()];
}

KERNEL(two_writers) {
  SHARED int tile[64];
  tile[thread() % 64] = thread();
  barrier();
  out[own()] = tile[(thread() + 1) % 64];
}

KERNEL(tree_sum) {
  SHARED int tile[128];
  tile[thread()] = data[own()];
#pragma nounroll
  for (unsigned half = 64; half > 0; half /= 2) {
    barrier();
    if (thread() < half) tile[thread()] += tile[thread() + half];
  }
  barrier();
  out[own()] = tile[0];
}

KERNEL(histogram) {
  SHARED int bins[8];
  if (thread() < 8) bins[thread()] = 0;
  barrier();
  __atomic_fetch_add(&bins[thread() % 8], 1, __ATOMIC_RELAXED);
  barrier();
  out[own()] = bins[thread() % 8];
}

KERNEL(read_past_the_end) {
  SHARED int tile[128];
  tile[thread()] = data[own()];
  barrier();
  out[own()] = tile[thread() + 32];
}

KERNEL(unknown_index) {
  SHARED int tile[128];
  tile[data[own()] & 127] = thread();
  barrier();
  out[own()] = tile[thread()];
}

// Thread 0 hands a word to the upper half of the group, which waits for the flag to be 1.
DEVICE void hand_over(int *out, int *parcel, int *flag, int signal) {
  if (thread() == 0) *flag = 0;
  barrier();
  if (thread() == 0) {
    *parcel = 5 + group();
    release(flag, signal);
  }
  keep_order();
  if (thread() >= 64) {
    while (acquire(flag) != 1) {}
    out[own()] = *parcel;
  }
}

KERNEL(handoff) {
  SHARED int parcel, flag;
  hand_over(out, &parcel, &flag, 1);
}

KERNEL(handoff_in_second_group) {
  SHARED int parcel, flag;
  if (group() == 1) hand_over(out, &parcel, &flag, 1);
}

KERNEL(handoff_of_wrong_value) {
  SHARED int parcel, flag;
  hand_over(out, &parcel, &flag, 2);
}

// Unknown data decides whether a thread changes its word of `out`, and that word decides whether
// two threads write one slot. One kernel stores if the condition holds and one if it does not.
DEVICE void steer_by_store(int *out, int *tile, bool stores) {
  int *word = &out[own()];
  *word = 0;
  keep_order();
  if (stores) *word = 64;
  keep_order();
  tile[thread() & ~*word] = thread();
  barrier();
  *word = tile[0];
}

KERNEL(store_if_zero) {
  SHARED int tile[128];
  steer_by_store(out, tile, data[0] == 0);
}

KERNEL(store_unless_zero) {
  SHARED int tile[128];
  steer_by_store(out, tile, data[0] != 0);
}

// Rounded once, the sum is 0x3f800001. Rounded through a double it is one more, and the read
// leaves the tile.
KERNEL(fused_address) {
  SHARED int tile[128];
  tile[thread()] = data[own()];
  barrier();
  float sum = __builtin_fmaf(numbers[0], numbers[1], numbers[2]);
  out[own()] = tile[partner() + 1024 * (__builtin_bit_cast(unsigned, sum) - 0x3f800001)];
}
