// The unpack core points the unpacker at a tile by a store, which a later push can overtake.
#include "tensix.h"

enum { UNPACK_ADDRESS = 64 };

void unpack(void) {
    configure(UNPACK_ADDRESS, 0x5000);
    if (FIXED) stall(BLOCK_UNPACK, CORE_STORES);
    unpack_operands(); // reported
}

void math(void) { add_into(0); }

void pack(void) {}
