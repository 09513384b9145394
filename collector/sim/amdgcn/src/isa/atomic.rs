//! Read-modify-write operations on LDS and global memory.

use smallvec::SmallVec;
use trace_device::float::{BF16, F16, Format, Rounded, Rounding};
use trace_device::{Taint, mix, ones};
use trace_formats::Order;

use super::flags::{self, Polled};
use super::ieee::{max, min};
use super::next::Next;
use super::operands::{Class, Type};
use super::places::{Places, store_lane};
use crate::arch::addresses::{MemoryWord, Space};
use crate::arch::registers::RegisterRange;
use crate::state::register_file::RegisterFile;
use crate::state::value::Vector;
use crate::state::workgroup::Context;

/// The new value from the old one and two operands, all zero-extended.
type Apply = fn(u64, u64, u64) -> u64;

pub struct Atomic {
    /// `None` where the new value is not computed.
    apply: Option<Apply>,
    pub bytes: usize,
    /// The first register of each operand.
    pub data: [Option<u16>; 2],
    pub result: Option<RegisterRange>,
    /// It is an exchange or a compare-and-swap, which is what locks are made of.
    pub exchanges: bool,
    /// For a compare-and-swap, the first register of the value that it expects.
    pub expected: Option<u16>,
    /// It is a compare-and-swap in LDS that tries again with what it found. It computes, so its
    /// word is data and no flag.
    pub computes: bool,
}

/// An operation on two `f32` values. Rounding a sum of them twice does no harm.
fn single(old: u64, operand: u64, operation: fn(f64, f64) -> f64) -> u64 {
    let [old, operand] = [old, operand].map(|bits| f32::from_bits(bits as u32).into());
    (operation(old, operand) as f32).to_bits().into()
}

fn double(old: u64, operand: u64, operation: fn(f64, f64) -> f64) -> u64 {
    operation(f64::from_bits(old), f64::from_bits(operand)).to_bits()
}

/// Adds two pairs of 16-bit floats.
fn packed_sum(old: u64, operand: u64, format: &Format) -> u64 {
    let sum = |shift: u32| {
        let [old, operand] = [old, operand].map(|bits| format.decode(bits >> shift & 0xffff));
        format.encode(Rounded::sum(old, operand), Rounding::NearestEven) << shift
    };
    sum(0) | sum(16)
}

fn find(verb: &str, kind: Type) -> Option<Apply> {
    let signed = kind.class == Class::Signed || verb.starts_with('s');
    Some(match (verb, kind.class, kind.bits) {
        ("swap" | "wrxchg", _, _) => |_, a, _| a,
        ("cmpswap" | "cmpstore", _, _) => {
            |old, new, expected| if old == expected { new } else { old }
        }
        ("cmpst", _, _) => |old, expected, new| if old == expected { new } else { old },
        ("add", Class::Float, 32) => |old, a, _| single(old, a, |old, a| old + a),
        ("min", Class::Float, 32) => |old, a, _| single(old, a, min),
        ("max", Class::Float, 32) => |old, a, _| single(old, a, max),
        ("add", Class::Float, 64) => |old, a, _| double(old, a, |old, a| old + a),
        ("min", Class::Float, 64) => |old, a, _| double(old, a, min),
        ("max", Class::Float, 64) => |old, a, _| double(old, a, max),
        ("pk", Class::Float, 32) => |old, a, _| packed_sum(old, a, &F16),
        ("pk", Class::BrainFloat, 32) => |old, a, _| packed_sum(old, a, &BF16),
        (_, Class::Float | Class::BrainFloat, _) => return None,
        ("add", _, _) => |old, a, _| old.wrapping_add(a),
        ("sub", _, _) => |old, a, _| old.wrapping_sub(a),
        ("rsub", _, _) => |old, a, _| a.wrapping_sub(old),
        ("inc", _, _) => |old, a, _| if old >= a { 0 } else { old + 1 },
        ("dec", _, _) => |old, a, _| if old == 0 || old > a { a } else { old - 1 },
        ("and", _, _) => |old, a, _| old & a,
        ("or", _, _) => |old, a, _| old | a,
        ("xor", _, _) => |old, a, _| old ^ a,
        ("mskor", _, _) => |old, a, b| old & !a | b,
        ("min" | "smin", _, 32) if signed => |old, a, _| (old as i32).min(a as i32) as u64,
        ("max" | "smax", _, 32) if signed => |old, a, _| (old as i32).max(a as i32) as u64,
        ("min" | "smin", _, _) if signed => |old, a, _| (old as i64).min(a as i64) as u64,
        ("max" | "smax", _, _) if signed => |old, a, _| (old as i64).max(a as i64) as u64,
        ("min" | "umin", _, _) => |old, a, _| old.min(a),
        ("max" | "umax", _, _) => |old, a, _| old.max(a),
        _ => return None,
    })
}

/// The operations that are known to be atomics on one value, although their result is not computed.
const UNCOMPUTED: [&str; 11] =
    ["add", "min", "max", "fmin", "fmax", "fcmpswap", "pk", "cond", "csub", "sub", "wrap"];

impl Atomic {
    /// `name` is such as `add_rtn_u32` or `cmpswap_x2`. `data` holds the operands, in one entry or
    /// two.
    pub fn decode(
        name: &str,
        mut kind: Type,
        data: &[RegisterRange],
        result: Option<RegisterRange>,
    ) -> Option<Self> {
        let verb = name.split('_').next()?;
        kind.bits = if kind.bits == 64 || name.ends_with("_x2") { 64 } else { 32 };
        let apply = find(verb, kind).filter(|_| !name.contains("clamp"));
        let words = u16::from(kind.bits / 32);
        let operands: Vec<_> =
            data.iter().flat_map(|data| data.iter().step_by(words.into())).collect();
        let fits = data.iter().chain(&result).all(|registers| registers.count % words == 0)
            && (1..=2).contains(&operands.len());
        (fits && (apply.is_some() || UNCOMPUTED.contains(&verb))).then(|| Self {
            apply,
            bytes: usize::from(kind.bits / 8),
            data: [operands.first().copied(), operands.get(1).copied()],
            result: result.map(|result| RegisterRange::new(result.first, words)),
            exchanges: matches!(verb, "swap" | "wrxchg" | "cmpswap" | "cmpstore" | "cmpst"),
            expected: match verb {
                "cmpst" => operands.first().copied(),
                "cmpswap" | "cmpstore" => operands.get(1).copied(),
                _ => None,
            },
            computes: false,
        })
    }

    /// The new value, or 0 where that is not computed.
    pub fn apply(&self, old: u64, a: u64, b: u64) -> u64 {
        self.apply.map_or(0, |apply| apply(old, a, b)) & u64::MAX >> (64 - 8 * self.bytes)
    }

    /// The registers of its operands.
    pub fn data_slots(&self) -> impl Iterator<Item = usize> {
        let range = |first| RegisterRange::new(first, self.bytes as u16 / 4).vector_slots();
        self.data.into_iter().flatten().flat_map(range)
    }

    /// Whether it is a compare-and-swap that computes with unknown data, which the taking of a lock
    /// never is.
    pub fn swaps_unknown_data(&self, registers: &RegisterFile) -> bool {
        let [Some(a), Some(b)] = self.data else { return false };
        let unknown = registers.unknown(a).or(registers.unknown(b));
        self.exchanges && registers.exec().possible() & !unknown.lanes() == 0
    }

    /// The value whose words `word` gives.
    fn gather(&self, mut word: impl FnMut(u16) -> (u32, Taint)) -> (u64, Taint) {
        (0..self.bytes as u16 / 4).fold((0, Taint::KNOWN), |(value, taint), index| {
            let (part, part_taint) = word(index);
            (value | u64::from(part) << (32 * index), taint.join(part_taint))
        })
    }

    /// Performs the operation for one lane.
    fn update(&self, context: &mut Context, lane: usize, address: u64) -> Update {
        let registers = &context.wave.registers;
        let exec = registers.exec();
        let word_of =
            |register| (registers.bits(register)[lane], registers.unknown(register).of_lane(lane));
        let operand = |first: u16| self.gather(|word| word_of(first + word));
        let [(a, a_taint), (b, b_taint)] =
            self.data.map(|first| first.map_or((0, Taint::KNOWN), operand));
        let (old, old_taint) = self.gather(|word| {
            let (value, [low, high]) =
                context.read(lane, address.wrapping_add(4 * u64::from(word)), 4);
            (value, low.join(high))
        });
        let apply = |old| self.apply(old, a, b);
        let mut taint = a_taint.join(b_taint);
        if self.apply.is_none() {
            taint = taint.without_bits();
        }
        // An atomic that would change nothing is a read, so a dry run hides stores from it too.
        // A swap that computes waits for nobody, so nothing need be hidden from it.
        if let Some(stale) = self.stale_value(context, address, old)
            && self.result.is_some()
            && !self.computes
            && taint.is_known()
            && apply(stale) == stale
        {
            return Update { old: stale, old_taint: Taint::KNOWN, may_have_changed: false };
        }
        let ignores_old = self.exchanges && self.data[1].is_none();
        if !ignores_old {
            taint = taint.join(old_taint);
        }
        taint = taint.join(context.wave.control_taint());
        let new = apply(old);
        let may_have_changed = new != old || !taint.join(old_taint).is_known();
        if context.group.dry_run.is_some() {
            self.note_in_dry_run(context, lane, address, old, may_have_changed.then_some(new));
        }
        if may_have_changed {
            for word in 0..self.bytes as u64 / 4 {
                let to = MemoryWord { address: address.wrapping_add(4 * word), bytes: 4 };
                store_lane(context, exec, lane, to, ((new >> (32 * word)) as u32, [taint; 2]));
            }
        }
        Update { old, old_taint, may_have_changed }
    }

    /// In a dry run, what the wave sees at `address` in place of `value`.
    fn stale_value(&self, context: &Context, address: u64, value: u64) -> Option<u64> {
        let stale = |at| context.group.stale_value(context.wave.agent, address.wrapping_add(at));
        let low = stale(0);
        let high = if self.bytes == 8 { stale(4) } else { None };
        low.or(high)?;
        let half = |stale: Option<u32>, shift| stale.unwrap_or((value >> shift) as u32);
        Some(u64::from(half(low, 0)) | u64::from(half(high, 32)) << 32)
    }

    /// Looks for locks in LDS. `new` is what the lane writes over `old`, if anything.
    #[cold]
    fn note_in_dry_run(
        &self,
        context: &mut Context,
        lane: usize,
        address: u64,
        old: u64,
        new: Option<u64>,
    ) {
        let Context { wave, group, .. } = context;
        let word = MemoryWord { address, bytes: self.bytes };
        let Some(dry_run) = group.dry_run.as_mut().filter(|_| word.space() == Space::Lds) else {
            return;
        };
        let thread = (wave.agent, lane);
        match new {
            // A retry with the value just found would otherwise meet the hidden one again, and so
            // alternate between the two for ever.
            None if self.exchanges => {
                (address..word.end()).step_by(4).for_each(|at| dry_run.reveal(wave.agent, at))
            }
            None => {}
            Some(_) if dry_run.claimed_from(thread, address) == new => group.flags.insert(word),
            Some(_) if self.exchanges && !self.computes => dry_run.claim(thread, address, old),
            Some(_) => {}
        }
    }

    pub fn execute(&self, context: &mut Context, places: &Places) -> Next {
        let exec = context.wave.registers.exec();
        let mut results = [Vector { unknown: places.unknown.spread(), ..Vector::ZERO }; 2];
        let mut targets = SmallVec::<[Updated; 64]>::new();
        for lane in ones(places.known_lanes()) {
            let word = MemoryWord { address: places.addresses[lane], bytes: self.bytes };
            let Update { old, old_taint, may_have_changed } =
                self.update(context, lane, word.address);
            context.wave.outcome.unchanged |= u64::from(!may_have_changed) << lane;
            for (index, result) in results.iter_mut().enumerate() {
                result.bits[lane] = (old >> (32 * index)) as u32;
                result.unknown.add(lane, [old_taint; 2]);
            }
            match targets.iter_mut().find(|target| target.word == word) {
                Some(target) => target.may_have_changed |= may_have_changed,
                None if word.space() == Space::Private => {}
                None => targets.push(Updated { word, may_have_changed }),
            }
        }
        let has_ordered = self.synchronise(context, &targets);
        let Some(result) = self.result else {
            return if has_ordered { Next::Yield } else { Next::Continue };
        };
        for (register, vector) in result.iter().zip(&results) {
            context.wave.registers.set_vector(register, vector, exec);
        }
        let is_result_known = !results[0].unknown.within(exec.possible()).any();
        context.group.schedule_mattered |= is_result_known;
        // So it goes when a lock is tried in vain, or a word is read by adding 0.
        let has_only_read = targets.iter().all(|target| !target.may_have_changed);
        if !(has_ordered && has_only_read && is_result_known) {
            context.wave.polls.forget(context.wave.poll_site());
            return Next::Yield;
        }
        let words: Vec<_> = targets.iter().map(|target| target.word).collect();
        let values = results[0].bits.iter().fold(0, |hash, &old| mix(hash, old.into()));
        flags::poll(context, Polled { words: &words, values, is_atomic: true })
    }

    /// Records the order that the operation gives, and returns whether there is any.
    fn synchronise(&self, context: &mut Context, targets: &[Updated]) -> bool {
        let registers = &context.wave.registers;
        let may_not_run = registers.exec().certain() == 0 && self.swaps_unknown_data(registers);
        let mut has_ordered = false;
        for &Updated { word, may_have_changed } in targets {
            let group = &mut *context.group;
            // A scatter of atomics over global memory is arithmetic, not a handoff.
            let may_order = word.space() == Space::Lds || targets.len() == 1;
            // Races on a flag in LDS are not checked, so there an exchange alone makes none.
            let makes_flag = self.exchanges && may_order && word.space() == Space::Global;
            if makes_flag && group.dry_run.is_some() {
                group.flags.insert(word);
            }
            let flag = group.flags.overlapping(word).next();
            let orders = flag.is_some() || may_order && group.facts.has_returning_atomics;
            if may_not_run || !orders {
                continue;
            }
            let word = flag.unwrap_or(word);
            match self.result {
                Some(_) if !may_have_changed => flags::record_read(context, word),
                Some(_) => flags::record_write(context, word, Some(Order::AcquireRelease)),
                None => flags::record_write(context, word, Some(Order::Release)),
            }
            has_ordered = true;
        }
        has_ordered
    }
}

/// What one lane's operation did.
struct Update {
    old: u64,
    old_taint: Taint,
    may_have_changed: bool,
}

/// A word that some lanes operated on.
#[derive(Clone, Copy)]
struct Updated {
    word: MemoryWord,
    may_have_changed: bool,
}
