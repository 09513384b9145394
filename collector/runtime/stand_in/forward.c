// A stand-in for a vendor's library. It knows no function's meaning: it sends trace-analyze the
// name and the argument registers, and does what the reply says. `src/wire.rs` is the other end.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif

// Each function puts its name in a register that carries no argument.
#define FORWARD(name)                                                                          \
  __asm__(".pushsection .rodata\n1: .asciz \"" #name "\"\n.popsection\n"                       \
          ".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"     \
          "endbr64\nlea 1b(%rip), %r11\njmp gather\n.popsection");
#include "names.h"

// Calls `forward` with the name, the six registers, and the arguments on the stack.
__asm__(".pushsection .text\ngather:\n.cfi_startproc\nsub $56, %rsp\n.cfi_adjust_cfa_offset 56\n"
        "mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\nmov %rdx, 16(%rsp)\nmov %rcx, 24(%rsp)\n"
        "mov %r8, 32(%rsp)\nmov %r9, 40(%rsp)\n"
        "mov %r11, %rdi\nmov %rsp, %rsi\nlea 64(%rsp), %rdx\ncall forward\n"
        "add $56, %rsp\n.cfi_adjust_cfa_offset -56\nret\n.cfi_endproc\n.popsection");

struct hello {
  uint64_t library, thread, forked_from, had_used_device, own_address;
};

struct request {
  char name[104];
  uint64_t registers[6], stack;
};

struct reply {
  uint64_t action, operands[4];
};

enum { RETURN, MAP, UNMAP, PRINT, LOOK_UP, CALL, START_CALLBACK_THREAD };
enum { NOT_PERMITTED = 800, INCOMPLETE = 3 };

// The process that last connected, and whether it has used the device. A fork inherits both.
static pid_t owner;
static int has_used_device;
static pthread_key_t closer;
static pthread_once_t has_closer = PTHREAD_ONCE_INIT;
static __thread int connection, is_in_call;
static __thread pid_t connected_in;

static void give_up(const char *what) {
  fprintf(stderr, "trace-analyze: the stand-in library cannot %s: %s\n", what, strerror(errno));
  _exit(INCOMPLETE);
}

static void send_all(const void *data, size_t bytes) {
  while (bytes > 0) {
    ssize_t sent = send(connection, data, bytes, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) give_up("reach the device");
    if (sent > 0) data = (const char *)data + sent, bytes -= sent;
  }
}

static void receive_all(void *data, size_t bytes) {
  while (bytes > 0) {
    ssize_t received = recv(connection, data, bytes, 0);
    if (received == 0) _exit(INCOMPLETE);
    if (received < 0 && errno != EINTR) give_up("hear the device");
    if (received > 0) data = (char *)data + received, bytes -= received;
  }
}

// The socket and the other libraries lie beside this one.
static void path_beside(char *path, size_t room, const char *name) {
  Dl_info own;
  dladdr(&owner, &own);
  const char *slash = strrchr(own.dli_fname, '/');
  snprintf(path, room, "%.*s%s", slash ? (int)(slash + 1 - own.dli_fname) : 0, own.dli_fname, name);
}

static void disconnect(void *unused) {
  (void)unused;
  close(connection);
  connected_in = 0;
}

static void make_closer(void) { pthread_key_create(&closer, disconnect); }

// Hands over this process's memory as a file, through which the device reads every argument.
static void connect_thread(void) {
  if (connected_in) close(connection);
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  path_beside(address.sun_path, sizeof address.sun_path, "socket");
  connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  while (connect(connection, (struct sockaddr *)&address, sizeof address) != 0)
    if (errno != EINTR) give_up("reach the device");
  int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
  if (memory < 0) give_up("open /proc/self/mem");

  connected_in = getpid();
  pid_t last_owner = __atomic_load_n(&owner, __ATOMIC_RELAXED);
  struct hello hello = {LIBRARY, syscall(SYS_gettid), last_owner == connected_in ? 0 : last_owner,
                        __atomic_load_n(&has_used_device, __ATOMIC_RELAXED), (uintptr_t)&owner};
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof memory)];
  } control = {.header = {.cmsg_len = CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), &memory, sizeof memory);
  struct iovec part = {&hello, sizeof hello};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  while (sendmsg(connection, &message, MSG_NOSIGNAL) < 0)
    if (errno != EINTR) give_up("reach the device");
  close(memory);
  pthread_once(&has_closer, make_closer);
  pthread_setspecific(closer, &owner);
}

static uint64_t map(void *address, size_t bytes) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0);
  void *mapped = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  return mapped == MAP_FAILED ? 0 : (uintptr_t)mapped;
}

static void print(FILE *stream, size_t bytes) {
  char piece[1024];
  while (bytes > 0) {
    size_t count = bytes < sizeof piece ? bytes : sizeof piece;
    receive_all(piece, count);
    fwrite(piece, 1, count, stream);
    bytes -= count;
  }
  fflush(stream);
}

// The names of a library and of one of its functions follow the reply, each in 128 bytes.
static uint64_t look_up(void) {
  char names[2][128], path[PATH_MAX];
  receive_all(names, sizeof names);
  path_beside(path, sizeof path, names[0]);
  void *library = dlopen(path, RTLD_NOW);
  return library ? (uintptr_t)dlsym(library, names[1]) : 0;
}

__attribute__((visibility("hidden"), used)) uint64_t forward(const char *, const uint64_t *, void *);

static void *serve_callbacks(void *unused) {
  static const uint64_t registers[6];
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, 0);
  forward("", registers, 0);
  return unused;
}

static uint64_t act(struct reply reply) {
  uint64_t *operands = reply.operands;
  pthread_t thread;
  switch (reply.action) {
  case MAP: return map((void *)operands[0], operands[1]);
  case UNMAP: return munmap((void *)operands[0], operands[1]);
  case PRINT: print(operands[0] == STDOUT_FILENO ? stdout : stderr, operands[1]); return 0;
  case LOOK_UP: return look_up();
  case CALL:
    return ((uint64_t(*)(uint64_t, uint64_t, uint64_t))operands[0])(operands[1], operands[2],
                                                                    operands[3]);
  default: return pthread_create(&thread, 0, serve_callbacks, 0) || pthread_detach(thread);
  }
}

uint64_t forward(const char *name, const uint64_t *registers, void *stack) {
  // A callback may not use the device.
  if (is_in_call) return NOT_PERMITTED;
  int callers_errno = errno;
  is_in_call = 1;
  if (connected_in != getpid()) connect_thread();
  struct request request = {.stack = (uintptr_t)stack};
  strncpy(request.name, name, sizeof request.name - 1);
  memcpy(request.registers, registers, sizeof request.registers);
  send_all(&request, sizeof request);
  struct reply reply;
  for (receive_all(&reply, sizeof reply); reply.action != RETURN; receive_all(&reply, sizeof reply)) {
    uint64_t result = act(reply);
    send_all(&result, sizeof result);
  }
  __atomic_store_n(&owner, connected_in, __ATOMIC_RELAXED);
  __atomic_store_n(&has_used_device, reply.operands[1], __ATOMIC_RELAXED);
  is_in_call = 0;
  errno = callers_errno;
  return reply.operands[0];
}
