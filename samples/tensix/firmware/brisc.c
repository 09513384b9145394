// Types with the names that tt-metal's firmware uses, at offsets that no release has had. The tests
// derive a launch layout from their debug information.

struct kernel_config_msg_t {
    volatile unsigned kernel_config_base[4];
    volatile unsigned short sem_offset[4];
    volatile unsigned short local_cb_offset;
    char unused[26];
    volatile unsigned kernel_text_offset[7];
    volatile unsigned kernel_text_size[10];
    volatile unsigned long long local_cb_mask;
    unsigned more[2];
    volatile unsigned char enables;
};

struct mailboxes_t {
    unsigned first[2];
    unsigned subordinate_sync[2];
    struct kernel_config_msg_t launch[8];
    char unused[0x100];
    unsigned go_messages[2];
    char rest[0x2000];
};

// The mailboxes lie at 0x10.
unsigned *anchor asm("_ZL16subordinate_sync") = ((struct mailboxes_t *)0x10)->subordinate_sync;
struct mailboxes_t *mailboxes;

void _start(void) {
    for (;;) {}
}
