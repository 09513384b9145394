//! Instructions that move data between lanes, or between a lane and a scalar register.

use trace_sim::ones;

use super::operands::{Type, number};
use super::vector::Shuffle;
use super::{Decoded, Input, Op, Operands};
use crate::machine::counters::Counter;
use crate::machine::registers::{Doubt, Registers, Row};
use crate::machine::{Mask, Wave};

pub struct CrossLane {
    kind: Kind,
    result: Registers,
    data: Input,
}

enum Kind {
    /// Reads the lane named, or the first active one.
    Read(Option<Input>),
    Write(Input),
    /// `v_permlane16`: 4-bit selectors pick from the lane's own row, or with `across` from its
    /// neighbour.
    Rows {
        selectors: [Input; 2],
        across: bool,
        controls: u8,
    },
    /// Each lane reads the one `distance` away.
    Opposite {
        distance: usize,
    },
    /// Swaps the upper groups of `distance` lanes of the result with the lower ones of the data.
    Swap {
        distance: usize,
    },
    Swizzle(Box<Shuffle>),
    /// `ds_bpermute` reads, and `ds_permute` writes, the lane at each lane's address.
    Permute {
        address: u16,
        offset: u32,
        gathers: bool,
        group: usize,
    },
}

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let uniform = |index| operands.uniform(index, Type::WORD);
    let kind = match name.strip_suffix("_b32")? {
        "readlane" => Kind::Read(Some(uniform(2)?)),
        "readfirstlane" => Kind::Read(None),
        "writelane" => Kind::Write(uniform(2)?),
        stem @ ("permlane16" | "permlanex16") => Kind::Rows {
            selectors: [uniform(2)?, uniform(3)?],
            across: stem.contains('x'),
            controls: operands.take_bits("op_sel").unwrap_or(0),
        },
        "permlane64" => {
            Kind::Opposite { distance: if operands.target.lanes == 64 { 32 } else { 0 } }
        }
        stem @ ("permlane16_swap" | "permlane32_swap") => {
            _ = (operands.vector_result(1)?, operands.take("fi"), operands.take("bound_ctrl"));
            Kind::Swap { distance: if stem.contains("16") { 16 } else { 32 } }
        }
        _ => return None,
    };
    let result = if matches!(kind, Kind::Read(_)) {
        operands.scalar_result(0)?
    } else {
        operands.vector_result(0)?
    };
    Some(Op::Lanes(CrossLane { kind, result, data: operands.input(1, Type::WORD)? }))
}

/// The `ds_*` instructions that touch no LDS.
pub fn decode_lds(name: &str, operands: &mut Operands) -> Decoded {
    let kind = match name {
        "swizzle_b32" => Kind::Swizzle(Box::new(swizzle(operands.take("offset").unwrap_or("0"))?)),
        "bpermute_b32" | "permute_b32" => Kind::Permute {
            address: operands.vectors(1)?.first,
            offset: operands.take_number("offset").unwrap_or(0) as u32,
            gathers: name.starts_with('b'),
            group: if matches!(operands.target.generation, 10 | 11) {
                32
            } else {
                operands.target.lanes as usize
            },
        },
        _ => return None,
    };
    let data = Input::Vectors(operands.vectors(operands.count().checked_sub(1)?)?);
    Some(Op::Lanes(CrossLane { kind, result: operands.vector_result(0)?, data }))
}

/// The 16-bit pattern of a `ds_swizzle_b32`, from any of its spellings.
fn swizzle_pattern(text: &str) -> Option<i64> {
    let Some(call) = text.strip_prefix("swizzle(") else { return number(text) };
    let (mode, rest) = call.strip_suffix(')')?.split_once(',')?;
    let masks = |and: i64, or: i64, xor: i64| and & 31 | (or & 31) << 5 | (xor & 31) << 10;
    if mode == "BITMASK_PERM" {
        let bits = |set: &str| {
            rest.trim()
                .trim_matches('"')
                .chars()
                .fold(0, |bits, c| bits << 1 | i64::from(set.contains(c)))
        };
        return Some(masks(bits("pi"), bits("1"), bits("i")));
    }
    match (mode, &rest.split(',').map(|n| Some(number(n)? & 63)).collect::<Option<Vec<_>>>()?[..]) {
        ("QUAD_PERM", [a, b, c, d]) => Some(0x8000 | a | b << 2 | c << 4 | d << 6),
        ("BROADCAST", &[size, lane]) => Some(masks(32 - size, lane, 0)),
        ("ROTATE", &[right, distance]) => Some(0xc000 | (right & 1) << 10 | (distance & 31) << 5),
        ("SWAP", &[size]) => Some(masks(31, 0, size)),
        ("REVERSE", &[size]) => Some(masks(31, 0, size - 1)),
        _ => None,
    }
}

fn swizzle(text: &str) -> Option<Shuffle> {
    let pattern = swizzle_pattern(text).filter(|pattern| (0..0xe000).contains(pattern))? as usize;
    let from = |lane: usize| match pattern >> 14 {
        3 => {
            let distance =
                if pattern & 0x400 == 0 { pattern >> 5 } else { (pattern >> 5).wrapping_neg() };
            lane & 32 | (lane & pattern | lane.wrapping_add(distance) & !pattern) & 31
        }
        0 | 1 => lane & 32 | ((lane & pattern | pattern >> 5) ^ pattern >> 10) & 31,
        _ => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
    };
    Some(Shuffle {
        from: std::array::from_fn(|lane| Some(from(lane) as u8)),
        written: u64::MAX,
        reads_inactive: false,
        zero_fills: true,
    })
}

impl CrossLane {
    pub fn uses_lds_counter(&self) -> bool {
        matches!(self.kind, Kind::Swizzle(_) | Kind::Permute { .. })
    }

    pub fn execute(&self, wave: &mut Wave) {
        let data = wave.row(self.data, 0);
        let exec = wave.exec();
        let last = wave.all_lanes.count_ones() - 1;
        let (row, lanes) = match self.kind {
            Kind::Read(lane) => {
                return self.read(wave, &data, lane.map(|lane| wave.number(lane).and(last.into())));
            }
            Kind::Write(lane) => {
                let lane = wave.number(lane).and(last.into());
                let value = wave.formulas.spill(wave.word(self.data, 0));
                (
                    Row { bits: [value.bits; 64], doubt: Doubt::new(wave.all_lanes, value.taint) },
                    Mask {
                        bits: 1 << lane.bits,
                        unknown: if lane.unknown == 0 { 0 } else { wave.all_lanes },
                        taint: lane.taint,
                    },
                )
            }
            Kind::Rows { selectors, across, controls } => {
                let selectors =
                    Mask::from_words(wave.word(selectors[0], 0), wave.word(selectors[1], 0));
                let from = |lane: usize| {
                    (lane & !15 ^ usize::from(across) << 4) as u8
                        | (selectors.bits >> (4 * (lane % 16))) as u8 & 15
                };
                let from = std::array::from_fn(|lane| Some(from(lane)));
                let shuffle = Shuffle {
                    from,
                    written: u64::MAX,
                    reads_inactive: controls & 1 != 0,
                    zero_fills: controls & 2 != 0,
                };
                let (row, lanes) = shuffle.apply(&data, exec);
                (
                    Row { doubt: row.doubt.or(Doubt::new(wave.all_lanes, selectors.taint)), ..row },
                    lanes,
                )
            }
            Kind::Opposite { distance } => (data.gather(|lane| Some(lane ^ distance)), exec),
            Kind::Swap { distance } => {
                let upper: u64 =
                    (0..64).filter(|lane| lane & distance != 0).map(|lane| 1 << lane).sum();
                if let Input::Vectors(other) = self.data {
                    let old = wave.vector(self.result.first);
                    wave.set_vector(
                        other.first,
                        &old.gather(|lane| Some(lane ^ distance)),
                        exec.and(!upper),
                    );
                }
                (data.gather(|lane| Some(lane ^ distance)), exec.and(upper))
            }
            Kind::Swizzle(ref shuffle) => shuffle.apply(&data, exec),
            Kind::Permute { address, offset, gathers, group } => {
                let address = wave.vector(address);
                let partner = |lane: usize| {
                    lane & !(group - 1)
                        | (address.bits[lane].wrapping_add(offset) / 4) as usize & (group - 1)
                };
                (permute(&data, partner, address.doubt, gathers, exec), exec)
            }
        };
        wave.set_vector(self.result.first, &row, lanes);
        if self.uses_lds_counter() {
            wave.issue(Counter::Lds, exec.certain());
            wave.own(Counter::Lds, self.result.vector_slots(), None);
        }
    }

    fn read(&self, wave: &mut Wave, data: &Row, lane: Option<Mask>) {
        let exec = wave.exec();
        let lane = lane.unwrap_or_else(|| {
            let first = |lanes: u64| u64::from(lanes.trailing_zeros() % 64);
            // Which lane is first matters only if it is in doubt and the candidates differ.
            let value = |lane: usize| data.lane(lane);
            let settled = exec.unknown == 0
                || exec.certain() != 0 && first(exec.certain()) == first(exec.possible())
                || ones(exec.possible())
                    .all(|lane| value(lane) == value(first(exec.possible()) as usize));
            if settled {
                Mask::known(first(exec.possible()))
            } else {
                Mask::tainted(first(exec.bits), exec.taint)
            }
        });
        let mut value = wave.formulas.restore(data.lane(lane.bits as usize));
        if lane.unknown != 0 {
            value = Mask::tainted(value.bits.into(), value.taint.join(lane.taint)).word(0);
        }
        wave.set_scalar(self.result.first, value);
    }
}

fn permute(
    data: &Row,
    partner: impl Fn(usize) -> usize,
    address: Doubt,
    gathers: bool,
    exec: Mask,
) -> Row {
    let mut from = [None; 64];
    for lane in ones(exec.bits) {
        match partner(lane) {
            source if gathers => {
                from[lane] = Some(source).filter(|source| exec.bits >> source & 1 == 1)
            }
            target => from[target] = Some(lane),
        }
    }
    let row = data.gather(|lane| from[lane]);
    let address = address.within(exec.possible());
    let misplaced =
        Doubt::new(if gathers { address.lanes() } else { exec.possible() }, address.taint);
    Row { doubt: row.doubt.or(misplaced).or(Doubt::new(exec.possible(), exec.taint)), ..row }
}
