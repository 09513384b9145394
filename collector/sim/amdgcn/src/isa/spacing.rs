//! The wait states that software must leave between two instructions, where hardware has no
//! interlock.
//!
//! The numbers are those of the tables "Required Software-inserted Wait States" and "VOP3P-Matrix
//! Opcodes Required NOPs" in AMD's CDNA guides, and of the WMMA sections in those for RDNA and
//! CDNA5. Where LLVM leaves fewer, its number stands.

use std::ops::Range;

use super::Op;
use super::transfer::Transfer;
use crate::arch::opcodes::{Family, Opcode, Trait};
use crate::arch::processors::MatrixCores;
use crate::arch::registers::{EXEC, Input, M0, RegisterRange, Use, VCC, VECTORS, scalar_slot};
use crate::arch::target::Target;
use crate::code::number;
use crate::encoding;

/// The operand of a product that it adds to.
const ADDEND: u8 = 3;

/// What the rules ask of one instruction.
pub struct Traits<'a> {
    opcode: &'static Opcode,
    op: &'a Op,
    uses: &'a [Use],
    /// How long it keeps the matrix core busy.
    pub passes: u32,
    has_dpp: bool,
    /// It writes part of a register, and not from bit 0.
    shifts_result: bool,
    writes_exec: bool,
    /// The hardware register that it names.
    hardware_register: Option<&'a str>,
}

/// A rule that two instructions come under.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub states: u32,
    /// The register between them, if it is an ordinary one.
    pub slot: Option<usize>,
    pub rule: Rule,
}

/// What is not ready, or not free, without the wait states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    ProductResult,
    ProductOperand,
    ProductSource,
    DotResult,
    TranscendentalResult,
    PartialResult,
    AcrossLanes,
    LaneSelect,
    LaneRead,
    LaneSwap,
    ScalarForMemory,
    ScalarForVector,
    Division,
    Exec,
    M0,
    StoreData,
    HardwareRegister,
}

impl Rule {
    /// When wait states are needed.
    pub fn words(self) -> &'static str {
        match self {
            Self::ProductResult => "after a matrix product writes it",
            Self::ProductOperand => "after a matrix product reads it",
            Self::ProductSource => "between its write and a matrix product",
            Self::DotResult => "after a dot product writes it",
            Self::TranscendentalResult => "after a transcendental instruction writes it",
            Self::PartialResult => "after a write of its upper part",
            Self::AcrossLanes => "between its write and DPP",
            Self::LaneSelect => "between its write and its use to choose a lane",
            Self::LaneRead => "between its write and the read of a lane",
            Self::LaneSwap => "between its write and a swap of lanes",
            Self::ScalarForMemory => {
                "between a vector instruction's write and a memory instruction"
            }
            Self::ScalarForVector => "between one vector instruction's write and another's read",
            Self::Division => "between its write and `v_div_fmas`",
            Self::Exec => "after a comparison writes it",
            Self::M0 | Self::HardwareRegister => "after a scalar instruction writes it",
            Self::StoreData => "after a wide store reads it",
        }
    }

    /// Whether the earlier instruction only reads the register.
    pub fn guards_a_read(self) -> bool {
        matches!(self, Self::ProductOperand | Self::StoreData)
    }

    /// Whether kernels that AMD ships break it, and work.
    pub fn is_tolerated(self) -> bool {
        matches!(self, Self::ScalarForVector)
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<usize> {
    Some(a.start.max(b.start)).filter(|&first| first < a.end.min(b.end))
}

impl<'a> Traits<'a> {
    pub fn of(
        opcode: &'static Opcode,
        op: &'a Op,
        uses: &'a [Use],
        code: &'a str,
        target: &Target,
    ) -> Self {
        let (has_dpp, shifts_result) = match op {
            Op::Vector(alu) => (alu.is_shuffled(), alu.shifts_result()),
            Op::Pair(alus) => (alus[0].is_shuffled(), false),
            _ => (false, false),
        };
        let register = || code.split_once("hwreg(")?.1.split([',', ')']).next();
        Self {
            opcode,
            op,
            uses,
            passes: if opcode.family == Family::Matrix { passes(opcode, code, target) } else { 0 },
            has_dpp,
            shifts_result,
            writes_exec: matches!(op, Op::Compare(compare) if compare.writes_exec()),
            hardware_register: (opcode.family == Family::Mode).then(register).flatten(),
        }
    }

    pub fn is_vector_alu(&self) -> bool {
        self.opcode.is_vector_alu()
    }

    pub fn swaps_lanes(&self) -> bool {
        self.is_named(&["permlane16_swap", "permlane32_swap"])
    }

    fn is_matrix(&self) -> bool {
        self.opcode.family == Family::Matrix
    }

    fn is_memory(&self) -> bool {
        matches!(self.opcode.family, Family::Memory)
    }

    /// No rule asks for more wait states after it.
    pub fn reach(&self, target: &Target) -> u32 {
        let writes = |slots: Range<usize>| self.result_in(&slots).is_some();
        match self.op {
            _ if self.is_matrix() => {
                if target.generation == 9 {
                    20
                } else {
                    9
                }
            }
            _ if target.generation > 9 => 0,
            _ if self.is_vector_alu() && (self.writes_exec || writes(VECTORS..usize::MAX)) => 5,
            _ if self.opcode.is(Trait::Dot) => 3,
            _ if self.is_vector_alu() || self.hardware_register.is_some() => 2,
            Op::Memory(op) if op.writes() => 2,
            Op::Scalar(_) => writes(RegisterRange::new(M0, 1).scalar_slots()).into(),
            _ => 0,
        }
    }

    /// Whether it replaces the whole result of `earlier` without being affected by it.
    pub fn takes_over(&self, earlier: &Self) -> bool {
        let result =
            |it: &Self| it.uses.iter().find(|used| used.is_write).map(|used| used.slots.clone());
        self.is_matrix() && earlier.is_matrix() && result(self) == result(earlier)
    }

    fn result_in(&self, slots: &Range<usize>) -> Option<usize> {
        self.uses.iter().filter(|used| used.is_write).find_map(|used| overlap(&used.slots, slots))
    }

    /// A register that it writes, and that one of those `later` uses names.
    fn feeds(&self, later: &Self, is_wanted: impl Fn(&Use) -> bool) -> Option<usize> {
        later
            .uses
            .iter()
            .filter(|used| is_wanted(used))
            .find_map(|used| self.result_in(&used.slots))
    }

    fn is_named(&self, operations: &[&str]) -> bool {
        operations.iter().any(|it| self.opcode.operation.starts_with(it))
    }
}

fn passes(opcode: &Opcode, code: &str, target: &Target) -> u32 {
    let listed = u32::from(encoding::passes(opcode, target).unwrap_or(0));
    let format = |name| number(code.split_once(name)?.1.split(' ').next()?);
    // The listed number is that for elements of 4 or 6 bits.
    let has_bytes = || ["cbsz:", "blgp:"].into_iter().any(|name| format(name).unwrap_or(0) < 2);
    if opcode.is(Trait::MixedFormats) && has_bytes() { 2 * listed } else { listed }
}

/// The strictest rule for `later` after `earlier`.
pub fn need(earlier: &Traits, later: &Traits, target: &Target) -> Option<Need> {
    let mut needs = Needs(None);
    match target.features.matrix_cores {
        MatrixCores::Rdna | MatrixCores::Cdna5 => after_wmma(earlier, later, target, &mut needs),
        _ if earlier.is_matrix() => after_mfma(earlier, later, target, &mut needs),
        _ if earlier.is_vector_alu() => after_vector_alu(earlier, later, target, &mut needs),
        _ => after_others(earlier, later, target, &mut needs),
    }
    needs.0
}

/// The strictest so far.
struct Needs(Option<Need>);

impl Needs {
    /// The rule applies if there is a register between the two.
    fn add(&mut self, rule: Rule, slot: Option<usize>, states: u32) {
        if slot.is_some() && self.0.is_none_or(|known| known.states < states) {
            self.0 = Some(Need { rule, states, slot });
        }
    }
}

fn is_vector(used: &Use) -> bool {
    used.slots.start < VECTORS
}

fn reads_vector(used: &Use) -> bool {
    !used.is_write && is_vector(used)
}

fn reads_scalar(used: &Use) -> bool {
    !used.is_write && !is_vector(used)
}

fn after_vector_alu(earlier: &Traits, later: &Traits, target: &Target, needs: &mut Needs) {
    let cores = target.features.matrix_cores;
    let exec = earlier.writes_exec.then_some(scalar_slot(EXEC));
    if later.is_memory() {
        return needs.add(Rule::ScalarForMemory, earlier.feeds(later, reads_scalar), 5);
    } else if !later.is_vector_alu() {
        return;
    }
    let vector = earlier.feeds(later, reads_vector);
    if later.has_dpp {
        needs.add(
            Rule::AcrossLanes,
            earlier.feeds(later, |it| reads_vector(it) && it.operand == 1),
            2,
        );
        needs.add(Rule::Exec, exec, 5);
    } else if later.is_named(&["readlane", "writelane"]) {
        needs.add(
            Rule::LaneSelect,
            earlier.feeds(later, |it| reads_scalar(it) && it.operand == 2),
            4,
        );
    } else if later.is_named(&["div_fmas"]) {
        needs.add(Rule::Division, earlier.result_in(&RegisterRange::new(VCC, 2).scalar_slots()), 4);
    } else if later.is_matrix() {
        // On gfx908 an accumulation register is written sooner for the addend.
        let is_early = |used: &Use| cores == MatrixCores::Cdna1 && used.operand == ADDEND;
        needs.add(
            Rule::ProductSource,
            earlier.feeds(later, |it| reads_vector(it) && !is_early(it)),
            2,
        );
        needs.add(Rule::ProductSource, vector, 1);
        needs.add(Rule::Exec, exec, 4);
    }
    if cores >= MatrixCores::Cdna2 && earlier.opcode.is(Trait::Dot) {
        let accumulates =
            |it: &Use| earlier.opcode == later.opcode && (it.is_write || it.operand == ADDEND);
        needs.add(Rule::DotResult, earlier.feeds(later, |it| is_vector(it) && !accumulates(it)), 3);
    }
    if cores < MatrixCores::Cdna3 {
        return;
    }
    needs.add(Rule::ScalarForVector, earlier.feeds(later, reads_scalar), 2);
    if later.is_named(&["readlane", "readfirstlane", "writelane"]) {
        needs.add(Rule::Exec, exec, 4);
        needs.add(Rule::LaneRead, vector, 1);
    } else if later.swaps_lanes() {
        needs.add(Rule::Exec, exec, 4);
        needs.add(Rule::LaneSwap, earlier.feeds(later, is_vector), 2);
    }
    let is_transcendental = |it: &Traits| it.opcode.is(Trait::Transcendental);
    if earlier.shifts_result {
        needs.add(Rule::PartialResult, vector, 1);
    } else if is_transcendental(earlier) && !is_transcendental(later) {
        needs.add(Rule::TranscendentalResult, vector, 1);
    }
}

fn after_others(earlier: &Traits, later: &Traits, target: &Target, needs: &mut Needs) {
    match earlier.op {
        Op::Scalar(_) => {
            let reads_m0 = match later.op {
                // The guides do not list a buffer's loads into LDS.
                Op::Memory(op) => op.touches_lds() && !op.addressing.is_buffer(),
                _ if later.opcode.unit == "s" => later.is_named(&["movrel", "sendmsg"]),
                _ => later.opcode.operation.contains("addtid"),
            };
            needs.add(Rule::M0, reads_m0.then_some(scalar_slot(M0)), 1);
        }
        Op::Memory(op) if later.is_vector_alu() => {
            // With its offset in a register, a buffer store has read its data in time.
            let is_early =
                op.addressing.is_buffer() && matches!(op.addressing.scalar, Input::Scalars(_));
            if let Transfer::Store { data: [data, _], .. } = op.transfer
                && data.count > 2
                && !is_early
            {
                let states = if target.features.matrix_cores >= MatrixCores::Cdna3 { 2 } else { 1 };
                needs.add(Rule::StoreData, later.result_in(&data.vector_slots()), states);
            }
        }
        _ if earlier.is_named(&["setreg"])
            && earlier.hardware_register == later.hardware_register =>
        {
            needs.0 = Some(Need { rule: Rule::HardwareRegister, states: 2, slot: None })
        }
        _ => {}
    }
}

fn after_mfma(earlier: &Traits, later: &Traits, target: &Target, needs: &mut Needs) {
    let cores = target.features.matrix_cores;
    let is_first = cores == MatrixCores::Cdna1;
    let passes = earlier.passes;
    let is = |wanted| earlier.opcode.is(wanted);
    // The wait states before arithmetic can use its result, before memory can, and before a product
    // can add to part of it.
    let same = |states| [states; 2];
    let ([for_arithmetic, for_memory], for_addend) = match cores {
        _ if passes == 0 => return,
        _ if is(Trait::Dgemm) && earlier.opcode.operation.contains("4x4") => ([6, 9], 4),
        MatrixCores::Cdna4 if is(Trait::Dgemm) => ([19, 18], 17),
        _ if is(Trait::Dgemm) => ([11, 18], 9),
        MatrixCores::Cdna1 => (same(passes + 2), 2),
        MatrixCores::Cdna2 => (same(passes + 3), passes),
        _ if is(Trait::Sgemm) => (same(passes + 2), passes),
        MatrixCores::Cdna4 => (same(passes + 3 + u32::from(passes > 2)), passes + 2),
        _ => (same(passes + 3), passes + 1),
    };
    if later.is_matrix() {
        let is_addend = |it: &Use| {
            if later.opcode.is(Trait::Sparse) { it.is_write } else { it.operand == ADDEND }
        };
        let factor = earlier.feeds(later, |it| reads_vector(it) && !is_addend(it));
        needs.add(Rule::ProductResult, factor, if is_first { 4 } else { for_arithmetic });
        let own = earlier.uses.first().map(|used| &used.slots);
        let part = earlier.feeds(later, |it| is_addend(it) && Some(&it.slots) != own);
        // A product of doubles does not overtake one of another type.
        let is_interlocked =
            later.opcode.is(Trait::Dgemm) && !is(Trait::Dgemm) && cores == MatrixCores::Cdna2;
        needs.add(Rule::ProductResult, part.filter(|_| !is_interlocked), for_addend);
    } else if later.is_vector_alu() {
        needs.add(Rule::ProductResult, earlier.feeds(later, reads_vector), for_arithmetic);
        let overwritten = earlier.feeds(later, |used| used.is_write);
        needs.add(
            Rule::ProductResult,
            overwritten,
            if is_first { passes - 1 } else { for_arithmetic },
        );
        let reads_late = !is(Trait::Dgemm)
            && !is(Trait::Sparse)
            && (cores < MatrixCores::Cdna3 || !is(Trait::Sgemm));
        let addend =
            earlier.uses.iter().find(|it| it.operand == ADDEND && is_vector(it) && reads_late);
        let states = passes.saturating_sub(if is_first { 3 } else { 1 });
        needs.add(Rule::ProductOperand, addend.and_then(|it| later.result_in(&it.slots)), states);
    } else if later.opcode.unit != "s" {
        needs.add(Rule::ProductResult, earlier.feeds(later, reads_vector), for_memory);
    }
}

fn after_wmma(earlier: &Traits, later: &Traits, target: &Target, needs: &mut Needs) {
    let is_factor = |used: &Use| matches!(used.operand, 1 | 2) && reads_vector(used);
    let is = |wanted| earlier.opcode.is(wanted);
    // The vector instructions that can run beside it.
    let beside = match target.features.matrix_cores {
        MatrixCores::Rdna => 0,
        _ if is(Trait::Sgemm) || earlier.opcode.result.bits == 64 => return,
        _ if is(Trait::Sparse) && is(Trait::Bytes) => 4,
        _ if is(Trait::Sparse) => 2,
        _ if is(Trait::Bytes) => 8,
        _ if is(Trait::NarrowFloats) || is(Trait::MixedFormats) => 1,
        _ => 4,
    };
    if later.is_matrix() {
        needs.add(Rule::ProductResult, earlier.feeds(later, is_factor), beside + 1);
    } else if later.is_vector_alu() && !later.opcode.is(Trait::Transcendental) {
        needs.add(Rule::ProductResult, earlier.feeds(later, is_vector), beside);
        let mut factors = earlier.uses.iter().filter(|used| is_factor(used));
        needs.add(Rule::ProductOperand, factors.find_map(|it| later.result_in(&it.slots)), beside);
    }
}
