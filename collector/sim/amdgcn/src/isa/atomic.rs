//! Read-modify-write operations on LDS and global memory.

use smallvec::SmallVec;
use trace_formats::Order;
use trace_sim::{Taint, mix, ones};

use super::Decoded;
use super::operands::{Class, Type};
use super::transfer::{Places, store_word};
use crate::machine::memory::Space;
use crate::machine::registers::{Registers, Row};
use crate::machine::{Next, Step, Wave, Workgroup};

/// The new value from the old one and two operands, all zero-extended.
type Apply = fn(u64, u64, u64) -> u64;

pub struct Atomic {
    /// `None` where the new value is not computed.
    apply: Option<Apply>,
    pub bytes: usize,
    /// The first register of each operand.
    pub data: [Option<u16>; 2],
    pub result: Option<Registers>,
    /// It is an exchange or a compare-and-swap, which is what locks are made of.
    pub exchanges: bool,
}

fn single(old: u64, operand: u64, operation: fn(f32, f32) -> f32) -> u64 {
    operation(f32::from_bits(old as u32), f32::from_bits(operand as u32)).to_bits().into()
}

#[rustfmt::skip]
fn find(verb: &str, kind: Type) -> Option<Apply> {
    let signed = kind.class == Class::Signed || verb.starts_with('s');
    Some(match (verb, kind.class, kind.bits) {
        ("swap" | "wrxchg", _, _) => |_, a, _| a,
        ("cmpswap" | "cmpstore", _, _) => |old, new, expected| if old == expected { new } else { old },
        ("cmpst", _, _) => |old, expected, new| if old == expected { new } else { old },
        ("add", Class::Float, 32) => |old, a, _| single(old, a, |old, a| old + a),
        ("min", Class::Float, 32) => |old, a, _| single(old, a, f32::min),
        ("max", Class::Float, 32) => |old, a, _| single(old, a, f32::max),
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
    pub fn decode(name: &str, data: &[Registers], result: Option<Registers>) -> Decoded<Self> {
        let verb = name.split('_').next()?;
        let mut kind = Type::of(name).1;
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
            result: result.map(|result| Registers::new(result.first, words)),
            exchanges: matches!(verb, "swap" | "wrxchg" | "cmpswap" | "cmpstore" | "cmpst"),
        })
    }

    /// Whether it is a compare-and-swap that computes with unknown data, which the taking of a lock
    /// never is.
    pub fn swaps_unknown_data(&self, wave: &Wave) -> bool {
        let [Some(a), Some(b)] = self.data else { return false };
        self.exchanges && wave.exec().possible() & !wave.doubt(a).or(wave.doubt(b)).lanes() == 0
    }

    /// The value whose words `word` gives.
    fn gather(&self, mut word: impl FnMut(u16) -> (u32, Taint)) -> (u64, Taint) {
        (0..self.bytes as u16 / 4).fold((0, Taint::KNOWN), |(value, taint), index| {
            let (part, part_taint) = word(index);
            (value | u64::from(part) << (32 * index), taint.join(part_taint))
        })
    }

    /// Performs the operation for one lane. It returns the old value, and whether the word may have
    /// changed.
    fn update(
        &self,
        group: &mut Workgroup,
        wave: &mut Wave,
        lane: usize,
        address: u64,
    ) -> ((u64, Taint), bool) {
        let [a, b] = self.data.map(|first| {
            first.map_or((0, Taint::KNOWN), |first| {
                self.gather(|word| {
                    (wave.bits(first + word)[lane], wave.doubt(first + word).of_lane(lane))
                })
            })
        });
        let old = self.gather(|word| {
            let (value, [low, high]) =
                group.read(wave, lane, address.wrapping_add(4 * u64::from(word)), 4);
            (value, low.join(high))
        });
        let apply = |old| {
            self.apply.map_or(0, |apply| apply(old, a.0, b.0)) & u64::MAX >> (64 - 8 * self.bytes)
        };
        let operand_taint = a.1.join(b.1).join(if self.apply.is_some() {
            Taint::KNOWN
        } else {
            Taint::KNOWN.without_bits()
        });
        let stale = group.flags.stale_value(wave.agent, address).map(u64::from);
        if let Some(stale) = stale.filter(|&stale| {
            operand_taint.is_known() && self.result.is_some() && apply(stale) == stale
        }) {
            return ((stale, Taint::KNOWN), false);
        }
        let replaces = self.exchanges && self.data[1].is_none();
        let new = apply(old.0);
        let taint = operand_taint.join(wave.guard_taint()).join(if replaces {
            Taint::KNOWN
        } else {
            old.1
        });
        let changed = new != old.0 || !taint.join(old.1).is_known();
        for word in (0..self.bytes as u64 / 4).filter(|_| changed) {
            let place = (lane, address.wrapping_add(4 * word), 4);
            store_word(group, wave, wave.exec(), place, ((new >> (32 * word)) as u32, [taint; 2]));
        }
        (old, changed)
    }

    pub fn execute(&self, group: &mut Workgroup, wave: &mut Wave, places: &Places) -> Step {
        let exec = wave.exec();
        let mut rows = [Row { doubt: places.doubt.spread(), ..Row::ZERO }; 2];
        // Each word, and whether some lane changed it.
        let mut words = SmallVec::<[(u64, bool); 64]>::new();
        for lane in ones(places.lanes & !places.doubt.lanes()) {
            let address = places.addresses[lane];
            let ((old, taint), changed) = self.update(group, wave, lane, address);
            for (word, row) in rows.iter_mut().enumerate() {
                row.bits[lane] = (old >> (32 * word)) as u32;
                row.doubt.add(lane, [taint; 2]);
            }
            match words.iter_mut().find(|(other, _)| *other == address) {
                Some((_, any)) => *any |= changed,
                None => words
                    .extend((Space::of(address) != Space::Private).then_some((address, changed))),
            }
        }
        for (register, row) in self.result.iter().flat_map(|result| result.iter()).zip(&rows) {
            wave.set_vector(register, row, exec);
        }
        let known = rows[0].doubt.within(exec.possible()).lanes() == 0;
        group.schedule_mattered |= self.result.is_some() && known;
        self.synchronise(
            group,
            wave,
            &words,
            known.then(|| rows[0].bits.iter().fold(0, |hash, &old| mix(hash, old.into()))),
        )
    }

    /// Records the order that the operation gives. `old_values` is a hash of what it read, if that
    /// is known.
    fn synchronise(
        &self,
        group: &mut Workgroup,
        wave: &mut Wave,
        words: &[(u64, bool)],
        old_values: Option<u64>,
    ) -> Step {
        let mut ordered = false;
        for &(address, changed) in words {
            // A scatter of atomics over global memory is arithmetic, not a handoff.
            let may_order = Space::of(address) == Space::Lds || words.len() == 1;
            if self.exchanges && may_order {
                group.flags.discover(address, self.bytes);
            }
            // An atomic that may not run orders nothing.
            if wave.exec().certain() == 0 && self.swaps_unknown_data(wave) {
                continue;
            }
            let flag = group.flags.overlapping(address, self.bytes).next();
            let Some(word) = flag
                .or((may_order && group.kernel.has_returning_atomics)
                    .then_some((address, self.bytes)))
            else {
                continue;
            };
            match self.result {
                Some(_) if !changed => group.record_flag_read(wave, word),
                Some(_) => group.record_flag_write(wave, word, Some(Order::AcquireRelease)),
                None => group.record_flag_write(wave, word, Some(Order::Release)),
            }
            ordered = true;
        }
        match old_values.filter(|_| {
            ordered && self.result.is_some() && words.iter().all(|&(_, changed)| !changed)
        }) {
            Some(values) => group.poll(
                wave,
                &words.iter().map(|&(address, _)| (address, self.bytes)).collect::<Vec<_>>(),
                values,
            ),
            None => Ok(if ordered || self.result.is_some() { Next::Yield } else { Next::Continue }),
        }
    }
}
