// Math and pack take turns on the two halves of Dest. Math must wait until a half is free.
#include "tensix.h"

enum { TILES = 4 };

void unpack(void) {
    for (u32 tile = 0; tile < TILES; tile++) unpack_operands();
}

void math(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        if (FIXED) wait_for_room(BLOCK_FPU | BLOCK_SYNC, MATH_PACK);
        add_into(tile % 2); // reported
        stall(BLOCK_SYNC, FPU);
        post(MATH_PACK);
    }
}

void pack(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_data(BLOCK_PACK, MATH_PACK);
        pack_from(tile % 2);
        stall(BLOCK_SYNC, PACKER);
        get(MATH_PACK);
    }
}
