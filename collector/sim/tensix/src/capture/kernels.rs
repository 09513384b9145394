//! Finds the ELF files of a recording's kernels and firmware in tt-metal's cache, by their code.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::arch::{CoreId, Xy};
use crate::input::elf;
use crate::input::images::{KernelEntry, equal_words};
use crate::input::layout::{GO, Layout};
use crate::input::recording::{self, HostStep, Recording, go_signal};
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
            if go_signal(recording.arch, *address, bytes) == Some(GO) {
                visit(*tile, l1);
            }
        }
    }
}

/// Writes `NAME.kernels.json` and the folder `NAME.kernels` beside the recording at `path`.
pub fn save(recording: &Recording, path: &Path, caches: &[PathBuf]) -> io::Result<()> {
    let arch = recording.arch;
    let folder = format!("{}.kernels", recording::name_of(path));
    let mut cached = Vec::new();
    caches.iter().for_each(|cache| search(cache, SEARCH_DEPTH, &mut cached));
    let mut list = Vec::new();
    let mut copies = BTreeMap::new();
    let mut matches = BTreeMap::new();
    let mut firmware = None;
    each_launch(recording, |tile, l1| {
        let in_place =
            |file: &CachedElf| l1.bytes().get(file.address as usize..).unwrap_or_default();
        firmware.get_or_insert_with(|| CoreId::ALL.map(|core| best_match(&cached, core, in_place)));
        for (core, range) in Layout::of(arch).launch_message(l1, arch).unwrap_or_default().kernels {
            let code = &l1.bytes()[range.start as usize..range.end as usize];
            let found = matches
                .entry((core, code.to_vec()))
                .or_insert_with(|| best_match(&cached, core, |_| code));
            let Some(index) = *found else { continue };
            let file = &cached[index];
            let number = copies.len() + 1;
            let name = copies
                .entry(index)
                .or_insert_with(|| format!("{number}.{}.{}.elf", file.name(), core.short_name()));
            let elf = Path::new(&folder).join(name);
            let run_address = run_address(arch, core, range.start);
            list.push(KernelEntry {
                tile,
                core,
                run_address,
                elf,
                elf_address: file.address,
                size: range.len() as u32,
            });
        }
    });
    for index in firmware.into_iter().flatten().flatten() {
        copies.entry(index).or_insert_with(|| arch.firmware_file(cached[index].core));
    }
    list.sort();
    list.dedup();
    let folder = path.with_file_name(folder);
    fs::create_dir_all(&folder)?;
    copies.iter().try_for_each(|(&index, name)| {
        fs::copy(&cached[index].path, folder.join(name)).map(drop)
    })?;
    fs::write(folder.with_added_extension("json"), serde_json::to_string(&list)? + "\n")
}
