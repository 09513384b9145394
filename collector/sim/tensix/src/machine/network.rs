//! Carries NoC requests between tiles.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::num::NonZeroU32;

use rustc_hash::FxHashMap;
use trace_device::mix;
use trace_formats::Digest;

use super::Workload;
use crate::arch::Xy;
use crate::external::ExternalMemory;
use crate::memory::Ram;
use crate::tile::Tile;
use crate::tile::address::LOCAL_RAM;
use crate::tile::agents::{Attempt, Stop};
use crate::tile::l1::Delivery;
use crate::tile::noc::{Request, RequestKind};
use crate::trace::Tracer;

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
    /// The pairs of tiles of which one has touched the other's L1.
    pub links: BTreeSet<(Xy, Xy)>,
}

impl<'a> Network<'a> {
    pub fn new(workload: &'a Workload, positions: &[Xy]) -> Self {
        Self {
            workload,
            indices: positions.iter().copied().zip(0..).collect(),
            external: Cow::Borrowed(&workload.external),
            links: BTreeSet::new(),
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
            match (self.endpoint(tiles[sender].xy, xy, request)?, &payload) {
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
