// Just enough of Wormhole's Tensix instructions for the samples. Each is compiled once for each TRISC.
#pragma once

typedef unsigned int u32;
#define INLINE static inline __attribute__((always_inline))

enum Semaphore { FPU_SFPU, MATH_PACK, UNPACK_TO_DEST };
// The classes of instruction that a wait holds back.
enum Block { BLOCK_SYNC = 2, BLOCK_PACK = 4, BLOCK_UNPACK = 8, BLOCK_FPU = 64, BLOCK_SFPU = 256 };
// The units that a stall waits for.
enum Unit { UNPACKER_A = 2, PACKER = 0x78, FPU = 0x80, CORE_STORES = 0x2000, SFPU = 0x4000 };

INLINE void push(u32 opcode, u32 operands) { *(volatile u32 *)0xFFE40000 = opcode << 24 | operands; }
INLINE void configure(u32 word, u32 value) { ((volatile u32 *)0xFFEF0000)[word] = value; }

INLINE void stall(u32 block, u32 units) { push(0xA2, block << 15 | units); }
INLINE void post(u32 semaphore) { push(0xA4, 4 << semaphore); }
INLINE void get(u32 semaphore) { push(0xA5, 4 << semaphore); }
INLINE void wait_for_data(u32 block, u32 semaphore) { push(0xA6, block << 15 | 4 << semaphore | 1); }
INLINE void wait_for_room(u32 block, u32 semaphore) { push(0xA6, block << 15 | 4 << semaphore | 2); }

// Fills SrcA and SrcB, and hands both to the FPU.
INLINE void unpack_operands(void) {
    push(0x42, 0x40);
    push(0x42, 0x800040);
}

// Points unpacker A at the first tile of Dest, and no longer at SrcA.
INLINE void direct_unpacker_to_dest(void) {
    configure(61, 0x10);
    configure(72, 64);
    stall(BLOCK_UNPACK | BLOCK_SYNC, CORE_STORES);
}

INLINE void unpack_to_dest(void) { push(0x42, 0x80); }

// Adds SrcA and SrcB into a half of Dest, and hands both back.
INLINE void add_into(u32 half) {
    push(0xB2, 1 << 16 | half << 9);
    push(0x28, 0xC00000);
}

// Lets the SFPU load the first rows of Dest and store them again.
INLINE void transform_in_place(void) {
    push(0x70, 0);
    push(0x72, 0);
}

INLINE void pack_from(u32 half) {
    push(0x45, half << 9 << 8);
    push(0xB0, 152);
    push(0x02, 0); // a WRCFG takes two cycles
    push(0x41, 0);
}

void unpack(void), math(void), pack(void);

// Sets a stack, runs this core's part, waits for its thread and ends.
#define QUOTE(name) #name
#define CALL(name) "call " QUOTE(name) "\n"
asm(".globl _start\n"
    "_start: li sp, 0xFFB007F0\n" CALL(PART) "li a0, 0xFFE80004\n"
    "sw zero, (a0)\n"
    "lw a0, (a0)\n"
    "andi a0, a0, 0\n"
    "ebreak\n");
