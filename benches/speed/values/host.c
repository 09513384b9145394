// Launches the kernels of kernels.ptx, and fails unless their results are right. It declares all
// that it calls, so it needs no toolkit.
//
//   host naive|tiled SIDE
//   host small GROUPS LAUNCHES
//   host count GROUPS
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *handle;
int cuModuleLoad(handle *, const char *), cuModuleGetFunction(handle *, handle, const char *);
int cuLaunchKernel(handle, int, int, int, int, int, int, int, handle, void **, void **);
int cudaMalloc(void *, size_t), cudaMemset(void *, int, size_t);
int cudaMemcpy(void *, const void *, size_t, int);

#define EXPECT(claim) if (!(claim)) printf("line %d failed\n", __LINE__), exit(10)
#define OK(call) EXPECT((call) == 0)
enum { TO_DEVICE = 1, TO_HOST = 2, THREADS = 256 };

static void product(handle kernel, int n) {
  size_t bytes = sizeof(float) * n * n;
  float *own[3], *device[3];
  for (int matrix = 0; matrix < 3; matrix++) {
    own[matrix] = malloc(bytes);
    // Small whole numbers, so that every sum is exact.
    for (int index = 0; index < n * n; index++) own[matrix][index] = rand() % 17 - 8;
    OK(cudaMalloc(&device[matrix], bytes));
    OK(cudaMemcpy(device[matrix], own[matrix], bytes, TO_DEVICE));
  }
  void *parameters[] = {&device[0], &device[1], &device[2], &n};
  OK(cuLaunchKernel(kernel, n / 16, n / 16, 1, 16, 16, 1, 0, 0, parameters, 0));
  OK(cudaMemcpy(own[2], device[2], bytes, TO_HOST));
  // An element of every block.
  for (int row = 0; row < n; row += 15) {
    for (int column = 0; column < n; column += 15) {
      float sum = 0;
      for (int k = 0; k < n; k++) sum += own[0][row * n + k] * own[1][k * n + column];
      EXPECT(own[2][row * n + column] == sum);
    }
  }
}

// Each launch has another parameter, so that none is skipped as a repeat.
static void small(handle kernel, int groups, int launches) {
  unsigned *words, last, sum = 0;
  size_t count = (size_t)groups * THREADS;
  OK(cudaMalloc(&words, count * sizeof *words));
  OK(cudaMemset(words, 0, count * sizeof *words));
  for (int n = 1; n <= launches; sum += n++) {
    OK(cuLaunchKernel(kernel, groups, 1, 1, THREADS, 1, 1, 0, 0, (void *[]){&words, &n}, 0));
  }
  OK(cudaMemcpy(&last, words + count - 1, sizeof last, TO_HOST));
  EXPECT(last == sum);
}

static void counter(handle kernel, int groups) {
  int *word, total;
  OK(cudaMalloc(&word, sizeof *word));
  OK(cudaMemset(word, 0, sizeof *word));
  OK(cuLaunchKernel(kernel, groups, 1, 1, 1, 1, 1, 0, 0, (void *[]){&word}, 0));
  OK(cudaMemcpy(&total, word, sizeof total, TO_HOST));
  EXPECT(total == groups);
}

int main(int count, char **arguments) {
  handle module, kernel;
  EXPECT(count >= 3);
  OK(cuModuleLoad(&module, "kernels.ptx"));
  OK(cuModuleGetFunction(&kernel, module, arguments[1]));
  if (strcmp(arguments[1], "small") == 0) {
    EXPECT(count == 4);
    small(kernel, atoi(arguments[2]), atoi(arguments[3]));
  } else if (strcmp(arguments[1], "count") == 0) {
    counter(kernel, atoi(arguments[2]));
  } else {
    product(kernel, atoi(arguments[2]));
  }
}
