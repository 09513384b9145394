// Stand-ins for ttsim (with -DLIBRARY) and for a tt-metal program.
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LIBRARY

// A Wormhole whose memory reads as zeros, but for the clocks that it has been given.
static uint32_t clocks;
void libttsim_init(void) {}
void libttsim_exit(void) { printf("ttsim ran %u clocks\n", clocks); }
void libttsim_clock(uint32_t count) { clocks += count; }
uint32_t libttsim_pci_config_rd32(uint32_t device, uint32_t offset) {
    return device ? ~0u : 0x401E1E52;
}
void libttsim_pci_mem_rd_bytes(uint64_t address, void *to, uint32_t size) { memset(to, 0, size); }
void libttsim_pci_mem_wr_bytes(uint64_t address, const void *from, uint32_t size) {}

#else

#define CALL(name, ...) ((void (*)())dlsym(library, "libttsim_" #name))(__VA_ARGS__)

// Repeats the accesses of the recording argv[1]. Each further argument says how one such
// session ends.
int main(int argc, char **argv) {
    void *library = dlopen(getenv("TT_METAL_SIMULATOR"), RTLD_NOW);
    if (!library || !getenv("TT_METAL_SLOW_DISPATCH_MODE")) return 9;
    // Like tt-metal, it first opens the device and closes it unused.
    CALL(init);
    CALL(exit);
    for (char **ending = argv + 2; *ending; ending++) {
        static char bytes[1 << 16];
        struct { uint32_t kind, size; uint64_t address; } record;
        FILE *script = fopen(argv[1], "rb");
        fseek(script, 16, SEEK_SET);
        CALL(init);
        while (fread(&record, 16, 1, script) && record.kind < 2
               && fread(bytes, record.size, 1, script)) {
            if (record.kind) CALL(pci_mem_wr_bytes, record.address, bytes, record.size);
            else CALL(pci_mem_rd_bytes, record.address, bytes, record.size);
        }
        CALL(clock, 7);
        if (!strcmp(*ending, "killed")) raise(SIGKILL);
        if (!strcmp(*ending, "hangs")) fclose(fopen("hanging", "w"));
        while (!strcmp(*ending, "hangs")) CALL(pci_mem_rd_bytes, (uint64_t)1 << 32, bytes, 4);
        CALL(exit);
    }
    return 0;
}

#endif
