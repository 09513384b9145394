// Averages each value with its neighbour, on two streams. Without -DFIXED, the second stream does
// not wait for the first.
//
//   nvcc -arch=sm_90 -cudart shared -lineinfo smooth.cu -o smooth && trace-analyze run -- ./smooth
#include <cstdio>
#include <vector>

constexpr int THREADS = 128, BLOCKS = 16, COUNT = THREADS * BLOCKS;

__global__ void fill(float *values) {
  int index = blockIdx.x * THREADS + threadIdx.x;
  values[index] = 2 * index;
}

__global__ void smooth(const float *values, float *means) {
  __shared__ float tile[THREADS];
  int index = blockIdx.x * THREADS + threadIdx.x;
  tile[threadIdx.x] = values[index];
  __syncthreads();
  means[index] = (tile[threadIdx.x] + tile[threadIdx.x ^ 32]) / 2;
}

int main() {
  float *values, *means;
  cudaStream_t first, second;
  cudaEvent_t filled;
  cudaMalloc(&values, COUNT * sizeof(float));
  cudaMalloc(&means, COUNT * sizeof(float));
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreate(&filled);

  fill<<<BLOCKS, THREADS, 0, first>>>(values);
  cudaEventRecord(filled, first);
#ifdef FIXED
  cudaStreamWaitEvent(second, filled);
#endif
  smooth<<<BLOCKS, THREADS, 0, second>>>(values, means);

  std::vector<float> got(COUNT);
  cudaMemcpy(got.data(), means, COUNT * sizeof(float), cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int index = 0; index < COUNT; index++) wrong += got[index] != index + (index ^ 32);
  std::printf("%d of %d means are wrong\n", wrong, COUNT);
  return wrong || cudaGetLastError();
}
