//! An ELF file for the math core, which runs between a sample's unpack and pack programs.
#![no_main]

use std::sync::Once;

use trace_fuzz::{dice, exercise, save};

const LAUNCH: &[u8] = br#"{
  "arch": "wormhole",
  "programs": {"trisc0": "unpack.elf", "trisc1": "math.elf", "trisc2": "pack.elf"},
  "semaphores": [{"index": 0, "max": 1}, {"index": 1, "max": 2}, {"index": 2, "max": 1}]
}"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static OTHERS: Once = Once::new();
    OTHERS.call_once(|| {
        save("unpack.elf", include_bytes!("../../samples/tensix/elf/dest_overwrite.trisc0.elf"));
        save("pack.elf", include_bytes!("../../samples/tensix/elf/dest_overwrite.trisc2.elf"));
    });
    save("math.elf", input);
    exercise(&save("tile.launch.json", LAUNCH), dice(input));
});
