//! Records, and the entries that they make up.

use trace_formats::buffer::code::{access, event, kind};
use trace_formats::{Lanes, Order, Scope};

pub type Record = [u32; 4];

/// Why an entry cannot be understood.
pub type Decoded<T> = Result<T, String>;

/// Whether an event takes its object's next ticket, because its stamp has put it in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ticket {
    Next,
    None,
}

/// A record and all that continue it.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a [Record]);

/// Which memory, queue and domain an entry means.
#[derive(Clone, Copy)]
pub struct Place {
    pub memory: u8,
    pub queue: Option<u8>,
    /// None for the agent's own.
    pub domain: Option<u32>,
}

impl Place {
    pub fn new(word: u32) -> Self {
        let [memory, queue, ..] = word.to_le_bytes();
        Self { memory, queue: queue.checked_sub(1), domain: (word >> 16).checked_sub(1) }
    }
}

/// The lanes of a mask, in which 0 means all.
pub fn lanes(mask: u64, existing: Lanes) -> Lanes {
    if mask == 0 { existing } else { Lanes(mask & existing.0) }
}

impl Entry<'_> {
    pub fn kind(self) -> u8 {
        self.0[0][0] as u8
    }

    pub fn flags(self) -> u8 {
        (self.0[0][0] >> 8) as u8
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags() & flag != 0
    }

    /// The three fields of a record, which are 0 past the last one.
    pub fn fields(self, record: usize) -> [u32; 3] {
        self.0.get(record).map_or([0; 3], |&[_, fields @ ..]| fields)
    }

    pub fn is_access(self) -> bool {
        matches!(self.kind(), kind::READ | kind::WRITE | kind::INSTRUCTION)
    }

    /// Refuses flags that this release does not know.
    pub fn check_flags(self) -> Decoded<()> {
        let first_unknown =
            if self.is_access() { access::BOX + access::LISTED } else { 2 * event::VARIANT };
        if self.flags() < first_unknown {
            Ok(())
        } else {
            Err(format!("its flags are {:#x}", self.flags()))
        }
    }

    /// The stamp of an event, if it has one.
    pub fn stamp(self) -> Option<u32> {
        Some(self.fields(2)[2]).filter(|&stamp| stamp != 0 && !self.is_access())
    }

    pub fn order(self) -> Order {
        match (self.has(event::NO_ACQUIRE), self.has(event::NO_RELEASE)) {
            (false, false) => Order::AcquireRelease,
            (false, true) => Order::Acquire,
            (true, false) => Order::Release,
            (true, true) => Order::Relaxed,
        }
    }

    pub fn scope(self) -> Scope {
        if self.has(event::DOMAIN_SCOPE) { Scope::Domain } else { Scope::Group }
    }
}
