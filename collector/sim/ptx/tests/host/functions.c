// Small C functions that are compiled both to PTX and for the host, to check one against the other.
//
//   cc -O0 -ffp-contract=off functions.c -lm -o host && ./host > expected.txt
//   clang-19 --target=nvptx64 -march=sm_90 -O2 -ffp-contract=off -fno-math-errno -S functions.c -o functions.ptx

typedef unsigned long long u64;
typedef long long i64;
typedef unsigned u32;
typedef unsigned short u16;
typedef unsigned char u8;

#ifndef DEVICE
#define DEVICE
#endif

#define PUN(name, from, to) \
  DEVICE static to name(from value) { union { from in; to out; } both = {value}; return both.out; }
PUN(single_bits, float, u32)
PUN(double_bits, double, u64)

// Finite floats of many sizes, since C leaves a NaN's bits open.
#define F(x) ((float)(int)(x) / (float)(1u << ((x) >> 59)))
#define D(x) ((double)(i64)(x) / (double)(1ull << ((x) & 63)))
#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define ODD(x) ((x) >> 2 << 2 | 1)

#define FUNCTIONS(X)                                                              \
  X(add16, (u16)((u16)a + (u16)b))                                                \
  X(sub64, a - b)                                                                 \
  X(mad32, (u32)a * (u32)b + (u32)c)                                              \
  X(mul64, a * b)                                                                 \
  X(mul_wide_signed, (i64)(int)a * (int)b)                                        \
  X(mul_wide_short, (int)(short)a * (short)b)                                     \
  X(mul_high32, (u64)(u32)a * (u32)b >> 32)                                       \
  X(mul_high64, (u64)((unsigned __int128)a * b >> 64))                            \
  X(mul_high64_signed, (u64)((__int128)(i64)a * (i64)b >> 64))                    \
  X(carry, (u64)((((unsigned __int128)a << 64 | b) + ((unsigned __int128)b << 64 | c)) >> 64))  \
  X(borrow, (u64)((((unsigned __int128)a << 64 | b) - ((unsigned __int128)b << 64 | c)) >> 64)) \
  X(div32, (u32)a / (u32)ODD(b))                                                  \
  X(div32_signed, (int)a / (int)ODD(b))                                           \
  X(rem32_signed, (int)a % (int)ODD(c))                                           \
  X(div64_signed, (i64)a / (i64)ODD(b))                                           \
  X(rem64, a % ODD(c))                                                            \
  X(div_constant, (int)a / 7 + (short)b % 10 + (u32)c / 1000)                     \
  X(abs32, (int)ODD(a) < 0 ? -(int)ODD(a) : (int)ODD(a))                          \
  X(min_signed, MIN((int)a, (int)b) + (u64)MIN((short)b, (short)c) + MIN((i64)a, (i64)c)) \
  X(min_unsigned, MIN((u32)a, (u32)b) + MIN(b, c))                                \
  X(compare, ((int)a <= (int)b) | (a > c) << 1 | ((short)a >= (short)c) << 2 | ((u8)a != (u8)b) << 3) \
  X(logic, (a & b) ^ (~a | c))                                                    \
  X(shift_left, ((u32)a << (b & 31)) + (a << (c & 63)))                           \
  X(shift_right, ((u32)a >> (b & 31)) + (a >> (c & 63)))                          \
  X(shift_signed, (u64)((int)a >> (b & 31)) + ((i64)a >> (c & 63)) + ((short)b >> (c & 15))) \
  X(rotate32, (u32)a << (b & 31) | (u32)a >> (-b & 31))                           \
  X(rotate64, a >> (b & 63) | a << (-b & 63))                                     \
  X(field, (a >> 13 & 0x7ff) + ((int)((u32)b << 7) >> 20) + ((i64)(c << 9) >> 30)) \
  X(insert, ((u32)a & ~0xff00u) | ((u32)b & 0xff) << 8)                           \
  X(swap_bytes, (u32)a << 24 | ((u32)a & 0xff00) << 8 | ((u32)a >> 8 & 0xff00) | (u32)a >> 24) \
  X(count_ones, POPCOUNT(a) + 100 * POPCOUNT((u32)b))                             \
  X(leading_zeros, CLZ(a >> (b & 63) | 1))                                        \
  X(extend, (u64)(signed char)a + (u64)(short)b + (u64)(int)c + (u8)b)            \
  X(int_to_float, single_bits((float)(int)a) + (u64)single_bits((float)(u32)b))   \
  X(long_to_float, single_bits((float)(i64)a) + (u64)single_bits((float)b))       \
  X(long_to_double, double_bits((double)(i64)a) ^ double_bits((double)b) << 1)    \
  X(float_to_int, (int)(F(a) / 2) + (u64)(i64)(F(b) * 65536))                     \
  X(double_to_int, (u64)(i64)(D(a) / 2) + (u32)(D(b >> 34) * 3))                  \
  X(narrow, single_bits((float)D(a)))                                             \
  X(widen, double_bits((double)F(a)))                                             \
  X(round, single_bits(MATH(floorf)(F(a))) + 3ull * single_bits(MATH(rintf)(F(b))) + double_bits(MATH(ceil)(D(c)))) \
  X(float_arithmetic, single_bits((F(a) + F(b)) * F(c) - F(a) / F(ODD(b))))       \
  X(float_fma, single_bits(MATH(fmaf)(F(a), F(b), F(c))))                         \
  X(float_root, single_bits(MATH(sqrtf)(MATH(fabsf)(F(a)))))                      \
  X(float_extremes, single_bits(MATH(fmaxf)(MATH(fminf)(F(a), F(b)), -F(ODD(c))))) \
  X(float_compare, (F(a) < F(b)) | (D(a) >= D(c)) << 1 | (F(b) == F(c)) << 2)     \
  X(double_arithmetic, double_bits(MATH(fma)(D(a), D(b), D(c)) / D(ODD(b)) + MATH(sqrt)(MATH(fabs)(D(c)))))

#ifndef MATH
#define MATH(name) __builtin_##name
#define POPCOUNT __builtin_popcountll
#define CLZ __builtin_clzll
#endif

enum { THREADS = 1024 };

// Edge cases for the first 512 threads, in every combination, and scrambled bits for the rest.
DEVICE static u64 input(u32 thread, u32 which) {
  static const u64 edges[8] = {0, 1, ~0ull, 0x7fffffff, 0x80000000, 0xffff8000, 1ull << 63, ~0ull >> 1};
  u64 bits = (thread * 3ull + which) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9ull;
  return thread < 512 ? edges[thread >> 3 * which & 7] : bits ^ bits >> 32;
}

DEVICE static void evaluate(u64 *results, u32 thread) {
  u64 a = input(thread, 0), b = input(thread, 1), c = input(thread, 2);
  results += thread;
#define STORE(name, value) *results = (u64)(value), results += THREADS;
  FUNCTIONS(STORE)
}

#if defined(__NVPTX__)
__attribute__((nvptx_kernel)) void functions(u64 *results) { evaluate(results, __nvvm_read_ptx_sreg_tid_x()); }
#elif !defined(__CUDACC__)
#include <stdio.h>

int main(void) {
  static u64 results[64 * THREADS];
  for (u32 thread = 0; thread < THREADS; thread++) evaluate(results, thread);
  u64 *next = results, sum;
#define PRINT(name, value)                                                             \
  sum = 0;                                                                             \
  for (u32 thread = 0; thread < THREADS; thread++) sum = (sum << 7 | sum >> 57) * 31 + *next++; \
  printf("%s %016llx\n", #name, sum);
  FUNCTIONS(PRINT)
}
#endif
