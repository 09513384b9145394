//! Pairs the sorted markers of one device into intervals, which become the timings of a group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use trace_formats::{
    Activity, Agent, AgentId, Group, Object, ObjectId, ObjectKind, Queue, Site, SiteId, Timing,
};

use super::{Core, Marker, Name, Target, Tile, noc_queue};

const SYNC_WAITS: [&str; 3] = ["SYNC-CB-WAIT", "SYNC-CB-RESERVE", "SYNC-SEM-WAIT"];

/// The tiles and the L1 address that a NoC address names. A multicast holds a second corner.
fn destination(address: u64) -> (RangeInclusive<u64>, RangeInclusive<u64>, u64) {
    let [x, y, other_x, other_y] = [36, 42, 48, 54].map(|bit| address >> bit & 0x3f);
    let (other_x, other_y) = if (other_x, other_y) == (0, 0) { (x, y) } else { (other_x, other_y) };
    (x.min(other_x)..=x.max(other_x), y.min(other_y)..=y.max(other_y), address & ((1 << 36) - 1))
}

pub(super) struct Device<'a> {
    names: &'a [Site],
    has_zone_ends: bool,
    group: Group,
    timings: Vec<Timing>,
    agents: HashMap<String, AgentId>,
    sites: HashMap<Site, SiteId>,
    objects: BTreeMap<(Target, Tile), ObjectId>,
    /// Signals to other tiles, which are linked once every semaphore is known.
    remote: Vec<(AgentId, SiteId, u64, u64)>,
    pub unpaired: usize,
    pub endless_zones: bool,
}

/// One core's markers while they are paired.
struct Lane<'a> {
    core: &'a Core,
    agent: AgentId,
    /// For each zone name, the starts that have not ended.
    open: BTreeMap<&'a str, Vec<(Name, u64)>>,
    /// The cycles and targets of the keys that no zone has claimed.
    keys: BTreeSet<(u64, Target)>,
    /// The first and last cycles of the firmware and kernel zones.
    launches: Vec<(u64, u64)>,
}

impl<'a> Device<'a> {
    pub fn new(number: u64, names: &'a [Site], has_zone_ends: bool) -> Self {
        let mut group = Group::new(format!("device {number}"));
        group.queues = vec![Queue::new("NoC reads"), Queue::new("NoC writes")];
        Self {
            names,
            has_zone_ends,
            group,
            timings: Vec::new(),
            agents: HashMap::new(),
            sites: HashMap::new(),
            objects: BTreeMap::new(),
            remote: Vec::new(),
            unpaired: 0,
            endless_zones: false,
        }
    }

    pub fn add_core(&mut self, core: &Core, markers: &[(u64, Marker)]) {
        let name = format!("({}, {}) {}", core.tile.0, core.tile.1, core.processor);
        let agent = *self
            .agents
            .entry(name)
            .or_insert_with_key(|name| self.group.add_agent(Agent::new(name, 1)));
        let key = |&(cycle, marker): &(u64, Marker)| {
            if let Marker::Key(it) = marker { Some((cycle, it)) } else { None }
        };
        let keys = markers.iter().filter_map(key).collect();
        let mut lane = Lane { core, agent, open: BTreeMap::new(), keys, launches: Vec::new() };
        for (index, &(cycle, marker)) in markers.iter().enumerate() {
            match marker {
                Marker::Start(name) => {
                    lane.open.entry(&self.names[name.0].text).or_default().push((name, cycle))
                }
                Marker::End(name) => {
                    match lane.open.get_mut(&*self.names[name.0].text).and_then(Vec::pop) {
                        Some((name, begin)) => self.add_zone(&mut lane, name, begin, Some(cycle)),
                        None => self.unpaired += 1,
                    }
                }
                Marker::Sum(name, cycles) => self.add(
                    agent,
                    name,
                    Activity::Zone,
                    cycle.saturating_sub(cycles),
                    Some(cycles),
                ),
                Marker::Enter(name) => {
                    let cycles = markers.get(index + 1).map(|&(next, _)| next - cycle);
                    self.add(agent, name, Activity::Zone, cycle, cycles);
                }
                Marker::Signal(name, target) => {
                    let object = self.object(target, core.tile);
                    self.add(agent, name, Activity::Signal(object), cycle, Some(0));
                }
                Marker::RemoteSignal(name, address) => {
                    let site = self.site(self.names[name.0].clone());
                    self.remote.push((agent, site, cycle, address));
                }
                Marker::Key(_) | Marker::Other => {}
            }
        }
        if let (Some(first), Some(last)) = (markers.first(), markers.last()) {
            self.end_core(lane, first.0, last.0);
        }
    }

    fn add_zone(&mut self, lane: &mut Lane, name: Name, begin: u64, end: Option<u64>) {
        let site = &self.names[name.0];
        let cycles = end.map(|end| end - begin);
        if let Some(queue) = noc_queue(&site.text) {
            self.add(lane.agent, name, Activity::Drain(queue), begin, cycles);
        } else if SYNC_WAITS.contains(&&*site.text) {
            let key = lane.keys.range((begin, Target::Buffer(0))..).next().copied();
            match key.filter(|&(cycle, _)| end.is_none_or(|end| cycle <= end)) {
                Some(key) => self.add_wait(lane, site.clone(), key, begin, cycles),
                None => self.add(lane.agent, name, Activity::Stall, begin, cycles),
            }
        } else if self.has_zone_ends {
            let is_launch = site.text.ends_with("-FW") || site.text.ends_with("-KERNEL");
            lane.launches.extend(end.filter(|_| is_launch).map(|end| (begin, end)));
            self.add(lane.agent, name, Activity::Zone, begin, cycles);
        } else {
            self.endless_zones = true;
        }
    }

    /// The file gives every wait the same site, so the target tells them apart.
    fn add_wait(
        &mut self,
        lane: &mut Lane,
        mut site: Site,
        key: (u64, Target),
        begin: u64,
        cycles: Option<u64>,
    ) {
        lane.keys.remove(&key);
        site.text += &format!(" {}", key.1.name());
        let site = self.site(site);
        let object = self.object(key.1, lane.core.tile);
        self.timings.push(Timing::new(lane.agent, site, Activity::Wait(object), begin, cycles));
    }

    fn end_core(&mut self, mut lane: Lane, first: u64, last: u64) {
        for (name, begin) in std::mem::take(&mut lane.open).into_values().flatten() {
            // A core that went on was not stuck in a wait, so the end was lost.
            match noc_queue(&self.names[name.0].text).is_some() && begin < last {
                true => self.unpaired += 1,
                false => self.add_zone(&mut lane, name, begin, None),
            }
        }
        // The streaming profiler writes a zone when it closes, so a stuck wait leaves only its key.
        if let Some(&key) = lane.keys.last().filter(|key| key.0 == last) {
            self.add_wait(&mut lane, Site::new("SYNC wait on"), key, last, None);
        }
        self.unpaired += lane.keys.len();

        // The core runs inside its launches, and from the last of them up to any later marker.
        lane.launches.sort_unstable();
        let mut runs: Vec<(u64, u64)> = Vec::new();
        for (begin, end) in lane.launches {
            match runs.last_mut() {
                Some(run) if begin <= run.1 => run.1 = run.1.max(end),
                _ => runs.push((begin, end)),
            }
        }
        match runs.last_mut() {
            Some(run) => run.1 = last,
            None => runs.push((first, last)),
        }
        let site = self.site(Site::new("run"));
        let timing =
            |(begin, end)| Timing::new(lane.agent, site, Activity::Run, begin, Some(end - begin));
        self.timings.extend(runs.into_iter().map(timing));
    }

    fn add(
        &mut self,
        agent: AgentId,
        name: Name,
        activity: Activity,
        begin: u64,
        cycles: Option<u64>,
    ) {
        let site = self.site(self.names[name.0].clone());
        self.timings.push(Timing::new(agent, site, activity, begin, cycles));
    }

    fn site(&mut self, site: Site) -> SiteId {
        *self.sites.entry(site).or_insert_with_key(|site| self.group.add_site(site.clone()))
    }

    fn object(&mut self, target: Target, tile: Tile) -> ObjectId {
        *self.objects.entry((target, tile)).or_insert_with(|| {
            let kind = match target {
                Target::Buffer(_) => {
                    ObjectKind::CircularBuffer { pages: None, start: 0, counter_bits: 16 }
                }
                Target::Semaphore(_) => {
                    ObjectKind::Semaphore { value: 0, max: None, ceiling: u32::MAX }
                }
            };
            self.group.add_object(Object::new(
                format!("({}, {}) {}", tile.0, tile.1, target.name()),
                kind,
            ))
        })
    }

    pub fn finish(mut self) -> (Group, Vec<Timing>) {
        for (agent, site, cycle, address) in self.remote {
            let (xs, ys, address) = destination(address);
            let target = Target::Semaphore(address);
            let semaphores = self.objects.range((target, (0, 0))..=(target, (u64::MAX, u64::MAX)));
            for (_, &object) in
                semaphores.filter(|((_, (x, y)), _)| xs.contains(x) && ys.contains(y))
            {
                self.timings.push(Timing::new(
                    agent,
                    site,
                    Activity::Signal(object),
                    cycle,
                    Some(0),
                ));
            }
        }
        (self.group, self.timings)
    }
}

impl Target {
    fn name(self) -> String {
        match self {
            Self::Buffer(number) => format!("cb {number}"),
            Self::Semaphore(address) => format!("semaphore {address:#x}"),
        }
    }
}
