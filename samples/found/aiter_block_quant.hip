// Appends one token to a block of aiter's quantised cache that holds eight already, with the launch
// of `reshape_and_cache_with_block_quant`. `block_quant.inc` is the kernel, cut out of its file
// because the host code around it needs PyTorch.
#include <limits>

#include "device.h"

// The headers of HIP 5 call this in `__syncthreads`, and newer device libraries lack it.
extern "C" __device__ void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order,
                                                    __memory_scope) {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
}

// What the kernel takes from Composable Kernel, for `float` and `int8_t`.
namespace ck_tile {
template <class T>
using numeric = std::numeric_limits<T>;
template <class To, class From>
__device__ To type_convert(From value) {
  return value;
}
}  // namespace ck_tile

#include "block_quant.inc"

constexpr int HEAD_SIZE = 128, BLOCK_SIZE = 128, PACKED = 16, CACHED = 8;

int main() {
  auto token = [] { return device_array<float>(HEAD_SIZE, scattered); };
  auto cache = [] { return device_zeros<int8_t>(HEAD_SIZE * BLOCK_SIZE); };
  auto scale = [] { return device_array<float>(1, [](size_t) { return 0.001f; }); };
  int64_t *slots = device_array<int64_t>(1, [](size_t) { return CACHED; });
  reshape_and_cache_with_block_quant_kernel<float, int8_t, float><<<dim3(1, 1, 1), 256>>>(
      token(), token(), cache(), cache(), scale(), scale(), slots, HEAD_SIZE, HEAD_SIZE,
      /*num_heads=*/1, /*num_blocks=*/1, HEAD_SIZE, BLOCK_SIZE, PACKED, /*num_tokens=*/1,
      /*seq_len=*/1);
  return hipDeviceSynchronize();
}
