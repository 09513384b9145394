//! Where tt-metal's firmware keeps its messages. These offsets move between releases, so they are
//! data.

use std::ops::Range;

use crate::arch::{Arch, CoreId};
use crate::memory::Ram;

/// The top byte of the go word when the host launches. The firmware clears it when it has finished.
pub const GO: u8 = 0x80;

#[derive(Debug)]
pub struct Layout {
    pub release: &'static str,
    /// The address of the go word's top byte.
    pub go_signal: u32,
    /// L1 below this address holds the firmware's flags.
    pub flags_end: u32,
    pub message: u32,
    fields: Fields,
}

/// Offsets within the launch message.
#[derive(Debug)]
struct Fields {
    base: u32,
    semaphores: u32,
    buffer_table: u32,
    code_offsets: u32,
    code_sizes: u32,
    buffer_mask: u32,
    enabled_cores: u32,
}

const FIELDS_0_81: Fields = Fields {
    base: 0,
    semaphores: 16,
    buffer_table: 24,
    code_offsets: 52,
    code_sizes: 72,
    buffer_mask: 96,
    enabled_cores: 112,
};

static WORMHOLE_0_81: Layout = Layout {
    release: "ttnn 0.81.1",
    go_signal: 0x4A3,
    flags_end: 0x3410,
    message: 0x20,
    fields: FIELDS_0_81,
};
static BLACKHOLE_0_81: Layout = Layout {
    release: "ttnn 0.81.1",
    go_signal: 0x4F3,
    flags_end: 0x34E0,
    message: 0x70,
    fields: FIELDS_0_81,
};

/// What one launch asks of one tile.
#[derive(Clone, Debug, Default)]
pub struct LaunchMessage {
    /// The addresses of the L1 semaphores.
    pub semaphores: Vec<u32>,
    /// The circular buffers, by number.
    pub buffers: Vec<Option<BufferConfig>>,
    /// Where each enabled core's kernel lies in L1.
    pub kernels: Vec<(CoreId, Range<u32>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct BufferConfig {
    pub address: u32,
    pub pages: u32,
    pub page_bytes: u32,
}

impl Layout {
    pub fn of(arch: &Arch) -> &'static Self {
        if arch.is_blackhole { &BLACKHOLE_0_81 } else { &WORMHOLE_0_81 }
    }

    /// The message for a recording that this layout does not explain.
    pub fn refusal(&self, problem: &str) -> String {
        format!(
            "unknown launch layout: {problem}. The only layout known is that of {}",
            self.release
        )
    }

    /// Reads the launch message, or says which part of it makes no sense.
    pub fn launch_message(&self, l1: &Ram, arch: &Arch) -> Result<LaunchMessage, String> {
        let field = |offset, bytes| l1.load(self.message + offset, bytes).bits;
        let fields = &self.fields;
        let base = field(fields.base, 4);
        let enabled = field(fields.enabled_cores, 4);
        if !(self.flags_end..l1.len()).contains(&base) || base % 16 != 0 {
            return Err(format!("the kernel configuration would start at {base:#x}"));
        }
        if enabled >= 1 << CoreId::ALL.len() {
            return Err(format!("the mask of enabled cores would be {enabled:#x}"));
        }
        let semaphores = base + field(fields.semaphores, 2);
        let table = base + field(fields.buffer_table, 2);
        if semaphores > table {
            return Err(format!(
                "the semaphores at {semaphores:#x} would lie above the buffers at {table:#x}"
            ));
        }
        let mut launch = LaunchMessage {
            semaphores: (semaphores..table).step_by(16).collect(),
            ..LaunchMessage::default()
        };
        for core in CoreId::ALL.into_iter().filter(|core| enabled >> core.index() & 1 != 0) {
            let entry = 4 * core.index() as u32;
            let start = base.saturating_add(field(fields.code_offsets + entry, 4));
            let end = start.saturating_add(field(fields.code_sizes + entry, 4));
            if start % 4 != 0 || end <= start || end > l1.len() || l1.fetch(start) == Some(0) {
                return Err(format!("{} would have no code at {start:#x}..{end:#x}", core.name()));
            }
            launch.kernels.push((core, start..end));
        }
        for number in 0..arch.buffers as u32 {
            let used = field(fields.buffer_mask + number / 8, 1) >> (number % 8) & 1 != 0;
            launch.buffers.push(if used { buffer_config(l1, table, number)? } else { None });
        }
        Ok(launch)
    }
}

fn buffer_config(l1: &Ram, table: u32, number: u32) -> Result<Option<BufferConfig>, String> {
    let [address, bytes, pages, page_bytes] =
        [0, 4, 8, 12].map(|at| l1.load(table + 16 * number + at, 4).bits);
    if pages.saturating_mul(page_bytes) > bytes || address.saturating_add(bytes) > l1.len() {
        return Err(format!(
            "buffer {number} would have {pages} pages of {page_bytes} bytes at {address:#x}"
        ));
    }
    Ok((pages > 0 && page_bytes > 0).then_some(BufferConfig { address, pages, page_bytes }))
}
