// Calls that describe synchronisation which the kernel implements itself. They perform none of it.
#pragma once

#include "entries.h"

namespace trace_analyze {
namespace detail {

// `Ring` records an event with `event`. Make each note just before the operation that it describes.
template <class Ring>
class Notes : public Ring {
public:
    using Ring::Ring;

    // Starts a semaphore or a circular buffer afresh. `depth` is its maximum, or its pages.
    TRACE_ANALYZE_INLINE void init(Object object, u32 value, u32 depth, Site site = Site::here()) {
        this->event({INIT, 0, object, depth, value, 0}, site);
    }

    // Adds to a semaphore, or pushes pages.
    TRACE_ANALYZE_INLINE void post(Object object, u32 count = 1, Site site = Site::here()) {
        this->event({POST, 0, object, count, 0, 0}, site);
    }

    // Takes from a semaphore without blocking, or pops pages.
    TRACE_ANALYZE_INLINE void get(Object object, u32 count = 1, Site site = Site::here()) {
        this->event({GET, 0, object, count, 0, 0}, site);
    }

    // Gives a flag a value.
    TRACE_ANALYZE_INLINE void set(Object object, u32 value, Site site = Site::here()) {
        this->event({STORE, KNOWN, object, 0, 0, value}, site);
    }

    // Runs `block`, which returns once a semaphore, a circular buffer or a flag meets the
    // condition.
    template <class Block>
    TRACE_ANALYZE_INLINE void wait(Object object, Until until, u32 value, Block block,
                                   Site site = Site::here()) {
        around({WAIT, 0, object, value, u32(until), 0}, block, site);
    }

    // Runs `block`, which returns once it holds the mutex.
    template <class Block>
    TRACE_ANALYZE_INLINE void lock(Object object, Block block, Site site = Site::here()) {
        around({LOCK, 0, object, 0, 0, 0}, block, site);
    }

    TRACE_ANALYZE_INLINE void unlock(Object object, Site site = Site::here()) {
        this->event({UNLOCK, 0, object, 0, 0, 0}, site);
    }

protected:
    // The entry is in the ring before `block` starts, so a dump shows a wait that never returns.
    template <class Block>
    TRACE_ANALYZE_INLINE void around(Event wait, Block block, Site site) {
        this->event({wait.kind, wait.flags | ENTERING, wait.object, wait.a, wait.b, wait.c}, site);
        block();
        this->event(wait, site);
    }
};

}  // namespace detail
}  // namespace trace_analyze
