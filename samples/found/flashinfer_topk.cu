// FlashInfer's radix top-k, through its host functions. The argument chooses the case. The
// simulated device has 8 multiprocessors, so a few rows make a block take a second one.
#include <flashinfer/math.cuh>
#include <flashinfer/topk.cuh>
#include <string>

#include "device.h"

using namespace flashinfer::sampling;

// A long row does not fit one block's shared memory, and is split between two. Its K-th largest
// element lies in the first half, while the second block translates the last indices.
constexpr int K = 96, SHORT = 2048, LONG = 60000;

int main(int argc, char **argv) {
  std::string chosen = argc > 1 ? argv[1] : "";
  auto *states = device_zeros<RadixRowState>(8);
  if (chosen == "rows") {
    constexpr int ROWS = 9;
    RadixTopKMultiCTA<float, int>(device_array<float>(ROWS * SHORT, scattered),
                                  device_zeros<int>(ROWS * K), device_zeros<float>(ROWS * K),
                                  nullptr, ROWS, K, SHORT, states, /*deterministic=*/false);
  } else if (chosen == "renorm") {
    // A k of the whole vocabulary is how a request asks for no top-k.
    constexpr int ROWS = 5;
    RadixTopKRenormProbMultiCTA<float, int>(device_array<float>(ROWS * LONG, scattered),
                                            device_zeros<float>(ROWS * LONG), nullptr, ROWS, LONG,
                                            LONG, states);
  } else if (chosen == "pages") {
    int *pages = device_array<int>(LONG, [](size_t index) { return index + 7; });
    int *lengths = device_array<int>(1, [](size_t) { return LONG; });
    RadixTopKPageTableTransformMultiCTA<float, int>(
        device_array<float>(LONG, scattered), device_zeros<int>(K), pages, LONG, nullptr, lengths,
        nullptr, nullptr, /*num_rows=*/1, K, LONG, states, /*deterministic=*/false);
  }
  return cudaDeviceSynchronize();
}
