//! A host's log read with a launch layout: its writes, its launches and its waits.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use trace_sim::Error;

use super::host_log::{HostAccess, HostLog};
use super::images;
use super::layout::{GO, Layout};
use crate::arch::{Arch, CoreId, Xy};
use crate::memory::Ram;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostStep {
    /// The bytes are a range of [`Recording::data`].
    Write { tile: Xy, address: u64, data: Range<usize> },
    /// The host went on only when the tile's firmware had finished.
    AwaitDone(Xy),
}

#[derive(Debug)]
pub struct Recording {
    pub arch: &'static Arch,
    pub layout: Layout,
    pub steps: Vec<HostStep>,
    pub data: Vec<u8>,
    /// The tiles that ever run a kernel.
    pub launched: BTreeSet<Xy>,
    /// The host never closed the device.
    pub is_cut_short: bool,
    pub drives_other_chips: bool,
}

/// Why no layout explains a log.
#[derive(Debug)]
pub struct Misfit {
    pub message: String,
    /// Some layout finds a launch in it.
    pub has_launch: bool,
}

/// `NAME` of `NAME.tthost.zst`.
pub fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".zst").trim_end_matches(".tthost").to_owned()
}

impl Recording {
    /// Reads a recording with the layout that was saved with it. An older one has that of its
    /// firmware, or one from the table.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let log = HostLog::read(path, None)?;
        let arch = log.arch;
        let layouts = match Layout::saved_with(path)? {
            Some(saved) => vec![saved],
            None => {
                let firmware = images::firmware_of(path, arch, CoreId::Brisc);
                let derived = firmware.as_ref().and_then(Layout::derive);
                derived.into_iter().chain(Layout::table(arch)).collect()
            }
        };
        let fits_other_chip = || {
            let other = HostLog::read(path, Some(arch.other()));
            other.is_ok_and(|log| fitting_layout(&log, &Layout::table(log.arch)).is_ok())
        };
        match fitting_layout(&log, &layouts) {
            Ok(layout) => Ok(Self::new(log, layout)),
            Err(_) if fits_other_chip() => Err(Error::new(format!(
                "the header says {}, but the host drives a {} device",
                arch.name,
                arch.other().name
            ))),
            Err(misfit) => Err(Error::new(misfit.message)),
        }
    }

    pub fn new(log: HostLog, layout: Layout) -> Self {
        let launched: BTreeSet<_> = launches(&log, &layout).map(|(_, tile)| tile).collect();
        let HostLog { arch, accesses, data, is_cut_short, drives_other_chips } = log;
        let step = |HostAccess { tile, address, data }| match data {
            Some(data) => Some(HostStep::Write { tile, address, data }),
            None => {
                (address + 3 == u64::from(layout.go_signal)).then_some(HostStep::AwaitDone(tile))
            }
        };
        let last_waits = launched.iter().copied().map(HostStep::AwaitDone);
        let steps = accesses.into_iter().filter_map(step).chain(last_waits).collect();
        Self { arch, layout, steps, data, launched, is_cut_short, drives_other_chips }
    }

    /// Whether a step starts a launch.
    pub fn is_launch(&self, step: &HostStep) -> bool {
        matches!(step, HostStep::Write { tile, address, data }
            if self.layout.go_signal_in(*address, &self.data[data.clone()]) == Some(GO)
                && self.launched.contains(tile))
    }
}

/// Each go signal to a worker, with its number among the writes.
fn launches<'l>(log: &'l HostLog, layout: &'l Layout) -> impl Iterator<Item = (usize, Xy)> + 'l {
    log.writes().enumerate().filter_map(|(number, (tile, address, bytes))| {
        let is_go = layout.go_signal_in(address, bytes) == Some(GO);
        (is_go && log.arch.is_worker(tile)).then_some((number, tile))
    })
}

/// A tile's L1 after the first `writes` writes to all tiles.
pub fn written_l1(log: &HostLog, tile: Xy, writes: usize) -> Ram {
    let mut l1 = Ram::new(log.arch.l1_bytes);
    for (_, address, bytes) in log.writes().take(writes).filter(|write| write.0 == tile) {
        l1.write(address.try_into().unwrap_or(u32::MAX), bytes);
    }
    l1
}

/// The first of `layouts` under which the first launch makes sense. There must be at least one.
pub fn fitting_layout(log: &HostLog, layouts: &[Layout]) -> Result<Layout, Misfit> {
    let mut refusal = None;
    // Zeros fit every layout, so one that finds no kernel is the last choice.
    let mut empty = None;
    for layout in layouts {
        let Some((number, tile)) = launches(log, layout).next() else { continue };
        match layout.launch_message(&written_l1(log, tile, number + 1), log.arch) {
            Ok(message) if message.kernels.is_empty() => empty = empty.or(Some(*layout)),
            Ok(_) => return Ok(*layout),
            Err(problem) => {
                refusal.get_or_insert(layout.refusal(&format!("on {tile}, {problem}")));
            }
        }
    }
    let no_launch = || {
        layouts[0].refusal(&format!(
            "no worker gets a go signal at {:#x}, so the program launched no kernel in slow \
             dispatch, or another release of tt-metal made the recording",
            layouts[0].go_signal
        ))
    };
    empty.ok_or_else(|| Misfit {
        has_launch: refusal.is_some(),
        message: refusal.unwrap_or_else(no_launch),
    })
}
