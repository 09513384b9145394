//! Clock readings that wrap, made into cycles that do not.

/// One agent's view of a counter that its group shares.
pub struct Clock {
    /// The range of a reading; 1 if there are none.
    range: u64,
    now: Option<u64>,
}

impl Clock {
    pub fn new(bits: u32) -> Self {
        Self { range: 1 << bits, now: None }
    }

    pub fn is_running(&self) -> bool {
        self.range > 1
    }

    /// The cycle of the next reading. `origin` is the group's first cycle, once any agent has had
    /// one.
    #[inline]
    pub fn read(&mut self, reading: u32, origin: &mut Option<u64>) -> u64 {
        // Lanes that run apart can record slightly out of order, and an agent can start well before
        // another.
        let (from, backwards) = match self.now {
            Some(now) => (now, self.range / 16),
            None => (*origin.get_or_insert(self.range + u64::from(reading)), self.range / 2),
        };
        let earliest = from.saturating_sub(backwards);
        *self.now.insert(
            earliest.wrapping_add(u64::from(reading).wrapping_sub(earliest) & (self.range - 1)),
        )
    }
}
