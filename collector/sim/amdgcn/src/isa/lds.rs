//! The `ds_*` instructions that touch LDS.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use trace_device::{DeviceMemory, Misuse, ones};
use trace_formats::Misused;

use super::atomic::Atomic;
use super::load_use::LoadUse;
use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands};
use super::places::{Places, Width};
use super::transfer::Transfer;
use crate::arch::addresses::{MemoryWord, lds_address};
use crate::arch::registers::M0;
use crate::state::counters::Counter;
use crate::state::flags::Flags;
use crate::state::poison::Poison;
use crate::state::register_file::RegisterFile;
use crate::state::tracer::{AccessMode, DefinedAccess, LdsAccess, Tracer};
use crate::state::value::{PerLane, StandIns, UnknownHalves};
use crate::state::wave::Wave;
use crate::state::workgroup::{CachedAccess, Context, Workgroup};

pub struct LdsOp {
    pub transfer: Transfer,
    /// `None` for the `addtid` forms, whose address is `m0` plus 4 for each lane.
    pub address: Option<u16>,
    pub offsets: SmallVec<[u32; 2]>,
    /// Its number among the file's instructions of this kind.
    pub number: usize,
    /// For a load, which lanes use it, unless all may use all of it.
    pub usage: Option<Box<LoadUse>>,
    /// It is a load that only prepares an exchange of its word, and so counts as atomic.
    pub is_guess: bool,
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<LdsOp> {
    let (verb, rest) = name.split_once('_').unwrap_or((name, ""));
    let by_lane = rest.starts_with("addtid_");
    let width = Width::parse(rest.strip_prefix("addtid_").unwrap_or(rest));
    let (transfer, address) = match verb {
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
            (
                Transfer::Atomic(Atomic::decode(name, operands.opcode.source, &data, result)?),
                address,
            )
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
    let op = LdsOp { transfer, address, offsets, number: 0, usage: None, is_guess: false };
    operands.has_no_other_modifiers().then_some(op)
}

impl LdsOp {
    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.transfer.note_implicit(implicit);
        if self.address.is_none() {
            implicit.read_scalar(M0);
        }
    }

    /// Whether it is a load whose first active lane reads from `word`.
    pub fn loads(&self, word: MemoryWord, registers: &RegisterFile) -> bool {
        let lane = ones(registers.exec().possible()).next();
        let address = self.address.zip(lane).map(|(register, lane)| registers.bits(register)[lane]);
        let address = address.map(|address| lds_address(address.wrapping_add(self.offsets[0])));
        self.transfer.mode() == AccessMode::Read && address == Some(word.address)
    }

    #[inline]
    pub fn execute(
        &self,
        wave: &mut Wave,
        group: &mut Workgroup,
        global: &mut DeviceMemory,
    ) -> Executed {
        let exec = wave.registers.exec();
        if exec.unknown != 0 && !self.transfer.can_run_speculatively(&wave.registers, &group.flags)
        {
            return Err(Stop::Unknown("which lanes are active", exec.taint));
        }
        let lanes = exec.possible();
        let users = self.usage.as_ref().map(|usage| usage.users(&wave.registers));
        let used = users.as_deref().unwrap_or_default();
        let next = if group.stand_ins == StandIns::Dropped
            && self.move_unknown(wave, group, lanes, used).is_some()
        {
            Next::Continue
        } else {
            self.move_lanes(&mut Context { wave, group, global }, lanes, used)?
        };
        if let Some((pc, words)) = group.tracer.unwritten.take()
            && pc == wave.here()
        {
            self.use_unwritten(wave, group, exec.certain(), &words);
        }
        self.transfer.issue(wave, Counter::Lds, exec.certain());
        Ok(next)
    }

    /// `words` has the lanes that have read what nothing wrote.
    #[cold]
    fn use_unwritten(&self, wave: &mut Wave, group: &mut Workgroup, lanes: u64, words: &[u64]) {
        let source = wave.here();
        match &self.transfer {
            Transfer::Load { result, width } if !width.is_transposed => {
                let poisons = wave.modes.poisons.get_or_insert_default();
                for (slot, &unwritten) in result.vector_slots().zip(words) {
                    poisons.set(slot, lanes, Poison { lanes: unwritten, source });
                }
            }
            Transfer::Atomic(atomic) if !atomic.exchanges && words[0] & lanes != 0 => {
                let site = group.tracer.site(source);
                let what = "updates LDS that nothing wrote";
                let misuse = Misuse::new(Misused::Value, what, "write those bytes first");
                group.tracer.recorder.misuse(wave.agent, site, misuse);
            }
            _ => {}
        }
    }

    fn access<'a>(&'a self, addresses: &'a PerLane, lanes: u64, used: &'a [u64]) -> LdsAccess<'a> {
        LdsAccess {
            mode: self.transfer.mode(),
            is_guess: self.is_guess,
            counter: Counter::Lds,
            lanes,
            addresses,
            offsets: &self.offsets,
            bytes: self.transfer.bytes() as u32,
            used,
            data: self.transfer.store_data(),
        }
    }

    /// The fast path, which does no work for each lane: unknown data moves to or from bytes of
    /// which nothing is known.
    #[inline]
    fn move_unknown(
        &self,
        wave: &mut Wave,
        group: &mut Workgroup,
        lanes: u64,
        used: &[u64],
    ) -> Option<()> {
        let address = self.address.filter(|_| group.flags.is_empty())?;
        let tracer = &mut group.tracer;
        tracer.drain_others(wave, Counter::Lds);
        let key = (wave.registers.version(address), lanes, tracer.recorder.writer.era(wave.agent));
        let cached = &mut group.cached_accesses
            [wave.agent.index() * group.facts.lds_instructions + self.number];
        if cached.key != key || lanes == 0 || !used.is_empty() && cached.used != used {
            let (range, access) =
                self.define(wave, tracer, &group.flags, (address, lanes), used)?;
            *cached = CachedAccess { key, used: used.to_vec(), range, access };
        }
        if !group.lds.has_no_bits(&cached.range)
            || tracer.wants_digests(wave, self.transfer.mode(), cached.access)
        {
            return None;
        }
        group.lds.origin =
            self.transfer.move_unknown(&mut wave.registers, group.lds.origin, lanes)?;
        tracer.use_access(wave, Counter::Lds, cached.access);
        Some(())
    }

    /// Defines the access of `lanes` at the addresses in a register, and gives its range too.
    #[inline(never)]
    fn define(
        &self,
        wave: &mut Wave,
        tracer: &mut Tracer,
        flags: &Flags,
        (address, lanes): (u16, u64),
        used: &[u64],
    ) -> Option<(Range<u32>, DefinedAccess)> {
        if wave.registers.unknown(address).lanes() & lanes != 0 {
            return None;
        }
        let access = self.access(wave.registers.bits(address), lanes, used);
        Some((access.range(), tracer.define(wave, &access, flags)?))
    }

    #[inline(never)]
    fn move_lanes(&self, context: &mut Context, lanes: u64, used: &[u64]) -> Executed {
        let registers = &context.wave.registers;
        let m0 = registers.scalar(M0);
        let (addresses, taint) = match self.address {
            Some(register) => {
                (*registers.bits(register), registers.unknown(register).within(lanes).taint)
            }
            None => (std::array::from_fn(|lane| (m0.bits & 0xffff) + 4 * lane as u32), m0.taint),
        };
        if !taint.is_known() {
            return Err(Stop::Unknown("the address", taint));
        }
        let places = |&offset: &u32| {
            let addresses = addresses.map(|address| lds_address(address.wrapping_add(offset)));
            Places { end: u64::MAX, addresses, lanes, unknown: UnknownHalves::NONE }
        };
        let places: SmallVec<[Places; 2]> = self.offsets.iter().map(places).collect();
        Ok(self.transfer.execute(context, &places, Some(&self.access(&addresses, lanes, used))))
    }
}
