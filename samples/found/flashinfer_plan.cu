// Plans FlashInfer's Blackwell attention for two requests, as `blackwell_fmha_plan` does. A kernel
// ahead of it in the stream computes the requests' offsets.
#include <flashinfer/attention/blackwell/plan.cuh>

#include "device.h"

constexpr int REQUESTS = 2, LENGTH = 512, TILE = 256, HEADS = 2, MULTIPROCESSORS = 148;

__global__ void fill_offsets(int *offsets) { offsets[threadIdx.x] = threadIdx.x * LENGTH; }

int main() {
  constexpr int TILES = REQUESTS * HEADS * LENGTH / TILE;
  int *offsets = device_zeros<int>(REQUESTS + 1), *work = device_zeros<int>(MULTIPROCESSORS + 1);
  int *tiles = device_zeros<int>(TILES), *heads = device_zeros<int>(TILES);
  int *requests = device_zeros<int>(TILES);
  fill_offsets<<<1, REQUESTS + 1>>>(offsets);
  flashinfer::plan_kernel_wrapper(offsets, offsets, nullptr, nullptr, work, tiles, heads, requests,
                                  TILE, REQUESTS, HEADS, MULTIPROCESSORS, /*causal=*/true,
                                  /*enable_pdl=*/true, nullptr);
  return cudaDeviceSynchronize();
}
