// The trace-analyze recorder for the five RISC-V cores of a Wormhole or Blackhole tile. It needs
// C++17 and no other header.
//
//     trace_analyze::Recorder trace({0x100000, 0x10000, trace_analyze::TRISCS},
//     trace_analyze::TRISC1); trace.sem_wait_room(1, 0x142);
//     ...
//     trace.sem_post(1);
//
// Define TRACE_ANALYZE to record. Without it each wrapper is its bare operation.
//
// The record of a Tensix instruction marks its push, since waiting for it would hide the bug, and
// the recorder sees no unit or NoC transfer finish. A trace says so. It shows hangs and drift, and
// is never clean. Record every operation on an object or none: those inside LLK calls are not seen.
#pragma once

#define TRACE_ANALYZE_INLINE __attribute__((always_inline)) inline
#define TRACE_ANALYZE_CEILING "15"

#include "notes.h"

namespace trace_analyze {

enum Core : u32 { BRISC = 1, NCRISC = 2, TRISC0 = 4, TRISC1 = 8, TRISC2 = 16 };
constexpr u32 TRISCS = TRISC0 | TRISC1 | TRISC2, ALL_CORES = BRISC | NCRISC | TRISCS;

// A tile's debug buffer. All its cores give the same one.
struct Buffer {
    // L1 that nothing else uses, aligned to 16 bytes. Nothing is recorded in under 8 KiB.
    u32 address, bytes;
    // The cores that record, as a sum of `Core`s.
    u32 cores = ALL_CORES;
    // This tile's number among those that record, from 0, and how many they are.
    u32 tile = 0, tiles = 1;
};

namespace detail {

// One core's ring. Its stores reach L1 in order, so it writes each entry and then the cursor.
class TensixRing {
    using Word = volatile u32;
    static constexpr u32 CORES = 5, SHARED_WORDS = 384, PATH_WORDS = 32;
    static constexpr u32 MANIFEST_WORDS = SHARED_WORDS + CORES * PATH_WORDS;
    static constexpr u32 CYCLE_COUNTER = 0xFFB121F0;

public:
    TRACE_ANALYZE_INLINE TensixRing(Buffer buffer, Core core, const char* objects, Site site)
        : start_(site), core_(__builtin_ctz(core)) {
        if (ENABLED && (buffer.cores & core)) begin(buffer, objects);
    }

    TensixRing(const TensixRing&) = delete;

    TRACE_ANALYZE_INLINE ~TensixRing() { event({EXIT, 0, {}, 0, 0, 0}, start_); }

    // These two describe an access of this tile's L1 that follows.
    TRACE_ANALYZE_INLINE void read(u32 address, u32 bytes, Site site = Site::here()) {
        if (is_on()) access(READ, address, bytes, word(site));
    }

    TRACE_ANALYZE_INLINE void write(u32 address, u32 bytes, Site site = Site::here()) {
        if (is_on()) access(WRITE, address, bytes, word(site));
    }

protected:
    TRACE_ANALYZE_INLINE void event(const Event& event, Site site) {
        if (is_on()) append(event, word(site));
    }

private:
    TRACE_ANALYZE_INLINE bool is_on() const { return ENABLED && head_; }

    TRACE_ANALYZE_INLINE u32 word(Site site) const {
        return site_word(site.shares_file_with(start_) ? core_ : CORES, site.line);
    }

    // L1 holds whatever ran before, and no core waits for another, so each clears what only it
    // writes.
    void begin(const Buffer& buffer, const char* objects) {
        constexpr u32 RINGS_START = CONTROL_WORDS + MANIFEST_WORDS + RECORD_WORDS;
        capacity_bits_ = buffer.bytes / 4 > RINGS_START
                             ? capacity_bits(buffer.bytes / 4 - RINGS_START, CORES, 4)
                             : 0;
        if (capacity_bits_ == 0) return;
        Word* const words = reinterpret_cast<Word*>(buffer.address);
        const bool is_lowest = core_ == u32(__builtin_ctz(buffer.cores));
        for (u32 core = 0; core < CORES; ++core) {
            const bool is_absent = !(buffer.cores >> core & 1);
            if (core != core_ && !(is_absent && is_lowest)) continue;
            Word* const head = words + RINGS_START + core * ring_words(capacity_bits_);
            for (u32 at = 0; at < RECORD_WORDS * (1 + TALLIES); ++at)
                head[at] = at == 3 && is_absent ? ABSENT : 0;
            Text<Word> path(words + CONTROL_WORDS + SHARED_WORDS + core * PATH_WORDS, PATH_WORDS);
            path.path(is_absent ? "" : start_.file, 104)
                .json(core + 1 < CORES ? "," : ",\"(another file)\"]}")
                .finish();
            if (core == core_) head_ = head;
        }
        if (is_lowest) describe(words, buffer, objects);
        event({START, 0, {}, 0, 0, 0}, start_);
    }

    void describe(Word* words, const Buffer& buffer, const char* objects) const {
        Text<Word> manifest(words + CONTROL_WORDS, SHARED_WORDS);
        manifest.json(R"({"header":{"producer":"trace-analyze Tensix recorder",)"
                      R"("unchecked":["Dest, DRAM, and operations )"
                      R"(that do not go through the recorder"]},)"
                      R"("group":"program","domain":"tile",)"
                      R"("agents":["BRISC","NCRISC","TRISC0","TRISC1","TRISC2"],)"
                      R"("memories":[{"name":"L1","bytes":1572864}],"objects":[)");
        manifest.json(objects)
            .json(R"({"kind":{"semaphore":{"value":0,"ceiling":15}}}],"files":[)")
            .finish();
        for (u32 at = 0; at < RECORD_WORDS; ++at) words[CONTROL_WORDS + MANIFEST_WORDS + at] = 0;
        Control{LACKS_RETURNS | LACKS_COMPLETIONS,
                1,
                1,
                CORES,
                1,
                0,
                1u << capacity_bits_,
                TALLIES,
                4 * MANIFEST_WORDS,
                0,
                32,
                0,
                0,
                buffer.tile,
                buffer.tiles,
                0}
            .write(words);
    }

    __attribute__((noinline)) void append(const Event& event, u32 site) {
        const bool has_third = event.c != 0 || event.object.place != 0;
        put(first_word(event.kind, event.flags, 1 + has_third), site, event.object.key,
            *reinterpret_cast<Word*>(CYCLE_COUNTER));
        put(MORE, 0, event.a, event.b);
        if (has_third) put(MORE, event.c, event.object.place, 0);
        publish();
        if (event.given() | event.taken()) tally(event);
    }

    __attribute__((noinline)) void access(Kind kind, u32 address, u32 bytes, u32 site) {
        put(first_word(kind, 0, 1), site, 0, bytes);
        put(MORE, address, 0, 0);
        publish();
    }

    void put(u32 first, u32 x, u32 y, u32 z) {
        const u32 index = u32(cursor_++), slot = index & ((1u << capacity_bits_) - 1);
        Word* const record = head_ + RECORD_WORDS * (1 + TALLIES + slot);
        record[0] = first | index >> capacity_bits_ << 24;
        record[1] = x;
        record[2] = y;
        record[3] = z;
    }

    void publish() {
        head_[1] = u32(cursor_ >> 32);
        head_[0] = u32(cursor_);
    }

    void tally(const Event& event) {
        const u32 domain = event.object.place >> 16;
        for (u32 step = 0; step < TALLIES; ++step) {
            Word* const slot = head_ + RECORD_WORDS * (1 + (event.object.key + step) % TALLIES);
            if (slot[0] != 0 && (slot[0] != event.object.key || slot[1] != domain)) continue;
            slot[1] = domain;
            slot[0] = event.object.key;
            slot[2] = slot[2] + event.given();
            slot[3] = slot[3] + event.taken();
            return;
        }
        head_[3] = TALLIES_FULL;
    }

    Word* head_ = nullptr;
    u64 cursor_ = 0;
    u32 capacity_bits_ = 0;
    Site start_;
    u32 core_;
};

// The calls of tt-metal, if the kernel has them. As templates they need exist only where they are
// used.
#define TRACE_ANALYZE_METAL(name)                                    \
    template <class... Arguments>                                    \
    TRACE_ANALYZE_INLINE void metal_##name(Arguments... arguments) { \
        name(arguments...);                                          \
    }
TRACE_ANALYZE_METAL(cb_reserve_back)
TRACE_ANALYZE_METAL(cb_push_back)
TRACE_ANALYZE_METAL(cb_wait_front)
TRACE_ANALYZE_METAL(cb_pop_front)
#undef TRACE_ANALYZE_METAL

class TensixRecorder : public Notes<TensixRing> {
public:
    // Each core makes one recorder, at the start of its kernel. The lowest core's `objects` count.
    //
    // It is not inherited, so that the default `site` is its caller with any compiler.
    TRACE_ANALYZE_INLINE TensixRecorder(Buffer buffer, Core core, const char* objects = "",
                                        Site site = Site::here())
        : Notes(buffer, core, objects, site) {}

    // Sync Unit instructions, for the TRISCs. `id` is a number from 0 to 7, not a mask.
    TRACE_ANALYZE_INLINE void sem_init(u32 id, u32 max, u32 value, Site site = Site::here()) {
        init(semaphore(id), value, max, site);
        push(0xA3, max << 20 | value << 16 | 4u << id);
    }

    TRACE_ANALYZE_INLINE void sem_post(u32 id, Site site = Site::here()) {
        post(semaphore(id), 1, site);
        push(0xA4, 4u << id);
    }

    TRACE_ANALYZE_INLINE void sem_get(u32 id, Site site = Site::here()) {
        get(semaphore(id), 1, site);
        push(0xA5, 4u << id);
    }

    // `blocked` is SEMWAIT's mask of the instructions that stall.
    TRACE_ANALYZE_INLINE void sem_wait_nonzero(u32 id, u32 blocked, Site site = Site::here()) {
        event({WAIT, 0, semaphore(id), 1, u32(Until::at_least), 0}, site);
        push(0xA6, blocked << 15 | 4u << id | 1);
    }

    TRACE_ANALYZE_INLINE void sem_wait_room(u32 id, u32 blocked, Site site = Site::here()) {
        event({WAIT, 0, semaphore(id), 1, u32(Until::room_for), 0}, site);
        push(0xA6, blocked << 15 | 4u << id | 2);
    }

    TRACE_ANALYZE_INLINE void mutex_acquire(u32 id, Site site = Site::here()) {
        event({LOCK, 0, mutex(id), 0, 0, 0}, site);
        push(0xA0, id);
    }

    TRACE_ANALYZE_INLINE void mutex_release(u32 id, Site site = Site::here()) {
        unlock(mutex(id), site);
        push(0xA1, id);
    }

    // tt-metal's calls of the same names. A compute kernel is built for all three TRISCs, so each
    // call is recorded only by the one that performs it.
    template <class Id>
    TRACE_ANALYZE_INLINE void cb_reserve_back(Id id, u32 pages, Site site = Site::here()) {
        const auto call = [=] { metal_cb_reserve_back(id, pages); };
        PRODUCES ? wait(circular_buffer(id), Until::room_for, pages, call, site) : call();
    }

    template <class Id>
    TRACE_ANALYZE_INLINE void cb_push_back(Id id, u32 pages, Site site = Site::here()) {
        if (PRODUCES) post(circular_buffer(id), pages, site);
        metal_cb_push_back(id, pages);
    }

    template <class Id>
    TRACE_ANALYZE_INLINE void cb_wait_front(Id id, u32 pages, Site site = Site::here()) {
        const auto call = [=] { metal_cb_wait_front(id, pages); };
        CONSUMES ? wait(circular_buffer(id), Until::at_least, pages, call, site) : call();
    }

    template <class Id>
    TRACE_ANALYZE_INLINE void cb_pop_front(Id id, u32 pages, Site site = Site::here()) {
        if (CONSUMES) get(circular_buffer(id), pages, site);
        metal_cb_pop_front(id, pages);
    }

private:
#if defined(TRISC_UNPACK)
    static constexpr bool PRODUCES = false, CONSUMES = true;
#elif defined(TRISC_MATH)
    static constexpr bool PRODUCES = false, CONSUMES = false;
#elif defined(TRISC_PACK)
    static constexpr bool PRODUCES = true, CONSUMES = false;
#else
    static constexpr bool PRODUCES = true, CONSUMES = true;
#endif

    TRACE_ANALYZE_INLINE static void push(u32 opcode, u32 operands) {
        *reinterpret_cast<volatile u32*>(0xFFE40000) = opcode << 24 | operands;
    }
};

}  // namespace detail

using Recorder = detail::TensixRecorder;

}  // namespace trace_analyze
