//! The flags of the trace: words that order memory, and those that stand for `wgmma` groups.

use rustc_hash::FxHashMap;
use trace_device::DeviceMemory;
use trace_formats::{ObjectId, ObjectKind};

use super::address::Location;
use super::trace::Trace;
use super::warp::Warp;

/// The words that have become flags.
#[derive(Default)]
pub(crate) struct Flags(FxHashMap<Location, ObjectId>);

impl Flags {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, location: Location) -> Option<ObjectId> {
        self.0.get(&location).copied()
    }

    /// The flag at `location`, which starts with `value` if it is new.
    pub fn get_or_add(
        &mut self,
        location: Location,
        value: Option<u64>,
        device: &DeviceMemory,
        trace: &mut Trace,
    ) -> ObjectId {
        let kind = ObjectKind::Flag { value };
        *self.0.entry(location).or_insert_with(|| match location {
            Location::Shared(address) => {
                trace.add_object(format!("shared word {:#x}", address.offset), address.cta, kind)
            }
            Location::Global(address) => {
                let name = match device.locate(address) {
                    Some((buffer, offset)) => format!("global word {}+{offset:#x}", buffer.name),
                    None => format!("global word {address:#x}"),
                };
                trace.add_cluster_object(name, kind)
            }
            _ => trace.add_cluster_object("a private word".into(), kind),
        })
    }
}

pub(crate) const WARPS_IN_WARPGROUP: usize = 4;
/// The flags in a warpgroup's ring.
const RING: u64 = 8;

/// A ring of flags for each warpgroup, by its CTA, its number there and the position in the ring.
#[derive(Default)]
pub(crate) struct WarpgroupFlags(FxHashMap<(usize, usize, u64), ObjectId>);

impl WarpgroupFlags {
    /// The flag for the commit group with this number, in the warpgroup of `warp`.
    pub fn get_or_add(&mut self, warp: &Warp, group: u64, trace: &mut Trace) -> ObjectId {
        let warpgroup = warp.number as usize / WARPS_IN_WARPGROUP;
        *self.0.entry((warp.cta, warpgroup, group % RING)).or_insert_with(|| {
            let name = format!("wgmma groups of warpgroup {warpgroup}");
            trace.add_object(name, warp.cta, ObjectKind::Flag { value: None })
        })
    }
}
