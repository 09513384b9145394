//! Follows values from LDS that nothing wrote through a wave's registers. Computing with one does
//! no harm, and compilers do it. It is reported where it is stored to global memory, makes an
//! address, or decides a store or a branch.

use smallvec::SmallVec;
use trace_device::{Misuse, ones};
use trace_formats::Misused;

use crate::arch::registers::{EXEC, VECTORS, scalar_slot};
use crate::isa::Op;
use crate::isa::control::Control;
use crate::isa::memory::MemoryOp;
use crate::isa::vector::Alu;
use crate::program::{Instruction, Program};
use crate::state::poison::{Poison, Poisons};
use crate::state::register_file::RegisterFile;
use crate::state::tracer::{AccessMode, Tracer};
use crate::state::wave::Wave;

const ADDRESS: &str = "the value makes an address here";

/// Looks at an instruction that is about to run.
pub fn follow(program: &Program, instruction: &Instruction, wave: &mut Wave, tracer: &mut Tracer) {
    let Some(mut poisons) = wave.modes.poisons.take() else { return };
    let held = poisons.slots();
    // Scalars such as `vcc` and `scc` are used without being named.
    let may_touch =
        instruction.touches.meets(held) || held.0[VECTORS / 64..].iter().any(|&bits| bits != 0);
    if may_touch {
        let view = View { poisons: &poisons, registers: &wave.registers };
        if let Some((poison, label)) = view.harm(&instruction.op) {
            let lane = ones(poison.lanes).next().unwrap_or(0);
            let what = format!("reads LDS that nothing wrote, and lane {lane} uses the value");
            let [load, user] = [poison.source, wave.here()].map(|pc| tracer.site(pc));
            let remedy = "write those bytes first, or drop the value";
            let misuse = Misuse::new(Misused::Value, what, remedy).with(user, label);
            tracer.recorder.misuse(wave.agent, load, misuse);
        }
        let results = view.results(program, instruction);
        let active = wave.registers.exec().possible();
        for slot in instruction.writes(&program.target).iter() {
            let result = results.iter().find(|it| it.0 == slot).map(|it| it.1);
            let lanes = if slot < VECTORS { active } else { u64::MAX };
            poisons.set(slot, lanes, result.unwrap_or_default());
        }
    }
    wave.modes.poisons = (!poisons.is_empty()).then_some(poisons);
}

struct View<'a> {
    poisons: &'a Poisons,
    registers: &'a RegisterFile,
}

impl View<'_> {
    /// What is known has not been affected, as after an `and` with 0.
    fn of(&self, slot: usize) -> Poison {
        let poison = self.poisons.get(slot);
        match slot.checked_sub(VECTORS) {
            _ if poison.lanes == 0 => poison,
            None => poison.within(self.registers.unknown(slot as u16).lanes()),
            Some(scalar) if self.registers.scalar(scalar as u16).unknown != 0 => poison,
            Some(_) => Poison::default(),
        }
    }

    fn any(&self, slots: impl Iterator<Item = usize>) -> Poison {
        slots.fold(Poison::default(), |all, slot| all.or(self.of(slot)))
    }

    fn harm(&self, op: &Op) -> Option<(Poison, &'static str)> {
        let active = self.registers.exec().certain();
        let harm = match op {
            Op::Memory(op) if !op.addressing.is_private(self.registers) => self.harm_in_memory(op),
            Op::Lds(op) => {
                (self.any(op.address.map(usize::from).into_iter()).within(active), ADDRESS)
            }
            // Skipping code that no lane runs changes nothing.
            Op::Control(Control::Branch(branch)) if branch.register != EXEC => {
                let condition = self.registers.lane_registers(branch.register);
                (self.any(condition.scalar_slots()), "the value decides this branch")
            }
            _ => return None,
        };
        (harm.0.lanes != 0).then_some(harm)
    }

    fn harm_in_memory(&self, op: &MemoryOp) -> (Poison, &'static str) {
        let exec = self.registers.exec();
        let address = self.any(op.addressing.vector.slots()).within(exec.certain());
        if address.lanes != 0 || op.transfer.mode() == AccessMode::Read {
            return (address, ADDRESS);
        }
        // Compilers mask a lane by giving it an offset past the buffer's end.
        let places = op.addressing.places(self.registers, exec.possible());
        let data =
            op.transfer.store_data().into_iter().flat_map(|it| it.registers[0].vector_slots());
        match self.any(data).within(places.known_lanes() & exec.certain()) {
            Poison { lanes: 0, .. } => {
                let mask = self.any([EXEC, EXEC + 1].map(scalar_slot).into_iter());
                (mask.within(exec.unknown & places.lanes), "the value decides whether this runs")
            }
            stored => (stored, "the value is stored here"),
        }
    }

    /// Values are not followed across lanes, through matrices, or into a half of a register, since
    /// what comes later may drop them.
    fn results(
        &self,
        program: &Program,
        instruction: &Instruction,
    ) -> SmallVec<[(usize, Poison); 4]> {
        let packs =
            ["pack", "perm", "pk"].iter().any(|it| instruction.opcode.operation.contains(it));
        let sources = || instruction.reads(&program.target).iter();
        let to_all =
            |poison| instruction.writes(&program.target).iter().map(|it| (it, poison)).collect();
        let of_alu = |alu: &Alu| {
            let passed = sources().filter(|&slot| alu.reads(slot)).map(|slot| {
                let chosen = alu.selects(slot).map_or(u64::MAX, |(mask, if_clear)| {
                    let mask = self.registers.number(mask);
                    if if_clear { !mask.possible() } else { mask.certain() }
                });
                self.of(slot).within(chosen)
            });
            Some((usize::from(alu.lane_result()?), passed.fold(Poison::default(), Poison::or)))
        };
        match &instruction.op {
            _ if packs => SmallVec::new(),
            Op::Vector(alu) => of_alu(alu).into_iter().collect(),
            Op::Pair(alus) => alus.iter().filter_map(of_alu).collect(),
            Op::Compare(_) | Op::Wide(_) => {
                let vectors = self.any(sources().filter(|&slot| slot < VECTORS));
                to_all(vectors.within(self.registers.exec().certain()))
            }
            Op::Scalar(_) => to_all(self.any(sources())),
            _ => SmallVec::new(),
        }
    }
}
