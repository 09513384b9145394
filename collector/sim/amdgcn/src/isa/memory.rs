//! Vector memory: the global, flat, scratch and buffer instructions, and their loads straight into
//! LDS.

use trace_device::ones;

use super::addressing::{Addressing, Family, OFF};
use super::atomic::Atomic;
use super::buffer::Layout;
use super::copy::{self, LdsSide};
use super::global::{self, Role};
use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands, Type};
use super::places::{Places, Width};
use super::transfer::Transfer;
use super::unknown_stores::{forget_targets, global_target};
use super::{cache, flags, services};
use crate::arch::addresses::{Space, is_hostcall};
use crate::arch::caches::Coherence;
use crate::arch::registers::{Input, M0, RegisterRange};
use crate::arch::target::Target;
use crate::state::counters::Counter;
use crate::state::tracer::{AccessMode, LdsAccess};
use crate::state::value::{Scalar64, StandIns};
use crate::state::wave::{Outcome, Wave};
use crate::state::workgroup::Context;

/// Modifiers that change nothing that is modelled.
const POLICIES: [&str; 11] =
    ["offen", "glc", "slc", "dlc", "scc", "sc0", "sc1", "nt", "nv", "th", "scope"];

pub struct MemoryOp {
    pub transfer: Transfer,
    pub addressing: Addressing,
    /// It copies to or from LDS, and the transfer has no registers.
    lds: Option<LdsSide>,
    /// For a flat access, whether it completes in order with the operations on its two counters.
    is_ordered: bool,
    pub counter: Counter,
    pub coherence: Coherence,
    pub role: Role,
}

pub fn store_counter(target: &Target) -> Counter {
    if target.generation >= 10 { Counter::Store } else { Counter::Load }
}

pub fn decode(family: &str, name: &str, operands: &mut Operands) -> Option<MemoryOp> {
    let (verb, rest) = name.split_once('_').unwrap_or((name, ""));

    let returns = operands.has_modifier(|name| matches!(name, "glc" | "sc0"))
        || operands.text.contains("_RETURN");
    let into_lds = operands.take_flag("lds") || rest.starts_with("lds_");
    let is_buffer = family == "buffer";
    // Each form gives the index of its vector address.
    let (transfer, address) = match verb {
        "load" if into_lds => {
            let width = Width::parse(rest.strip_prefix("lds_").unwrap_or(rest))
                .filter(|width| width.bytes <= 16)?;
            (
                Transfer::Load { result: RegisterRange::new(0, 0), width },
                operands.count().checked_sub(2 + usize::from(is_buffer))?,
            )
        }
        _ if into_lds => return None,
        "load" => (Transfer::load(operands, Width::parse(rest)?, 1)?, 1),
        "store" => (
            Transfer::store(operands, Width::parse(rest)?, [usize::from(!is_buffer); 2])?,
            usize::from(is_buffer),
        ),
        "atomic" => {
            let result = if returns { Some(operands.vector_result(0)?) } else { None };
            let (data, address) =
                if is_buffer { (0, 1) } else { (usize::from(returns) + 1, usize::from(returns)) };
            (
                Transfer::Atomic(Atomic::decode(
                    rest,
                    operands.opcode.source,
                    &[operands.vectors(data)?],
                    result,
                )?),
                address,
            )
        }
        _ => return None,
    };
    let counter =
        if transfer.result().is_some() { Counter::Load } else { store_counter(operands.target) };
    let op = with_address(family, transfer, address, operands)?;
    Some(MemoryOp { lds: into_lds.then_some(LdsSide::Consecutive), counter, ..op })
}

/// The asynchronous copies of gfx1250. One for several workgroups fills the LDS of each that runs
/// it.
pub fn decode_copy(name: &str, operands: &mut Operands) -> Option<MemoryOp> {
    let width =
        Width::parse(name.rsplit('_').next()?).filter(|_| operands.target.features.is_cdna5)?;
    let none = RegisterRange::new(0, 0);
    let (transfer, counter, address) = match name.starts_with("load") {
        true => (Transfer::Load { result: none, width }, Counter::AsyncLoad, 1),
        false => (Transfer::Store { data: [none; 2], width }, Counter::AsyncStore, 0),
    };
    let lds = Some(LdsSide::Lanes(operands.vectors(1 - address)?.first));
    Some(MemoryOp { lds, counter, ..with_address("global", transfer, address, operands)? })
}

/// `address` is the index of the vector address among the operands.
fn with_address(
    family: &str,
    transfer: Transfer,
    address: usize,
    operands: &mut Operands,
) -> Option<MemoryOp> {
    let vector =
        if operands.is_off(address) { OFF } else { Input::Vectors(operands.vectors(address)?) };
    let last = operands.count() - 1;
    let has_scalar = last > address && operands.vectors(last).is_none() && !operands.is_off(last);
    let scalar = if has_scalar { operands.uniform(last, Type::WORD)? } else { OFF };
    let family = match family {
        "global" => Family::Global,
        "flat" => Family::Flat,
        "scratch" => Family::Scratch,
        _ => Family::Buffer {
            descriptor: operands.scalars(address + 1).filter(|d| d.count == 4)?,
            is_indexed: operands.take_flag("idxen"),
            layout: Layout::of(operands.target),
        },
    };
    let offset = operands.take_number("offset").unwrap_or(0);
    let scale = if operands.take_flag("scale_offset") { transfer.bytes() as u8 } else { 1 };
    // gfx1250 extends the sign of an offset from a scalar base.
    let is_signed = operands.target.features.is_cdna5
        && has_scalar
        && matches!(family, Family::Global | Family::Flat);
    let addressing = Addressing { family, vector, scalar, offset, scale, is_signed };
    let is_modelled = !operands.has_modifier(|name| !POLICIES.contains(&name));
    let coherence = cache::coherence(operands, transfer.mode());
    let role = Role::Data;
    let is_ordered = operands.target.generation > 9;
    is_modelled.then_some(MemoryOp {
        transfer,
        addressing,
        lds: None,
        is_ordered,
        counter: Counter::Load,
        coherence,
        role,
    })
}

impl MemoryOp {
    /// Whether it copies to or from LDS.
    pub fn touches_lds(&self) -> bool {
        self.lds.is_some()
    }

    pub fn is_flat(&self) -> bool {
        self.addressing.family == Family::Flat
    }

    /// Whether it can reach private memory.
    pub fn may_be_private(&self) -> bool {
        self.addressing.family != Family::Global
    }

    /// Whether it can reach nothing else.
    pub fn is_scratch(&self) -> bool {
        self.addressing.family == Family::Scratch
    }

    /// Whether it is a store or an atomic.
    pub fn writes(&self) -> bool {
        self.transfer.mode() != AccessMode::Read
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.transfer.note_implicit(implicit);
        if self.lds == Some(LdsSide::Consecutive) {
            implicit.read_scalar(M0);
        }
    }

    #[inline]
    pub fn execute(&self, context: &mut Context) -> Executed {
        let Context { wave, group, global } = context;
        let exec = wave.registers.exec();
        let lanes = exec.possible();
        if self.is_flat() && lanes != 0 && !group.lds.is_empty() {
            // It counts as reached whichever memory it turns out to touch.
            group.tracer.site(wave.here());
        }
        let may_skip_lanes = group.stand_ins == StandIns::Dropped && group.flags.is_empty();
        let origin = may_skip_lanes
            .then(|| self.addressing.unknown_allocation(&wave.registers, global, lanes))
            .flatten();
        if origin.is_none() && self.lds.is_none() {
            return self.move_lanes(context, exec);
        }
        // A load may overwrite its own address.
        let places = match self.is_reported(context) {
            true => Some(&self.addressing.places(&context.wave.registers, lanes)),
            false => None,
        };
        if let Some(side) = self.lds {
            copy::execute(self, side, context, exec, origin)?;
        } else if origin
            .and_then(|origin| {
                self.transfer.move_unknown(&mut context.wave.registers, origin, lanes)
            })
            .is_none()
        {
            return self.move_lanes(context, exec);
        }
        places.iter().for_each(|places| global::report(context, self, places));
        self.issue(context.wave, exec.certain(), 0);
        Ok(Next::Continue)
    }

    /// A flat instruction counts on both counters. If it reaches LDS, it completes on that of LDS.
    #[inline(always)]
    fn issue(&self, wave: &mut Wave, lanes: u64, lds_lanes: u64) {
        self.transfer.issue(wave, self.counter, lanes);
        if !self.is_flat() {
            return;
        } else if lds_lanes != 0 {
            self.transfer.issue(wave, Counter::Lds, lds_lanes);
        } else if self.is_ordered {
            wave.issue(Counter::Lds, 0);
        }
        if !self.is_ordered {
            wave.counters.note_out_of_order(self.counter);
            if lds_lanes != 0 {
                wave.counters.note_out_of_order(Counter::Lds);
            }
        }
    }

    #[inline]
    fn is_reported(&self, context: &Context) -> bool {
        context.group.tracer.recorder.global.is_open()
            && !self.addressing.is_private(&context.wave.registers)
    }

    fn move_lanes(&self, context: &mut Context, exec: Scalar64) -> Executed {
        let mut places = self.addressing.places(&context.wave.registers, exec.possible());
        if self.may_reach_lds_unseen(context, &places) {
            return Err(Stop::Unknown("the address", places.unknown.taint));
        } else if self.writes() {
            forget_targets(context, &self.addressing, &places);
        }
        let is_in_lds = |lane: &usize| Space::of(places.addresses[*lane]) == Space::Lds;
        let lds_lanes: u64 =
            ones(places.known_lanes()).filter(is_in_lds).map(|lane| 1 << lane).sum();
        if lds_lanes & exec.unknown != 0
            && !self.transfer.can_run_speculatively(&context.wave.registers, &context.group.flags)
        {
            return Err(Stop::Unknown("which lanes are active", exec.taint));
        } else if lds_lanes != 0 && !self.is_flat() {
            return Err(Stop::Because("a global instruction is given an LDS address"));
        }
        // An address with a stand-in still gives the value one.
        if !places.unknown.taint.has_bits() {
            places.lanes = places.known_lanes();
        }
        let access = LdsAccess {
            mode: self.transfer.mode(),
            is_guess: matches!(self.role, Role::Seed | Role::Guard),
            counter: Counter::Lds,
            lanes: lds_lanes,
            addresses: &places.addresses.map(|address| address as u32),
            offsets: &[0],
            bytes: self.transfer.bytes() as u32,
            used: &[],
            data: self.transfer.store_data(),
        };
        let access = (lds_lanes != 0).then_some(&access);
        context.wave.outcome = Outcome::default();
        let mut next = self.transfer.execute(context, std::slice::from_ref(&places), access);
        let first = ones(places.known_lanes()).next().map(|lane| places.addresses[lane]);
        if first.is_some_and(is_hostcall) {
            services::serve(context, &places)?;
        } else if self.is_reported(context) {
            let may_poll = self.role == Role::Observer && self.transfer.mode() == AccessMode::Read;
            if may_poll && next == Next::Continue {
                let lanes = global::placed_lanes(context, &places);
                next = flags::observe(
                    context,
                    ones(lanes).map(|lane| places.addresses[lane]),
                    self.transfer.bytes(),
                );
            }
            global::report(context, self, &places);
        }
        self.issue(context.wave, exec.certain(), lds_lanes);
        Ok(next)
    }

    /// Whether some lane has an unknown address that could be in LDS, where it could race.
    fn may_reach_lds_unseen(&self, context: &Context, places: &Places) -> bool {
        let may_be_anywhere =
            |lane| global_target(context, &self.addressing, places, lane).is_none();
        self.is_flat()
            && !context.group.lds.is_empty()
            && ones(places.unknown.lanes()).any(may_be_anywhere)
    }
}
