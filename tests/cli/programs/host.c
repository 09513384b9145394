// Uses CUDA in the way that its first argument names, with the flaw of that way if there is a
// second. It declares all that it calls, so it needs no toolkit.
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *handle;
typedef struct { unsigned x, y, z; } dim3;
typedef struct { unsigned id, padding, value[16]; } attribute;
typedef struct {
  dim3 grid, block;
  unsigned shared;
  handle stream;
  attribute *attributes;
  unsigned count;
} config;

int cuModuleLoad(handle *, const char *), cuModuleLoadData(handle *, const void *);
int cuModuleGetFunction(handle *, handle, const char *);
int cuLaunchKernelEx(config *, handle, void **, void **), cuMemCreate(void *, size_t, void *, long);
int cudaMalloc(int **, size_t), cudaMallocHost(int **, size_t), cudaFree(void *);
int cudaMemcpy(void *, const void *, size_t, int), cudaDeviceSynchronize(void);
int cudaStreamCreate(handle *), cudaStreamWaitEvent(handle, handle, unsigned);
int cudaEventCreate(handle *), cudaEventRecord(handle, handle);
int cudaStreamBeginCapture(handle, int), cudaStreamEndCapture(handle, handle *);
int cudaGraphInstantiate(handle *, handle, long), cudaGraphLaunch(handle, handle);
int cudaLaunchHostFunc(handle, void (*)(void *), void *);
int cudaLaunchKernel(const void *, dim3, dim3, void **, size_t, handle);
handle __cudaRegisterFatBinary(const void *);
void __cudaRegisterFunction(handle, const void *, const char *, const char *);

#define EXPECT(claim) if (!(claim)) printf("line %d failed\n", __LINE__), exit(10)
#define OK(call) EXPECT((call) == 0)
enum { BLOCKS = 40, WORDS = 64 * BLOCKS, TO_DEVICE = 1, TO_HOST = 2, INFERRED = 4 };
enum { SERIALISATION = 6 };

static int flaw;

static int start(const char *name, unsigned blocks, handle stream, int is_early, int *words, int n) {
  handle module, kernel;
  OK(cuModuleLoad(&module, "kernels.ptx"));
  OK(cuModuleGetFunction(&kernel, module, name));
  attribute early = {SERIALISATION, 0, {is_early}};
  config sizes = {{blocks, 1, 1}, {64, 1, 1}, 0, stream, &early, 1};
  return cuLaunchKernelEx(&sizes, kernel, (void *[]){&words, &n}, 0);
}

static void launch(const char *name, unsigned blocks, handle stream, int *words, int n) {
  OK(start(name, blocks, stream, 0, words, n));
}

// Each word holds its own number.
static int *numbered(void) {
  int own[WORDS], *words;
  for (int index = 0; index < WORDS; index++) own[index] = index;
  OK(cudaMalloc(&words, sizeof own));
  OK(cudaMemcpy(words, own, sizeof own, TO_DEVICE));
  return words;
}

static int word(int *words, int index) {
  int value;
  OK(cudaMemcpy(&value, words + index, sizeof value, TO_HOST));
  return value;
}

static void values(void) {
  int *words = numbered();
  launch("add", BLOCKS, 0, words, 5);
  launch("reverse", BLOCKS, 0, words, -1);
  launch("reverse", BLOCKS, 0, words, flaw ? 23 : -2);
  launch("reverse", BLOCKS, 0, words, -1);
  EXPECT(word(words, 64) == 127 + 5 && word(words, WORDS - 1) == WORDS - 64 + 5);
}

// As the code that nvcc adds to a program does.
static void registered(void) {
  static char text[1 << 16];
  EXPECT(fread(text, 1, sizeof text, fopen("kernels.ptx", "r")));
  __cudaRegisterFunction(__cudaRegisterFatBinary(text), registered, "add", "add");
  int *words = numbered(), n = 3;
  OK(cudaLaunchKernel(registered, (dim3){2, 1, 1}, (dim3){64, 1, 1}, (void *[]){&words, &n}, 0, 0));
  EXPECT(word(words, 127) == 130 && word(words, 128) == 128);
}

static void add_in_two_streams(handle first, int *words) {
  handle second, forked, added, joined;
  OK(cudaStreamCreate(&second));
  OK(cudaEventCreate(&forked) || cudaEventCreate(&added) || cudaEventCreate(&joined));
  OK(cudaEventRecord(forked, first));
  launch("add", 2, first, words, 1);
  OK(cudaEventRecord(added, first));
  OK(cudaStreamWaitEvent(second, flaw ? forked : added, 0));
  launch("add", 1, second, words + 64, 2);
  OK(cudaEventRecord(joined, second) || cudaStreamWaitEvent(first, joined, 0));
}

static void streams(void) {
  handle stream;
  int *words = numbered();
  OK(cudaStreamCreate(&stream));
  add_in_two_streams(stream, words);
  EXPECT(word(words, 64) == 67);
}

static void graph(void) {
  handle stream, captured, executable;
  int *words = numbered();
  OK(cudaStreamCreate(&stream) || cudaStreamBeginCapture(stream, 0));
  add_in_two_streams(stream, words);
  OK(cudaStreamEndCapture(stream, &captured) || cudaGraphInstantiate(&executable, captured, 0));
  EXPECT(word(words, 64) == 64);
  OK(cudaGraphLaunch(executable, stream) || cudaGraphLaunch(executable, stream));
  EXPECT(word(words, 64) == 70);
}

static void dependent(void) {
  int *words = numbered();
  launch("reverse", 1, 0, words, -1);
  OK(start("add", 1, 0, 1, words, flaw ? 2 : 1));
  OK(cudaDeviceSynchronize());
}

static void set_flag(void *flag) { __atomic_store_n((int *)flag, 9, __ATOMIC_RELEASE); }

static void flag(void) {
  int *words;
  OK(cudaMallocHost(&words, 8));
  words[0] = words[1] = 0;
  launch("await", 1, 0, words, 9);
  if (!flaw) set_flag(words);
  OK(cudaDeviceSynchronize());
  EXPECT(words[1] == 9);
}

// It is killed, or kills the command, while a launch waits for it.
static void killed(void) {
  int *words;
  OK(cudaMallocHost(&words, 8));
  words[0] = words[1] = 0;
  launch("await", 1, 0, words, 9);
  printf("%d\n", getpid());
  fflush(stdout);
  kill(flaw ? getppid() : getpid(), SIGKILL);
  sleep(600);
}

static void callback(void) {
  int *words;
  OK(cudaMallocHost(&words, 8));
  OK(cudaLaunchHostFunc(0, set_flag, words));
  launch("add", 1, 0, numbered(), 1);
  OK(cudaDeviceSynchronize());
  EXPECT(words[0] == 9);
}

static void overrun(void) { launch("add", BLOCKS, 0, numbered() + flaw, 1); }

static void freed(void) {
  int *words = numbered();
  if (flaw) OK(cudaFree(words));
  launch("add", 1, 0, words, 1);
}

static void pageable(void) {
  static int own[64];
  launch("add", 1, 0, flaw ? own : numbered(), 1);
}

static void copy(void) {
  int own[2], *words = numbered();
  launch("add", 1, 0, words, 1);
  EXPECT((cudaMemcpy(own, words + WORDS - 2 + flaw, sizeof own, TO_HOST) != 0) == flaw);
}

static void say(void) {
  launch("say", 1, 0, 0, flaw ? 0 : -42);
  EXPECT(cudaDeviceSynchronize() == (flaw ? 710 : 0));
}

static void unsupported(void) {
  launch("add", 1, 0, numbered(), 1);
  EXPECT(cuMemCreate(0, 0, 0, 0) == 801);
}

static void mistakes(void) {
  handle module, kernel;
  int *words = numbered();
  launch("add", 1, 0, words, 1);
  EXPECT(cudaMalloc(0, 4) == 1 && cudaMalloc(&words, SIZE_MAX) == 2 && cudaFree(words + 1) == 1);
  EXPECT(cuModuleLoadData(&module, (void *)8) && cuModuleGetFunction(&kernel, words, "add"));
  EXPECT(cudaMemcpy(0, words, 4, TO_HOST) && cudaEventRecord(words, words));
}

// Copies to where Valgrind keeps the stack, which is among the device's addresses.
static void low_stack(void) {
  int *own = (int *)0x1fff000000;
  if (!flaw) EXPECT(mmap(own, 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0) == own);
  int *words = numbered();
  launch("add", 1, 0, words, 1);
  OK(cudaMemcpy(own, words, 8, TO_HOST));
  EXPECT(own[1] == 2);
}

// The host has memory at an allocation's own address, and the copy leaves the direction open.
static void same_address(void) {
  int own[WORDS + 1], *words = numbered();
  EXPECT(mmap(words, sizeof own, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0) == words);
  launch("add", 1, 0, words, 1);
  OK(cudaMemcpy(own, words, sizeof(int) * (WORDS + flaw), INFERRED));
}

static void machine_code(void) {
  static const char cubin[64] = "\177ELF";
  handle module, kernel;
  EXPECT(cuModuleLoadData(&module, cubin) || cuModuleGetFunction(&kernel, module, "add") == 209);
}

static void *add_once(void *unused) {
  int *words = numbered();
  launch("add", 1, 0, words, 1);
  EXPECT(word(words, 0) == 1);
  return unused;
}

// Two processes of two threads each. With the flaw, the device has been used before the fork.
static void workers(void) {
  pthread_t thread;
  int status = 0;
  if (flaw) add_once(0);
  pid_t child = fork();
  OK(pthread_create(&thread, 0, add_once, 0));
  add_once(0);
  OK(pthread_join(thread, 0));
  if (child) EXPECT(waitpid(child, &status, 0) == child && (status != 0) == flaw);
}

static void crash(void) {
  launch("reverse", 1, 0, numbered(), flaw ? 0 : -1);
  raise(SIGKILL);
}

// Says where the stand-ins lie, and which process it has left in a session of its own.
static void linger(void) {
  launch("reverse", 1, 0, numbered(), flaw ? 0 : -1);
  if (!fork()) {
    setsid();
    printf("%d %s\n", getpid(), strtok(getenv("LD_LIBRARY_PATH"), ":"));
    fflush(stdout);
  }
  sleep(600);
}

int main(int count, char **arguments) {
  flaw = count > 2;
#define WAY(name) if (!strcmp(arguments[1], #name)) return name(), 0;
  WAY(values) WAY(registered) WAY(streams) WAY(graph) WAY(dependent) WAY(flag) WAY(callback)
  WAY(overrun) WAY(freed) WAY(pageable) WAY(copy) WAY(say) WAY(unsupported) WAY(mistakes)
  WAY(machine_code) WAY(workers) WAY(crash) WAY(linger) WAY(killed) WAY(low_stack) WAY(same_address)
  return 11;
}
