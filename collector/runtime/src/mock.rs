//! A process that is only a file, for fuzzers. Its addresses are offsets in that file, so a wild
//! pointer harms nothing.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use zerocopy::IntoBytes;

use crate::api::Thread;
use crate::device::{Device, Modules, STACK_BYTES};
use crate::host::Host;
use crate::library::Library;
use crate::wire::{Action, Connection, Request};
use crate::{Observer, Settings};

/// Where the arguments after the sixth are put.
const STACK: u64 = 0x800;
/// Where memory is mapped that may lie anywhere.
const HEAP: u64 = 0x100_0000;
const PAGE_BYTES: u64 = 4096;

/// One thread of a program, and its device.
pub struct MockProcess {
    memory: File,
    heap: u64,
    socket: UnixStream,
    device: Arc<Device>,
    threads: [JoinHandle<()>; 2],
}

impl MockProcess {
    /// It calls the stand-in named `library`, such as `libcuda.so.1`.
    pub fn start(
        library: &str,
        memory: File,
        settings: Settings,
        observer: Arc<dyn Observer>,
    ) -> io::Result<Self> {
        let library = Library::ALL.into_iter().find(|it| it.name == library);
        let library = library.ok_or(io::ErrorKind::NotFound)?;
        let host = Host::new(0, memory.try_clone()?, 0);
        let device =
            Device::new(host, "mock".into(), settings, observer, Modules::default(), false);
        let (socket, other_end) = UnixStream::pair()?;
        let mut served = Thread::new(Connection(other_end), library, 1, device.clone());
        let calls = thread::Builder::new().stack_size(STACK_BYTES);
        let own = device.clone();
        let threads = [
            calls.spawn(move || _ = served.serve())?,
            thread::spawn(move || own.serve_callbacks(|_| true)),
        ];
        Ok(Self { memory, heap: HEAP, socket, device, threads })
    }

    /// Does what `stand_in/forward.c` does for a call, and returns its result.
    pub fn call(&mut self, name: &str, arguments: &[u64]) -> io::Result<u64> {
        let (registers, on_stack) = arguments.split_at(arguments.len().min(6));
        self.memory.write_all_at(on_stack.as_bytes(), STACK)?;
        self.socket.write_all(Request::new(name, registers, STACK).as_mut_bytes())?;
        loop {
            let mut reply = [0u64; 5];
            self.socket.read_exact(reply.as_mut_bytes())?;
            let [action, first, second, ..] = reply;
            let is = |it: Action| action == it as u64;
            let result = if is(Action::Return) {
                return Ok(first);
            } else if is(Action::Map) {
                self.map(first, second).unwrap_or(0)
            } else if is(Action::Print) || is(Action::LookUp) {
                let bytes = if is(Action::Print) { second } else { 256 };
                io::copy(&mut (&self.socket).take(bytes), &mut io::sink())?
            } else {
                0
            };
            self.socket.write_all(&result.to_le_bytes())?;
        }
    }

    fn map(&mut self, address: u64, bytes: u64) -> Option<u64> {
        let start = if address == 0 { self.heap } else { address };
        let end = start.checked_add(bytes)?.checked_next_multiple_of(PAGE_BYTES)?;
        self.memory.write_all_at(&[0], end).ok()?;
        if address == 0 {
            self.heap = end;
        }
        Some(start)
    }

    /// Ends the process, and waits for its device. It panics if that has.
    pub fn exit(self) {
        drop(self.socket);
        while !self.device.close() {
            thread::yield_now();
        }
        self.threads.into_iter().for_each(|it| it.join().expect("the device does not panic"));
    }
}
