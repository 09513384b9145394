// FlashInfer's `merge_state_in_place` for one token and four heads.
#include <flashinfer/attention/cascade.cuh>

#include "device.h"

constexpr int HEADS = 4, HEAD_SIZE = 128;

int main() {
  auto values = [] { return device_array<half>(HEADS * HEAD_SIZE, scattered); };
  auto sums = [] { return device_array<float>(HEADS, scattered); };
  flashinfer::MergeStateInPlace(values(), sums(), values(), sums(), 1, HEADS, HEAD_SIZE);
  return cudaDeviceSynchronize();
}
