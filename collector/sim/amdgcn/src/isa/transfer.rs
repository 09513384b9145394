//! What loads, stores and atomics do with their data, whichever family gave the addresses.

use smallvec::SmallVec;
use trace_device::{Taint, mix, ones};

use super::atomic::Atomic;
use super::flags::{self, Polled};
use super::next::Next;
use super::operands::{Implicit, Operands};
use super::places::{Places, Width, load_vector, store_lane};
use super::transpose::transposed;
use super::{lds_barrier, packed};
use crate::arch::addresses::{MemoryWord, Space};
use crate::arch::registers::RegisterRange;
use crate::state::counters::Counter;
use crate::state::flags::Flags;
use crate::state::register_file::RegisterFile;
use crate::state::tracer::{AccessMode, LdsAccess, StoreData};
use crate::state::value::{Products, UnknownHalves, Vector};
use crate::state::wave::Wave;
use crate::state::workgroup::Context;

pub enum Transfer {
    /// The result takes one value from each of the instruction's places.
    Load {
        result: RegisterRange,
        width: Width,
    },
    Store {
        data: [RegisterRange; 2],
        width: Width,
    },
    Atomic(Atomic),
}

impl Transfer {
    pub fn load(operands: &mut Operands, mut width: Width, places: u16) -> Option<Self> {
        let result = operands
            .vector_result(0)
            .filter(|result| result.count == places * width.words() && width.bytes <= 16)?;
        width.clears_other_half = operands.target.has_ecc;
        width.kept_half().into_iter().for_each(|half| operands.narrow(0, half));
        Some(Self::Load { result, width })
    }

    /// A store of the operands at `data`, which may be the same one twice.
    pub fn store(operands: &mut Operands, mut width: Width, data: [usize; 2]) -> Option<Self> {
        let registers = |index| {
            operands.vectors(index).filter(|data| data.count == width.words() && width.bytes <= 16)
        };
        let registers = [registers(data[0])?, registers(data[1])?];
        if width.bytes < 4 {
            let half = operands.operand(data[0])?.half.or(width.half).unwrap_or(0);
            width.half = Some(half);
            operands.narrow(data[0], half);
        }
        Some(Self::Store { data: registers, width })
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Load { width, .. } | Self::Store { width, .. } => width.bytes,
            Self::Atomic(atomic) => atomic.bytes,
        }
    }

    pub fn mode(&self) -> AccessMode {
        match self {
            Self::Load { .. } => AccessMode::Read,
            Self::Store { .. } => AccessMode::Write,
            Self::Atomic(_) => AccessMode::Atomic,
        }
    }

    #[inline]
    pub fn store_data(&self) -> Option<StoreData> {
        let Self::Store { data, width } = self else { return None };
        (data[0].count > 0)
            .then(|| StoreData { registers: *data, half: width.half.unwrap_or(0).into() })
    }

    pub fn result(&self) -> Option<RegisterRange> {
        match self {
            Self::Load { result, .. } => Some(*result),
            Self::Store { .. } => None,
            Self::Atomic(atomic) => atomic.result,
        }
    }

    /// Whether it can be recorded in lanes that may not be active. Some data would make such a
    /// read, and compilers sink reads into branches. A read of a flag, though, would order what it
    /// may not.
    pub fn can_run_speculatively(&self, registers: &RegisterFile, flags: &Flags) -> bool {
        match self {
            Self::Load { .. } => flags.is_empty(),
            Self::Store { .. } => false,
            Self::Atomic(atomic) => atomic.swaps_unknown_data(registers),
        }
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        match self {
            Self::Load { width, .. } => implicit.writes_in_part = width.kept_half().is_some(),
            Self::Store { .. } => {}
            Self::Atomic(atomic) => implicit.reads.extend(atomic.data_slots()),
        }
    }

    pub fn is_returning_atomic(&self) -> bool {
        matches!(self, Self::Atomic(atomic) if atomic.result.is_some())
    }

    /// Whether it reads a word that is small enough to be a flag.
    pub fn may_poll(&self) -> bool {
        self.result().is_some() && self.bytes() <= 8
    }

    pub fn is_exchange(&self) -> bool {
        matches!(self, Self::Atomic(atomic) if atomic.exchanges)
    }

    pub fn is_compare_swap(&self) -> bool {
        matches!(self, Self::Atomic(atomic) if atomic.exchanges && atomic.data[1].is_some())
    }

    /// Counts the operation on `counter`, which owns its result from now on.
    #[inline(always)]
    pub fn issue(&self, wave: &mut Wave, counter: Counter, lanes: u64) {
        wave.issue(counter, lanes);
        match self {
            Self::Load { result, width } => {
                wave.own(counter, result.vector_slots(), width.kept_half())
            }
            Self::Atomic(Atomic { result: Some(result), .. }) => {
                wave.own(counter, result.vector_slots(), None)
            }
            _ => {}
        }
    }

    /// Does the work of a transfer between registers and memory of which nothing is known, if this
    /// is one. It returns the origin of what is stored.
    #[inline(always)]
    pub fn move_unknown(
        &self,
        registers: &mut RegisterFile,
        memory: Taint,
        lanes: u64,
    ) -> Option<Taint> {
        match self {
            Self::Load { result, width } if width.half.is_none() => {
                registers.forget(*result, memory, lanes);
                Some(memory)
            }
            Self::Store { data, .. } => registers.join_unknown(data, memory, lanes),
            _ => None,
        }
    }

    /// Moves the data, and records its access to `lds` before any flag is read or written.
    pub fn execute(
        &self,
        context: &mut Context,
        places: &[Places],
        lds: Option<&LdsAccess>,
    ) -> Next {
        match self {
            Self::Load { result, width } => load(context, places, *result, *width),
            Self::Store { data, width } => {
                places.iter().zip(data).for_each(|(at, &data)| store(context, at, data, *width))
            }
            // Its access has no digests, so its data can move together with its events.
            Self::Atomic(_) => {}
        }
        if let Some(access) = lds {
            context.record(access);
        }
        match self {
            Self::Atomic(atomic) => atomic.execute(context, &places[0]),
            _ if context.group.watches_flags() => self.synchronise(context, places),
            _ => Next::Continue,
        }
    }

    /// Records what a load or a store does with flags.
    #[cold]
    fn synchronise(&self, context: &mut Context, places: &[Places]) -> Next {
        if let Self::Store { .. } = self {
            flags::find_unlocks(context, places, self.bytes());
        }
        let addresses =
            places.iter().flat_map(|at| ones(at.known_lanes()).map(|lane| at.addresses[lane]));
        let mut addresses: SmallVec<[u64; 128]> =
            addresses.filter(|&address| Space::of(address) != Space::Private).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let touched = addresses.iter().map(|&address| MemoryWord { address, bytes: self.bytes() });
        let mut words: Vec<_> =
            touched.clone().flat_map(|range| context.group.flags.overlapping(range)).collect();
        words.dedup();
        if let Self::Store { .. } = self {
            words.iter().for_each(|&flag| flags::record_write(context, flag, None));
            return if words.is_empty() { Next::Continue } else { Next::Yield };
        }
        for &flag in &words {
            match self.result().filter(|_| context.group.flags.is_barrier(flag)) {
                Some(result) if addresses.contains(&flag.address) => {
                    lds_barrier::record_load(context, flag, result.first)
                }
                Some(_) => {}
                None => flags::record_read(context, flag),
            }
        }
        let group = &*context.group;
        if group.dry_run.is_some() && self.may_poll() {
            words.splice(..0, touched.filter(|&word| !group.flags.overlap(word)));
        }
        let values = words.iter().try_fold(0, |hash, &word| {
            let stale = group.stale_value(context.wave.agent, word.address).map(u64::from);
            Some(mix(hash, stale.or_else(|| group.known_value(context.global, word))?))
        });
        let Some(values) = values else { return Next::Continue };
        flags::poll(context, Polled { words: &words, values, is_atomic: false })
    }
}

fn load(context: &mut Context, places: &[Places], result: RegisterRange, width: Width) {
    let exec = context.wave.registers.exec();
    // Only a product has a use for what is transposed.
    let has_use = context.group.products != Products::None;
    if let (Some(bits), [places], true) = (width.transposed_bits, places, has_use) {
        let loaded = [0, 1].map(|word| load_vector(context, places, width, word));
        for (register, vector) in result.iter().zip(transposed(&loaded, bits.into())) {
            context.wave.registers.set_vector(register, &vector, exec);
        }
        return;
    }
    for (index, places) in (0..).zip(places) {
        let own = RegisterRange::new(result.first + index * width.words(), width.words());
        if result.count > 0 && packed::load(context, places, own, width).is_none() {
            load_each_word(context, places, own, width);
        }
    }
}

fn load_each_word(context: &mut Context, places: &Places, result: RegisterRange, width: Width) {
    let exec = context.wave.registers.exec();
    for (word, register) in (0..).zip(result.iter()) {
        let mut loaded = load_vector(context, places, width, word);
        let registers = &mut context.wave.registers;
        if let Some(half) = width.half {
            let old =
                if width.clears_other_half { Vector::ZERO } else { registers.vector(register) };
            loaded = with_half(old, half, &loaded);
        } else if width.is_transposed {
            let taint = loaded.unknown.taint.join(Taint::UNMODELLED);
            loaded.unknown = UnknownHalves::new(registers.all_lanes(), taint);
        }
        registers.set_vector(register, &loaded, exec);
    }
}

/// `old`, with the low half of `loaded` as its `half`.
fn with_half(mut old: Vector, half: u8, loaded: &Vector) -> Vector {
    let shift = 16 * half;
    for (old, loaded) in old.bits.iter_mut().zip(loaded.bits) {
        *old = *old & !(0xffff << shift) | (loaded & 0xffff) << shift;
    }
    old.unknown.parts[usize::from(half)] = loaded.unknown.parts[0];
    old.unknown.taint = old.unknown.taint.join(loaded.unknown.taint);
    old
}

fn store(context: &mut Context, places: &Places, data: RegisterRange, width: Width) {
    if packed::store(context, places, data, width).is_some() {
        return;
    }
    let exec = context.wave.registers.exec();
    let control_taint = context.wave.control_taint();
    let half = usize::from(width.half.unwrap_or(0));
    let bytes = width.bytes.min(4);
    for (offset, register) in (0..).step_by(4).zip(data.iter()) {
        let vector = context.wave.registers.vector(register);
        for lane in ones(places.known_lanes()) {
            let address = places.addresses[lane].wrapping_add(offset);
            if address >= places.end {
                continue;
            }
            // Other waves can see global memory before this one comes to the join.
            let control =
                if Space::of(address) == Space::Global { control_taint } else { Taint::KNOWN };
            let taints = [half, 1].map(|half| vector.unknown.of_part(lane, half).join(control));
            let value = (vector.bits[lane] >> (16 * half), taints);
            store_lane(context, exec, lane, MemoryWord { address, bytes }, value);
        }
    }
}
