//! Gathers the markers of Tenstorrent's profiler into a trace, whichever file they came from.
//!
//! Rows are in no order, so each core's markers are sorted by time. A device becomes a group.

mod pairing;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use trace_formats::{Header, MemoryTrace, QueueId, Site, limits};

use self::pairing::Device;
use crate::Error;

/// The x and y of a tile.
pub type Tile = (u64, u64);

/// One RISC-V core during one launch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Core {
    pub device: u64,
    pub tile: Tile,
    pub processor: String,
    pub run: u64,
}

/// An entry of [`Markers::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Start(Name),
    End(Name),
    /// The cycles of all uses of a zone in one launch.
    Sum(Name, u64),
    /// A wait whose end has no marker.
    Enter(Name),
    /// Says what the wait zone around it waits on.
    Key(Target),
    Signal(Name, Target),
    /// Sets the semaphore at a NoC address.
    RemoteSignal(Name, u64),
    /// Shows only that the core had come this far.
    Other,
}

/// An object in the core's own tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Buffer(u64),
    Semaphore(u64),
}

const READ_BARRIER: &str = "READ_BARRIER";
const WRITE_BARRIER: &str = "WRITE_BARRIER";

#[derive(Default)]
pub struct Markers {
    cores: BTreeMap<Core, Vec<(u64, Marker)>>,
    sites: Vec<Site>,
    names: HashMap<Site, Name>,
    /// The cores of each device, whatever the launch.
    agents: HashMap<u64, BTreeSet<(Tile, String)>>,
    /// The NoC events are in a layout whose types cannot be told.
    pub has_earlier_noc_events: bool,
}

impl Markers {
    pub fn name(&mut self, site: Site) -> Name {
        *self.names.entry(site).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            Name(self.sites.len() - 1)
        })
    }

    /// The marker for a type of NoC event.
    pub fn noc_event(&mut self, kind: &str) -> Marker {
        let mut name = |text: &str| self.name(Site::new(text));
        match kind {
            "READ_BARRIER_START" => Marker::Start(name(READ_BARRIER)),
            "READ_BARRIER_END" => Marker::End(name(READ_BARRIER)),
            "WRITE_BARRIER_START" => Marker::Start(name(WRITE_BARRIER)),
            "WRITE_BARRIER_END" => Marker::End(name(WRITE_BARRIER)),
            "SEMAPHORE_WAIT"
            | "WRITE_FLUSH"
            | "FULL_BARRIER"
            | "ATOMIC_BARRIER"
            | "READ_BARRIER_WITH_TRID"
            | "WRITE_BARRIER_WITH_TRID"
            | "WRITE_FLUSH_WITH_TRID" => {
                Marker::Enter(name(&format!("{kind}, up to the next marker")))
            }
            _ => Marker::Other,
        }
    }

    pub fn push(&mut self, mut core: Core, cycle: u64, marker: Marker) -> Result<(), Error> {
        core.processor = core.processor.trim().to_ascii_uppercase();
        if !self.cores.contains_key(&core) {
            let agents = self.agents.entry(core.device).or_default();
            agents.insert((core.tile, core.processor.clone()));
            if agents.len() > limits::AGENTS {
                let device = core.device;
                let limit = limits::AGENTS;
                return Err(Error::new(format!(
                    "device {device} has too many cores; the limit is {limit}"
                )));
            }
        }
        self.cores.entry(core).or_default().push((cycle, marker));
        Ok(())
    }

    fn drop_noc_events(&mut self) {
        for (_, marker) in self.cores.values_mut().flatten() {
            match *marker {
                Marker::Start(name) | Marker::End(name)
                    if noc_queue(&self.sites[name.0].text).is_none() => {}
                Marker::Start(_) | Marker::End(_) | Marker::Enter(_) => *marker = Marker::Other,
                _ => {}
            }
        }
    }

    pub fn into_trace(mut self, mut header: Header) -> Result<MemoryTrace, Error> {
        if self.has_earlier_noc_events {
            self.drop_noc_events();
            let note = "NoC events were left out, since they are in the layout of an earlier \
                        tt-metal; its noc_trace JSON names them";
            header.assumptions.push(note.into());
        }
        self.cores.values_mut().for_each(|markers| markers.sort_by_key(|&(cycle, _)| cycle));
        let is_zone_end = |&(_, marker): &(u64, Marker)| match marker {
            Marker::End(name) => noc_queue(&self.sites[name.0].text).is_none(),
            _ => false,
        };
        let has_zone_ends = self.cores.values().flatten().any(is_zone_end);
        let mut devices = BTreeMap::new();
        for (core, markers) in &self.cores {
            let new = || Device::new(core.device, &self.sites, has_zone_ends);
            devices.entry(core.device).or_insert_with(new).add_core(core, markers);
        }
        let unpaired: usize = devices.values().map(|device| device.unpaired).sum();
        if unpaired > 0 {
            header.assumptions.push(format!(
                "markers with no partner were left out ({unpaired}); a core's profiler buffer may \
                 have filled"
            ));
        }
        if devices.values().any(|device| device.endless_zones) {
            header
                .assumptions
                .push("the file records no zone's end, so zones were left out".into());
        }
        super::trace(header, devices.into_values().map(Device::finish))
    }
}

fn noc_queue(zone: &str) -> Option<QueueId> {
    [READ_BARRIER, WRITE_BARRIER]
        .iter()
        .position(|&it| it == zone)
        .map(|index| QueueId(index as u32))
}
