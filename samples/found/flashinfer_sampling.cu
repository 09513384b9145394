// Two kernels of FlashInfer 0.6: sampling from logits, and the filtered top-k of a row of ties.
#include <flashinfer/sampling.cuh>

#include "device.h"

using namespace flashinfer::sampling;

constexpr int THREADS = 1024, LENGTH = 32768, K = 512, SHARED_BYTES = 128 << 10;

int main() {
  SamplingFromLogitsKernel<THREADS, SCAN_ALGO, REDUCE_ALGO, 4, true, float, int>
      <<<1, THREADS, 1024>>>(device_array<float>(LENGTH, scattered), device_zeros<int>(1), nullptr,
                             LENGTH, nullptr, /*seed=*/1, nullptr, /*offset=*/0);
  auto top_k =
      FilteredTopKUnifiedKernel<float, int, 4, false, FilteredTopKMode::Plain, TopKTieBreak::None>;
  cudaFuncSetAttribute(top_k, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
  top_k<<<1, THREADS, SHARED_BYTES>>>(device_array<float>(LENGTH, [](size_t) { return 1; }),
                                      device_zeros<int>(K), device_zeros<float>(K), nullptr, 0,
                                      nullptr, nullptr, nullptr, /*num_rows=*/1, K, LENGTH);
  return cudaDeviceSynchronize();
}
