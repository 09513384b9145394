//! Totals for each agent and site, and the first iteration that differs from the others.
//!
//! An agent's iteration runs from one of its waits on the counter to the next.

use trace_formats::{AgentId, SiteId};

use crate::draft::Place;

/// How many different iterations of one agent, and how many sites, are told apart.
const MOST_KINDS: usize = 8;
const MOST_SITES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Iteration {
    /// Its number, from 1.
    pub number: u64,
    /// What the agent posted and got in it.
    pub amounts: [i64; 2],
    /// Its last operation.
    pub place: Place,
}

#[derive(Debug)]
struct Beat {
    current: Iteration,
    /// The first iteration of each kind, and how many there were.
    kinds: Vec<(Iteration, u64)>,
}

#[derive(Debug, Default)]
pub struct Rhythm {
    beats: Vec<Beat>,
    /// For each agent, site and direction, the total.
    pub totals: Vec<(AgentId, SiteId, usize, i64)>,
}

impl Rhythm {
    #[inline]
    pub fn wait(&mut self, place: Place) {
        let first = Iteration { number: 1, amounts: [0; 2], place };
        match self.beats.iter_mut().find(|beat| beat.current.place.agent == place.agent) {
            Some(beat) => {
                beat.close();
                beat.current = Iteration { number: beat.current.number + 1, ..first };
            }
            None => self.beats.push(Beat { current: first, kinds: Vec::new() }),
        }
    }

    #[inline]
    pub fn change(&mut self, place: Place, side: usize, amount: i64) {
        if let Some(beat) =
            self.beats.iter_mut().find(|beat| beat.current.place.agent == place.agent)
        {
            beat.current.amounts[side] += amount;
            beat.current.place = place;
        }
        match self
            .totals
            .iter()
            .position(|total| (total.0, total.1, total.2) == (place.agent, place.site, side))
        {
            Some(index) => self.totals[index].3 += amount,
            None if self.totals.len() < MOST_SITES => {
                self.totals.push((place.agent, place.site, side, amount))
            }
            None => {}
        }
    }

    /// The first iteration that is unlike most of its agent's, and a usual one.
    pub fn first_slip(&self) -> Option<(Iteration, Iteration)> {
        let slip = |beat: &Beat| {
            let mut beat = Beat { current: beat.current, kinds: beat.kinds.clone() };
            beat.close();
            let &(usual, count) = beat.kinds.iter().max_by_key(|(_, count)| *count)?;
            let odd = beat
                .kinds
                .iter()
                .find(|(kind, times)| kind.amounts != usual.amounts && *times < count)?;
            Some((odd.0, usual))
        };
        self.beats.iter().filter_map(slip).min_by_key(|(odd, _)| odd.number)
    }
}

impl Beat {
    #[inline]
    fn close(&mut self) {
        match self.kinds.iter().position(|(kind, _)| kind.amounts == self.current.amounts) {
            Some(index) => self.kinds[index].1 += 1,
            None if self.kinds.len() < MOST_KINDS => self.kinds.push((self.current, 1)),
            None => {}
        }
    }
}
