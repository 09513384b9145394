//! Who made the access of a shadow cell's entry. A *sort* is all that the race rule asks of an
//! access, apart from its site and bytes. A *thread* here is one lane making accesses of one sort.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_formats::{Access, AccessKind, AgentId, Group, Lanes, QueueId, Strength};

use super::Full;
use super::cells::Entry;
use crate::clocks::{HappensBefore, IssueCounter, LocksetId};
use crate::races::access::{Completion, PhaseComponents, PreparedAccess};
use crate::races::lifetime::is_remote;
use crate::races::rule;

const MOST_THREADS: usize = 1 << 20;
const MOST_GUARDED_SLOTS: usize = 1 << 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortId(u16);

impl SortId {
    pub const NONE: Self = Self(u16::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct SortKey {
    agent: AgentId,
    queue: Option<QueueId>,
    kind: AccessKind,
    strength: Strength,
    /// Asynchronous proxy, collective, scattered, remote, and passes an allocation.
    flags: u8,
    phase: Option<PhaseComponents>,
}

#[derive(Clone, Debug)]
pub struct Sort {
    pub id: SortId,
    /// Its first access.
    pub example: Rc<PreparedAccess>,
    pub counter: IssueCounter,
    pub writes: bool,
    pub lockset: LocksetId,
    /// The same sort under no mutex.
    pub unguarded: SortId,
    /// Whoever is ordered after such an access knows all that its thread knew, and conflicts with
    /// it if with anything. That fails for an access on a queue, which a release can carry alone.
    pub stands_for_earlier: bool,
    /// No release leaves such an access out of what its agent knows. Some fences leave out a remote
    /// one, and a copy's two components travel apart.
    pub is_passed_on_whole: bool,
    pub races_with_itself: bool,
    /// Its lane's later accesses follow it by program order alone.
    is_in_program_order: bool,
    first_thread: u32,
    first_unguarded_thread: u32,
    first_program: u32,
    /// All ones if its lanes are threads of their own, and how many of those it has.
    lane_mask: u8,
    lanes: u8,
}

impl Sort {
    /// Whether it may overwrite any entry that it follows.
    #[inline(always)]
    pub fn is_usual(&self) -> bool {
        self.stands_for_earlier && self.lockset == LocksetId::EMPTY
    }

    #[inline(always)]
    pub fn thread(&self, lane: u8) -> u32 {
        self.threads()(lane)
    }

    /// Gives the thread of each lane.
    #[inline(always)]
    pub fn threads(&self) -> impl Fn(u8) -> u32 + use<> {
        let Self { first_thread, lane_mask, .. } = *self;
        move |lane| first_thread + u32::from(lane & lane_mask)
    }

    #[inline(always)]
    pub fn unguarded_thread(&self, lane: u8) -> u32 {
        self.first_unguarded_thread + u32::from(lane & self.lane_mask)
    }

    /// The thread that stands for any of its lanes. Lanes in lockstep have no other.
    #[inline(always)]
    pub fn several_lanes(&self) -> u32 {
        self.first_thread + u32::from(self.lanes)
    }

    /// A number for the lane's program order.
    #[inline(always)]
    pub fn program(&self, lane: u8) -> u32 {
        self.first_program + u32::from(lane & self.lane_mask)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Thread {
    /// See [`Sort::program`].
    pub program: u32,
    pub sort: SortId,
    pub lockset: LocksetId,
    pub lane: Option<u8>,
    pub writes: bool,
}

impl Thread {
    /// The `program` of accesses that program order does not settle.
    pub const NO_PROGRAM: u32 = u32::MAX;

    pub fn lanes(&self) -> u64 {
        self.lane.map_or(Lanes::ALL, Lanes::only).0
    }
}

#[derive(Debug)]
pub struct Threads {
    sorts: Vec<Sort>,
    ids: FxHashMap<SortKey, SortId>,
    /// The last write and read that were looked up. Comparing beats hashing.
    recent: [Option<(SortKey, SortId)>; 2],
    /// For each sort under no mutex, what it is under each lockset; and how many that makes.
    guarded_ids: Vec<Vec<SortId>>,
    guarded_slots: usize,
    threads: Vec<Thread>,
    /// For each thread that has been looked up, the component that counts its accesses, if they are
    /// [passed on whole](Sort::is_passed_on_whole) and there is just one. Else one that stays 0.
    components: Vec<u32>,
    /// Likewise, the one that the frontier must reach where proxy fences matter.
    fenced: Vec<u32>,
    /// The version of the clocks that the components are right for, and their width then.
    layout: (u32, usize),
}

impl Threads {
    pub fn new(clocks: &HappensBefore) -> Self {
        let nobody = Thread {
            program: Thread::NO_PROGRAM,
            sort: SortId::NONE,
            lockset: LocksetId::EMPTY,
            lane: None,
            writes: false,
        };
        Self {
            sorts: Vec::new(),
            ids: FxHashMap::default(),
            recent: [None; 2],
            guarded_ids: Vec::new(),
            guarded_slots: 0,
            threads: vec![nobody; Entry::FIRST_THREAD],
            components: vec![clocks.never().0; Entry::FIRST_THREAD],
            fenced: vec![clocks.never().0; Entry::FIRST_THREAD],
            layout: (0, 0),
        }
    }

    #[inline(always)]
    pub fn all(&self) -> &[Thread] {
        &self.threads
    }

    #[inline(always)]
    pub fn components(&self) -> &[u32] {
        &self.components
    }

    #[inline(always)]
    pub fn sort(&self, id: SortId) -> &Sort {
        &self.sorts[usize::from(id.0)]
    }

    /// The component in which the frontier settles a thread's accesses.
    pub fn settles_in(&self, thread: u32, has_proxy: bool) -> u32 {
        let thread = thread as usize;
        if has_proxy { self.fenced[thread] } else { self.components[thread] }
    }

    /// The sort of an access under no mutex.
    #[inline(always)]
    pub fn sort_of(
        &mut self,
        group: &Group,
        clocks: &mut HappensBefore,
        agent: AgentId,
        access: &Access,
        phase: Option<PhaseComponents>,
    ) -> Result<SortId, Full> {
        let flags = [
            access.async_proxy,
            access.collective,
            access.scattered,
            is_remote(group, agent, group.memories[access.memory.index()].owner),
            group.sites[access.site.index()].passes_allocation,
        ];
        let key = SortKey {
            agent,
            queue: access.queue,
            kind: access.kind,
            strength: access.strength,
            flags: flags.into_iter().fold(0, |bits, flag| bits << 1 | u8::from(flag)),
            phase,
        };
        match self.recent[usize::from(access.kind == AccessKind::Read)] {
            Some((known, id)) if known == key => Ok(id),
            _ => self.look_up(group, clocks, key, access),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        group: &Group,
        clocks: &mut HappensBefore,
        key: SortKey,
        access: &Access,
    ) -> Result<SortId, Full> {
        let id = match self.ids.get(&key) {
            Some(&id) => id,
            None => self.add_unguarded(group, clocks, key, access)?,
        };
        self.recent[usize::from(access.kind == AccessKind::Read)] = Some((key, id));
        Ok(id)
    }

    #[inline(always)]
    pub fn under(&mut self, unguarded: SortId, lockset: LocksetId) -> Result<SortId, Full> {
        if lockset == LocksetId::EMPTY {
            return Ok(unguarded);
        }
        match self.guarded_ids[usize::from(unguarded.0)].get(usize::from(lockset.0)) {
            Some(&id) if id != SortId::NONE => Ok(id),
            _ => self.add_guarded(unguarded, lockset),
        }
    }

    #[cold]
    fn add_guarded(&mut self, unguarded: SortId, lockset: LocksetId) -> Result<SortId, Full> {
        let id = self.add(Sort { lockset, ..self.sort(unguarded).clone() })?;
        let ids = &mut self.guarded_ids[usize::from(unguarded.0)];
        let more = (usize::from(lockset.0) + 1).saturating_sub(ids.len());
        ids.resize(ids.len() + more, SortId::NONE);
        ids[usize::from(lockset.0)] = id;
        self.guarded_slots += more;
        if self.guarded_slots > MOST_GUARDED_SLOTS { Err(Full) } else { Ok(id) }
    }

    #[cold]
    fn add_unguarded(
        &mut self,
        group: &Group,
        clocks: &mut HappensBefore,
        key: SortKey,
        access: &Access,
    ) -> Result<SortId, Full> {
        let agent = key.agent;
        let example = PreparedAccess::new(group, clocks, agent, 0, access.clone(), key.phase);
        let is_passed_on_whole = key.phase.is_none()
            && !is_remote(group, agent, group.memories[access.memory.index()].owner);
        let is_in_program_order = is_passed_on_whole
            && example.counter == IssueCounter::IMMEDIATE
            && !access.collective
            && !access.scattered;
        let lane_mask = if clocks.state(agent).independent { u8::MAX } else { 0 };
        let id = SortId(self.sorts.len() as u16);
        let sort = Sort {
            id,
            counter: example.counter,
            writes: example.writes(),
            lockset: LocksetId::EMPTY,
            unguarded: id,
            stands_for_earlier: is_in_program_order
                && !access.async_proxy
                && !example.passes_allocation
                && !matches!(access.strength, Strength::Atomic(_)),
            is_passed_on_whole,
            races_with_itself: rule::conflict(clocks, &example, &example),
            is_in_program_order,
            first_thread: 0,
            first_unguarded_thread: self.threads.len() as u32,
            first_program: agent.0 << u8::BITS,
            lane_mask,
            lanes: group.agents[agent.index()].lanes as u8 & lane_mask,
            example: Rc::new(example),
        };
        self.ids.insert(key, id);
        self.add(sort)
    }

    /// Gives a sort its id and its threads.
    #[cold]
    fn add(&mut self, mut sort: Sort) -> Result<SortId, Full> {
        if self.sorts.len() == usize::from(u16::MAX) || self.threads.len() > MOST_THREADS {
            return Err(Full);
        }
        let id = SortId(self.sorts.len() as u16);
        sort.id = id;
        sort.first_thread = self.threads.len() as u32;
        self.threads.extend((0..sort.lanes).map(Some).chain([None]).map(|lane| {
            let is_one_thread = lane.is_some() || sort.lanes == 0;
            Thread {
                program: match sort.is_in_program_order && is_one_thread {
                    true => sort.program(lane.unwrap_or(0)),
                    false => Thread::NO_PROGRAM,
                },
                sort: id,
                lockset: sort.lockset,
                lane,
                writes: sort.writes,
            }
        }));
        self.sorts.push(sort);
        self.guarded_ids.push(Vec::new());
        Ok(id)
    }

    #[inline(always)]
    pub fn are_current(&self, clocks: &HappensBefore) -> bool {
        self.layout == (clocks.version(), clocks.layout.width())
            && self.fenced.len() == self.threads.len()
    }

    /// Looks up the components of new threads, or of all if classes have split.
    pub fn update(&mut self, clocks: &HappensBefore) {
        if self.layout.0 != clocks.version() {
            self.components.truncate(Entry::FIRST_THREAD);
            self.fenced.truncate(Entry::FIRST_THREAD);
        }
        self.layout = (clocks.version(), clocks.layout.width());
        let never = clocks.never();
        for thread in &self.threads[self.fenced.len()..] {
            let sort = &self.sorts[usize::from(thread.sort.0)];
            let state = clocks.state(sort.example.agent);
            let mut classes = state.classes_in(thread.lanes());
            let (complete, fenced) = match (sort.example.completion, classes.next(), classes.next())
            {
                (Completion::Phase(phase), ..) => (never, phase.visible),
                (Completion::Category(category), Some(class), None) => {
                    let components = state.classes[class].components[category];
                    match sort.example.access.async_proxy {
                        true => (components.complete, components.complete),
                        false => (components.complete, components.fenced.unwrap_or(never)),
                    }
                }
                _ => (never, never),
            };
            self.components.push(if sort.is_passed_on_whole { complete.0 } else { never.0 });
            self.fenced.push(fenced.0);
        }
    }
}
