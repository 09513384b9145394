// Math leaves its loop before the last post, so pack waits for ever.
#include "tensix.h"

enum { TILES = 4 };

void unpack(void) {
    for (u32 tile = 0; tile < TILES; tile++) unpack_operands();
}

void math(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_room(BLOCK_FPU | BLOCK_SYNC, MATH_PACK);
        add_into(tile % 2);
        if (!FIXED && tile == TILES - 1) break;
        stall(BLOCK_SYNC, FPU);
        post(MATH_PACK);
    }
}

void pack(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_data(BLOCK_PACK, MATH_PACK); // reported
        pack_from(tile % 2);
        stall(BLOCK_SYNC, PACKER);
        get(MATH_PACK);
    }
}
