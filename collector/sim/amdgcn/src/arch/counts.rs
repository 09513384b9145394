//! Where the counts lie in the immediates of waits.

/// The name, first bit and width of each count of an `s_wait_alu`.
pub const DEPENDENCIES: [(&str, u8, u8); 7] = [
    ("hold_cnt", 7, 1),
    ("sa_sdst", 0, 1),
    ("va_vdst", 12, 4),
    ("va_sdst", 9, 3),
    ("va_ssrc", 8, 1),
    ("va_vcc", 1, 1),
    ("vm_vsrc", 2, 3),
];

/// The counts of an `s_waitcnt`, each with its name and its greatest value.
pub fn wait_counts(bits: u32, generation: u32) -> [(&'static str, u32, u32); 3] {
    let lgkm_most = if generation == 9 { 15 } else { 63 };
    let (vector, export, lgkm) = match generation {
        9 | 10 => (bits & 15 | bits >> 10 & 48, bits >> 4, bits >> 8),
        _ => (bits >> 10 & 63, bits, bits >> 4),
    };
    [("vmcnt", vector, 63), ("expcnt", export & 7, 7), ("lgkmcnt", lgkm & lgkm_most, lgkm_most)]
}
