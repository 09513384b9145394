//! Special registers.

use smallvec::smallvec;

use super::{Decoded, Decoder};
use crate::arithmetic::Formula;
use crate::program::{Initial, LaunchValue, MULTIPROCESSORS, Op, Reach, Reg, Regs, Special};

/// The shared memory that the driver keeps for libraries.
const RESERVED_SHARED_BYTES: u64 = 1024;

pub(super) fn special(decoder: &mut Decoder, name: &str) -> Option<Decoded<Reg>> {
    let (name, axis) =
        name.strip_prefix('%').map(|name| name.split_once('.').unwrap_or((name, "x")))?;
    let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
    let constant = |value: u32| Initial::Constant(value.into());
    let lanes = |below, own, above| Initial::Special(Special::LaneMask { below, own, above });
    let initial = match name {
        "tid" => Initial::Special(Special::Thread(axis)),
        "laneid" => Initial::Special(Special::Lane),
        "warpid" => Initial::Special(Special::Warp),
        "ctaid" => Initial::Special(Special::Cta(axis)),
        "clusterid" => Initial::Special(Special::Cluster(axis)),
        "cluster_ctaid" => Initial::Special(Special::CtaInCluster(axis)),
        "cluster_ctarank" => Initial::Special(Special::Rank),
        "smid" => Initial::Special(Special::Multiprocessor),
        "total_smem_size" | "aggr_smem_size" => Initial::Special(Special::SharedBytes),
        "lanemask_eq" => lanes(false, true, false),
        "lanemask_lt" => lanes(true, false, false),
        "lanemask_le" => lanes(true, true, false),
        "lanemask_gt" => lanes(false, false, true),
        "lanemask_ge" => lanes(false, true, true),
        "ntid" => Initial::OfLaunch(LaunchValue::BlockSize(axis)),
        "nctaid" => Initial::OfLaunch(LaunchValue::GridSize(axis)),
        "nclusterid" => Initial::OfLaunch(LaunchValue::Clusters(axis)),
        "cluster_nctaid" => Initial::OfLaunch(LaunchValue::ClusterSize(axis)),
        "cluster_nctarank" => Initial::OfLaunch(LaunchValue::CtasInCluster),
        "is_explicit_cluster" => Initial::OfLaunch(LaunchValue::HasClusters),
        "dynamic_smem_size" => Initial::OfLaunch(LaunchValue::DynamicSharedBytes),
        "nwarpid" => constant(64),
        "nsmid" => constant(MULTIPROCESSORS),
        "gridid" | "current_graph_exec" => constant(0),
        "clock64" | "globaltimer" => return Some(Ok(clock(decoder, 0, u64::MAX))),
        "clock" | "globaltimer_lo" => return Some(Ok(clock(decoder, 0, u32::MAX.into()))),
        "clock_hi" | "globaltimer_hi" => return Some(Ok(clock(decoder, 32, u32::MAX.into()))),
        _ if name.starts_with("reserved_smem_offset") => {
            return Some(reserved_shared(decoder, name));
        }
        // The driver passes a cooperative launch's workspace in these two.
        "envreg1" => Initial::OfLaunch(LaunchValue::GridWorkspace { shift: 32 }),
        "envreg2" => Initial::OfLaunch(LaunchValue::GridWorkspace { shift: 0 }),
        _ if name.starts_with("envreg") || name.starts_with("pm") => Initial::Unknown,
        _ => return None,
    };
    Some(Ok(decoder.fixed(initial, Reach::NONE)))
}

fn clock(decoder: &mut Decoder, shift: u32, mask: u64) -> Reg {
    let time = decoder.temporary(64);
    decoder.emit_with(Op::ReadClock, smallvec![time], Regs::new());
    decoder.compute(&Formula::new(&[], move |[time, ..]| time >> shift & mask), time, &[time]);
    time
}

fn reserved_shared(decoder: &mut Decoder, name: &str) -> Decoded<Reg> {
    let start = decoder.storage.reserve_for_libraries(RESERVED_SHARED_BYTES)?;
    Ok(match name.rsplit('_').next() {
        Some("cap") => decoder.constant(RESERVED_SHARED_BYTES),
        Some("end") => decoder.constant(start + RESERVED_SHARED_BYTES),
        _ => decoder.constant(start),
    })
}
