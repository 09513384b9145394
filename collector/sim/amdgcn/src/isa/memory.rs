//! Vector memory: the global, flat, scratch and buffer instructions, and their loads straight into
//! LDS.

use trace_sim::{Taint, ones};

use super::atomic::Atomic;
use super::operands::Type;
use super::transfer::{Places, Transfer, Width, load_row, store_word};
use super::vector::Source;
use super::{Decoded, Input, Op, Operands};
use crate::machine::counters::Counter;
use crate::machine::memory::Space;
use crate::machine::record::{Pattern, Touch};
use crate::machine::registers::{Bits, Doubt, M0, Registers};
use crate::machine::{
    Mask, Next, PRIVATE_APERTURE, SCRATCH_BUFFER, SHARED_APERTURE, Step, Wave, Workgroup,
};

const ADDRESS_MASK: u64 = (1 << 48) - 1;
const NOTHING: Input = Input::Constant(0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Global,
    Flat,
    Scratch,
    Buffer { descriptor: Registers, indexed: bool },
}

pub struct MemoryOp {
    pub transfer: Transfer,
    family: Family,
    /// The address is the sum of these three, and of a buffer's base.
    vector: Input,
    scalar: Input,
    offset: i64,
    /// The value goes into LDS, and the transfer's result is empty.
    into_lds: bool,

    counter: Counter,
}

pub fn decode(family: &str, name: &str, operands: &mut Operands) -> Decoded {
    let store_counter =
        if operands.target.generation >= 10 { Counter::Store } else { Counter::Load };
    let (verb, rest) = name.split_once('_').unwrap_or((name, ""));

    let returns = operands.has_modifier(|name| matches!(name, "glc" | "sc0"))
        || operands.text.contains("_RETURN");
    let into_lds = operands.take_flag("lds") || rest.starts_with("lds_");
    let buffer = family == "buffer";
    // Each form gives the index of its vector address.
    let (transfer, address) = match verb {
        "inv" | "invl2" | "wbinvl1" => return Some(Op::Counted(Counter::Load)),
        "wb" | "wbl2" | "wbinv" => return Some(Op::Counted(store_counter)),
        "load" if into_lds => {
            let width = Width::parse(rest.strip_prefix("lds_").unwrap_or(rest))
                .filter(|width| width.bytes <= 16)?;
            (
                Transfer::Load { result: Registers::new(0, 0), width },
                operands.count().checked_sub(2 + usize::from(buffer))?,
            )
        }
        _ if into_lds => return None,
        "load" => (Transfer::load(operands, Width::parse(rest)?, 1)?, 1),
        "store" => (
            Transfer::store(operands, Width::parse(rest)?, [usize::from(!buffer); 2])?,
            usize::from(buffer),
        ),
        "atomic" => {
            let result = if returns { Some(operands.vector_result(0)?) } else { None };
            let (data, address) =
                if buffer { (0, 1) } else { (usize::from(returns) + 1, usize::from(returns)) };
            (Transfer::Atomic(Atomic::decode(rest, &[operands.vectors(data)?], result)?), address)
        }
        _ => return None,
    };
    let vector =
        if operands.is_off(address) { NOTHING } else { Input::Vectors(operands.vectors(address)?) };
    let last = operands.count() - 1;
    let has_scalar = last > address && operands.vectors(last).is_none() && !operands.is_off(last);
    let scalar = if has_scalar { operands.uniform(last, Type::WORD)? } else { NOTHING };
    let family = match family {
        "global" => Family::Global,
        "flat" => Family::Flat,
        "scratch" => Family::Scratch,
        _ => Family::Buffer {
            descriptor: operands.scalars(address + 1).filter(|d| d.count == 4)?,
            indexed: operands.take_flag("idxen"),
        },
    };
    let offset = operands.take_number("offset").unwrap_or(0);
    let policy = ["offen", "glc", "slc", "dlc", "scc", "sc0", "sc1", "nt", "nv", "th", "scope"];
    let counter = if transfer.result().is_some() { Counter::Load } else { store_counter };
    let op = MemoryOp { transfer, family, vector, scalar, offset, into_lds, counter };
    (!operands.has_modifier(|name| !policy.contains(&name))).then(|| Op::Memory(Box::new(op)))
}

impl MemoryOp {
    pub fn writes_lds(&self) -> bool {
        self.into_lds
    }

    pub fn is_flat(&self) -> bool {
        self.family == Family::Flat
    }

    /// Whether it may be a store to private memory.
    pub fn may_spill(&self) -> bool {
        matches!(self.family, Family::Scratch | Family::Buffer { .. })
            && self.transfer.touch() == Touch::Write
    }

    /// The part of the address that all lanes share, if there is one.
    fn base(&self, wave: &Wave) -> Option<Mask> {
        match self.family {
            Family::Buffer { descriptor, .. } => {
                Some(wave.number(Input::Scalars(descriptor)).and(ADDRESS_MASK))
            }
            Family::Global if self.scalar != NOTHING => Some(wave.number(self.scalar)),
            _ => None,
        }
    }

    fn is_private(&self, wave: &Wave) -> bool {
        self.family == Family::Scratch
            || self
                .base(wave)
                .is_some_and(|base| base.unknown == 0 && base.bits >> 40 == SCRATCH_BUFFER >> 40)
    }

    fn places(&self, wave: &Wave, lanes: u64) -> Places {
        let (mut addresses, [low, high]) = Source::plain(self.vector).fetch_wide(wave);
        let scalar = wave.number(self.scalar);
        let mut in_range = lanes;
        let mut taint = scalar.taint;
        let mut end = u64::MAX;
        let mut start = scalar.bits.wrapping_add(self.offset as u64);
        if let Family::Buffer { descriptor, indexed } = self.family {
            let base = wave.number(Input::Scalars(descriptor));
            let records = wave.scalar(descriptor.first + 2);
            taint = taint.join(base.taint).join(records.taint);
            if self.is_private(wave) {
                // The scalar offsets count the bytes of a whole wave.
                let wave_offset = ((base.bits & 0xffff_ffff) + (scalar.bits & 0xffff_ffff))
                    / u64::from(wave.all_lanes.count_ones());
                start = wave_offset.wrapping_add(self.offset as u64);
            } else {
                start = start.wrapping_add(base.bits & ADDRESS_MASK);
                if !indexed {
                    end =
                        start.wrapping_sub(self.offset as u64).saturating_add(records.bits.into());
                }
                in_range &= self.check_range(
                    &mut addresses,
                    indexed.then_some(base.bits >> 48 & 0x3fff),
                    records.bits.into(),
                );
            }
        }
        let (keep, aperture) =
            if self.is_private(wave) { (0xffff_ffff, PRIVATE_APERTURE) } else { (u64::MAX, 0) };
        addresses
            .iter_mut()
            .for_each(|address| *address = address.wrapping_add(start) & keep | aperture);
        let doubt = low.or(high).or(Doubt::new(lanes, taint)).within(lanes);
        Places { addresses, lanes: in_range | doubt.lanes(), doubt, end }
    }

    /// The lanes that lie inside a buffer. With a `stride`, it also turns indices into offsets.
    fn check_range(&self, offsets: &mut [u64; 64], stride: Option<u64>, records: u64) -> u64 {
        let mut in_range = 0;
        for (lane, offset) in offsets.iter_mut().enumerate() {
            let inside = match stride {
                Some(stride) => {
                    (std::mem::replace(offset, (*offset & 0xffff_ffff) * stride + (*offset >> 32))
                        & 0xffff_ffff)
                        < records
                }
                None => {
                    // The sum of the two offsets wraps at 32 bits.
                    let sum = offset.wrapping_add(self.offset as u64) & 0xffff_ffff;
                    *offset = sum.wrapping_sub(self.offset as u64);
                    sum < records
                }
            };
            in_range |= u64::from(inside) << lane;
        }
        in_range
    }

    /// The taint of the buffer that the instruction is aimed at, if nothing in that buffer is
    /// known.
    fn unknown_buffer(&self, group: &Workgroup, wave: &Wave, lanes: u64) -> Option<Taint> {
        let address = match (self.base(wave), self.vector) {
            (Some(base), _) if base.unknown == 0 => base.bits,
            (None, Input::Vectors(pair))
                if pair.count == 2 && wave.doubt(pair.first + 1).lanes() & lanes == 0 =>
            {
                let high = wave.bits(pair.first + 1);
                let first = high[ones(lanes).next()?];
                ones(lanes).all(|lane| high[lane] == first).then_some(u64::from(first) << 32)?
            }
            _ => return None,
        };
        group.global.wholly_unknown(address).filter(|_| group.flags.is_empty())
    }

    #[inline]
    pub fn execute(&self, group: &mut Workgroup, wave: &mut Wave) -> Step {
        let exec = wave.exec();
        let unknown =
            if group.stand_ins { None } else { self.unknown_buffer(group, wave, exec.possible()) };
        if self.into_lds {
            self.load_into_lds(group, wave, exec, unknown)?;
        } else if unknown
            .and_then(|origin| self.transfer.move_unknown(wave, origin, exec.possible()))
            .is_none()
        {
            return self.move_lanes(group, wave, exec);
        }
        self.transfer.issue(wave, self.counter, exec.certain());
        Ok(Next::Continue)
    }

    fn move_lanes(&self, group: &mut Workgroup, wave: &mut Wave, exec: Mask) -> Step {
        let mut places = self.places(wave, exec.possible());
        self.account_for_unknown_addresses(group, wave, &places)?;
        let in_lds = |lane: &usize| Space::of(places.addresses[*lane]) == Space::Lds;
        let lds_lanes: u64 =
            ones(places.lanes & !places.doubt.lanes()).filter(in_lds).map(|lane| 1 << lane).sum();
        if lds_lanes & exec.unknown != 0 && !self.transfer.can_be_rehearsed(group, wave) {
            return Err(group.unknown("which lanes are active", exec.taint));
        } else if lds_lanes != 0 && !self.is_flat() {
            return Err("a global instruction is given an LDS address".into());
        }
        places.lanes &=
            if places.doubt.taint.has_bits() { u64::MAX } else { !places.doubt.lanes() };
        let next =
            self.transfer.execute(group, wave, std::slice::from_ref(&places), |group, wave| {
                if lds_lanes != 0 {
                    let addresses = &places.addresses.map(|address| address as u32);
                    let touch = self.transfer.touch();
                    let bytes = self.transfer.bytes() as u32;
                    group.record(
                        wave,
                        &Pattern {
                            touch,
                            counter: Counter::Lds,
                            lanes: lds_lanes,
                            addresses,
                            offsets: &[0],
                            bytes,
                        },
                    );
                }
            })?;
        // A flat instruction that reaches LDS counts on both counters, and completes on that of
        // LDS.
        self.transfer.issue(wave, self.counter, exec.certain());
        if lds_lanes != 0 {
            self.transfer.issue(wave, Counter::Lds, lds_lanes);
        }
        Ok(next)
    }

    /// Stops at an unknown address that could be in LDS, and forgets what a store to one may
    /// overwrite.
    fn account_for_unknown_addresses(
        &self,
        group: &mut Workgroup,
        wave: &mut Wave,
        places: &Places,
    ) -> Result<(), Box<str>> {
        let taint = places.doubt.taint;
        let private = self.is_private(wave);
        let mut last = None;
        for lane in ones(places.doubt.lanes()) {
            // A known pointer plus an unknown index has a stand-in near its buffer.
            let near = Some(places.addresses[lane].wrapping_add(1 << 39))
                .filter(|&near| taint.has_bits() && near < SCRATCH_BUFFER);
            let buffer =
                self.base(wave).filter(|base| base.unknown == 0).map(|base| base.bits).or(near);
            if self.is_flat() && buffer.is_none() && group.kernel.lds_bytes > 0 {
                return Err(group.unknown("the address", taint));
            } else if self.transfer.touch() == Touch::Read {
                continue;
            }
            if private || self.is_flat() && buffer.is_none() {
                wave.forget_scratch(lane, taint);
            }
            let region = buffer.map(|address| address >> 40);
            if !private && last.replace(region) != Some(region) {
                group.global.forget(buffer);
            }
        }
        Ok(())
    }

    fn load_into_lds(
        &self,
        group: &mut Workgroup,
        wave: &mut Wave,
        exec: Mask,
        unknown: Option<Taint>,
    ) -> Result<(), Box<str>> {
        let (Transfer::Load { width, .. }, m0) = (&self.transfer, wave.scalar(M0)) else {
            return Ok(());
        };
        if exec.unknown != 0 || m0.unknown != 0 {
            return Err(group.unknown("the LDS address", exec.taint.join(m0.taint)));
        }
        let bytes = 4 * u32::from(width.words());
        let stride = if width.bytes > 4 { 16 } else { 4 };
        let start = (m0.bits & 0x3_ffff).wrapping_add(self.offset as u32);
        let addresses: Bits = std::array::from_fn(|lane| start.wrapping_add(stride * lane as u32));
        match unknown.filter(|_| group.lds.is_blank(&(start..start.saturating_add(64 * stride)))) {
            Some(origin) => group.lds.origin = group.lds.origin.join(origin),
            None => {
                let places = self.places(wave, exec.bits);
                for word in 0..width.words() {
                    let row = load_row(group, wave, &places, *width, word);
                    for lane in ones(exec.bits) {
                        let address = SHARED_APERTURE
                            | u64::from(addresses[lane].wrapping_add(4 * u32::from(word)));
                        let taints = [0, 1].map(|half| row.doubt.of_half(lane, half));
                        store_word(group, wave, exec, (lane, address, 4), (row.bits[lane], taints));
                    }
                }
            }
        }
        let touch = Touch::Write;
        let counter = Counter::Load;
        group.record(
            wave,
            &Pattern {
                touch,
                counter,
                lanes: exec.bits,
                addresses: &addresses,
                offsets: &[0],
                bytes,
            },
        );
        Ok(())
    }

    /// Makes unknown the private memory that this store would write, had it run in `lanes`.
    pub fn distrust_spill(&self, group: &mut Workgroup, wave: &mut Wave, taint: Taint, lanes: u64) {
        if !self.is_private(wave) {
            return;
        }
        let places = self.places(wave, lanes);
        for lane in ones(lanes) {
            if self.vector != NOTHING || places.doubt.lanes() != 0 {
                wave.forget_scratch(lane, taint);
                continue;
            }
            for offset in (0..self.transfer.bytes() as u64).step_by(4) {
                let address = places.addresses[lane].wrapping_add(offset);
                let bytes = self.transfer.bytes().min(4);
                let (value, taints) = group.read(wave, lane, address, bytes);
                group.write(wave, lane, address, bytes, (value, taints.map(|old| old.join(taint))));
            }
        }
    }
}
