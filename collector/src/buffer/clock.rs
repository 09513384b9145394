//! Clock readings that wrap, made into cycles that do not.

use trace_formats::Lanes;

/// One agent's view of a counter that its group shares.
pub struct Clock {
    /// The bits of a reading; 0 if there are none.
    mask: u64,
    now: Option<u64>,
    /// The latest cycle so far, and the lanes that read it.
    latest: u64,
    latest_lanes: Lanes,
}

/// When an entry was recorded.
pub struct Reading {
    pub cycle: u64,
    /// By how much it lies before an earlier reading of the same lane. The clock was set back, or
    /// nearly its whole range has passed, so times around here are wrong.
    pub step_back: Option<u64>,
}

impl Clock {
    /// A clock whose readings have 0 to 64 bits.
    pub fn new(bits: u32) -> Self {
        let mask = 1u64.checked_shl(bits).map_or(u64::MAX, |range| range - 1);
        Self { mask, now: None, latest: 0, latest_lanes: Lanes(0) }
    }

    pub fn is_running(&self) -> bool {
        self.mask != 0
    }

    /// The next reading, by `lanes`. `origin` is the group's first cycle, once any agent has had
    /// one.
    #[inline]
    pub fn read(&mut self, reading: u64, lanes: Lanes, origin: &mut Option<u64>) -> Reading {
        let cycle = self.unwrap(reading, origin);
        self.now = Some(cycle);
        // Only one lane's own readings are sure to be recorded in their order.
        let has_stepped_back = cycle < self.latest && lanes.0 & self.latest_lanes.0 != 0;
        let step_back = has_stepped_back.then(|| self.latest - cycle);
        if cycle >= self.latest || has_stepped_back {
            self.latest = cycle;
            self.latest_lanes = lanes;
        }
        Reading { cycle, step_back }
    }

    /// The first cycle with these low bits that is not too far back.
    #[inline]
    fn unwrap(&self, reading: u64, origin: &mut Option<u64>) -> u64 {
        let range = u128::from(self.mask) + 1;
        let earliest = match self.now {
            // Lanes that run apart can record slightly out of order.
            Some(now) => now.saturating_sub((range / 16) as u64),
            // An agent can start well before another, so the first cycle leaves room below it.
            None => {
                let origin = origin.get_or_insert((range as u64).wrapping_add(reading & self.mask));
                origin.saturating_sub((range / 2) as u64)
            }
        };
        earliest.wrapping_add(reading.wrapping_sub(earliest) & self.mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cycles since the first reading, and the steps back.
    fn read(bits: u32, readings: &[(u64, u64)]) -> Vec<(i128, Option<u64>)> {
        let mut clock = Clock::new(bits);
        let mut origin = None;
        let read = |&(lanes, reading): &(u64, u64)| {
            let Reading { cycle, step_back } = clock.read(reading, Lanes(lanes), &mut origin);
            (i128::from(cycle) - i128::from(origin.unwrap()), step_back)
        };
        readings.iter().map(read).collect()
    }

    #[test]
    fn a_wait_of_nearly_the_whole_range_is_a_step_back_unless_readings_are_wide() {
        let readings = [(1, 1000), (1, 4_150_001_000)];
        assert_eq!(read(32, &readings)[1], (-144_967_296, Some(144_967_296)));
        assert_eq!(read(48, &readings)[1], (4_150_000_000, None));
        assert_eq!(read(64, &readings)[1], (4_150_000_000, None));
        assert_eq!(read(64, &[(1, u64::MAX), (1, u64::MAX - 5)])[1], (-5, Some(5)));
    }

    #[test]
    fn lanes_may_overtake_each_other_but_not_themselves() {
        let steps = read(32, &[(1, 100), (2, 90), (1, 95), (3, 96)]);
        assert_eq!(steps, [(0, None), (-10, None), (-5, Some(5)), (-4, None)]);
    }
}
