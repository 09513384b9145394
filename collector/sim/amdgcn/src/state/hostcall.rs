//! The buffer through which ROCm's device libraries call the host, as `printf` and `assert` do.
//!
//! On a GPU all waves take packets from one buffer, and wait for the host's answer. Here each wave
//! has its own, with one packet, among its private addresses. Its stacks read as if nobody else
//! used them, and the answer is there at once. So a call orders nothing, and never polls.

use std::ops::Range;

use trace_device::{Bytes, Taint};

use super::value::LaneValue;
use crate::arch::addresses::{HOSTCALL_BUFFER, HOSTCALL_OFFSET};

/// The stack that a packet is pushed on when it is ready.
const READY_STACK: u32 = 32;
/// What follows the fields of the buffer. Libraries that read it use another protocol.
pub const LATER_FIELDS: Range<u64> = HOSTCALL_BUFFER + 48..HOSTCALL_BUFFER + SIGNAL as u64;
/// The doorbell. It is all zeros, so it raises no interrupt.
const SIGNAL: u32 = 0x100;
const HEADER: u32 = 0x200;
const ACTIVE_LANES: u32 = HEADER + 8;
const SERVICE: u32 = HEADER + 16;
/// Its lowest bit is cleared when the host has answered.
const CONTROL: u32 = HEADER + 20;
const PAYLOAD: u32 = 0x400;
const LANE_BYTES: u32 = 64;

/// A number and whether it is known.
pub type Word = (u64, Taint);

#[derive(Clone, Hash)]
pub struct Hostcall {
    packet: Bytes,
    is_ready: bool,
    /// What each lane has sent of a message that takes several packets.
    pub messages: Vec<Vec<Option<u64>>>,
}

impl Hostcall {
    pub fn new() -> Self {
        let packet = Bytes::zeroed((PAYLOAD + 64 * LANE_BYTES) as usize);
        Self { packet, is_ready: false, messages: vec![Vec::new(); 64] }
    }

    /// `offset` is a private one. A wave that has not written has no `buffer` yet.
    #[cold]
    pub fn read(buffer: Option<&Self>, offset: u32, bytes: usize) -> LaneValue {
        let offset = offset - HOSTCALL_OFFSET;
        let field = match offset / 8 {
            0 => HOSTCALL_BUFFER + u64::from(HEADER),
            1 => HOSTCALL_BUFFER + u64::from(PAYLOAD),
            2 => HOSTCALL_BUFFER + u64::from(SIGNAL),
            // The top of the free stack is a tag, and no index: the mask of indices is 0.
            3 => 1,
            _ => match buffer.filter(|_| offset >= HEADER && offset != CONTROL) {
                Some(buffer) => return buffer.packet.read_word(offset.into(), bytes),
                None => 0,
            },
        };
        ((field >> (offset % 8 * 8)) as u32, [Taint::KNOWN; 2])
    }

    #[cold]
    pub fn write(&mut self, offset: u32, bytes: usize, value: LaneValue) {
        let offset = offset - HOSTCALL_OFFSET;
        self.is_ready |= offset == READY_STACK;
        self.packet.write_word(offset.into(), bytes, value);
    }

    /// The service that is asked for and the lanes that ask, once for each packet.
    pub fn take_request(&mut self) -> Option<[Word; 2]> {
        let fields = [(SERVICE, 4), (ACTIVE_LANES, 8)];
        let read = |(offset, bytes): (u32, _)| self.packet.read_number(offset.into(), bytes);
        std::mem::take(&mut self.is_ready).then(|| fields.map(read))
    }

    /// One of the eight words that a lane sends.
    pub fn argument(&self, lane: usize, index: u64) -> Word {
        self.packet.read_number(Self::slot(lane) + 8 * index, 8)
    }

    pub fn answer(&mut self, lane: usize, value: u64) {
        self.packet.write(Self::slot(lane), &value.to_le_bytes(), Taint::KNOWN);
    }

    fn slot(lane: usize) -> u64 {
        (PAYLOAD + LANE_BYTES * lane as u32).into()
    }
}
