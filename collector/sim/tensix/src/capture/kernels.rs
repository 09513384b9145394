//! Finds the ELF files of a recording's kernels and firmware in tt-metal's cache, by their code.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::arch::{CoreId, Xy};
use crate::input::elf;
use crate::input::host_log::HostLog;
use crate::input::images::{KernelEntry, equal_words, kernel_folder};
use crate::input::recording::{HostStep, Recording, written_l1};
use crate::memory::Ram;
use crate::tile::address::{LOCAL_RAM, run_address};

/// How much of a file is read to compare its code.
const HEAD_BYTES: u64 = 72 << 10;
const SEARCH_DEPTH: usize = 8;
/// The share of a file's words, in percent, that must be those that ran. The loader rewrites a few.
const LEAST_SIMILARITY: usize = 80;

/// A `CORE.elf` of the cache.
struct CachedElf {
    path: PathBuf,
    core: CoreId,
    modified: SystemTime,
    address: u32,
    code: Vec<u8>,
}

impl CachedElf {
    fn read(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".elf")?;
        let core = CoreId::ALL.into_iter().find(|core| core.short_name() == name)?;
        let file = File::open(&path).ok()?;
        let mut head = Vec::new();
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok()?;
        file.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
        let (address, code) = elf::first_segment(&head)?;
        Some(Self { core, modified, address, code: code.to_vec(), path })
    }

    /// The cache keeps a kernel in `NAME/HASH/CORE/CORE.elf`.
    fn name(&self) -> String {
        let folder = self.path.ancestors().nth(3).and_then(Path::file_name);
        folder.unwrap_or_default().to_string_lossy().into()
    }
}

fn search(folder: &Path, depth: usize, found: &mut Vec<CachedElf>) {
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match depth.checked_sub(1).filter(|_| path.is_dir()) {
            Some(depth) => search(&path, depth, found),
            None => found.extend(CachedElf::read(path)),
        }
    }
}

/// The index of the file that is most like what `ran` gives for it, and of equals the newest.
fn best_match<'a>(
    cached: &[CachedElf],
    core: CoreId,
    ran: impl Fn(&CachedElf) -> &'a [u8],
) -> Option<usize> {
    let similarity = |file: &CachedElf| {
        let equal = equal_words(&file.code, ran(file));
        let words = file.code.len() / 4;
        (words > 0 && 100 * equal >= LEAST_SIMILARITY * words).then_some((equal, file.modified))
    };
    let candidates = cached.iter().enumerate().filter(|(_, file)| file.core == core);
    candidates
        .filter_map(|(index, file)| Some((similarity(file)?, index)))
        .max()
        .map(|(_, index)| index)
}

/// Calls `visit` with a tile's L1 as the host has written it, at each of its launches.
fn each_launch(recording: &Recording, mut visit: impl FnMut(Xy, &Ram)) {
    let mut memories = BTreeMap::new();
    for step in &recording.steps {
        if let HostStep::Write { tile, address, data } = step
            && recording.launched.contains(tile)
            && *address < LOCAL_RAM.into()
        {
            let l1 = memories.entry(*tile);
            let bytes = &recording.data[data.clone()];
            let l1 = l1.or_insert_with(|| Ram::new(recording.arch.l1_bytes));
            l1.write(*address as u32, bytes);
            if recording.is_launch(step) {
                visit(*tile, l1);
            }
        }
    }
}

/// The ELF files that tt-metal has built.
pub struct Cache(Vec<CachedElf>);

impl Cache {
    pub fn read(folders: &[PathBuf]) -> Self {
        let mut cached = Vec::new();
        folders.iter().for_each(|folder| search(folder, SEARCH_DEPTH, &mut cached));
        Self(cached)
    }

    /// The firmware that the host has loaded, for each core that the cache has it for.
    pub fn firmware(&self, log: &HostLog) -> BTreeMap<CoreId, &Path> {
        // Any worker that ran a kernel has it, and such a worker is written to most.
        let mut writes = BTreeMap::<Xy, usize>::new();
        for (tile, ..) in log.writes().filter(|write| log.arch.is_worker(write.0)) {
            *writes.entry(tile).or_default() += 1;
        }
        let busiest = writes.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default().0;
        let l1 = written_l1(log, busiest, usize::MAX);
        let in_place =
            |file: &CachedElf| l1.bytes().get(file.address as usize..).unwrap_or_default();
        let found = |core| Some((core, &*self.0[best_match(&self.0, core, in_place)?].path));
        CoreId::ALL.into_iter().filter_map(found).collect()
    }

    /// Writes `NAME.kernels.json` beside the recording at `path`, and copies the files that it
    /// lists into the folder `NAME.kernels`.
    pub fn save_kernels(&self, recording: &Recording, path: &Path) -> io::Result<()> {
        let Recording { arch, layout, .. } = recording;
        let folder = kernel_folder(path);
        let mut list = Vec::new();
        let mut copies = BTreeMap::new();
        let mut matches = BTreeMap::new();
        each_launch(recording, |tile, l1| {
            for (core, range) in layout.launch_message(l1, arch).unwrap_or_default().kernels {
                let code = &l1.bytes()[range.start as usize..range.end as usize];
                let found = matches
                    .entry((core, code.to_vec()))
                    .or_insert_with(|| best_match(&self.0, core, |_| code));
                let Some(index) = *found else { continue };
                let file = &self.0[index];
                let number = copies.len() + 1;
                let name = copies.entry(index).or_insert_with(|| {
                    format!("{number}.{}.{}.elf", file.name(), core.short_name())
                });
                list.push(KernelEntry {
                    tile,
                    core,
                    run_address: run_address(arch, core, range.start),
                    elf: Path::new(folder.file_name().unwrap_or_default()).join(name),
                    elf_address: file.address,
                    size: range.len() as u32,
                });
            }
        });
        list.sort();
        list.dedup();
        copies.iter().try_for_each(|(&index, name)| {
            fs::copy(&self.0[index].path, folder.join(name)).map(drop)
        })?;
        fs::write(folder.with_added_extension("json"), serde_json::to_string(&list)? + "\n")
    }
}
