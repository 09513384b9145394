//! An uncompressed recording that is whole at every moment.
//!
//! Invariant: the file ends in an end record, which the next flush overwrites. So a program that is
//! killed leaves a usable recording. A poll that gets the same answer again is left out, and so are
//! the writes to the TLB configuration that only it needed.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const READ: u32 = 0;
const WRITE: u32 = 1;
const END: u32 = 3;
const HEADER_BYTES: u64 = 16;
const END_BYTES: usize = 16;
const CLOSED: u64 = 0;
const ABANDONED: u64 = 1;
const TLB_CONFIG: Range<u64> = 0x1_1FC0_0000..0x1_1FC0_1000;
/// A longer read fetches results, which nothing replays.
const LONGEST_POLL: usize = 64;
const BUFFER_BYTES: usize = 1 << 20;

pub struct Log {
    file: File,
    path: PathBuf,
    /// Where the end record lies.
    end: u64,
    buffer: Vec<u8>,
    /// The bytes of the TLB configuration, and whether each has yet to be logged.
    tlb_config: BTreeMap<u64, (u8, bool)>,
    /// The sum of a hash of each of those bytes.
    tlb_config_hash: u64,
    hasher: RandomState,
    /// The hashes of the reads since the last write.
    polls: HashSet<u64>,
    /// When the host last wrote, or read something new.
    last_progress: Instant,
    timeout: Duration,
}

impl Log {
    /// Starts the next recording in `folder`. A program makes one each time that it opens the
    /// device.
    pub fn create(folder: &Path, arch: u32, timeout: Duration) -> io::Result<Self> {
        let mut number = 1;
        let (file, path) = loop {
            let path = folder.join(format!("{number}.tthost"));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                file => break (file?, path),
            }
        };
        let buffer = [&b"TTHOST\r\n"[..], &1u32.to_le_bytes(), &arch.to_le_bytes()].concat();
        let mut log = Self {
            file,
            path,
            end: 0,
            buffer,
            tlb_config: BTreeMap::new(),
            tlb_config_hash: 0,
            hasher: RandomState::new(),
            polls: HashSet::new(),
            last_progress: Instant::now(),
            timeout,
        };
        log.flush().map(|()| log)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        if !TLB_CONFIG.contains(&address) {
            self.polls.clear();
            return self.log(WRITE, address, bytes);
        }
        for (address, &byte) in (address..).zip(bytes) {
            let old = self.tlb_config.insert(address, (byte, true));
            let hash = |byte: u8| self.hasher.hash_one((address, byte));
            self.tlb_config_hash = self
                .tlb_config_hash
                .wrapping_add(hash(byte))
                .wrapping_sub(old.map_or(0, |old| hash(old.0)));
        }
        Ok(())
    }

    /// Fails with `TimedOut` once the host has polled in vain for too long.
    pub fn read(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        if self.polls.insert(self.hasher.hash_one((self.tlb_config_hash, address, bytes))) {
            return self.log(READ, address, if bytes.len() > LONGEST_POLL { &[] } else { bytes });
        }
        if self.last_progress.elapsed() < self.timeout {
            return Ok(());
        }
        self.flush()?;
        let message = format!(
            "the device has not changed for {:?}, so the program is taken to hang",
            self.timeout
        );
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    }

    fn log(&mut self, kind: u32, address: u64, bytes: &[u8]) -> io::Result<()> {
        let fresh = self
            .tlb_config
            .iter_mut()
            .filter_map(|(&at, (byte, fresh))| std::mem::take(fresh).then_some((at, *byte)));
        for run in fresh.collect::<Vec<_>>().chunk_by(|a, b| a.0 + 1 == b.0) {
            self.append(WRITE, run[0].0, &run.iter().map(|&(_, byte)| byte).collect::<Vec<_>>());
        }
        self.append(kind, address, bytes);
        self.last_progress = Instant::now();
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn append(&mut self, kind: u32, address: u64, bytes: &[u8]) {
        self.buffer.extend(kind.to_le_bytes());
        self.buffer.extend((bytes.len() as u32).to_le_bytes());
        self.buffer.extend(address.to_le_bytes());
        self.buffer.extend(bytes);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() { Ok(()) } else { self.end_with(ABANDONED) }
    }

    /// tt-metal first opens the device only to see what it is. That leaves no recording.
    pub fn close(&mut self) -> io::Result<()> {
        let is_empty = self.end == HEADER_BYTES && self.buffer.is_empty();
        if is_empty { fs::remove_file(&self.path) } else { self.end_with(CLOSED) }
    }

    fn end_with(&mut self, how: u64) -> io::Result<()> {
        self.append(END, how, &[]);
        self.file.write_all_at(&self.buffer, self.end)?;
        self.end += (self.buffer.len() - END_BYTES) as u64;
        debug_assert!(self.end >= HEADER_BYTES);
        self.buffer.clear();
        Ok(())
    }
}
