// A stand-in for the CUDA driver. It prints what it is asked for. A launch copies the file DUMP
// into the debug buffer, and every query of the stream then gives the status STATUS.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct attribute { int id; char pad[4]; unsigned cluster[3]; };
struct launch {
    unsigned grid[3], block[3], shared;
    void *stream;
    struct attribute *attributes;
    unsigned count;
};

static uint32_t *buffer;
static size_t buffer_bytes;

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

int cuInit(unsigned flags) { return setting("INIT") + setting("CUDA_LAUNCH_BLOCKING"); }
int cuDriverGetVersion(int *version) {
    *version = getenv("VERSION") ? setting("VERSION") : 12080;
    return 0;
}
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { fputs("released\n", stderr); return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleGetFunction(void **function, void *module, const char *name) {
    fprintf(stderr, "entry %s\n", name);
    return 0;
}
int cuFuncSetAttribute(void *function, int attribute, int value) { return value > 99 << 10; }
int cuMemAlloc_v2(void **address, size_t bytes) { *address = malloc(bytes); return 0; }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); return 0; }
int cuMemHostGetDevicePointer_v2(void **address, void *memory, unsigned flags) {
    *address = memory;
    return 0;
}

int cuModuleLoadDataEx(void **module, const char *text, unsigned count, int *options,
                       void **values) {
    strcpy(values[0], "line 7: not today");
    if (strstr(text, ".version 9.9")) return 222;
    if (getenv("ONLY_PTX") && !strstr(text, getenv("ONLY_PTX"))) return 222;
    return strstr(text, "trace_analyze_buffer") ? setting("LOAD") : 218;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    *memory = buffer = memset(malloc(buffer_bytes = bytes), 0xff, bytes);
    return 0;
}

int cuTensorMapEncodeTiled(void *map, int type, unsigned rank, void *address, uint64_t *sizes,
                           uint64_t *strides, uint32_t *box, uint32_t *steps, int interleave,
                           int swizzle, int promotion, int fill) {
    fprintf(stderr, "map type %d rank %u sizes %d,%d stride %d box %u,%u swizzle %d\n", type, rank,
            (int)sizes[0],
            (int)sizes[1], (int)strides[0], box[0], box[1], swizzle);
    return (uintptr_t)map % 64 != 0;
}

// The tests' kernels take a 32-bit scalar first, a pointer third and the buffer fourth.
int cuLaunchKernelEx(struct launch *launch, void *function, void **parameters, void **extra) {
    const uint32_t *third = *(uint32_t **)parameters[2];
    fprintf(stderr, "grid %u block %u cluster %u first %u\n", launch->grid[0], launch->block[0],
            launch->count ? launch->attributes->cluster[0] : 1, *(uint32_t *)parameters[0]);
    if (third) fprintf(stderr, "third %u,%u,%u\n", third[0], third[1], third[300000]);
    if (*(void **)parameters[3] != buffer || buffer[buffer_bytes / 4 - 1] != 0) return 1;
    FILE *dump = getenv("DUMP") ? fopen(getenv("DUMP"), "rb") : NULL;
    return dump && fread(buffer, 1, buffer_bytes, dump) != buffer_bytes;
}

// With BUSY, a word that nobody reads keeps changing.
int cuStreamQuery(void *stream) {
    buffer[buffer_bytes / 4 - 1] += setting("BUSY");
    return setting("STATUS");
}
