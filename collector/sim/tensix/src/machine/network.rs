//! Carries NoC requests between tiles.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use rustc_hash::FxHashMap;
use trace_device::mix;
use trace_formats::AccessKind::{Read, Write};
use trace_formats::{Digest, Group, MemoryId};

use super::Workload;
use crate::arch::Xy;
use crate::external::{Area, ExternalMemory, Touch, Traffic};
use crate::memory::Ram;
use crate::survey::Survey;
use crate::tile::Tile;
use crate::tile::address::LOCAL_RAM;
use crate::tile::agents::{Attempt, Stop};
use crate::tile::l1::Delivery;
use crate::tile::noc::{Request, RequestKind};
use crate::trace::{Issuer, RangeAccess, Tracer};

/// The other end of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Endpoint {
    /// A tile of the group, by its index, and an address in its L1.
    Simulated {
        tile: usize,
        address: u32,
    },
    External(Xy),
}

pub struct Network<'a> {
    workload: &'a Workload,
    indices: FxHashMap<Xy, usize>,
    /// Owned in the dry run, which learns what kernels write there.
    pub external: Cow<'a, ExternalMemory>,
    /// Kept only in the dry run.
    pub traffic: Option<Traffic>,
    /// The checked areas of that memory, and whether a tile of the group has touched each.
    areas: BTreeMap<Area, (MemoryId, bool)>,
    /// The pairs of tiles of which one has touched the other's L1.
    pub links: BTreeSet<(Xy, Xy)>,
    /// A request has named workers by their physical positions.
    pub has_physical_names: bool,
}

impl<'a> Network<'a> {
    /// Adds the contested areas of outside memory to `group`.
    pub fn new(
        workload: &'a Workload,
        survey: &'a Survey,
        positions: &[Xy],
        group: &mut Group,
    ) -> Self {
        let declare = |&area: &Area| (area, (group.add_memory(area.memory(workload.arch)), false));
        Self {
            workload,
            indices: positions.iter().copied().zip(0..).collect(),
            external: Cow::Borrowed(&survey.external),
            traffic: None,
            areas: survey.contested.iter().map(declare).collect(),
            links: BTreeSet::new(),
            has_physical_names: false,
        }
    }

    /// Notes that the host has waited for every tile that it has launched.
    pub fn end_launch(&mut self, tracer: &mut Tracer) {
        if let Some(traffic) = &mut self.traffic {
            traffic.end_launch(|&Touch { work: (agent, queue, sequence), .. }| {
                tracer.is_drained(agent, queue, sequence)
            });
        }
    }

    /// Records a write of the host to a tile outside the group.
    pub fn host_writes(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        to: Xy,
        address: u64,
        bytes: u32,
    ) {
        for (area, part) in Area::split(self.workload.arch.canonical(to, 0), address, bytes) {
            self.traffic.iter_mut().for_each(|traffic| traffic.add_host_write(area));
            // What it writes before a launch comes before that launch's accesses.
            if let Some(&(memory, true)) = self.areas.get(&area) {
                tracer.access(who, RangeAccess::new(Write, memory, part.start, part.len() as u32));
            }
        }
    }

    /// Records the access of a request to the outside tile `to`, which writes `data` if it has any.
    fn touch(
        &mut self,
        tracer: &mut Tracer,
        [sender, to]: [Xy; 2],
        request: &Request,
        data: Option<&Ram>,
    ) {
        let queue = request.remote_queue(to);
        let tile = self.workload.arch.canonical(to, request.noc);
        for (area, bytes) in Area::split(tile, request.remote_address, request.bytes) {
            if let Some((memory, is_touched)) = self.areas.get_mut(&area) {
                *is_touched = true;
                let kind = if data.is_some() { Write } else { Read };
                let access = RangeAccess::new(kind, *memory, bytes.start, bytes.len() as u32);
                let is_atomic = matches!(request.kind, RequestKind::Add(_));
                let digest = data.filter(|_| !is_atomic).and_then(|data| digest(tracer, data));
                let access = RangeAccess { digest, ..access.on(queue).atomic_if(is_atomic) };
                tracer.access(request.who, access);
            }
            if let Some(traffic) = &mut self.traffic {
                let agent = request.who.agent;
                let work = (agent, queue, tracer.newest(agent, queue));
                let is_stray = request.tiles.len() > 1;
                traffic.add(Touch { area, bytes, writes: data.is_some(), is_stray, sender, work });
            }
        }
    }

    /// The index of a tile, if it is in the group.
    pub fn index_of(&self, xy: Xy) -> Option<usize> {
        self.indices.get(&xy).copied()
    }

    /// Carries out a request that `tiles[sender]` makes while the host is at `host_step`.
    pub fn deliver(
        &mut self,
        tiles: &mut [Tile],
        tracer: &mut Tracer,
        host_step: usize,
        sender: usize,
        request: &Request,
    ) -> Attempt {
        let Request { who, local_address, remote_address, bytes, .. } = *request;
        if bytes == 0 {
            return Ok(());
        }
        self.has_physical_names |= request.is_physical;
        let queue = request.local_queue();
        let payload = match request.kind {
            RequestKind::Read => None,
            RequestKind::Write => {
                Some(tiles[sender].l1.read_as_source(tracer, who, local_address, bytes, queue))
            }
            RequestKind::Inline(value) | RequestKind::Add(value) => {
                Some(Ram::of_word(value).slice(0, bytes))
            }
        };
        let is_copy = matches!(request.kind, RequestKind::Read | RequestKind::Write);
        let local_end = Endpoint::Simulated { tile: sender, address: local_address };
        for &xy in &request.tiles {
            let remote_end = self.endpoint(tiles[sender].xy, xy, request)?;
            if let Endpoint::External(_) = remote_end {
                self.touch(tracer, [tiles[sender].xy, xy], request, payload.as_ref());
            }
            match (remote_end, &payload) {
                // A copy onto itself, as by a multicast that includes its sender, changes nothing.
                (remote_end, _) if is_copy && remote_end == local_end => {}
                (Endpoint::Simulated { tile, address }, Some(data)) => {
                    receive_write(&mut tiles[tile], tracer, request, address, data);
                }
                (Endpoint::Simulated { tile, address }, None) => {
                    let data = tiles[tile].l1.read_remotely(tracer, who, address, bytes, queue);
                    receive_response(&mut tiles[sender], tracer, request, &data);
                }
                (Endpoint::External(xy), Some(_)) => {
                    if let Cow::Owned(external) = &mut self.external {
                        external.write(
                            xy,
                            remote_address,
                            bytes,
                            host_step.saturating_sub(1),
                            None,
                        );
                    }
                }
                (Endpoint::External(xy), None) => {
                    let data = match self.workload.recording() {
                        Some(host) => {
                            self.external.read(xy, remote_address, bytes, host_step, &host.data)
                        }
                        None => Ram::unknown(bytes),
                    };
                    receive_response(&mut tiles[sender], tracer, request, &data);
                }
            }
        }
        Ok(())
    }

    fn endpoint(&mut self, sender: Xy, xy: Xy, request: &Request) -> Attempt<Endpoint> {
        let Some(tile) = self.index_of(xy) else {
            let recording = self.workload.recording();
            // The groups were split as if these two never talked, so neither can be checked.
            let is_in_another_group = recording.is_some_and(|it| it.launched.contains(&xy));
            if is_in_another_group {
                let reason = format!("it reaches {xy}, which it did not under the first schedule");
                return Err(Stop::Abandoned(reason));
            }
            return Ok(Endpoint::External(self.workload.arch.canonical(xy, request.noc)));
        };
        let Ok(address @ ..LOCAL_RAM) = u32::try_from(request.remote_address) else {
            let register = request.remote_address;
            return Err(Stop::not_modelled(format!(
                "a NoC request to register {register:#x} of {xy}"
            )));
        };
        self.links.insert((sender, xy));
        Ok(Endpoint::Simulated { tile, address })
    }
}

/// Stores what a read has fetched, on the tile that asked for it.
fn receive_response(tile: &mut Tile, tracer: &mut Tracer, request: &Request, data: &Ram) {
    let address = request.local_address;
    let delivery = Delivery {
        queue: request.local_queue(),
        follows: None,
        is_atomic: false,
        digest: digest(tracer, data),
    };
    let change = |ram: &mut Ram| ram.paste(address, data);
    tile.l1.store(tracer, request.who, address, request.bytes, change, Some(delivery));
    tile.agents.note_change();
}

/// Applies a write or an add to one of its receivers.
fn receive_write(
    tile: &mut Tile,
    tracer: &mut Tracer,
    request: &Request,
    address: u32,
    data: &Ram,
) {
    let is_atomic = matches!(request.kind, RequestKind::Add(_));
    if is_atomic {
        tile.l1.add_flag_word(address);
    }
    let delivery = Delivery {
        queue: request.remote_queue(tile.xy),
        follows: request.follows(),
        is_atomic,
        digest: if is_atomic { None } else { digest(tracer, data) },
    };
    let change = |ram: &mut Ram| match request.kind {
        RequestKind::Add(step) => {
            ram.store(address, 4, ram.load(address, 4).combine(step, u32::wrapping_add));
        }
        _ => ram.paste(address, data),
    };
    tile.l1.store(tracer, request.who, address, request.bytes, change, Some(delivery));
    tile.agents.note_change();
}

/// Tells two writes of one instruction apart. Unknown data is taken to differ from all other data.
fn digest(tracer: &Tracer, data: &Ram) -> Digest {
    let seed = if data.is_known() { 0 } else { tracer.sequence };
    let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let hash = data.bytes().chunks(8).map(word).fold(mix(1, seed), mix);
    NonZeroU32::new((hash >> 32) as u32 | 1)
}
