//! Operands that the manual leaves undefined. The step runs all the same, as well as it can.

use trace_device::Misuse;

use crate::layout::address::{RANK_SHIFT, Window};
use crate::machine::At;
use crate::machine::mbarriers::LARGEST_COUNT;
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::program::{Address, BulkCopy, Direction, Extent, Mbarrier, MbarrierAction, Op, Reg};
use crate::program::{Space, TensorOp};

/// Looks at a step whose controls are known.
#[inline]
pub(super) fn check(warp: &Warp, trace: &mut Trace, at: At) {
    if !matches!(at.step.op, Op::Load(_) | Op::Store(_) | Op::MatrixRows(_) | Op::Wgmma(_)) {
        check_lanes(warp, trace, at);
    }
}

fn check_lanes(warp: &Warp, trace: &mut Trace, at: At) {
    let each_differently = |registers: &[Reg]| {
        let is_uniform = registers.iter().all(|&it| warp.registers.uniform(it).is_some());
        at.each_lane().take(if is_uniform { 1 } else { usize::MAX })
    };
    let mut lanes = each_differently(&at.step.controls);
    let misuse = match &at.step.op {
        Op::Mbarrier(op) => lanes.find_map(|at| mbarrier(warp, at, op)),
        Op::BulkCopy(copy) => lanes.find_map(|at| bulk_copy(warp, trace, at, copy)),
        Op::AsyncStore { store, barrier, .. } => {
            lanes.find_map(|at| apart(warp, at, store.address, *barrier, false))
        }
        Op::AsyncCopy(copy) => {
            let is_known = !warp.registers.unknown(copy.source_bytes).within(at.lanes).any();
            let sizes = each_differently(&[copy.source_bytes]).filter(|_| is_known);
            let most = sizes.map(|at| warp.first(at, copy.source_bytes) as u32).max();
            most.filter(|&size| size > copy.bytes).map(|size| {
                let what = format!("names {size} bytes of source for a copy of {}", copy.bytes);
                Misuse::undefined(what, "clamp the source's size to that of the copy")
            })
        }
        &Op::ZeroFill { address, bytes } => lanes.find_map(|at| {
            trace.check_alignment(at, warp.shared_address(at, address).offset, 8);
            size(warp.first(at, bytes), 8)
        }),
        Op::TryCancel(op) => {
            trace.check_alignment(at, warp.shared_address(at, op.response).offset, 16);
            None
        }
        Op::Tensor(op) if let TensorOp::Move { address, .. } = **op => {
            let first = warp.first(at, address.base);
            let differs = lanes.any(|at| warp.first(at, address.base) != first);
            tensor_address(warp, first.wrapping_add_signed(address.offset) as u32, differs)
        }
        _ => None,
    };
    if let Some(misuse) = misuse {
        trace.misuse(at, misuse);
    }
}

fn size(bytes: u64, unit: u64) -> Option<Misuse> {
    (!bytes.is_multiple_of(unit)).then(|| {
        let what = format!("names a size of {bytes} bytes, which is no multiple of {unit}");
        Misuse::undefined(what, "round the size, and move the rest with ordinary accesses")
    })
}

/// A warp reaches only its own quarter of the lanes. Compilers may leave the quarter at 0.
fn tensor_address(warp: &Warp, address: u32, differs: bool) -> Option<Misuse> {
    let quarter = address >> 21 & 3;
    let own = warp.number % 4;
    let misuse = if differs {
        let what = "names different addresses of tensor memory in different lanes";
        Misuse::undefined(what, "give the whole warp one address")
    } else if quarter != own && quarter != 0 {
        let what = format!("names lane {} of tensor memory, which it cannot reach", 32 * quarter);
        Misuse::undefined(what, format!("keep to its own lanes, {}..{}", 32 * own, 32 * own + 32))
    } else {
        return None;
    };
    Some(misuse.tolerated())
}

fn mbarrier(warp: &Warp, at: At, op: &Mbarrier) -> Option<Misuse> {
    let too_large = |register: Reg| {
        let amount = warp.first(at, register) as u32;
        (u64::from(amount) > LARGEST_COUNT).then(|| {
            let what = format!("gives an mbarrier a count of {amount}");
            Misuse::undefined(what, format!("keep it within {LARGEST_COUNT}"))
        })
    };
    match op.action {
        MbarrierAction::Signal(signal) => too_large(signal.count)
            .or_else(|| too_large(signal.bytes))
            .or_else(|| outside_cluster(warp, at, signal.multicast?)),
        MbarrierAction::Init { count } => too_large(count).or_else(|| remote(warp, at, op.address)),
        _ => remote(warp, at, op.address),
    }
}

/// Another CTA's mbarrier can only be signalled.
fn remote(warp: &Warp, at: At, barrier: Address) -> Option<Misuse> {
    let address = warp.first(at, barrier.base).wrapping_add_signed(barrier.offset);
    let rank = (address as u32 >> RANK_SHIFT) as usize;
    let is_shared = barrier.space != Space::Generic || Window::of(address) == Window::Shared;
    // An address with its rank taken off looks like one of the first CTA.
    let may_be_own = rank == warp.cta || rank == 0 && barrier.space == Space::Shared;
    (is_shared && !may_be_own && rank < warp.issuer().ctas).then(|| {
        let what = format!("uses an mbarrier of CTA {rank}, which it may only signal");
        Misuse::undefined(what, "let each CTA initialise and wait on an mbarrier of its own")
    })
}

fn outside_cluster(warp: &Warp, at: At, mask: Reg) -> Option<Misuse> {
    let mask = warp.first(at, mask) as u16;
    let ctas = warp.issuer().ctas;
    (u64::from(mask) >> ctas != 0).then(|| {
        let what = format!("multicasts to the mask {mask:#x} in a cluster of {ctas}");
        Misuse::undefined(what, "name only CTAs of the cluster").tolerated()
    })
}

/// A copy's destination and its mbarrier lie in one CTA, or with `paired` in one pair.
fn apart(warp: &Warp, at: At, to: Address, barrier: Address, paired: bool) -> Option<Misuse> {
    let [to, barrier] = [to, barrier].map(|address| warp.shared_address(at, address).cta);
    (to ^ barrier > usize::from(paired)).then(|| {
        let what = format!("copies to CTA {to}, and signals an mbarrier of CTA {barrier}");
        Misuse::undefined(what, "use an mbarrier of the CTA that receives the bytes")
    })
}

fn bulk_copy(warp: &Warp, trace: &mut Trace, at: At, copy: &BulkCopy) -> Option<Misuse> {
    let offset = warp.shared_address(at, copy.shared).offset;
    let of_size = match copy.extent {
        Extent::Bytes { other, bytes } => {
            let bytes = warp.first(at, bytes) as u32;
            if bytes > 0 {
                trace.check_alignment(at, offset, 16);
            }
            if matches!(other.space, Space::Shared | Space::Cluster) {
                trace.check_alignment(at, warp.shared_address(at, other).offset, 16);
            }
            size(bytes.into(), 16)
        }
        Extent::Tensor { .. } => {
            trace.check_alignment(at, offset, 128);
            None
        }
    };
    of_size.or_else(|| match copy.direction {
        Direction::In { multicast: Some(mask), .. } => outside_cluster(warp, at, mask),
        Direction::In { barrier, paired, .. } => apart(warp, at, copy.shared, barrier, paired),
        Direction::Out => None,
    })
}
