// FlashInfer's clustered top-k of one row, with the sizes that `topk_clusters_exact` would choose.
#include <flashinfer/fast_topk_clusters_exact.cuh>

#include "device.h"

constexpr int LENGTH = 4096, K = 256, CACHED = 6900;

int main() {
  flashinfer::sampling::launch_fast_topk_clusters_exact<float, int>(
      device_array<float>(LENGTH, scattered), device_zeros<int>(K), /*output_values=*/nullptr,
      LENGTH, /*pre_hist=*/nullptr, device_zeros<int>(4 * LENGTH), LENGTH, /*batch_size=*/1, LENGTH,
      K, CACHED, /*num_clusters=*/1, /*pdl_enabled=*/false, K, nullptr);
  return cudaDeviceSynchronize();
}
