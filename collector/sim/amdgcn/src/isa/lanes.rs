//! Instructions that move data between lanes, or between a lane and a scalar register.

use trace_device::ones;

use super::operands::{Implicit, Operands, Type};
use super::vector::Shuffle;
use crate::arch::registers::{Input, RegisterRange};
use crate::code::number;
use crate::state::counters::Counter;
use crate::state::register_file::RegisterFile;
use crate::state::value::{Scalar32, Scalar64, UnknownHalves, Vector};
use crate::state::wave::Wave;

pub struct CrossLane {
    kind: Kind,
    result: RegisterRange,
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
    Permute(Permute),
}

/// `ds_bpermute` reads, and `ds_permute` writes, the lane at each lane's address.
#[derive(Clone, Copy)]
struct Permute {
    address: u16,
    offset: u32,
    gathers: bool,
    /// The size of the parts of the wave that data stays within.
    span: usize,
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<CrossLane> {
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
            operands.vector_result(1)?;
            operands.take("fi");
            operands.take("bound_ctrl");
            Kind::Swap { distance: if stem.contains("16") { 16 } else { 32 } }
        }
        _ => return None,
    };
    let result = if matches!(kind, Kind::Read(_)) {
        operands.scalar_result(0)?
    } else {
        operands.vector_result(0)?
    };
    Some(CrossLane { kind, result, data: operands.input(1, Type::WORD)? })
}

/// The `ds_*` instructions that touch no LDS.
pub fn decode_lds(name: &str, operands: &mut Operands) -> Option<CrossLane> {
    let kind = match name {
        "swizzle_b32" => Kind::Swizzle(Box::new(swizzle(operands.take("offset").unwrap_or("0"))?)),
        "bpermute_b32" | "permute_b32" => {
            let target = operands.target;
            let span =
                if matches!(target.generation, 10 | 11) { 32 } else { target.lanes as usize };
            Kind::Permute(Permute {
                address: operands.vectors(1)?.first,
                offset: operands.take_number("offset").unwrap_or(0) as u32,
                gathers: name.starts_with('b'),
                span,
            })
        }
        _ => return None,
    };
    let data = Input::Vectors(operands.vectors(operands.count().checked_sub(1)?)?);
    Some(CrossLane { kind, result: operands.vector_result(0)?, data })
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
        matches!(self.kind, Kind::Swizzle(_) | Kind::Permute(_))
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        implicit.writes_in_part = true;
        if let Kind::Swap { .. } = self.kind {
            implicit.read(self.data);
            implicit.read(Input::Vectors(self.result));
        }
    }

    pub fn execute(&self, wave: &mut Wave) {
        self.move_data(&mut wave.registers);
        if self.uses_lds_counter() {
            wave.issue(Counter::Lds, wave.registers.exec().certain());
            wave.own(Counter::Lds, self.result.vector_slots(), None);
        }
    }

    pub fn move_data(&self, registers: &mut RegisterFile) {
        let data = registers.input(self.data, 0);
        let exec = registers.exec();
        let all_lanes = registers.all_lanes();
        let lane_number =
            |input| registers.number(input).and(u64::from(all_lanes.count_ones()) - 1);
        let (result, lanes) = match self.kind {
            Kind::Read(lane) => {
                let lane = lane.map_or_else(|| first_active_lane(&data, exec), lane_number);
                let mut value = registers.truth_tables.restore(data.lane(lane.bits as usize));
                if lane.unknown != 0 {
                    value = Scalar32::tainted(value.bits, value.taint.join(lane.taint));
                }
                return registers.set_scalar(self.result.first, value);
            }
            Kind::Write(lane) => {
                let lane = lane_number(lane);
                let value = registers.truth_tables.spill(registers.word(self.data, 0));
                let unknown = UnknownHalves::new(all_lanes, value.taint);
                let maybe_written = if lane.unknown == 0 { 0 } else { all_lanes };
                let lanes = Scalar64 { bits: 1 << lane.bits, unknown: maybe_written, ..lane };
                (Vector { bits: [value.bits; 64], unknown }, lanes)
            }
            Kind::Rows { selectors, across, controls } => {
                let [low, high] = selectors.map(|selector| registers.word(selector, 0));
                let selectors = Scalar64::from_words(low, high);
                let from = |lane: usize| {
                    let row_start = lane & !15 ^ usize::from(across) << 4;
                    Some(row_start as u8 | (selectors.bits >> (4 * (lane % 16))) as u8 & 15)
                };
                let shuffle = Shuffle {
                    from: std::array::from_fn(from),
                    written: u64::MAX,
                    reads_inactive: controls & 1 != 0,
                    zero_fills: controls & 2 != 0,
                };
                let (mut moved, lanes) = shuffle.apply(&data, exec);
                moved.unknown = moved.unknown.or(UnknownHalves::new(all_lanes, selectors.taint));
                (moved, lanes)
            }
            Kind::Opposite { distance } => (data.gather(|lane| Some(lane ^ distance)), exec),
            Kind::Swap { distance } => {
                let partner = |lane: usize| Some(lane ^ distance);
                let upper: u64 =
                    (0..64).filter(|lane| lane & distance != 0).map(|lane| 1 << lane).sum();
                if let Input::Vectors(other) = self.data {
                    let swapped = registers.vector(self.result.first).gather(partner);
                    registers.set_vector(other.first, &swapped, exec.and(!upper));
                }
                (data.gather(partner), exec.and(upper))
            }
            Kind::Swizzle(ref shuffle) => shuffle.apply(&data, exec),
            Kind::Permute(permute) => (permute.apply(&data, registers), exec),
        };
        registers.set_vector(self.result.first, &result, lanes);
    }
}

/// The lane that `v_readfirstlane` reads.
fn first_active_lane(data: &Vector, exec: Scalar64) -> Scalar64 {
    let first = |lanes: u64| lanes.trailing_zeros() as usize % 64;
    let candidate = first(exec.possible());
    let is_certain = exec.unknown == 0 || exec.certain() != 0 && first(exec.certain()) == candidate;
    // Which lane is first matters only if the candidates differ.
    if is_certain || ones(exec.possible()).all(|lane| data.lane(lane) == data.lane(candidate)) {
        Scalar64::known(candidate as u64)
    } else {
        Scalar64::tainted(first(exec.bits) as u64, exec.taint)
    }
}

impl Permute {
    fn apply(self, data: &Vector, registers: &RegisterFile) -> Vector {
        let exec = registers.exec();
        let mut from = [None; 64];
        for lane in ones(exec.bits) {
            let address = registers.bits(self.address)[lane].wrapping_add(self.offset);
            let partner = lane & !(self.span - 1) | (address / 4) as usize & (self.span - 1);
            if !self.gathers {
                from[partner] = Some(lane);
            } else if exec.bits >> partner & 1 == 1 {
                from[lane] = Some(partner);
            }
        }
        let mut moved = data.gather(|lane| from[lane]);
        // A write to an unknown lane may land in any.
        let address = registers.unknown(self.address).within(exec.possible());
        let misplaced = if self.gathers { address.lanes() } else { exec.possible() };
        moved.unknown = (moved.unknown)
            .or(UnknownHalves::new(misplaced, address.taint))
            .or(UnknownHalves::new(exec.possible(), exec.taint));
        moved
    }
}
