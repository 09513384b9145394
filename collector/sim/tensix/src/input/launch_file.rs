//! A launch file: the chip, an ELF file for each core that runs, and what boot and the host left
//! in the semaphores and in L1.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use trace_sim::Error;

use super::elf::Elf;
use super::images::Images;
use super::l1_words::{Block, Sweep};
use crate::arch::{Arch, BLACKHOLE, CoreId, WORMHOLE};
use crate::tile::address::{LOCAL_RAM, LOCAL_RAM_BYTES};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LaunchFile {
    arch: Chip,
    programs: BTreeMap<CoreId, PathBuf>,
    #[serde(default)]
    semaphores: Vec<BootSemaphore>,
    #[serde(default)]
    l1: Vec<Block>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Chip {
    #[serde(alias = "wormhole_b0")]
    Wormhole,
    Blackhole,
    Quasar,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BootSemaphore {
    pub index: usize,
    pub max: u32,
    #[serde(default)]
    pub value: u32,
}

/// A program that runs with no firmware.
pub struct BareMetal {
    pub arch: &'static Arch,
    pub images: Images,
    pub semaphores: Vec<BootSemaphore>,
    pub sweep: Sweep,
}

pub fn read(path: &Path) -> Result<BareMetal, Error> {
    let launch: LaunchFile = super::read_json(path)?;
    let arch = match launch.arch {
        Chip::Wormhole => &WORMHOLE,
        Chip::Blackhole => &BLACKHOLE,
        Chip::Quasar => return Err(Error::new(super::QUASAR)),
    };
    if launch.programs.is_empty() {
        return Err(Error::new(
            "\"programs\" is empty; name an ELF file for trisc0, trisc1 or trisc2",
        ));
    }
    if let Some(wrong) =
        launch.semaphores.iter().find(|s| s.index > 7 || s.max > 15 || s.value > 15)
    {
        return Err(Error::new(format!(
            "semaphore {} has max {} and value {}; a tile has semaphores 0 to 7, which count to 15",
            wrong.index, wrong.max, wrong.value
        )));
    }
    let mut images = Images::beside(path);
    for (core, file) in &launch.programs {
        let file = super::folder_of(path).join(file);
        let elf = Elf::read(&file)?;
        let fits = elf.check_arch(arch).and_then(|()| check_segments(&elf, arch, &images.files));
        fits.map_err(|message| Error::new(message).in_file(&file))?;
        images.resident[core.index()] = Some(images.add(elf));
    }
    let sweep = Sweep::new(&launch.l1, &images.files, arch).map_err(Error::new)?;
    Ok(BareMetal { arch, images, semaphores: launch.semaphores, sweep })
}

fn check_segments(elf: &Elf, arch: &Arch, others: &[Elf]) -> Result<(), String> {
    for segment in elf.segments.iter().filter(|segment| segment.memory_bytes > 0) {
        let start = segment.address;
        let end = segment.address.saturating_add(segment.memory_bytes);
        if start >= LOCAL_RAM && end <= LOCAL_RAM + LOCAL_RAM_BYTES {
            continue;
        }
        if end > arch.l1_bytes {
            return Err(format!(
                "the segment at {start:#x}..{end:#x} is in neither L1 nor the core's own memory"
            ));
        }
        let differ = |a: &[u8], b: &[u8]| a.iter().zip(b).any(|(a, b)| a != b);
        let clashes = |other: &Elf| {
            let starts = other.segments.iter().map(|theirs| theirs.address).chain([start]);
            starts
                .filter(|at| (start..end).contains(at))
                .any(|at| differ(elf.bytes_at(at), other.bytes_at(at)))
        };
        if others.iter().any(clashes) {
            return Err(format!(
                "the segment at {start:#x}..{end:#x} overlaps another core's; the cores share L1"
            ));
        }
    }
    if elf.bytes_at(elf.entry).is_empty() {
        return Err(format!("the entry point {:#x} is in no segment", elf.entry));
    }
    Ok(())
}
