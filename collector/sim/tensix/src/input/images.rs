//! The ELF files behind a run's code. For a recording they give source lines and nothing else.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use trace_formats::Frame;
use trace_sim::{Error, Sources};

use super::elf::{Elf, Line};
use crate::arch::{Arch, CoreId, Xy};

/// An index into [`Images::files`].
pub type ImageId = usize;

/// Where the code that ran lies in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub image: ImageId,
    pub address: u32,
}

/// An entry of `NAME.kernels.json`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct KernelEntry {
    pub tile: Xy,
    pub core: CoreId,
    pub elf: PathBuf,
    pub run_address: u32,
    pub elf_address: u32,
    pub size: u32,
}

#[derive(Debug, Default)]
pub struct Images {
    pub files: Vec<Elf>,
    /// For each core, the file that holds all its code outside kernels, unshifted.
    pub resident: [Option<ImageId>; 5],
    /// The kernels that ran on a core from an address, in any launch.
    kernels: FxHashMap<(Xy, CoreId, u32), Vec<Origin>>,
    /// Why some source lines are missing.
    pub notes: Vec<String>,
    /// Where source files are looked for: from the input's folder, and from the one above.
    sources: Sources,
    /// Lookups so far, which every run of the program shares.
    lines: Mutex<FxHashMap<Origin, Arc<[Line]>>>,
}

impl Images {
    pub fn beside(input: &Path) -> Self {
        Self { sources: Sources::beside(input).and_above(), ..Self::default() }
    }

    /// A line with its text, if its file can be found.
    pub fn frame(&self, line: &Line) -> Frame {
        let mut frame = self.sources.frame(&line.file, line.line);
        frame.function.clone_from(&line.function);
        frame
    }

    pub fn add(&mut self, elf: Elf) -> ImageId {
        self.files.push(elf);
        self.files.len() - 1
    }

    /// Reads `NAME.kernels.json` and the firmware that lie beside a recording, where they exist.
    pub fn of_recording(recording: &Path, arch: &Arch) -> Result<Self, Error> {
        let mut images = Self::beside(recording);
        let folder = super::folder_of(recording);
        let name = super::recording::name_of(recording);
        for core in CoreId::ALL {
            let elf = firmware_of(recording, arch, core);
            images.resident[core.index()] = elf.map(|elf| images.add(elf));
        }
        let list = folder.join(format!("{name}.kernels.json"));
        if !list.exists() {
            images
                .notes
                .push(format!("{name}.kernels.json is missing, so kernels have no source lines"));
            return Ok(images);
        }
        let mut loaded = FxHashMap::default();
        for entry in super::read_json::<Vec<KernelEntry>>(&list)? {
            let image = *loaded.entry(entry.elf).or_insert_with_key(|path| {
                match Elf::read(&folder.join(path)) {
                    Ok(elf) => Some(images.add(elf)),
                    Err(error) => {
                        images.notes.push(format!(
                            "{} gives no source lines: {}",
                            path.display(),
                            error.message
                        ));
                        None
                    }
                }
            });
            let origins =
                images.kernels.entry((entry.tile, entry.core, entry.run_address)).or_default();
            origins.extend(image.map(|image| Origin { image, address: entry.elf_address }));
        }
        Ok(images)
    }

    /// The listed kernel that is most like `code`, which a core runs from `address`.
    pub fn kernel(&self, tile: Xy, core: CoreId, address: u32, code: &[u8]) -> Option<Origin> {
        let origins = self.kernels.get(&(tile, core, address))?.iter().copied();
        origins.max_by_key(|origin| {
            equal_words(self.files[origin.image].bytes_at(origin.address), code)
        })
    }

    /// The lines at `origin`, from `look_up` unless some run has asked before.
    pub fn lines(&self, origin: Origin, look_up: impl FnOnce() -> Vec<Line>) -> Arc<[Line]> {
        self.lines.lock().entry(origin).or_insert_with(|| look_up().into()).clone()
    }
}

/// `NAME.kernels`, beside a recording.
pub fn kernel_folder(recording: &Path) -> PathBuf {
    recording.with_file_name(format!("{}.kernels", super::recording::name_of(recording)))
}

/// A core's firmware, if it lies beside a recording.
pub fn firmware_of(recording: &Path, arch: &Arch, core: CoreId) -> Option<Elf> {
    let folders = [kernel_folder(recording), recording.with_file_name("firmware")];
    folders.iter().find_map(|folder| Elf::read(&folder.join(arch.firmware_file(core))).ok())
}

/// How alike two pieces of code are. The loader rewrites a few instructions, so they are seldom
/// equal.
pub fn equal_words(a: &[u8], b: &[u8]) -> usize {
    a.chunks_exact(4).zip(b.chunks_exact(4)).filter(|(a, b)| a == b).count()
}
