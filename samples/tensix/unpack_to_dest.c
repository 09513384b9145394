// The unpacker writes Dest, and the SFPU works on it. The wait for room must hold back the unpacker.
#include "tensix.h"

enum { TILES = 4 };

void unpack(void) {
    direct_unpacker_to_dest();
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_room(FIXED ? BLOCK_UNPACK : BLOCK_SYNC | BLOCK_PACK, UNPACK_TO_DEST);
        unpack_to_dest(); // reported
        stall(BLOCK_SYNC, UNPACKER_A);
        post(UNPACK_TO_DEST);
    }
}

void math(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_data(BLOCK_SFPU, UNPACK_TO_DEST);
        transform_in_place();
        stall(BLOCK_SYNC, SFPU);
        get(UNPACK_TO_DEST);
    }
}

void pack(void) {}
