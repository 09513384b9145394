// CUB's raking reduction in a block whose size is not a multiple of a warp's.
#include <cub/block/block_reduce.cuh>

#include "device.h"

constexpr int THREADS = 65;

struct Span {
  float low, high;
};

struct Hull {
  __device__ Span operator()(Span a, Span b) const {
    return {fminf(a.low, b.low), fmaxf(a.high, b.high)};
  }
};

__global__ void hull(const float *points, Span *result) {
  using Reduce = cub::BlockReduce<Span, THREADS, cub::BLOCK_REDUCE_RAKING>;
  __shared__ Reduce::TempStorage storage;
  Span whole = Reduce(storage).Reduce({points[threadIdx.x], points[threadIdx.x]}, Hull());
  if (threadIdx.x == 0) *result = whole;
}

int main() {
  hull<<<1, THREADS>>>(device_array<float>(THREADS, scattered), device_zeros<Span>(1));
  return cudaDeviceSynchronize();
}
