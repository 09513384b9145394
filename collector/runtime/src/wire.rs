//! One thread's connection to a stand-in library. `stand_in/forward.c` is the other end.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::system;

/// What a thread says once, when it connects.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Hello {
    /// An index into `Library::ALL`.
    pub library: u64,
    pub thread: u64,
    /// The process whose state this one has inherited, or 0.
    pub forked_from: u64,
    /// Whether that had used the device by then.
    pub had_used_device: u64,
    /// An address that can be read for as long as the process lives.
    pub own_address: u64,
}

/// A call. With no name, it offers its thread for callbacks.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Request {
    name: [u8; 104],
    pub registers: [u64; 6],
    /// The address of the arguments that follow those.
    pub stack: u64,
}

impl Request {
    /// What does not fit is left out.
    pub fn new(name: &str, registers: &[u64], stack: u64) -> Self {
        let mut request = Self { stack, ..Self::new_zeroed() };
        request.name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte);
        request.registers.iter_mut().zip(registers).for_each(|(to, word)| *to = *word);
        request
    }

    pub fn name(&self) -> &str {
        let name = self.name.split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(name).unwrap_or("?")
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Return,
    Map,
    Unmap,
    Print,
    LookUp,
    Call,
    StartCallbackThread,
}

/// Where the program prints.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Output {
    Standard = 1,
    Error = 2,
}

pub(crate) struct Connection(pub UnixStream);

impl Connection {
    /// Returns with it the thread's greeting, and the memory of its process.
    pub fn accept(socket: UnixStream) -> io::Result<(Self, Hello, File)> {
        let mut hello = Hello::new_zeroed();
        let memory = system::receive_with_file(&socket, hello.as_mut_bytes())?;
        Ok((Self(socket), hello, memory))
    }

    pub fn next_request(&mut self) -> io::Result<Request> {
        let mut request = Request::new_zeroed();
        self.0.read_exact(request.as_mut_bytes()).map(|()| request)
    }

    fn send(&mut self, action: Action, [a, b, c, d]: [u64; 4]) -> io::Result<()> {
        self.0.write_all([action as u64, a, b, c, d].as_bytes())
    }

    fn ask(&mut self, action: Action, operands: [u64; 4], more: &[u8]) -> io::Result<u64> {
        self.send(action, operands)?;
        self.0.write_all(more)?;
        let mut result = [0; 8];
        self.0.read_exact(&mut result)?;
        Ok(u64::from_le_bytes(result))
    }

    /// Ends a call.
    pub fn finish(&mut self, value: u64, has_used_device: bool) -> io::Result<()> {
        self.send(Action::Return, [value, has_used_device.into(), 0, 0])
    }

    /// Gives the process zeroed memory at `address`, or with 0 anywhere. Returns where it lies.
    pub fn map(&mut self, address: u64, bytes: u64) -> Option<u64> {
        let mapped = self.ask(Action::Map, [address, bytes, 0, 0], &[]).ok()?;
        (mapped != 0 && (address == 0 || mapped == address)).then_some(mapped)
    }

    pub fn unmap(&mut self, address: u64, bytes: u64) {
        _ = self.ask(Action::Unmap, [address, bytes, 0, 0], &[]);
    }

    /// Prints through the program's own stream, so that the order with its output holds.
    pub fn print(&mut self, output: Output, text: &[u8]) {
        _ = self.ask(Action::Print, [output as u64, text.len() as u64, 0, 0], text);
    }

    /// The address of a stand-in's function.
    pub fn look_up(&mut self, library: &str, function: &str) -> Option<u64> {
        let mut names = [[0; 128]; 2];
        for (field, name) in names.iter_mut().zip([library, function]) {
            field[..127].get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        }
        self.ask(Action::LookUp, [0; 4], names.as_flattened()).ok().filter(|&it| it != 0)
    }

    /// Calls a function of the program's.
    pub fn call(&mut self, function: u64, [a, b, c]: [u64; 3]) -> io::Result<u64> {
        self.ask(Action::Call, [function, a, b, c], &[])
    }

    /// Returns whether the thread has started.
    pub fn start_callback_thread(&mut self) -> bool {
        self.ask(Action::StartCallbackThread, [0; 4], &[]).is_ok_and(|result| result == 0)
    }
}
