// llama.cpp's SSM convolution of 40 tokens, which is not a multiple of the 32 that a block takes.
#include <cstdlib>

#include "device.h"
#include "ssm-conv.cu"

constexpr int TAPS = 4, CHANNELS = 128, TOKENS = 40, COLUMNS = TAPS - 1 + TOKENS, FLOAT = 4;

int main() {
  ssm_conv_f32_cuda<false>(device_array<float>(CHANNELS * COLUMNS, scattered),
                           device_array<float>(CHANNELS * TAPS, scattered), /*bias=*/nullptr, FLOAT,
                           COLUMNS * FLOAT, CHANNELS * COLUMNS * FLOAT, TAPS * FLOAT,
                           device_zeros<float>(CHANNELS * TOKENS), FLOAT, CHANNELS * FLOAT,
                           CHANNELS * TOKENS * FLOAT, TAPS, CHANNELS, TOKENS, /*n_s=*/1, nullptr);
  return cudaDeviceSynchronize();
}
