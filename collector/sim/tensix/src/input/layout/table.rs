//! The layouts of known releases, for recordings whose firmware has no debug information.

use super::{Field, Fields, Layout};
use crate::arch::Arch;

pub const SOURCE: &str = "The recording has no firmware with debug information, and without that \
    only the layouts of ttnn 0.69.0 to 0.81.1 are known";

const fn field(offset: u16, bytes: u8) -> Field {
    Field { offset, bytes }
}

/// Where the firmware's mailboxes start on Wormhole and on Blackhole.
const MAILBOXES: [u32; 2] = [0x10, 0x60];
/// The offset of the first launch message in them.
const LAUNCH: u32 = 0x10;

struct Row {
    releases: &'static str,
    /// The offset of the go word in the mailboxes.
    go_word: u32,
    /// The size of the mailboxes on each chip.
    bytes: [u32; 2],
    fields: Fields,
}

const NEWEST: Fields = Fields {
    base: field(0, 4),
    semaphores: field(16, 2),
    buffer_table: field(24, 2),
    code_offsets: field(52, 4),
    code_sizes: Some(field(72, 4)),
    buffer_mask: field(96, 8),
    enabled_cores: field(112, 4),
};

const ROWS: [Row; 3] = [
    Row { releases: "0.79.0 to 0.81.1", go_word: 0x490, bytes: [0x3400, 0x3480], fields: NEWEST },
    Row {
        releases: "0.73.1 to 0.78.0",
        go_word: 0x490,
        bytes: [0x3370; 2],
        fields: Fields { buffer_mask: field(104, 8), enabled_cores: field(120, 4), ..NEWEST },
    },
    Row {
        releases: "0.69.0 to 0.72.0",
        go_word: 0x390,
        bytes: [0x3270; 2],
        fields: Fields {
            code_sizes: None,
            buffer_mask: field(72, 8),
            enabled_cores: field(88, 4),
            ..NEWEST
        },
    },
];

impl Layout {
    /// The known layouts, the newest first.
    pub fn table(arch: &Arch) -> [Self; 3] {
        let chip = usize::from(arch.is_blackhole);
        ROWS.map(|row| Self {
            releases: Some(row.releases),
            go_signal: MAILBOXES[chip] + row.go_word + 3,
            flags_end: MAILBOXES[chip] + row.bytes[chip],
            message: MAILBOXES[chip] + LAUNCH,
            fields: row.fields,
        })
    }
}
