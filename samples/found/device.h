// Buffers on the device, for the drivers in this folder.
#pragma once
#include <cstddef>
#include <vector>
#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#else
#include <cuda_runtime.h>
#endif

// A buffer whose element i is value(i).
template <class T, class F>
T *device_array(size_t count, F value) {
  std::vector<T> host(count);
  for (size_t i = 0; i < count; i++) host[i] = value(i);
  T *buffer;
#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
  (void)hipMalloc((void **)&buffer, count * sizeof(T));
  (void)hipMemcpy(buffer, host.data(), count * sizeof(T), hipMemcpyHostToDevice);
#else
  cudaMalloc(&buffer, count * sizeof(T));
  cudaMemcpy(buffer, host.data(), count * sizeof(T), cudaMemcpyHostToDevice);
#endif
  return buffer;
}

template <class T>
T *device_zeros(size_t count) {
  return device_array<T>(count, [](size_t) { return T{}; });
}

// Numbers in [0, 1) with no ties and no order.
inline float scattered(size_t index) { return (index * 2654435761u % 16777216) / 16777216.f; }
