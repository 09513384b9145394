//! What the hardware keeps of a phase barrier.

use trace_formats::{Op, Phase};

use crate::draft::counted;

#[derive(Clone, Debug, Default, Hash)]
pub struct State {
    /// How often it has been initialised.
    pub initialisations: u32,
    pub live: bool,
    /// The phases completed since then, which is also the number of the current one.
    pub completed: u32,
    pub expected: i64,
    pub pending: i64,
    /// Bytes expected and not delivered. It is negative while deliveries are ahead.
    pub bytes: i64,
}

/// Whether a wait for `phase` asks for an odd one.
pub fn is_odd(phase: Phase) -> bool {
    match phase {
        Phase::Token(number) => number % 2 == 1,
        _ => phase == Phase::Parity(true),
    }
}

impl State {
    pub fn new(count: Option<u32>) -> Self {
        let expected = count.unwrap_or(0).into();
        Self { live: count.is_some(), expected, pending: expected, ..Self::default() }
    }

    #[inline]
    pub fn allows(&self, op: &Op) -> bool {
        match *op {
            Op::WaitPhase { phase, .. } => self.live && is_odd(phase) != (self.completed % 2 == 1),
            _ => true,
        }
    }

    #[inline]
    pub fn step(&mut self, op: &Op) {
        match *op {
            Op::Init { depth, .. } => {
                *self = Self { initialisations: self.initialisations + 1, ..Self::new(Some(depth)) }
            }
            Op::Invalidate => self.live = false,
            Op::Signal { count, bytes, leave } => {
                self.expected -= if leave { i64::from(count) } else { 0 };
                self.pending -= i64::from(count);
                self.deliver(-i64::from(bytes));
            }
            Op::Transfer { bytes, .. } => self.deliver(bytes.into()),
            _ => {}
        }
    }

    fn deliver(&mut self, bytes: i64) {
        self.bytes -= bytes;
        if self.live && self.pending <= 0 && self.bytes == 0 {
            let phases = 1 + -self.pending / self.expected.max(1);
            self.completed = self.completed.wrapping_add(phases as u32);
            self.pending += phases * self.expected;
        }
    }

    /// Whether a copy of this size brings more than all that the phase still lacks. A device
    /// delivers it in pieces, so the phase may end partway through it.
    #[inline]
    pub fn is_overrun_by(&self, bytes: u32) -> bool {
        self.live && self.pending <= 0 && (1..i64::from(bytes)).contains(&self.bytes)
    }

    /// Whether the current phase has begun and not ended.
    pub fn is_half_done(&self) -> bool {
        self.live && (self.pending != self.expected || self.bytes != 0)
    }

    pub fn describe(&self) -> String {
        if !self.live {
            return "not initialised".into();
        }
        let bytes = match self.bytes {
            0 => String::new(),
            1.. => format!(", {} still expected", counted(self.bytes, "byte")),
            _ => format!(", {} more than expected", counted(-self.bytes, "byte")),
        };
        format!(
            "phase {}, {} of {} in{bytes}",
            self.completed,
            self.expected - self.pending,
            counted(self.expected, "arrival")
        )
    }
}
