//! Copies that complete on an mbarrier or in a bulk group.

use trace_formats::buffer::code::kind;
use trace_formats::{Scope, Strength};

use super::{Probed, Prober};
use crate::footprint::Attributes;
use crate::instrument::code::{Term, compute};
use crate::instrument::ring::{Access, Event, SharedAddress};
use crate::program::{Address, BulkCopy, Direction, Extent, Initial, MemoryOp, Queue, Reg, Space};
use crate::program::{TensorMode, TryCancel};

/// The sizes of one copy.
#[derive(Clone, Copy)]
struct CopySize {
    /// What it counts on its barrier, and what it touches in shared memory.
    counted: Term,
    touched: Term,
    /// The mask of a swizzle that moves bytes out of that run.
    swizzle: u32,
}

impl CopySize {
    fn plain(bytes: Term) -> Self {
        Self { counted: bytes, touched: bytes, swizzle: 0 }
    }
}

pub(super) fn bulk_copy(prober: &mut Prober, copy: &BulkCopy) -> Probed {
    let size = copy_size(prober, &copy.extent)?;
    let shared_address = prober.shared_address(copy.shared)?;
    prober.runs =
        compute!(prober.ring.code, Truth, "setp.ne.and.u32", size.counted, 0, prober.runs);
    let Direction::In { barrier, multicast, paired } = copy.direction else {
        let access = Access::new(
            Attributes::READ.on(Queue::Bulk).through_proxy(),
            shared_address,
            size.touched,
        );
        if prober.plan.records_accesses {
            prober.record(|ring, site| ring.boxed(site, access, size.swizzle, None));
        }
        return Ok(());
    };
    let strength = if copy.reduces { Strength::Atomic(Scope::Group) } else { Strength::Plain };
    let attributes = Attributes::WRITE.through_proxy().with_strength(strength);
    let source = match copy.extent {
        Extent::Bytes { other, .. } if other.space != Space::Global => {
            Some(prober.shared_address(other)?)
        }
        _ => None,
    };
    let barrier = prober.shared_address(barrier)?;
    let Some(mask) = multicast else {
        transfer(prober, prober.runs, attributes, [shared_address, barrier], source, size);
        return Ok(());
    };
    for (rank, receives) in receivers(prober, mask)? {
        let barrier_rank = if paired { in_pair_of(prober, rank, barrier) } else { rank.into() };
        let ends = [(shared_address, rank.into()), (barrier, barrier_rank)]
            .map(|(end, rank)| SharedAddress { domain: prober.domain_of(rank), ..end });
        transfer(prober, receives, attributes, ends, source, size);
    }
    Ok(())
}

/// Each CTA of the cluster, with the condition under which the instruction reaches it.
pub(super) fn receivers(prober: &mut Prober, mask: Reg) -> Probed<Vec<(u32, Term)>> {
    let mask = prober.word(mask)?;
    let code = &mut prober.ring.code;
    let receives = |rank: u32| {
        (
            rank,
            compute!(
                code,
                Truth,
                "setp.ne.and.u32",
                compute!(code, Word, "and.b32", mask, 1u32 << rank),
                0,
                prober.runs
            ),
        )
    };
    Ok((0..prober.ring.layout.domains).map(receives).collect())
}

/// The CTA in the pair of `rank` that is even or odd as that of `barrier` is.
fn in_pair_of(prober: &mut Prober, rank: u32, barrier: SharedAddress) -> Term {
    let code = &mut prober.ring.code;
    let named =
        compute!(code, Word, "sub.u32", compute!(code, Word, "shr.u32", barrier.domain, 16), 1);
    let is_own = compute!(code, Truth, "setp.eq.u32", barrier.domain, 0);
    let holder = compute!(code, Word, "selp.b32", code.special("%cluster_ctarank"), named, is_own);
    compute!(code, Word, "or.b32", compute!(code, Word, "and.b32", holder, 1), rank & !1)
}

fn copy_size(prober: &mut Prober, extent: &Extent) -> Probed<CopySize> {
    let (map, rank, mode) = match *extent {
        Extent::Bytes { bytes, .. } => return prober.word(bytes).map(CopySize::plain),
        Extent::Tensor { map, rank, mode } => (map, rank, mode),
    };
    let halo = match mode {
        TensorMode::Im2col { halo, .. } => match prober.plan.provenance.fixed_value(halo) {
            Some(Initial::Constant(halo)) => halo as u16,
            _ => {
                return Err("the recorder cannot size an `im2col` copy whose halo varies".into());
            }
        },
        _ => 0,
    };
    let tile = mode.moved(prober.plan.provenance.tile(map, rank)?, halo);
    let is_whole_rows = tile.shared_bytes().is_multiple_of(128);
    let swizzle = if is_whole_rows { 0 } else { tile.swizzle.width / 16 - 1 };
    Ok(CopySize {
        counted: tile.transferred_bytes().into(),
        touched: tile.shared_bytes().into(),
        swizzle,
    })
}

/// Records each lane's copy to the first of `ends`, which counts on the barrier at the second.
fn transfer(
    prober: &mut Prober,
    condition: Term,
    attributes: Attributes,
    [to, barrier]: [SharedAddress; 2],
    from: Option<SharedAddress>,
    size: CopySize,
) {
    let event = Event {
        a: size.counted,
        is_solitary: true,
        ..Event::on(prober.phase_barrier(barrier), kind::TRANSFER)
    };
    let read = from.map(|from| Access::new(Attributes::READ.through_proxy(), from, size.touched));
    let accesses = [Some(Access::new(attributes, to, size.touched)), read]
        .map(|access| access.filter(|_| prober.plan.records_accesses));
    prober.record_if(condition, |ring, site| {
        accesses
            .into_iter()
            .flatten()
            .for_each(|access| ring.boxed(site, access.held(), size.swizzle, None));
        ring.event(site, event);
    });
}

pub(super) fn async_store(prober: &mut Prober, store: &MemoryOp, barrier: Address) -> Probed {
    let ends = [prober.shared_address(store.address)?, prober.shared_address(barrier)?];
    let attributes = Attributes::WRITE.with_strength(store.strength);
    transfer(prober, prober.runs, attributes, ends, None, CopySize::plain(store.bytes().into()));
    Ok(())
}

pub(super) fn try_cancel(prober: &mut Prober, op: TryCancel) -> Probed {
    let TryCancel { response, barrier, multicast } = op;
    let ends = [prober.shared_address(response)?, prober.shared_address(barrier)?];
    let attributes = Attributes::WRITE.through_proxy();
    let size = CopySize::plain(TryCancel::RESPONSE_BYTES.into());
    if !multicast {
        transfer(prober, prober.runs, attributes, ends, None, size);
    }
    for rank in (0..prober.ring.layout.domains).filter(|_| multicast) {
        let domain = prober.domain_of(rank.into());
        transfer(
            prober,
            prober.runs,
            attributes,
            ends.map(|end| SharedAddress { domain, ..end }),
            None,
            size,
        );
    }
    Ok(())
}
