//! Happens-before with no clocks: every lane keeps the set of lane accesses that it is ordered
//! after.

use std::collections::BTreeSet;

use trace_formats::{Access, AccessKind, Lanes, Strength};

/// An access's number, and one of its lanes.
type Touch = (usize, u8);

#[derive(Clone, Default)]
pub struct Knowledge {
    complete: BTreeSet<Touch>,
    fenced: BTreeSet<Touch>,
    /// Transfers known to have ended, which is enough for another transfer. All lanes share it.
    ended: BTreeSet<Touch>,
}

impl Knowledge {
    pub fn add(&mut self, other: &Self) {
        self.complete.extend(&other.complete);
        self.fenced.extend(&other.fenced);
        self.ended.extend(&other.ended);
    }
}

pub struct Sets {
    independent: bool,
    in_order: Vec<bool>,
    /// By agent and lane.
    lanes: Vec<Vec<Knowledge>>,
    /// Each access with its agent and value. Those of transfers have no agent.
    accesses: Vec<(Option<usize>, Access, Option<u32>)>,
    pub racy: BTreeSet<u64>,
    pub unfenced: BTreeSet<u64>,
}

impl Sets {
    pub fn new(agents: usize, lanes: usize, independent: bool, in_order: Vec<bool>) -> Self {
        let lanes = vec![vec![Knowledge::default(); lanes]; agents];
        Self {
            independent,
            in_order,
            lanes,
            accesses: Vec::new(),
            racy: BTreeSet::new(),
            unfenced: BTreeSet::new(),
        }
    }

    fn acting(&self, lanes: Lanes) -> Vec<usize> {
        (0..self.lanes[0].len())
            .filter(|&lane| !self.independent || lanes.0 >> lane & 1 == 1)
            .collect()
    }

    pub fn release(&self, agent: usize, lanes: Lanes) -> Knowledge {
        let mut all = Knowledge::default();
        self.acting(lanes).into_iter().for_each(|lane| all.add(&self.lanes[agent][lane]));
        all
    }

    pub fn acquire(&mut self, agent: usize, lanes: Lanes, knowledge: &Knowledge) {
        self.acting(lanes).into_iter().for_each(|lane| self.lanes[agent][lane].add(knowledge));
        self.lanes[agent].iter_mut().for_each(|lane| lane.ended.extend(&knowledge.ended));
    }

    pub fn proxy_fence(&mut self, agent: usize, lanes: Lanes) {
        for lane in self.acting(lanes) {
            let Knowledge { complete, fenced, .. } = &mut self.lanes[agent][lane];
            fenced.extend(&*complete);
        }
    }

    pub fn drain(&mut self, agent: usize, lanes: Lanes, queue: u32, pending: usize) {
        let on_queue = |&number: &usize| {
            let (owner, access, _) = &self.accesses[number];
            *owner == Some(agent) && access.queue.is_some_and(|id| id.0 == queue)
        };
        for number in
            (0..self.accesses.len()).filter(on_queue).rev().skip(pending).collect::<Vec<_>>()
        {
            self.complete(agent, lanes, number);
        }
    }

    fn complete(&mut self, agent: usize, lanes: Lanes, number: usize) {
        let access = self.accesses[number].1.clone();
        for lane in self.acting(lanes) {
            let is_own = |touched: &u8| {
                !self.independent || access.collective || usize::from(*touched) == lane
            };
            let own: Vec<_> =
                access.lanes.iter().filter(is_own).map(|touched| (number, touched)).collect();
            self.lanes[agent][lane].complete.extend(own);
        }
    }

    pub fn access(&mut self, agent: usize, access: &Access, value: Option<u32>) {
        self.accesses.push((Some(agent), access.clone(), value));
        self.compare_newest(agent);
        if access.queue.is_none() {
            self.complete(agent, Lanes::ALL, self.accesses.len() - 1);
        }
    }

    /// Returns what those learn who see the transfer complete.
    pub fn transfer(&mut self, agent: usize, access: &Access) -> Knowledge {
        self.accesses.push((None, access.clone(), None));
        self.compare_newest(agent);
        let complete: BTreeSet<_> =
            access.lanes.iter().map(|lane| (self.accesses.len() - 1, lane)).collect();
        Knowledge {
            ended: &complete | &self.lanes[agent][0].ended,
            complete,
            fenced: BTreeSet::new(),
        }
    }

    fn compare_newest(&mut self, agent: usize) {
        let newest = self.accesses.len() - 1;
        let (later_owner, later, later_value) = &self.accesses[newest];
        for (number, (owner, earlier, value)) in self.accesses.iter().enumerate() {
            let writes = [earlier, later].map(|access| access.kind == AccessKind::Write);
            if writes == [false; 2]
                || [earlier, later]
                    .iter()
                    .all(|access| matches!(access.strength, Strength::Atomic(_)))
            {
                continue;
            }
            for (theirs, ours) in
                earlier.footprint.spans().iter().flat_map(|theirs| {
                    later.footprint.spans().iter().map(move |ours| (theirs, ours))
                })
            {
                let one_thread = owner == later_owner
                    && owner.is_some()
                    && (!self.independent || earlier.collective || theirs.lane == ours.lane);
                let one_queue = earlier.queue == later.queue
                    && later.queue.is_some_and(|queue| self.in_order[queue.index()]);
                let touch = (number, theirs.lane);
                let knows = |set: fn(&Knowledge) -> &BTreeSet<Touch>| {
                    // A collective access follows what any lane has learnt, but not what another
                    // lane has done alone.
                    let is_view = |&lane: &usize| {
                        lane == usize::from(ours.lane) || later.collective && *owner != Some(agent)
                    };
                    (0..self.lanes[agent].len())
                        .filter(is_view)
                        .any(|lane| set(&self.lanes[agent][lane]).contains(&touch))
                };
                let starts = (earlier.base + theirs.offset, later.base + ours.offset);
                let bytes = u64::from(starts.0.max(starts.1))
                    ..u64::from((starts.0 + theirs.bytes).min(starts.1 + ours.bytes));
                let is_replica = earlier.site == later.site
                    && value.is_some()
                    && value == later_value
                    && starts.0 == starts.1;
                if number == newest && (one_thread || theirs.lane == ours.lane)
                    || is_replica
                    || later_owner.is_none() && knows(|lane| &lane.ended)
                {
                    continue;
                } else if !(one_thread && one_queue || knows(|lane| &lane.complete)) {
                    self.racy.extend(bytes);
                } else if later.async_proxy && !earlier.async_proxy && !knows(|lane| &lane.fenced) {
                    self.unfenced.extend(bytes);
                }
            }
        }
    }
}
