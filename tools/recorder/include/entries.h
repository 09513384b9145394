// What every target writes: the numbers of the debug buffer's layout, version 1, and its manifest.
#pragma once

// These describe objects that are set up before recording starts. Join them with spaces, and pass
// them to the recorder's constructor. Their arguments must be decimal literals, or macros for them.
#define TRACE_ANALYZE_TEXT(number) #number
#define TRACE_ANALYZE_SEMAPHORE(id, value, max)                                        \
    "{\"number\":" TRACE_ANALYZE_TEXT(id) ",\"kind\":{\"semaphore\":{\"value\":"       \
    TRACE_ANALYZE_TEXT(value) ",\"max\":" TRACE_ANALYZE_TEXT(max)                      \
    ",\"ceiling\":" TRACE_ANALYZE_CEILING "}}},"
#define TRACE_ANALYZE_CIRCULAR_BUFFER(id, pages)                                       \
    "{\"number\":" TRACE_ANALYZE_TEXT(id) ",\"kind\":{\"circular-buffer\":{\"pages\":" \
    TRACE_ANALYZE_TEXT(pages) ",\"start\":0,\"counter_bits\":16}}},"

namespace trace_analyze {

using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef TRACE_ANALYZE
constexpr bool ENABLED = true;
#else
constexpr bool ENABLED = false;
#endif

// Where a call stands. Every wrapper takes one as its last argument, which defaults to its
// caller's.
struct Site {
    const char* file;
    u32 line;

    TRACE_ANALYZE_INLINE static Site here(const char* file = __builtin_FILE(),
                                          u32 line = __builtin_LINE()) {
        return {file, line};
    }

    // A compiler may keep one file's name at several addresses, so the text decides.
    TRACE_ANALYZE_INLINE bool shares_file_with(Site other) const {
        if (file == other.file) return true;
        u32 at = 0;
        while (file[at] != 0 && file[at] == other.file[at]) ++at;
        return file[at] == other.file[at];
    }
};

// Something that agents synchronise through. An id is any number below 2^27, such as an address.
struct Object {
    u32 key;
    u32 place;

    // The object of another CTA of the cluster, or of another tile.
    TRACE_ANALYZE_INLINE Object in(u32 domain) const { return {key, (domain + 1) << 16}; }
};

// The condition that ends a wait. The value of a circular buffer is the number of pages in it.
enum class Until : u32 { at_least = 1, at_most, equal, other_than, room_for };

namespace detail {

enum Kind : u32 {
    SYNC_LANES = 2,
    FENCE,
    PROXY_FENCE,
    ARRIVE,
    AWAIT,
    MEET,
    INIT,
    INVALIDATE,
    SIGNAL,
    TRANSFER,
    WAIT_PHASE,
    POST,
    GET,
    WAIT,
    SEND,
    RECEIVE,
    LOCK,
    UNLOCK,
    STORE,
    UPDATE,
    EXIT = 24,
    START = 32,
    COMMIT,
    DRAIN_GROUPS,
    READ = 64,
    WRITE,
    MORE = 255,
};
enum Family : u32 { BARRIER = 1, PHASE_BARRIER, SEMAPHORE, CIRCULAR_BUFFER, MAILBOX, MUTEX, FLAG };

// The flags of events, accesses, the control block and a ring.
constexpr u32 NO_ACQUIRE = 1, NO_RELEASE = 2, DOMAIN_SCOPE = 4, ENTERING = 8, KNOWN = 16,
              VARIANT = 32;
constexpr u32 ATOMIC = 3, ASYNC_PROXY = 4, HELD = 16, LISTED = 32;
constexpr u32 INDEPENDENT_LANES = 1, DOMAINS_EXPIRE = 2, LACKS_RETURNS = 8, LACKS_COMPLETIONS = 16;
constexpr u32 ABSENT = 1, TALLIES_FULL = 2;

constexpr u32 OF_GROUP = 1u << 27;
constexpr u32 CONTROL_WORDS = 32, RECORD_WORDS = 4, TALLIES = 32;

TRACE_ANALYZE_INLINE Object object(Family family, u32 id) {
    return {family << 28 | (id & (OF_GROUP - 1)), 0};
}

struct Event {
    Kind kind;
    u32 flags;
    Object object;
    u32 a, b, c;

    // Whether its place among the events of its object is a choice, which a stamp then records.
    TRACE_ANALYZE_INLINE bool takes_stamp() const {
        const bool is_counted_barrier = kind == ARRIVE || kind == MEET ? a != 0 : false;
        const bool takes_effect = ((flags & ENTERING) != 0) == (kind == MEET);
        return takes_effect && (is_counted_barrier || (kind >= INIT && kind <= UPDATE));
    }

    // Whether `a` is an amount that each lane adds to.
    TRACE_ANALYZE_INLINE bool sums_lanes() const {
        return kind == SIGNAL || kind == POST || kind == GET;
    }

    // What it adds to the two counts of its object's tally.
    TRACE_ANALYZE_INLINE u32 given() const {
        if (kind == MEET) return (flags & ENTERING) != 0;
        if (kind == SIGNAL || kind == POST) return a;
        if (kind == INIT) return b;
        return kind == ARRIVE || kind == TRANSFER || kind == UNLOCK || kind == STORE ||
               kind == UPDATE;
    }

    TRACE_ANALYZE_INLINE u32 taken() const {
        if (flags & ENTERING) return 0;
        return kind == GET ? a
                           : kind == MEET || kind == AWAIT || kind == WAIT_PHASE || kind == LOCK;
    }
};

TRACE_ANALYZE_INLINE u32 first_word(u32 kind, u32 flags, u32 more) {
    return kind | flags << 8 | more << 16;
}

TRACE_ANALYZE_INLINE u32 site_word(u32 file, u32 line) {
    return 1u << 31 | file << 20 | (line & 0xfffff);
}

TRACE_ANALYZE_INLINE u32 ring_words(u32 capacity_bits) {
    return RECORD_WORDS * (1 + TALLIES + (1u << capacity_bits));
}

// The largest capacity, as a power of two, at which `rings` rings fit in `words`; 0 if none does.
TRACE_ANALYZE_INLINE u32 capacity_bits(u64 words, u32 rings, u32 least) {
    u32 bits = 24;
    while (bits >= least && u64(rings) * ring_words(bits) > words) --bits;
    return bits >= least ? bits : 0;
}

// Fills part of the manifest. What does not fit is left out, so the collector refuses the JSON.
template <class Word>
class Text {
public:
    TRACE_ANALYZE_INLINE Text(Word* words, u32 count) : next_(words), end_(words + count) {}

    TRACE_ANALYZE_INLINE Text& json(const char* text) {
        for (; *text; ++text) put(*text);
        return *this;
    }

    // A path as a JSON string of at most `limit` characters, which are its last.
    TRACE_ANALYZE_INLINE Text& path(const char* text, u32 limit) {
        u32 length = 0;
        while (text[length]) ++length;
        put('"');
        for (u32 at = length > limit ? length - limit : 0; at < length; ++at) {
            put(text[at] == '\\' ? '/' : text[at] == '"' ? '\'' : text[at]);
        }
        put('"');
        return *this;
    }

    TRACE_ANALYZE_INLINE void finish() {
        while (shift_ != 0) put(' ');
        while (next_ < end_) *next_++ = 0x20202020;
    }

private:
    TRACE_ANALYZE_INLINE void put(unsigned char letter) {
        word_ |= u32(letter) << shift_;
        shift_ = (shift_ + 8) % 32;
        if (shift_ != 0) return;
        if (next_ < end_) *next_++ = word_;
        word_ = 0;
    }

    Word *next_, *end_;
    u32 word_ = 0, shift_ = 0;
};

// The fields of the control block, in the order of their words.
struct Control {
    u32 flags, groups, domains, agents, lanes, threads, capacity, tallies, manifest_bytes,
        manifest_id;
    u32 clock_bits, run, first_group, first_domain, all_domains, launched_groups;

    template <class Word>
    TRACE_ANALYZE_INLINE void write(Word* block) const {
        const u32 words[CONTROL_WORDS] = {
            0x43415254,  0x46554245,     1,           flags,           groups,
            domains,     agents,         lanes,       threads,         capacity,
            tallies,     manifest_bytes, manifest_id, clock_bits,      run,
            first_group, first_domain,   all_domains, launched_groups,
        };
        // Backwards, because the magic comes last.
#if defined(__CUDACC__) || defined(__clang__)
#pragma unroll
#else
#pragma GCC unroll 32
#endif
        for (int index = CONTROL_WORDS - 1; index >= 0; --index) block[index] = words[index];
    }
};

}  // namespace detail

TRACE_ANALYZE_INLINE Object semaphore(u32 id) { return detail::object(detail::SEMAPHORE, id); }
TRACE_ANALYZE_INLINE Object circular_buffer(u32 id) {
    return detail::object(detail::CIRCULAR_BUFFER, id);
}
TRACE_ANALYZE_INLINE Object mutex(u32 id) { return detail::object(detail::MUTEX, id); }
TRACE_ANALYZE_INLINE Object flag(u32 id) { return detail::object(detail::FLAG, id); }

}  // namespace trace_analyze
