// The trace-analyze recorder for host threads and simulators. It needs POSIX, and C99 or C++ with
// the atomic built-ins of GCC or Clang. Under a strict `-std=c99`, include it first.
//
//     trace_options options = {.agents = 2, .objects = TRACE_SEMAPHORE(0, 0, 4)};
//     trace_buffer buffer;
//     if (trace_open(&buffer, "/dev/shm/run.bin", &options) != 0) perror("trace_open");
//
//     trace_ring ring = trace_start(&buffer, 1);  // in the thread that is agent 1
//     trace_wait(&ring, trace_semaphore(0), TRACE_AT_LEAST, 1, sem_wait(&full));
//     trace_get(&ring, trace_semaphore(0), 1);
//     trace_read(&ring, offset, 64);
//     trace_exit(&ring);
//
// A call describes an operation and performs none. Make it just before the operation, or, for a
// wait, hand it the statement that blocks. Record every operation on an object or none. If
// `trace_open` failed, the other calls record nothing.
#ifndef TRACE_ANALYZE_H
#define TRACE_ANALYZE_H

#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "a debug buffer is little-endian"
#endif

// What is 0 or null takes its default.
typedef struct {
    uint32_t agents;           // 1 to 2048
    uint32_t records;          // In each ring: a power of two from 16 to 2^24. Default 65,536.
    uint32_t memory_bytes;     // Of the one checked memory: at most 64 MiB, which is the default.
    const char* const* names;  // One for each agent
    const char* objects;       // The starting states below, joined with spaces
    const char* const* files;  // Other sources that record, as `__FILE__` has them; null ends it.
    int wait_for_reader;       // A full ring waits for `collect --follow`, so nothing is lost.
    uint64_t (*clock)(void);   // A simulator's cycle counter. Default: monotonic nanoseconds.
    uint64_t hertz;            // The rate of `clock`, if known
} trace_options;

// Starting states. The arguments must be decimal literals, or macros for them.
#define TRACE_TEXT(number) #number
#define TRACE_OBJECT(id, kind) "{\"number\":" TRACE_TEXT(id) ",\"kind\":{" kind "}},"
#define TRACE_SEMAPHORE(id, value, max)                                                          \
    TRACE_OBJECT(id, "\"semaphore\":{\"ceiling\":4294967295,\"value\":" TRACE_TEXT(value)        \
                     ",\"max\":" TRACE_TEXT(max) "}")
#define TRACE_CIRCULAR_BUFFER(id, pages)                                                         \
    TRACE_OBJECT(id, "\"circular-buffer\":{\"start\":0,\"counter_bits\":32,\"pages\":"           \
                     TRACE_TEXT(pages) "}")
#define TRACE_PHASE_BARRIER(id, count)                                                           \
    TRACE_OBJECT(id, "\"phase-barrier\":{\"count\":" TRACE_TEXT(count) "}")
#define TRACE_MAILBOX(id, capacity)                                                              \
    TRACE_OBJECT(id, "\"mailbox\":{\"capacity\":" TRACE_TEXT(capacity) "}")
#define TRACE_FLAG(id, value) TRACE_OBJECT(id, "\"flag\":{\"value\":" TRACE_TEXT(value) "}")

// The key of an object, from an id below 2^27. A barrier is for all agents.
static inline uint32_t trace_key(uint32_t kind, uint32_t id) { return kind << 28 | id % (1 << 27); }
static inline uint32_t trace_barrier(uint32_t id) { return trace_key(1, id); }
static inline uint32_t trace_phase_barrier(uint32_t id) { return trace_key(2, id); }
static inline uint32_t trace_semaphore(uint32_t id) { return trace_key(3, id); }
static inline uint32_t trace_circular_buffer(uint32_t id) { return trace_key(4, id); }
static inline uint32_t trace_mailbox(uint32_t id) { return trace_key(5, id); }
static inline uint32_t trace_mutex(uint32_t id) { return trace_key(6, id); }
static inline uint32_t trace_flag(uint32_t id) { return trace_key(7, id); }

// The condition that ends a `trace_wait`.
enum { TRACE_AT_LEAST = 1, TRACE_AT_MOST, TRACE_EQUAL, TRACE_OTHER_THAN, TRACE_ROOM_FOR };

// Replaces the file. Returns 0, or -1 with `errno` set. What `options` points to must stay.
#define trace_open(buffer, path, options) trace_open_from(buffer, path, options, __FILE__)
// Gives the ring of an agent, which one thread at a time may use. Call it once for each agent.
#define trace_start(buffer, agent) trace_start_at(buffer, agent, TRACE_HERE)
#define trace_exit(ring) trace_event(ring, TRACE_EXIT, 0, 0, 0, 0, TRACE_HERE)

// `offset` counts from the start of the checked memory.
#define trace_read(ring, offset, bytes) trace_access(ring, TRACE_READ, offset, bytes, TRACE_HERE)
#define trace_write(ring, offset, bytes) trace_access(ring, TRACE_WRITE, offset, bytes, TRACE_HERE)

// Operations that never block. A get takes from a semaphore or pops pages, after its wait.
#define trace_post(ring, key, count) trace_event(ring, TRACE_POST, 0, key, count, 0, TRACE_HERE)
#define trace_get(ring, key, count) trace_event(ring, TRACE_GET, 0, key, count, 0, TRACE_HERE)
#define trace_signal(ring, key) trace_event(ring, TRACE_SIGNAL, 0, key, 1, 0, TRACE_HERE)
#define trace_unlock(ring, key) trace_event(ring, TRACE_UNLOCK, 0, key, 0, 0, TRACE_HERE)
#define trace_set(ring, key, value)                                                              \
    trace_event(ring, TRACE_STORE, TRACE_KNOWN, key, value, 0, TRACE_HERE)

// Waits. Each runs its last argument between two entries, so a dump shows one that never returns.
#define trace_wait(ring, key, until, value, ...)                                                 \
    TRACE_AROUND(ring, TRACE_WAIT, key, value, until, __VA_ARGS__)
#define trace_wait_phase(ring, key, parity, ...)                                                 \
    TRACE_AROUND(ring, TRACE_WAIT_PHASE, key, parity, 0, __VA_ARGS__)
#define trace_meet(ring, key, ...) TRACE_AROUND(ring, TRACE_MEET, key, 0, 0, __VA_ARGS__)
#define trace_lock(ring, key, ...) TRACE_AROUND(ring, TRACE_LOCK, key, 0, 0, __VA_ARGS__)
#define trace_send(ring, key, ...) TRACE_AROUND(ring, TRACE_SEND, key, 0, 0, __VA_ARGS__)
#define trace_receive(ring, key, ...) TRACE_AROUND(ring, TRACE_RECEIVE, key, 0, 0, __VA_ARGS__)

// The rest is what those calls are made of. A simulator, whose waits span many calls, records them
// with `trace_event`: with TRACE_ENTERING, and then without. It may name the simulated program's
// file and line in place of TRACE_HERE.

#define TRACE_HERE __FILE__, __LINE__
#define TRACE_AROUND(ring, kind, key, a, b, ...)                                                 \
    do {                                                                                         \
        trace_ring* const trace_ring_ = (ring);                                                  \
        const uint32_t trace_key_ = (key), trace_a_ = (a), trace_b_ = (b);                       \
        trace_event(trace_ring_, kind, TRACE_ENTERING, trace_key_, trace_a_, trace_b_,           \
                    TRACE_HERE);                                                                 \
        __VA_ARGS__;                                                                             \
        trace_event(trace_ring_, kind, 0, trace_key_, trace_a_, trace_b_, TRACE_HERE);           \
    } while (0)

// Kinds of entry, and their flags.
enum {
    TRACE_MEET = 7, TRACE_SIGNAL = 10, TRACE_WAIT_PHASE = 12, TRACE_POST, TRACE_GET, TRACE_WAIT,
    TRACE_SEND, TRACE_RECEIVE, TRACE_LOCK, TRACE_UNLOCK, TRACE_STORE,
    TRACE_EXIT = 24, TRACE_START = 32, TRACE_READ = 64, TRACE_WRITE, TRACE_MORE = 255
};
enum { TRACE_ENTERING = 8, TRACE_KNOWN = 16 };
enum { TRACE_CONTROL_WORDS = 32, TRACE_TALLIES = 64, TRACE_EVENT_RECORDS = 4 };

typedef struct {
    trace_options options;
    const char* file;  // The source that opened it, which is file 0
    uint32_t* words;
    size_t bytes;
    uint32_t* group;  // Its head, which the rings follow
} trace_buffer;

typedef struct {
    const trace_buffer* buffer;
    uint32_t* head;         // Null if nothing is recorded
    uint32_t* read_cursor;  // Null unless the ring waits for a reader
    uint64_t cursor;
    const char* last_file;
    uint32_t last_file_number;
} trace_ring;

static inline size_t trace_ring_words(const trace_options* options) {
    return 4 * ((size_t)1 + TRACE_TALLIES + options->records);
}

static inline void trace_print_string(FILE* out, const char* text) {
    fputc('"', out);
    for (; *text; ++text) {
        const int is_special = *text == '"' || *text == '\\' || (unsigned char)*text < ' ';
        fprintf(out, is_special ? "\\u%04x" : "%c", *text);
    }
    fputc('"', out);
}

static inline void trace_print_manifest(FILE* out, const trace_options* options, const char* file) {
    const uint64_t hertz = options->clock ? options->hertz : 1000000000;
    fputs("{\"header\":{\"producer\":\"trace-analyze host recorder\",", out);
    if (hertz) fprintf(out, "\"time\":{\"hertz\":%" PRIu64 "},", hertz);
    fputs("\"unchecked\":[\"operations that do not go through the recorder\"]},\"agents\":[", out);
    for (uint32_t agent = 0; options->names && agent < options->agents; ++agent) {
        if (agent > 0) fputc(',', out);
        trace_print_string(out, options->names[agent]);
    }
    fprintf(out, "],\"memories\":[{\"name\":\"memory\",\"bytes\":%" PRIu32 "}],",
            options->memory_bytes);
    fprintf(out, "\"objects\":[%s{\"kind\":\"mutex\"}],", options->objects ? options->objects : "");
    fputs("\"files\":[", out);
    trace_print_string(out, file);
    for (const char* const* other = options->files; other && *other; ++other) {
        fputc(',', out);
        trace_print_string(out, *other);
    }
    fputs(",\"(another file)\"]}", out);
}

// A new, zeroed file. Truncating the old one would take the pages from under its reader.
static inline uint32_t* trace_map_new_file(const char* path, size_t bytes) {
    struct stat old;
    if (stat(path, &old) == 0 && S_ISREG(old.st_mode)) unlink(path);
    const int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0666);
    if (file < 0) return NULL;
    void* map = MAP_FAILED;
    if (ftruncate(file, (off_t)bytes) == 0) {
        map = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    const int error = errno;
    close(file);
    errno = error;
    return map == MAP_FAILED ? NULL : (uint32_t*)map;
}

static inline int trace_open_from(trace_buffer* buffer, const char* path,
                                  const trace_options* given, const char* file) {
    memset(buffer, 0, sizeof *buffer);
    buffer->options = *given;
    buffer->file = file;
    trace_options* const options = &buffer->options;
    if (options->records == 0) options->records = 1 << 16;
    if (options->memory_bytes == 0) options->memory_bytes = 1 << 26;
    const uint32_t records = options->records;
    const int is_capacity = records >= 16 && records <= 1 << 24 && (records & (records - 1)) == 0;
    const int has_agents = options->agents >= 1 && options->agents <= 2048;
    if (!is_capacity || !has_agents || options->memory_bytes > 1 << 26) {
        errno = EINVAL;
        return -1;
    }

    char* manifest = NULL;
    size_t length = 0;
    FILE* const out = open_memstream(&manifest, &length);
    if (!out) return -1;
    trace_print_manifest(out, options, file);
    const int is_printed = fclose(out) == 0;
    const uint32_t manifest_bytes = (uint32_t)(length + 15) / 16 * 16;
    const size_t group_start = TRACE_CONTROL_WORDS + manifest_bytes / 4;
    const size_t agent_words = trace_ring_words(options) + (options->wait_for_reader ? 4 : 0);
    buffer->bytes = 4 * (group_start + 4 + options->agents * agent_words);
    uint32_t* const words = is_printed ? trace_map_new_file(path, buffer->bytes) : NULL;
    if (words) memcpy(words + TRACE_CONTROL_WORDS, manifest, length);
    free(manifest);
    if (!words) return -1;

    buffer->words = words;
    buffer->group = words + group_start;
    words[2] = 2;                                   // version
    words[3] = options->wait_for_reader ? 32 : 0;   // flags
    words[4] = words[5] = words[7] = 1;             // groups, domains, lanes
    words[6] = options->agents;
    words[9] = records;
    words[10] = TRACE_TALLIES;
    words[11] = manifest_bytes;
    words[13] = 64;                                 // clock bits
    words[14] = (uint32_t)getpid();                 // run
    __atomic_store_n(&words[1], 0x46554245, __ATOMIC_RELEASE);
    __atomic_store_n(&words[0], 0x43415254, __ATOMIC_RELEASE);
    return 0;
}

// Unmaps the buffer, once no ring is in use. The file stays.
static inline void trace_close(trace_buffer* buffer) {
    if (buffer->words) munmap(buffer->words, buffer->bytes);
    buffer->words = NULL;
}

static inline uint32_t trace_site(trace_ring* ring, const char* file, uint32_t line) {
    if (file != ring->last_file) {
        // One file's name may lie at several addresses, so the text decides.
        const char* const* others = ring->buffer->options.files;
        uint32_t number = 0;
        const char* name = ring->buffer->file;
        while (name && strcmp(name, file) != 0) {
            name = others ? others[number] : NULL;
            ++number;
        }
        ring->last_file = file;
        ring->last_file_number = number;
    }
    return 1u << 31 | ring->last_file_number << 20 | line % (1 << 20);
}

static inline uint64_t trace_now(const trace_options* options) {
    if (options->clock) return options->clock();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// Waits until the reader has copied what so many more records would overwrite, or has left.
static inline void trace_make_room(const trace_ring* ring, uint32_t records) {
    const struct timespec nap = {0, 50000};
    while (ring->read_cursor && !__atomic_load_n(&ring->read_cursor[1], __ATOMIC_ACQUIRE)) {
        const uint32_t copied = __atomic_load_n(&ring->read_cursor[0], __ATOMIC_ACQUIRE);
        if ((uint32_t)ring->cursor + records - copied <= ring->buffer->options.records) return;
        nanosleep(&nap, NULL);
    }
}

static inline void trace_put(trace_ring* ring, uint32_t first, uint32_t x, uint32_t y, uint32_t z) {
    const uint32_t capacity = ring->buffer->options.records;
    const uint32_t lap = (uint32_t)(ring->cursor >> __builtin_ctz(capacity));
    const uint32_t record[4] = {first | lap << 24, x, y, z};
    uint32_t* const slot = ring->head + 4 * (1 + TRACE_TALLIES + (ring->cursor & (capacity - 1)));
    // The first word goes first, so that a reader notices an overwrite.
    for (int word = 0; word < 4; ++word) {
        __atomic_store_n(&slot[word], record[word], __ATOMIC_RELEASE);
    }
    ++ring->cursor;
}

static inline void trace_publish(trace_ring* ring) {
    __atomic_store_n(&ring->head[0], (uint32_t)ring->cursor, __ATOMIC_RELEASE);
    __atomic_store_n(&ring->head[1], (uint32_t)(ring->cursor >> 32), __ATOMIC_RELEASE);
}

static inline void trace_tally(trace_ring* ring, uint32_t key, uint32_t given, uint32_t taken) {
    if (given == 0 && taken == 0) return;
    for (uint32_t step = 0; step < TRACE_TALLIES; ++step) {
        uint32_t* const tally = ring->head + 4 * (1 + (key + step) % TRACE_TALLIES);
        if (tally[0] != 0 && tally[0] != key) continue;
        __atomic_store_n(&tally[0], key, __ATOMIC_RELEASE);
        __atomic_store_n(&tally[2], tally[2] + given, __ATOMIC_RELEASE);
        __atomic_store_n(&tally[3], tally[3] + taken, __ATOMIC_RELEASE);
        return;
    }
    __atomic_store_n(&ring->head[3], 2, __ATOMIC_RELEASE);  // No tally was free.
}

// `a` and `b` are the operands of the entry. With TRACE_KNOWN, `a` is the value that is stored.
static inline void trace_event(trace_ring* ring, uint32_t kind, uint32_t flags, uint32_t key,
                               uint32_t a, uint32_t b, const char* file, uint32_t line) {
    if (!ring->head) return;
    const int saved_errno = errno;
    const int is_entering = (flags & TRACE_ENTERING) != 0;
    // An agent that waited for room after its own wait had returned would look stuck in that.
    trace_make_room(ring, (is_entering ? 2 : 1) * TRACE_EVENT_RECORDS);
    // A barrier of all agents and a mailbox leave no choice of order.
    const int takes_stamp = !is_entering && key != 0 && kind != TRACE_MEET &&
                            kind != TRACE_SEND && kind != TRACE_RECEIVE;
    const uint32_t stamp =
        takes_stamp ? __atomic_add_fetch(ring->buffer->group, 1, __ATOMIC_RELAXED) : 0;
    const uint64_t now = trace_now(&ring->buffer->options);
    const uint32_t first = kind | flags << 8 | (TRACE_EVENT_RECORDS - 1) << 16;
    trace_put(ring, first, trace_site(ring, file, line), key, (uint32_t)now);
    trace_put(ring, TRACE_MORE, 0, a, b);
    trace_put(ring, TRACE_MORE, flags & TRACE_KNOWN ? a : 0, 0, stamp);
    trace_put(ring, TRACE_MORE, (uint32_t)(now >> 32), 0, 0);
    trace_publish(ring);
    switch (kind) {
    case TRACE_MEET: trace_tally(ring, key, is_entering, !is_entering); break;
    case TRACE_SIGNAL: case TRACE_POST: trace_tally(ring, key, a, 0); break;
    case TRACE_GET: trace_tally(ring, key, 0, a); break;
    case TRACE_SEND: case TRACE_UNLOCK: case TRACE_STORE:
        trace_tally(ring, key, !is_entering, 0);
        break;
    case TRACE_WAIT_PHASE: case TRACE_RECEIVE: case TRACE_LOCK:
        trace_tally(ring, key, 0, !is_entering);
        break;
    default: break;
    }
    errno = saved_errno;
}

static inline void trace_access(trace_ring* ring, uint32_t kind, size_t offset, size_t bytes,
                                const char* file, uint32_t line) {
    if (!ring->head) return;
    trace_make_room(ring, 2);
    trace_put(ring, kind | 1 << 16, trace_site(ring, file, line), 0, (uint32_t)bytes);
    trace_put(ring, TRACE_MORE, (uint32_t)offset, 0, 0);
    trace_publish(ring);
}

static inline trace_ring trace_start_at(const trace_buffer* buffer, uint32_t agent,
                                        const char* file, uint32_t line) {
    trace_ring ring = {buffer, NULL, NULL, 0, NULL, 0};
    const trace_options* const options = &buffer->options;
    if (!buffer->words || agent >= options->agents) return ring;
    uint32_t* const rings = buffer->group + 4;
    ring.head = rings + agent * trace_ring_words(options);
    if (options->wait_for_reader) {
        ring.read_cursor = rings + options->agents * trace_ring_words(options) + 4 * agent;
    }
    trace_event(&ring, TRACE_START, 0, 0, 0, 0, file, line);
    return ring;
}

#endif
