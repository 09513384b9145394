//! One call: its name, and its arguments as the System V ABI for x86-64 passes them.

use std::sync::Arc;

use zerocopy::{Immutable, IntoBytes};

use super::Thread;
use crate::Target;
use crate::device::{Clock, Device, StreamId, Work};
use crate::host::Host;
use crate::library::Api;
use crate::status::{Answer, Status};
use crate::wire::Request;

pub(super) struct Call<'a> {
    pub thread: &'a mut Thread,
    pub device: &'a Arc<Device>,
    pub host: &'a Host,
    pub api: Api,
    name: &'a str,
    pub stem: &'a str,
    /// That of a name such as `cuCtxCreate_v4`, and otherwise 1.
    pub version: u32,
    /// Stream 0 is the thread's own.
    has_own_stream: bool,
    /// Those that no argument has taken yet.
    registers: &'a [u64],
    stack: u64,
    /// What it returns if it succeeds.
    pub returned: u64,
}

/// The stem of a function's name, its version, and whether it is for per-thread streams.
fn parse(name: &str) -> (&str, u32, bool) {
    // Two of HIP's functions are C++, with a length of 24 before their names.
    let name = name.strip_prefix("_Z24").and_then(|it| it.get(..24)).unwrap_or(name);
    let name = name.trim_start_matches('_');
    let stem = ["cuda", "hip", "cu"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    let plain = ["_ptsz", "_ptds", "_spt"].iter().find_map(|it| stem.strip_suffix(it));
    let stem = plain.unwrap_or(stem);
    let versioned = stem.rsplit_once("_v").and_then(|(stem, it)| Some((stem, it.parse().ok()?)));
    let (stem, version) = versioned.unwrap_or((stem, 1));
    (stem, version, plain.is_some())
}

impl<'a> Call<'a> {
    pub fn new(thread: &'a mut Thread, device: &'a Arc<Device>, request: &'a Request) -> Self {
        let name = request.name();
        let (stem, version, has_own_stream) = parse(name);
        Self {
            api: thread.library.api,
            thread,
            device,
            host: &device.host,
            name,
            stem,
            version,
            has_own_stream,
            registers: &request.registers,
            stack: request.stack,
            returned: 0,
        }
    }

    /// The function, as reports call it.
    pub fn title(&self) -> Arc<str> {
        let start = self.name.find(self.stem).unwrap_or(0);
        format!("`{}`", &self.name[..start + self.stem.len()]).into()
    }

    /// Names this function as not implemented, or its form with `what`, such as " with arrays".
    pub fn unsupported(&self, what: &str) -> Status {
        self.device.unsupported(format!("{}{what}", self.title()))
    }

    /// The next argument, which is a pointer or has 64 bits.
    pub fn word(&mut self) -> Answer<u64> {
        match self.registers.split_off_first() {
            Some(&word) => Ok(word),
            None => self.on_stack().map(|[word]| word),
        }
    }

    pub fn words<const N: usize>(&mut self) -> Answer<[u64; N]> {
        let mut words = [0; N];
        for word in &mut words {
            *word = self.word()?;
        }
        Ok(words)
    }

    /// The next argument, which has 32 bits.
    pub fn int(&mut self) -> Answer<u32> {
        self.word().map(|word| word as u32)
    }

    /// The next argument, which is a structure of over 16 bytes.
    pub fn on_stack<const N: usize>(&mut self) -> Answer<[u64; N]> {
        let words = self.host.get(self.stack)?;
        self.stack = self.stack.wrapping_add(8 * N as u64);
        Ok(words)
    }

    /// The next argument, which takes two registers if both are left.
    pub fn dim3(&mut self) -> Answer<[u32; 3]> {
        let [xy, z] = if self.registers.len() >= 2 { self.words()? } else { self.on_stack()? };
        Ok([xy as u32, (xy >> 32) as u32, z as u32])
    }

    pub fn stream_of(&self, handle: u64) -> StreamId {
        match handle {
            0 if self.has_own_stream => StreamId::OfThread(self.thread.id),
            0 | 1 => StreamId::Legacy,
            2 => StreamId::OfThread(self.thread.id),
            _ => StreamId::Created(handle),
        }
    }

    /// The next argument, which is a stream.
    pub fn stream(&mut self) -> Answer<StreamId> {
        let handle = self.word()?;
        Ok(self.stream_of(handle))
    }

    /// Whether the function's name says that it takes a stream.
    pub fn is_asynchronous(&self) -> bool {
        self.stem.ends_with("Async")
    }

    /// The next argument if the function is asynchronous, and otherwise the default stream.
    pub fn stream_if_asynchronous(&mut self) -> Answer<StreamId> {
        if self.is_asynchronous() { self.stream() } else { Ok(self.stream_of(0)) }
    }

    /// Writes a result where the next argument points.
    pub fn give<T: IntoBytes + Immutable>(&mut self, value: T) -> Answer {
        let address = self.word()?;
        self.host.put(address, value)
    }

    pub fn target(&self) -> Target {
        self.device.target(&mut self.device.lock(), self.api == Api::Hip)
    }

    pub fn fresh_handle(&self) -> u64 {
        self.device.lock().handles.fresh()
    }

    pub fn submit(&self, stream: StreamId, work: Work) -> Answer<Clock> {
        self.device.submit(&mut self.device.lock(), stream, work)
    }

    pub fn wait_for(&self, clock: &Clock) -> Answer {
        self.device.synchronise(&mut self.device.lock(), clock)
    }

    pub fn wait_for_device(&self) -> Answer {
        let all = self.device.lock().all_work();
        self.wait_for(&all)
    }

    /// The address of a copy of `text` in the process, which stays there.
    pub fn text(&mut self, text: &str) -> Answer<u64> {
        if let Some(&address) = self.thread.texts.get(text) {
            return Ok(address);
        }
        let address =
            self.thread.connection.map(0, text.len() as u64 + 1).ok_or(Status::OUT_OF_MEMORY)?;
        self.host.write(address, text.as_bytes())?;
        self.thread.texts.insert(text.into(), address);
        Ok(address)
    }

    /// Fills the buffer and the size that are the next arguments with as much of `text` as fits.
    pub fn give_text(&mut self, text: &str) -> Answer {
        let buffer = self.word()?;
        let room = (self.int()? as usize).checked_sub(1).ok_or(Status::INVALID_VALUE)?;
        self.host.write(buffer, &[&text.as_bytes()[..text.len().min(room)], &[0]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_stem_has_no_prefix_and_no_suffix() {
        assert_eq!(parse("cuMemcpyHtoD_v2_ptds"), ("MemcpyHtoD", 2, true));
        assert_eq!(parse("__cudaRegisterVar"), ("RegisterVar", 1, false));
        assert_eq!(parse("hipMemcpy_spt"), ("Memcpy", 1, true));
        assert_eq!(parse("_Z24hipExtModuleLaunchKernelP18ihip").0, "ExtModuleLaunchKernel");
    }
}
