//! The memory of the program's process. Every pointer that it sends is followed through here, so a
//! bad one is an error of that call.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use trace_device::HostBytes;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::status::{Answer, Status, require};

const PAGE_BYTES: u64 = 4096;
/// The longest name, text or image that a program may hand over.
pub(crate) const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub(crate) struct Host {
    pub process: u32,
    memory: File,
    own_address: u64,
}

impl Host {
    pub fn new(process: u32, memory: File, own_address: u64) -> Self {
        Self { process, memory, own_address }
    }

    /// Whether the process has neither ended nor become another program.
    pub fn is_alive(&self) -> bool {
        self.get::<u8>(self.own_address).is_ok()
    }

    /// How many threads it has, if that can be told.
    pub fn threads(&self) -> Option<usize> {
        fs::read_dir(format!("/proc/{}/task", self.process)).ok().map(Iterator::count)
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Answer {
        self.memory.read_exact_at(into, address).map_err(|_| Status::INVALID_VALUE)
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Answer {
        self.memory.write_all_at(data, address).map_err(|_| Status::INVALID_VALUE)
    }

    pub fn get<T: FromBytes + IntoBytes>(&self, address: u64) -> Answer<T> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn put<T: IntoBytes + Immutable>(&self, address: u64, value: T) -> Answer {
        self.write(address, value.as_bytes())
    }

    /// Likewise, for a result that the caller need not ask for.
    pub fn put_if_wanted<T: IntoBytes + Immutable>(&self, address: u64, value: T) -> Answer {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }

    pub fn array<T: FromBytes + IntoBytes + Clone>(
        &self,
        address: u64,
        count: u64,
    ) -> Answer<Vec<T>> {
        require(count <= MOST_BYTES / size_of::<T>() as u64, Status::INVALID_VALUE)?;
        let mut values = vec![T::new_zeroed(); count as usize];
        self.read(address, values.as_mut_bytes())?;
        Ok(values)
    }

    /// A C string, without its end.
    pub fn string(&self, address: u64) -> Answer<String> {
        let mut bytes = Vec::new();
        loop {
            // The next page may not be there.
            let next = address.wrapping_add(bytes.len() as u64);
            let piece: Vec<u8> = self.array(next, PAGE_BYTES - next % PAGE_BYTES)?;
            let end = piece.iter().position(|&byte| byte == 0);
            bytes.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(String::from_utf8_lossy(&bytes).into_owned());
            }
            require((bytes.len() as u64) < MOST_BYTES, Status::INVALID_VALUE)?;
        }
    }
}

/// Memory that the host and the device share, as launches have found it. Each page is fetched when
/// it is first read, and then kept, so that a check sees what the launch saw.
#[derive(Debug)]
pub(crate) struct Mirror {
    host: Arc<Host>,
    start: u64,
    bytes: u64,
    /// By their offset, in pages. Threads read them with no lock.
    pages: OnceLock<Box<[Page]>>,
}

type Page = OnceLock<Box<[u8]>>;

impl Mirror {
    pub fn new(host: Arc<Host>, start: u64, bytes: u64) -> Arc<Self> {
        Arc::new(Self { host, start, bytes, pages: OnceLock::new() })
    }

    /// One of the same memory that has fetched nothing.
    pub fn renewed(&self) -> Arc<Self> {
        Self::new(self.host.clone(), self.start, self.bytes)
    }

    fn fetch(&self, page: u64) -> Box<[u8]> {
        let offset = page * PAGE_BYTES;
        let mut data = vec![0; (self.bytes - offset).min(PAGE_BYTES) as usize];
        // A process that has gone leaves zeros, and its report says that it failed.
        _ = self.host.read(self.start + offset, &mut data);
        data.into()
    }

    fn page(&self, number: u64) -> &[u8] {
        let unfetched = || vec![Page::new(); self.bytes.div_ceil(PAGE_BYTES) as usize].into();
        self.pages.get_or_init(unfetched)[number as usize].get_or_init(|| self.fetch(number))
    }

    pub fn is_used(&self) -> bool {
        self.pages.get().is_some()
    }

    /// Whether the host now holds other bytes than were fetched.
    pub fn is_stale(&self) -> bool {
        let mut pages = (0..).zip(self.pages.get().into_iter().flatten());
        pages.any(|(number, page)| page.get().is_some_and(|data| *data != self.fetch(number)))
    }
}

impl HostBytes for Mirror {
    fn read(&self, offset: u64, into: &mut [u8]) {
        read_in_blocks(offset, into, PAGE_BYTES, |number| self.page(number));
    }

    fn around(&self, offset: u64) -> Option<(u64, &[u8])> {
        Some((offset - offset % PAGE_BYTES, self.page(offset / PAGE_BYTES)))
    }
}

/// Fills `into` from `offset` of memory that is kept in numbered blocks of `block_bytes`.
#[inline]
pub(crate) fn read_in_blocks<'a>(
    mut offset: u64,
    mut into: &mut [u8],
    block_bytes: u64,
    block: impl Fn(u64) -> &'a [u8],
) {
    while !into.is_empty() {
        let rest = &block(offset / block_bytes)[(offset % block_bytes) as usize..];
        let count = rest.len().min(into.len());
        into.split_off_mut(..count).expect("it is no longer").copy_from_slice(&rest[..count]);
        offset += count as u64;
    }
}
