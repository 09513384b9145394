// The ring of a warp or a wave. Lanes that run together claim records with one relaxed atomic, and
// write each with one 16-byte store, so nothing here fences. `Target` gives the vendor's
// instructions.
#pragma once

#include "notes.h"

namespace trace_analyze {

// The workgroups, or clusters, that record. They are counted with x varying fastest.
struct Groups {
    u32 first, count;
};

namespace detail {

template <class Target>
class GpuRing {
    using Word = typename Target::Word;
    static constexpr u32 MANIFEST_WORDS = 512;

public:
    TRACE_ANALYZE_INLINE GpuRing(void* buffer, u64 bytes, Groups groups, const char* objects,
                                 Site site)
        : start_(site) {
        if (!ENABLED || !buffer || Target::group() - groups.first >= groups.count) return;
        const u32 lanes = Target::lanes(), agents = (Target::threads() + lanes - 1) / lanes;
        const u32 rings = Target::domains() * agents, slot = Target::group() - groups.first;
        const u32 launched = Target::groups(), left = launched - groups.first;
        const u32 count = groups.count < left ? groups.count : left;
        const u64 fixed = CONTROL_WORDS + MANIFEST_WORDS + u64(count) * RECORD_WORDS;
        capacity_bits_ = bytes / 4 > fixed ? capacity_bits(bytes / 4 - fixed, count * rings, 7) : 0;
        if (capacity_bits_ == 0) return;

        Word* const words = Target::global(buffer);
        const u64 ring = ring_words(capacity_bits_);
        stamps_ = words + CONTROL_WORDS + MANIFEST_WORDS + slot * (RECORD_WORDS + rings * ring);
        head_ =
            stamps_ + RECORD_WORDS + (Target::domain() * agents + Target::thread() / lanes) * ring;
        if (Target::thread() == 0 && Target::domain() == 0) {
            stamps_[1] = Target::group() + 1;
            Text<Word> manifest(words + CONTROL_WORDS, MANIFEST_WORDS);
            manifest.json(Target::manifest()).json(",\"objects\":[").json(objects);
            manifest.json("{\"kind\":\"mutex\"}],\"files\":[")
                .path(site.file, 512)
                .json(",\"(another file)\"]}")
                .finish();
            const u32 threads = Target::threads() % lanes == 0 ? 0 : Target::threads();
            Control{Target::FLAGS,
                    count,
                    Target::domains(),
                    agents,
                    lanes,
                    threads,
                    1u << capacity_bits_,
                    TALLIES,
                    4 * MANIFEST_WORDS,
                    0,
                    Target::CLOCK_BITS,
                    0,
                    0,
                    0,
                    0,
                    launched}
                .write(words);
        }
        event({START, 0, {}, 0, 0, 0}, site);
    }

    GpuRing(const GpuRing&) = delete;

    TRACE_ANALYZE_INLINE ~GpuRing() {
        if (!is_on()) return;
        event({EXIT, 0, {}, 0, 0, 0}, start_);
        if (Target::FLAGS & INDEPENDENT_LANES) Target::set_bits(head_ + 2, 1u << Target::lane());
    }

    // Loads from shared memory.
    template <class T>
    TRACE_ANALYZE_INLINE T load(const T* address, Site site = Site::here()) {
        read(address, sizeof(T), site);
        return *address;
    }

    // Stores to shared memory. A hash of the value tells a replicated store from a race.
    template <class T, class Value>
    TRACE_ANALYZE_INLINE void store(T* address, Value value, Site site = Site::here()) {
        const T converted = value;
        access(WRITE, 0, 0, address, sizeof(T), digest(converted), site);
        *address = converted;
    }

    // These three describe an access of shared memory that follows. All lanes give the same size.
    TRACE_ANALYZE_INLINE void read(const volatile void* address, u32 bytes,
                                   Site site = Site::here()) {
        access(READ, 0, 0, address, bytes, 0, site);
    }

    TRACE_ANALYZE_INLINE void write(const volatile void* address, u32 bytes,
                                    Site site = Site::here()) {
        access(WRITE, 0, 0, address, bytes, 0, site);
    }

    TRACE_ANALYZE_INLINE void atomic(const volatile void* address, u32 bytes,
                                     Site site = Site::here()) {
        access(WRITE, ATOMIC, 0, address, bytes, 0, site);
    }

protected:
    TRACE_ANALYZE_INLINE bool is_on() const { return ENABLED && head_; }

    // One entry for each set of lanes that agree on the object and the operands.
    TRACE_ANALYZE_INLINE void event(Event event, Site site) {
        if (!is_on()) return;
        u64 lanes = Target::active();
        if (event.object.key != 0) {
            const u64 all = lanes;
            lanes = Target::peers(all, event.object.key, event.object.place) &
                    Target::peers(all, event.a, event.b | event.c);
        }
        if (event.kind == TRANSFER) lanes = 1ull << Target::lane();
        if (rank(lanes) != 0) return;
        if (event.sums_lanes()) event.a *= Target::count(lanes);
        if (event.kind == SIGNAL) event.b *= Target::count(lanes);
        const u32 stamp = event.takes_stamp() ? Target::add(stamps_, 1) + 1 : 0;
        const u32 index = Target::claim(head_, 3);
        const u32 mask = Target::FLAGS & INDEPENDENT_LANES ? u32(lanes) : 0;
        put(index, first_word(event.kind, event.flags, 2), word(site), event.object.key,
            Target::clock());
        put(index + 1, MORE, mask, event.a, event.b);
        put(index + 2, MORE, event.c, event.object.place, stamp);
        if (event.given() | event.taken()) tally(event);
    }

    // `queue` is the number of the queue that the access completes on, plus 1.
    TRACE_ANALYZE_INLINE void access(Kind kind, u32 flags, u32 queue, const volatile void* address,
                                     u32 bytes, u32 digest, Site site) {
        if (!is_on() || !Target::is_shared(address)) return;
        const u64 lanes = Target::active();
        const u32 count = Target::count(lanes);
        u32 index = 0;
        if (rank(lanes) == 0) {
            index = Target::claim(head_, 1 + count);
            put(index, first_word(kind, flags | LISTED, count), word(site), queue << 8, bytes);
        }
        index = Target::from_first(lanes, index);
        put(index + 1 + rank(lanes), MORE, Target::lane() | Target::place(address),
            Target::offset(address), digest);
    }

private:
    TRACE_ANALYZE_INLINE static u32 rank(u64 lanes) {
        return Target::count(lanes & ((1ull << Target::lane()) - 1));
    }

    template <class T>
    TRACE_ANALYZE_INLINE static u32 digest(const T& value) {
        u32 hash = 0x811c9dc5;
        for (u32 at = 0; at < sizeof(T); ++at)
            hash = (hash ^ reinterpret_cast<const unsigned char*>(&value)[at]) * 0x01000193;
        return hash == 0 ? 1 : hash;
    }

    TRACE_ANALYZE_INLINE u32 word(Site site) const {
        return site_word(!site.shares_file_with(start_), site.line);
    }

    TRACE_ANALYZE_INLINE void put(u32 index, u32 first, u32 x, u32 y, u32 z) {
        const u32 slot = index & ((1u << capacity_bits_) - 1), lap = index >> capacity_bits_;
        Target::store(head_ + RECORD_WORDS * (1 + TALLIES + slot), first | lap << 24, x, y, z);
    }

    TRACE_ANALYZE_INLINE void tally(const Event& event) {
        const u64 name = u64(event.object.place >> 16) << 32 | event.object.key;
#pragma unroll 1
        for (u32 step = 0; step < TALLIES; ++step) {
            Word* const slot =
                head_ + RECORD_WORDS * (1 + ((event.object.key >> 3) + step) % TALLIES);
            const u64 found = Target::take_if_free(slot, name);
            if (found != 0 && found != name) continue;
            if (event.given()) Target::add(slot + 2, event.given());
            if (event.taken()) Target::add(slot + 3, event.taken());
            return;
        }
        Target::set_bits(head_ + 3, TALLIES_FULL);
    }

    Word *head_ = nullptr, *stamps_ = nullptr;
    u32 capacity_bits_ = 0;
    Site start_;
};

}  // namespace detail
}  // namespace trace_analyze
