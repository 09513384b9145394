//! Where tt-metal's firmware keeps its messages.
//!
//! These offsets move between releases. So `record` derives them from the firmware's debug
//! information, and saves them with the recording. Only a recording without that needs the table.

mod derive;
mod table;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trace_sim::Error;

use crate::arch::{Arch, CoreId};
use crate::memory::Ram;

/// The top byte of the go word when the host launches. The firmware clears it when it has finished.
pub const GO: u8 = 0x80;
/// The firmware's flags end below this address in every release.
pub const FLAGS_LIMIT: u32 = 1 << 17;
/// So many zeros end a kernel whose size the message does not give.
const GAP_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Layout {
    /// The releases that it is known for, if it comes from the table.
    #[serde(skip)]
    pub releases: Option<&'static str>,
    /// The address of the go word's top byte.
    pub go_signal: u32,
    /// L1 below this address holds the firmware's flags.
    pub flags_end: u32,
    /// The address of the first launch message.
    message: u32,
    fields: Fields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
struct Fields {
    base: Field,
    semaphores: Field,
    buffer_table: Field,
    code_offsets: Field,
    code_sizes: Option<Field>,
    buffer_mask: Field,
    enabled_cores: Field,
}

/// A number in the launch message, or the first of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
struct Field {
    offset: u16,
    bytes: u8,
}

/// What one launch asks of one tile.
#[derive(Clone, Debug, Default)]
pub struct LaunchMessage {
    /// Where the runtime arguments of all its kernels lie.
    pub arguments: Range<u32>,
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
    /// The file that holds the layout of the recording at `path`.
    pub fn file_of(path: &Path) -> PathBuf {
        super::images::kernel_folder(path).join("layout.json")
    }

    /// The layout that was saved with the recording at `path`, if any.
    pub fn saved_with(path: &Path) -> Result<Option<Self>, Error> {
        let file = Self::file_of(path);
        match file.exists().then(|| super::read_json::<Self>(&file)).transpose()? {
            Some(layout) if !layout.is_plausible() => Err(Error::new(format!(
                "the message and the go signal must lie below `flags_end`, and that below \
                 {FLAGS_LIMIT}"
            ))
            .in_file(file)),
            layout => Ok(layout),
        }
    }

    fn is_plausible(&self) -> bool {
        self.go_signal.max(self.message) < self.flags_end && self.flags_end < FLAGS_LIMIT
    }

    /// The top byte of the go word, if `bytes` at `address` cover it.
    pub fn go_signal_in(&self, address: u64, bytes: &[u8]) -> Option<u8> {
        let offset = u64::from(self.go_signal).checked_sub(address)?;
        bytes.get(offset as usize).copied()
    }

    /// The message for a recording that this layout does not explain.
    pub fn refusal(&self, problem: &str) -> String {
        let source = match self.releases {
            Some(_) => table::SOURCE,
            None => "The layout was derived from the firmware's debug information",
        };
        format!("unknown launch layout: {problem}. {source}")
    }

    /// Reads the launch message, or says which part of it makes no sense.
    pub fn launch_message(&self, l1: &Ram, arch: &Arch) -> Result<LaunchMessage, String> {
        let element = |Field { offset, bytes }, index: u32| {
            let address = self.message + u32::from(offset) + index * u32::from(bytes);
            l1.load(address, bytes.clamp(1, 4).into()).bits
        };
        let field = |field| element(field, 0);
        let fields = &self.fields;
        let base = field(fields.base);
        let enabled = field(fields.enabled_cores);
        if !(self.flags_end..l1.len()).contains(&base) || base % 16 != 0 {
            return Err(format!("the kernel configuration would start at {base:#x}"));
        }
        if enabled >= 1 << CoreId::ALL.len() {
            return Err(format!("the mask of enabled cores would be {enabled:#x}"));
        }
        let semaphores = base.saturating_add(field(fields.semaphores));
        let table = base.saturating_add(field(fields.buffer_table));
        if table > l1.len() {
            return Err(format!("the table of buffers would start at {table:#x}"));
        }
        if semaphores > table {
            return Err(format!(
                "the semaphores at {semaphores:#x} would lie above the buffers at {table:#x}"
            ));
        }
        let mut launch = LaunchMessage {
            arguments: base..semaphores,
            semaphores: (semaphores..table).step_by(16).collect(),
            ..LaunchMessage::default()
        };
        let cores = CoreId::ALL.into_iter().filter(|core| enabled >> core.index() & 1 != 0);
        let start_of =
            |core: CoreId| base.saturating_add(element(fields.code_offsets, core.index() as u32));
        for core in cores.clone() {
            let start = start_of(core);
            let end = match fields.code_sizes {
                Some(sizes) => start.saturating_add(element(sizes, core.index() as u32)),
                None => {
                    let later = cores.clone().map(start_of).filter(|&other| other > start);
                    later.fold(next_gap(l1, start), u32::min)
                }
            };
            if start % 4 != 0 || end <= start || end > l1.len() || l1.fetch(start) == Some(0) {
                return Err(format!("{} would have no code at {start:#x}..{end:#x}", core.name()));
            }
            launch.kernels.push((core, start..end));
        }
        for number in 0..arch.buffers as u32 {
            let mask = Field { bytes: 1, ..fields.buffer_mask };
            let used = number / 8 < fields.buffer_mask.bytes.into()
                && element(mask, number / 8) >> (number % 8) & 1 != 0;
            launch.buffers.push(if used { buffer_config(l1, table, number)? } else { None });
        }
        Ok(launch)
    }
}

/// Where the code that starts at `start` ends at the latest.
fn next_gap(l1: &Ram, start: u32) -> u32 {
    let rest = l1.bytes().get(start as usize..).unwrap_or_default();
    let blocks = rest.chunks_exact(GAP_BYTES).take_while(|block| block.iter().any(|&it| it != 0));
    start + (blocks.count() * GAP_BYTES) as u32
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
