// Transposes a matrix through LDS. Without -DFIXED, the barrier is missing.
//
//   hipcc --offload-arch=gfx942 -gline-tables-only transpose.hip -o transpose
//   trace-analyze run -- ./transpose
#include <cstdio>
#include <hip/hip_runtime.h>
#include <vector>

constexpr int TILE = 16, SIDE = 64;

__global__ void transpose(const int *in, int *out) {
  __shared__ int tile[TILE][TILE + 1];
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  tile[y][x] = in[(top + y) * SIDE + left + x];
#ifdef FIXED
  __syncthreads();
#endif
  out[(left + y) * SIDE + top + x] = tile[x][y];
}

int main() {
  std::vector<int> matrix(SIDE * SIDE);
  for (int index = 0; index < SIDE * SIDE; index++) matrix[index] = index;
  size_t bytes = matrix.size() * sizeof(int);
  int *in, *out;
  if (hipMalloc(&in, bytes) || hipMalloc(&out, bytes)) return 2;
  if (hipMemcpy(in, matrix.data(), bytes, hipMemcpyHostToDevice)) return 2;
  transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(in, out);
  if (hipMemcpy(matrix.data(), out, bytes, hipMemcpyDeviceToHost)) return 2;

  int wrong = 0;
  for (int index = 0; index < SIDE * SIDE; index++)
    wrong += matrix[index] != index % SIDE * SIDE + index / SIDE;
  std::printf("%d of %d elements are wrong\n", wrong, SIDE * SIDE);
  return wrong != 0;
}
