// Makes one tensor copy of each kind, and holds both memories to a plain copy on the host, element
// by element. It declares all that it calls.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *handle;
typedef uint64_t u64;
int cuInit(int), cuDevicePrimaryCtxRetain(handle *, int), cuCtxSetCurrent(handle);
int cuModuleLoadData(handle *, const void *), cuModuleGetFunction(handle *, handle, const char *);
int cuMemAlloc_v2(u64 *, size_t), cuMemcpyHtoD_v2(u64, const void *, size_t);
int cuMemcpyDtoH_v2(void *, u64, size_t);
int cuLaunchKernel(handle, int, int, int, int, int, int, int, handle, void **, void **);
int cuTensorMapEncodeTiled(void *, int, int, u64, u64 *, u64 *, int *, int *, int, int, int, int);
int cuTensorMapEncodeIm2col(void *, int, int, u64, u64 *, u64 *, int *, int *, int, int, int *, int,
                            int, int, int);

#define OK(call) if (call) printf("line %d failed\n", __LINE__), exit(10)
enum { SHARED = 8192, TENSOR = 32768 };
enum { U8, U16, U32, F16 = 6 };
static const int BYTES[] = {1, 2, 4, [F16] = 2};

typedef struct {
  const char *name;
  int type, rank, sizes[5], box[5];
  const char *at;
  int swizzle, fills_nan, steps[5];
  int is_store;
  // Of an im2col copy, whose box has the channels and the pixels.
  const char *offsets;
  int lower[3], upper[3];
} Copy;

#define PLANE(type) type, 2, {48, 10}
#define IMAGES U16, 4, {16, 5, 4, 3}
static const Copy COPIES[] = {
    {"plain", PLANE(U16), {16, 4}, "8, 1"},
    {"clipped", PLANE(U16), {32, 16}, "-8, -2"},
    {"swizzle-32", PLANE(U16), {16, 16}, "40, 0", 1},
    {"swizzle-64", PLANE(U16), {32, 9}, "0, 0", 2},
    {"swizzle-128", PLANE(U32), {32, 10}, "8, 0", 3},
    {"rank-1", U8, 1, {100}, {128}, "16"},
    {"rank-5", U32, 5, {8, 3, 4, 2, 3}, {4, 2, 3, 2, 2}, "4, 2, 0, -1, 1"},
    {"steps", U16, 3, {16, 9, 7}, {8, 7, 5}, "0, 1, -1", .steps = {1, 2, 3}},
    {"nan", PLANE(F16), {16, 2}, "40, 9", 0, 1},
    {"store", PLANE(U16), {32, 8}, "24, 5", 2, .is_store = 1},
    {"store-steps", U16, 3, {16, 9, 7}, {8, 7, 5}, "0, 4, 1", .steps = {1, 2, 3}, .is_store = 1},
    {"load-ragged", U16, 2, {45, 10}, {16, 4}, "40, 0"},
    {"im2col", IMAGES, {16, 24}, "0, 1, 1, 0", .offsets = "0, 0"},
    {"im2col-padded", IMAGES, {16, 32}, "0, -1, -1, 0", 1, .offsets = "2, 1", {-1, -1}, {-1, -1}},
    {"im2col-corners", IMAGES, {8, 32}, "8, 0, 0, 0", .offsets = "1, 0", {-1, 0}, {-2, 1}},
    {"im2col-steps", IMAGES, {16, 20}, "0, 1, -1, 0", 0, 0, {1, 2, 3, 1}, 0, "1, 1", {-1, -1}},
    {"im2col-past-the-end", F16, 4, {16, 5, 4, 3}, {16, 32}, "8, 2, 2, 2", 0, 1, .offsets = "0, 0"},
    {"im2col-rank-3", U32, 3, {8, 6, 4}, {8, 16}, "0, 3, 1", .offsets = "2", {-2}, {0}},
    {"im2col-rank-5", U16, 5, {8, 3, 4, 2, 3}, {8, 64}, "0, 0, 1, 0, 0", .offsets = "0, 1, 1",
     {0, -1, -1}, {-1, 0, -1}},
    {"im2col-store", IMAGES, {16, 24}, "0, 1, 1, 0", 1, .is_store = 1, ""},
};

static const char KERNEL[] =
    ".version 8.0\n.target sm_90\n.address_size 64\n"
    ".visible .entry copy(.param .u64 the_map, .param .u64 the_image) {\n"
    ".reg .pred p; .reg .b32 a, end, w<4>; .reg .b64 map, image, at;\n"
    ".shared .align 1024 .b8 tile[8192]; .shared .align 8 .b64 full;\n"
    "ld.param.u64 map, [the_map]; ld.param.u64 image, [the_image];\n"
    "mov.u32 a, tile; add.u32 end, a, 8192; mov.u64 at, image;\n"
    "fill: ld.global.v4.b32 {w0, w1, w2, w3}, [at]; st.shared.v4.b32 [a], {w0, w1, w2, w3};\n"
    "add.u32 a, a, 16; add.u64 at, at, 16; setp.lt.u32 p, a, end; @p bra fill;\n"
    "mbarrier.init.shared.b64 [full], 1; fence.proxy.async;\n"
    "%s\n"
    "mov.u32 a, tile; mov.u64 at, image;\n"
    "dump: ld.shared.v4.b32 {w0, w1, w2, w3}, [a]; st.global.v4.b32 [at], {w0, w1, w2, w3};\n"
    "add.u32 a, a, 16; add.u64 at, at, 16; setp.lt.u32 p, a, end; @p bra dump;\n}\n";

// Returns the bytes that the copy moves.
static int encode(Copy copy, void *map, u64 tensor) {
  u64 sizes[5], strides[5], stride = BYTES[copy.type];
  int bytes = BYTES[copy.type];
  for (int axis = 0; axis < copy.rank; axis++) {
    sizes[axis] = copy.sizes[axis];
    strides[axis] = stride = (stride * sizes[axis] + 15) / 16 * 16;
    bytes *= (copy.box[axis] + copy.steps[axis] - 1) / copy.steps[axis];
  }
  if (!copy.offsets) {
    OK(cuTensorMapEncodeTiled(map, copy.type, copy.rank, tensor, sizes, strides, copy.box,
                              copy.steps, 0, copy.swizzle, 0, copy.fills_nan));
    return bytes;
  }
  OK(cuTensorMapEncodeIm2col(map, copy.type, copy.rank, tensor, sizes, strides, copy.lower,
                             copy.upper, copy.box[0], copy.box[1], copy.steps, 0, copy.swizzle, 0,
                             copy.fills_nan));
  return BYTES[copy.type] * copy.box[0] * copy.box[1];
}

static handle compile(Copy copy, int bytes) {
  char code[512], offsets[32] = "", text[2048];
  if (copy.offsets) sprintf(offsets, ", {%s}", copy.offsets);
  if (copy.is_store)
    sprintf(code,
            "cp.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [map, {%s}], [tile];\n"
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
            copy.rank, copy.offsets ? ".im2col_no_offs" : "", copy.at);
  else
    sprintf(code,
            "mbarrier.arrive.expect_tx.shared.b64 _, [full], %d;\n"
            "cp.async.bulk.tensor.%dd.shared::cluster.global%s.mbarrier::complete_tx::bytes\n"
            "[tile], [map, {%s}], [full]%s;\n"
            "poll: mbarrier.try_wait.parity.shared.b64 p, [full], 0; @!p bra poll;",
            bytes, copy.rank, copy.offsets ? ".im2col" : "", copy.at, offsets);
  sprintf(text, KERNEL, code);
  handle module, kernel;
  OK(cuModuleLoadData(&module, text));
  OK(cuModuleGetFunction(&kernel, module, "copy"));
  return kernel;
}

// The place of an element in the tensor, or -1 if it lies outside.
static long place(Copy copy, const int *at) {
  long offset = 0, stride = BYTES[copy.type];
  for (int axis = 0; axis < copy.rank; axis++) {
    if (at[axis] < 0 || at[axis] >= copy.sizes[axis]) return -1;
    offset += at[axis] * stride;
    stride = (stride * copy.sizes[axis] + 15) / 16 * 16;
  }
  return offset;
}

// Goes on to the next row of a box, or to the next pixel.
static void advance(Copy copy, const int *start, int *at) {
  for (int axis = 1; axis < copy.rank; axis++) {
    at[axis] += copy.steps[axis];
    if (axis == copy.rank - 1) return;
    int end = copy.offsets ? copy.sizes[axis] + copy.upper[axis - 1] : start[axis] + copy.box[axis];
    if (at[axis] < end) return;
    at[axis] = copy.offsets ? copy.lower[axis - 1] : start[axis];
  }
}

static void copy_plainly(Copy copy, int bytes, char *tensor, char *tile) {
  int start[5] = {0}, row[5], offsets[5] = {0}, size = BYTES[copy.type];
  sscanf(copy.at, "%d,%d,%d,%d,%d", start, start + 1, start + 2, start + 3, start + 4);
  if (copy.offsets) sscanf(copy.offsets, "%d,%d,%d", offsets + 1, offsets + 2, offsets + 3);
  memcpy(row, start, sizeof row);
  for (int done = 0; done < bytes; advance(copy, start, row))
    for (offsets[0] = 0; offsets[0] < copy.box[0]; offsets[0]++, done += size) {
      int at[5];
      for (int axis = 0; axis < 5; axis++) at[axis] = row[axis] + offsets[axis];
      char *near = tile + (done ^ (done >> 7 & ((1 << copy.swizzle) - 1)) << 4);
      long far = place(copy, at);
      if (copy.is_store && far >= 0) memcpy(tensor + far, near, size);
      if (!copy.is_store)
        memcpy(near, far >= 0 ? tensor + far : copy.fills_nan ? "\xf7\x7f" : "\0\0\0", size);
    }
}

static void run(Copy copy) {
  static uint16_t words[(TENSOR + SHARED) / 2], found[(TENSOR + SHARED) / 2];
  for (size_t index = 0; index < sizeof words / 2; index++) words[index] = index;
  for (int axis = 0; axis < 5; axis++) copy.steps[axis] += !copy.steps[axis];
  _Alignas(64) char map[128];
  u64 tensor, device_map;
  OK(cuMemAlloc_v2(&tensor, sizeof words) || cuMemAlloc_v2(&device_map, sizeof map));
  int bytes = encode(copy, map, tensor);
  handle kernel = compile(copy, bytes);
  OK(cuMemcpyHtoD_v2(tensor, words, sizeof words) || cuMemcpyHtoD_v2(device_map, map, sizeof map));
  u64 image = tensor + TENSOR;
  OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&device_map, &image}, 0));
  OK(cuMemcpyDtoH_v2(found, tensor, sizeof found));
  copy_plainly(copy, bytes, (char *)words, (char *)words + TENSOR);
  printf("%s %s\n", copy.name, memcmp(found, words, sizeof found) ? "differs" : "agrees");
}

int main(void) {
  handle context;
  OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
  for (size_t index = 0; index < sizeof COPIES / sizeof *COPIES; index++) run(COPIES[index]);
}
