// The pack thread runs the SFPU on the FPU's result. A post does not wait for the FPU by itself.
#include "tensix.h"

enum { TILES = 4 };

void unpack(void) {
    for (u32 tile = 0; tile < TILES; tile++) unpack_operands();
}

void math(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_room(BLOCK_FPU, FPU_SFPU);
        add_into(0); // reported
        if (FIXED) stall(BLOCK_SYNC, FPU);
        post(FPU_SFPU);
    }
}

void pack(void) {
    for (u32 tile = 0; tile < TILES; tile++) {
        wait_for_data(BLOCK_SFPU, FPU_SFPU);
        transform_in_place();
        stall(BLOCK_SYNC, SFPU);
        get(FPU_SFPU);
    }
}
