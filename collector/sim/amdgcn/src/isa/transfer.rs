//! What loads, stores and atomics do with their data, whichever family gave the addresses.

use smallvec::SmallVec;
use trace_sim::{Taint, mix, ones};

use super::atomic::Atomic;
use super::{Decoded, Operands};
use crate::machine::counters::Counter;
use crate::machine::memory::{Space, Word};
use crate::machine::record::Touch;
use crate::machine::registers::{Doubt, Registers, Row};
use crate::machine::{Mask, Next, Step, Wave, Workgroup};

/// The size of one lane's value, from a mnemonic.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    pub bytes: usize,
    signed: bool,
    /// The half of the register that a `d16` form uses.
    half: Option<u8>,
    /// The values are dealt out among the lanes, in a way that is not modelled.
    transposed: bool,
}

impl Width {
    /// Reads the part of a name after its verb, such as `dwordx4`, `u8_d16_hi` or `b64_tr_b16`.
    pub fn parse(name: &str) -> Option<Self> {
        let size = |token: &str| match token {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => Some(1),
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => Some(2),
            "dword" | "b32" => Some(4),
            "dwordx2" | "b64" => Some(8),
            "dwordx3" | "b96" => Some(12),
            "dwordx4" | "b128" => Some(16),
            "dwordx8" | "b256" => Some(32),
            "dwordx16" | "b512" => Some(64),
            _ => None,
        };
        let has = |wanted: &str| name.split('_').any(|token| token == wanted);
        let transposed = name.split('_').any(|token| token.starts_with("tr"));
        let understood =
            |token: &str| size(token).is_some() || matches!(token, "d16" | "hi") || transposed;
        let (token, bytes) = name.split('_').find_map(|token| Some((token, size(token)?)))?;
        let signed = token.starts_with('i') || matches!(token, "sbyte" | "sshort");
        name.split('_').all(understood).then_some(Self {
            bytes,
            signed,
            half: has("d16").then_some(has("hi").into()),
            transposed,
        })
    }

    pub fn words(self) -> u16 {
        self.bytes.div_ceil(4) as u16
    }

    pub fn extend(self, value: u32) -> u32 {
        match (self.signed, self.bytes) {
            (true, 1) => value as i8 as u32,
            (true, 2) => value as i16 as u32,
            _ => value,
        }
    }
}

/// Where each lane's value lies.
pub struct Places {
    /// Flat addresses.
    pub addresses: [u64; 64],
    /// The lanes that may be active and are in range. The other active ones load 0 and store
    /// nothing.
    pub lanes: u64,
    /// The lanes whose address is unknown.
    pub doubt: Doubt,
    /// Where a buffer ends. Each word of a lane is checked against it.
    pub end: u64,
}

pub enum Transfer {
    /// The result takes one value from each of the instruction's places.
    Load {
        result: Registers,
        width: Width,
    },
    Store {
        data: [Registers; 2],
        width: Width,
    },
    Atomic(Atomic),
}

impl Transfer {
    pub fn load(operands: &mut Operands, width: Width, places: u16) -> Decoded<Self> {
        let result = operands
            .vector_result(0)
            .filter(|result| result.count == places * width.words() && width.bytes <= 16)?;
        width.half.into_iter().for_each(|half| operands.narrow(0, half));
        Some(Self::Load { result, width })
    }

    /// A store of the operands at `data`, which may be the same one twice.
    pub fn store(operands: &mut Operands, mut width: Width, data: [usize; 2]) -> Decoded<Self> {
        let registers = |index| {
            operands.vectors(index).filter(|data| data.count == width.words() && width.bytes <= 16)
        };
        let registers = [registers(data[0])?, registers(data[1])?];
        if width.bytes < 4 {
            let half = operands.argument(data[0])?.half.or(width.half).unwrap_or(0);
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

    pub fn touch(&self) -> Touch {
        match self {
            Self::Load { .. } => Touch::Read,
            Self::Store { .. } => Touch::Write,
            Self::Atomic(_) => Touch::Atomic,
        }
    }

    pub fn result(&self) -> Option<Registers> {
        match self {
            Self::Load { result, .. } => Some(*result),
            Self::Store { .. } => None,
            Self::Atomic(atomic) => atomic.result,
        }
    }

    /// Whether it can be recorded in lanes that may not be active. Some data would make such a
    /// read, and compilers sink reads into branches. A read of a flag, though, would order what it
    /// may not.
    pub fn can_be_rehearsed(&self, group: &Workgroup, wave: &Wave) -> bool {
        match self {
            Self::Load { .. } => group.flags.is_empty(),
            Self::Store { .. } => false,
            Self::Atomic(atomic) => atomic.swaps_unknown_data(wave),
        }
    }

    pub fn is_returning_atomic(&self) -> bool {
        matches!(self, Self::Atomic(atomic) if atomic.result.is_some())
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
            Self::Load { result, width } => wave.own(counter, result.vector_slots(), width.half),
            Self::Atomic(Atomic { result: Some(result), .. }) => {
                wave.own(counter, result.vector_slots(), None)
            }
            _ => {}
        }
    }

    /// Does the work of a transfer between registers and memory of which nothing is known, if this
    /// is one. It returns the origin of what is stored.
    #[inline]
    pub fn move_unknown(&self, wave: &mut Wave, memory: Taint, lanes: u64) -> Option<Taint> {
        match self {
            Self::Load { result, width } if width.half.is_none() => {
                wave.forget(*result, memory, lanes)
            }
            Self::Store { data, .. } => {
                let mut origin = memory;
                for registers in data {
                    for doubt in registers.iter().map(|register| wave.doubt(register)) {
                        origin = doubt.covers(lanes).then(|| origin.join(doubt.taint))?;
                    }
                }
                return Some(origin);
            }
            _ => return None,
        }
        Some(memory)
    }

    /// Moves the data. `record` runs once it has moved, and before any flag is read or written.
    pub fn execute(
        &self,
        group: &mut Workgroup,
        wave: &mut Wave,
        places: &[Places],
        record: impl FnOnce(&mut Workgroup, &mut Wave),
    ) -> Step {
        match self {
            Self::Atomic(atomic) => {
                record(group, wave);
                return atomic.execute(group, wave, &places[0]);
            }
            Self::Load { result, width } => load(group, wave, places, *result, *width),
            Self::Store { data, width } => {
                places.iter().zip(data).for_each(|(at, &data)| store(group, wave, at, data, *width))
            }
        }
        record(group, wave);
        if group.flags.are_watched() {
            self.watch_flags(group, wave, places)
        } else {
            Ok(Next::Continue)
        }
    }

    #[cold]
    fn watch_flags(&self, group: &mut Workgroup, wave: &mut Wave, places: &[Places]) -> Step {
        let addresses = places
            .iter()
            .flat_map(|at| ones(at.lanes & !at.doubt.lanes()).map(|lane| at.addresses[lane]));
        let mut addresses: SmallVec<[u64; 128]> =
            addresses.filter(|&address| Space::of(address) != Space::Private).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let mut words: Vec<_> = addresses
            .iter()
            .flat_map(|&address| group.flags.overlapping(address, self.bytes()))
            .collect();
        words.dedup();
        if let Self::Store { .. } = self {
            words.iter().for_each(|&flag| group.record_flag_write(wave, flag, None));
            return Ok(if words.is_empty() { Next::Continue } else { Next::Yield });
        }
        words.iter().for_each(|&flag| group.record_flag_read(wave, flag));
        if group.flags.is_surveying() && self.bytes() <= 8 {
            addresses.retain(|&mut address| {
                group.flags.overlapping(address, self.bytes()).next().is_none()
            });
            words.splice(..0, addresses.iter().map(|&address| (address, self.bytes())));
        }
        let values = words.iter().try_fold(0, |hash, &(address, bytes)| {
            let (value, taint) = group.read_shared(address, bytes);
            let stale = group.flags.stale_value(wave.agent, address).map(u64::from);
            stale.or(taint.is_known().then_some(value)).map(|value| mix(hash, value))
        });
        values.map_or(Ok(Next::Continue), |values| group.poll(wave, &words, values))
    }
}

/// Word `word` of each lane's value.
pub fn load_row(group: &Workgroup, wave: &Wave, places: &Places, width: Width, word: u16) -> Row {
    let mut row = Row::ZERO;
    let bytes = width.bytes.min(4);
    let surveying = group.flags.is_surveying();
    for lane in ones(places.lanes) {
        let address = places.addresses[lane].wrapping_add(4 * u64::from(word));
        if address >= places.end {
            continue;
        }
        let stale = if surveying { group.flags.stale_value(wave.agent, address) } else { None };
        let (value, taints) = stale.map_or_else(
            || group.read(wave, lane, address, bytes),
            |value| (value, [Taint::KNOWN; 2]),
        );
        row.bits[lane] = width.extend(value);
        row.doubt.add(lane, if width.signed { [taints[0]; 2] } else { taints });
    }
    row.doubt = row.doubt.or(places.doubt.spread());
    row
}

fn load(group: &Workgroup, wave: &mut Wave, places: &[Places], result: Registers, width: Width) {
    let exec = wave.exec();
    let parts = places.iter().flat_map(|places| (0..width.words()).map(move |word| (places, word)));
    for (register, (places, word)) in result.iter().zip(parts) {
        let mut row = load_row(group, wave, places, width, word);
        if let Some(half) = width.half {
            let old = wave.vector(register);
            let shift = 16 * half;
            row.bits = std::array::from_fn(|lane| {
                old.bits[lane] & !(0xffff << shift) | (row.bits[lane] & 0xffff) << shift
            });
            let loaded = row.doubt.halves[0];
            row.doubt = row.doubt.or(old.doubt);
            row.doubt.halves = if half == 0 {
                [loaded, old.doubt.halves[1]]
            } else {
                [old.doubt.halves[0], loaded]
            };
        } else if width.transposed {
            row.doubt = Doubt::new(wave.all_lanes, row.doubt.taint.join(Taint::UNMODELLED));
        }
        wave.set_vector(register, &row, exec);
    }
}

/// Writes one word for `lane`. If the lane may not be active, the word becomes unknown.
#[inline]
pub fn store_word(
    group: &mut Workgroup,
    wave: &mut Wave,
    exec: Mask,
    (lane, address, bytes): (usize, u64, usize),
    word: Word,
) {
    let (mut value, mut taints) = word;
    if exec.unknown >> lane & 1 == 1 {
        let (old, old_taints) = group.read(wave, lane, address, bytes);
        value = if exec.bits >> lane & 1 == 1 { value } else { old };
        taints = [0, 1].map(|half| taints[half].join(old_taints[half]).join(exec.taint));
    }
    if group.flags.is_surveying() && Space::of(address) != Space::Private {
        let (old, old_taints) = group.read(wave, lane, address, bytes);
        group.flags.hide_store(
            wave.agent,
            address,
            (old_taints == [Taint::KNOWN; 2]).then_some(old),
        );
    }
    group.write(wave, lane, address, bytes, (value, taints));
}

fn store(group: &mut Workgroup, wave: &mut Wave, places: &Places, data: Registers, width: Width) {
    let exec = wave.exec();
    let guard = wave.guard_taint();
    let half = usize::from(width.half.unwrap_or(0));
    for (offset, register) in (0..).step_by(4).zip(data.iter()) {
        let row = wave.vector(register);
        for lane in ones(places.lanes & !places.doubt.lanes()) {
            let address = places.addresses[lane].wrapping_add(offset);
            if address >= places.end {
                continue;
            }
            let guard = if Space::of(address) == Space::Global { guard } else { Taint::KNOWN };
            let taints = [half, 1].map(|half| row.doubt.of_half(lane, half).join(guard));
            store_word(
                group,
                wave,
                exec,
                (lane, address, width.bytes.min(4)),
                (row.bits[lane] >> (16 * half), taints),
            );
        }
    }
}
