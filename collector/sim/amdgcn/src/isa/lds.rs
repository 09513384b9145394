//! The `ds_*` instructions that touch LDS.

use smallvec::{SmallVec, smallvec};

use super::atomic::Atomic;
use super::transfer::{Places, Transfer, Width};
use super::{Decoded, Op, Operands};
use crate::machine::counters::Counter;
use crate::machine::record::{CachedAccess, Pattern};
use crate::machine::registers::{Bits, Doubt, M0};
use crate::machine::{Next, SHARED_APERTURE, Step, Wave, Workgroup};

pub struct LdsOp {
    pub transfer: Transfer,
    /// `None` for the `addtid` forms, whose address is `m0` plus 4 for each lane.
    address: Option<u16>,
    offsets: SmallVec<[u32; 2]>,
    /// Its place in [`Wave::accesses`].
    pub cache: usize,
}

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let (verb, rest) = name.split_once('_').unwrap_or((name, ""));
    let by_lane = rest.starts_with("addtid_");
    let width = Width::parse(rest.strip_prefix("addtid_").unwrap_or(rest));
    let (transfer, address) = match verb {
        "nop" => return Some(Op::NoEffect),
        "read" => (Transfer::load(operands, width?, 1)?, 1),
        "read2" | "read2st64" => (Transfer::load(operands, width?, 2)?, 1),
        "write" => (Transfer::store(operands, width?, [usize::from(!by_lane); 2])?, 0),
        "write2" | "write2st64" => (Transfer::store(operands, width?, [1, 2])?, 0),
        _ => {
            let result =
                if name.contains("_rtn_") { Some(operands.vector_result(0)?) } else { None };
            let address = usize::from(result.is_some());
            let data = (address + 1..operands.count())
                .map(|index| operands.vectors(index))
                .collect::<Option<Vec<_>>>()?;
            (Transfer::Atomic(Atomic::decode(name, &data, result)?), address)
        }
    };
    let mut offset = |name| operands.take_number(name).unwrap_or(0) as u32;
    let offsets = if verb.contains('2') {
        let stride = transfer.bytes() as u32 * if verb.ends_with("st64") { 64 } else { 1 };
        smallvec![offset("offset0").wrapping_mul(stride), offset("offset1").wrapping_mul(stride)]
    } else {
        smallvec![offset("offset")]
    };
    let address = if by_lane { None } else { Some(operands.vectors(address)?.first) };
    operands.has_no_other_modifiers().then_some(Op::Lds(LdsOp {
        transfer,
        address,
        offsets,
        cache: 0,
    }))
}

impl LdsOp {
    #[inline]
    pub fn execute(&self, group: &mut Workgroup, wave: &mut Wave) -> Step {
        let exec = wave.exec();
        if exec.unknown != 0 && !self.transfer.can_be_rehearsed(group, wave) {
            return Err(group.unknown("which lanes are active", exec.taint));
        }
        let quick = !group.stand_ins && self.move_unknown(group, wave, exec.possible()).is_some();
        let next =
            if quick { Next::Continue } else { self.move_lanes(group, wave, exec.possible())? };
        self.transfer.issue(wave, Counter::Lds, exec.certain());
        Ok(next)
    }

    fn pattern<'a>(&'a self, addresses: &'a Bits, lanes: u64) -> Pattern<'a> {
        let touch = self.transfer.touch();
        let bytes = self.transfer.bytes() as u32;
        Pattern { touch, counter: Counter::Lds, lanes, addresses, offsets: &self.offsets, bytes }
    }

    /// The fast path, which does no work for each lane: unknown data moves to or from bytes of
    /// which nothing is known.
    #[inline]
    fn move_unknown(&self, group: &mut Workgroup, wave: &mut Wave, lanes: u64) -> Option<()> {
        let address = self.address.filter(|_| group.flags.is_empty())?;
        group.record_drain(wave, Counter::Load);
        let key = (wave.version(address), lanes, group.recorder.writer.era(wave.agent));
        if wave.accesses[self.cache].key != key || lanes == 0 {
            (wave.doubt(address).lanes() & lanes == 0).then_some(())?;
            let access = group.define(wave, &self.pattern(wave.bits(address), lanes))?;
            wave.accesses[self.cache] = CachedAccess { key, access };
        }
        let access = &wave.accesses[self.cache].access;
        let id = access.id;
        if !group.lds.is_blank(&access.range)
            || group.wants_digests(wave, self.transfer.touch(), access.site)
        {
            return None;
        }
        group.lds.origin = self.transfer.move_unknown(wave, group.lds.origin, lanes)?;
        group.record_access(wave, Counter::Lds, id);
        Some(())
    }

    fn move_lanes(&self, group: &mut Workgroup, wave: &mut Wave, lanes: u64) -> Step {
        let (addresses, taint) = match self.address {
            Some(register) => (*wave.bits(register), wave.doubt(register).within(lanes).taint),
            None => (
                std::array::from_fn(|lane| (wave.scalar(M0).bits & 0xffff) + 4 * lane as u32),
                wave.scalar(M0).taint,
            ),
        };
        if !taint.is_known() {
            return Err(group.unknown("the address", taint));
        }
        let places = |&offset: &u32| {
            let addresses =
                addresses.map(|address| SHARED_APERTURE | u64::from(address.wrapping_add(offset)));
            Places { end: u64::MAX, addresses, lanes, doubt: Doubt::default() }
        };
        let places: SmallVec<[Places; 2]> = self.offsets.iter().map(places).collect();
        self.transfer.execute(group, wave, &places, |group, wave| {
            group.record(wave, &self.pattern(&addresses, lanes))
        })
    }
}
