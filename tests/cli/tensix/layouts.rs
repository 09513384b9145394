//! Recordings of other releases, whose launch messages differ.

use super::metal::*;
use super::pipelines::{Flaw, pipeline};
use crate::support::Scratch;

/// A layout that no release has had, which `samples/tensix/firmware/` describes.
pub const INVENTED: Chip = Chip { go: 0x5A0, fields: (Some(20), 30, 34), ..WORMHOLE };

fn recording(chip: &Chip) -> Scratch {
    let host = Host::new(chip, 1).launch(&[pipeline(chip, Flaw::NoReadBarrier)]);
    let scratch = Scratch::new();
    scratch.write("k.tthost", host.close());
    scratch
}

#[test]
fn the_table_has_the_older_releases() {
    for (go, fields, releases) in [
        (0x4A0, (Some(18), 26, 30), "0.73.1 to 0.78.0"),
        (0x3A0, (None, 18, 22), "0.69.0 to 0.72.0"),
    ] {
        let ran = recording(&Chip { go, fields, ..WORMHOLE }).run(&["k.tthost"]).exits(1);
        ran.prints("read-after-write").prints(releases).prints("in the ncrisc kernel");
    }
}

#[test]
fn the_firmware_gives_any_other() {
    let scratch = recording(&INVENTED);
    scratch.run(&["k.tthost"]).refuses("unknown launch layout");
    scratch.write("k.kernels/wh.brisc.elf", firmware());
    let ran = scratch.run(&["k.tthost"]).exits(1).prints("read-after-write");
    assert!(!ran.stdout.contains("launch layout"));
}

#[test]
fn a_damaged_layout_file_is_refused() {
    recording(&WORMHOLE)
        .write("k.kernels/layout.json", "{")
        .run(&["k.tthost"])
        .refuses("layout.json");
}

pub fn firmware() -> Vec<u8> {
    std::fs::read(crate::support::sample("tensix/firmware/brisc.elf")).unwrap()
}
