//! Where operands come from, as far as the text shows.

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::{Bytes, Taint};

use crate::analysis::LaunchPlan;
use crate::layout::address::CONSTANTS;
use crate::layout::tensor_map::{Field, MAP_BYTES, Reader, Tile};
use crate::program::{Address, Initial, MbarrierAction, Op, Pc, PhaseWait, Program, Reach, Reg};
use crate::syntax::{Ast, Instruction, Operand};

/// How many moves may lie between a literal and its use.
const MOVES: usize = 8;

pub(super) struct Provenance<'k> {
    program: &'k Program,
    parameters: &'k Bytes,
    ast: &'k Ast<'k>,
    /// The steps of each instruction of the listing.
    steps: Vec<Vec<Pc>>,
    writers: FxHashMap<Reg, Vec<Pc>>,
    /// For each wait, the load of shared memory that its barrier or parity comes from.
    origins: FxHashMap<Pc, usize>,
    /// The register that each such load fills.
    origin_outputs: FxHashMap<usize, Reg>,
    /// The tensor maps that the kernel builds, each with the register that says where it is
    /// published.
    built_maps: Vec<(Reg, Bytes)>,
}

impl<'k> Provenance<'k> {
    pub fn new(launch: &'k LaunchPlan, ast: &'k Ast<'k>) -> Self {
        let program = &launch.program;
        let mut steps = vec![Vec::new(); program.listing.instructions.len()];
        let mut writers = FxHashMap::<_, Vec<_>>::default();
        for (pc, step) in program.steps.iter().enumerate() {
            steps[step.instruction].push(pc);
            step.outputs.iter().for_each(|&output| writers.entry(output).or_default().push(pc));
        }
        let mut provenance = Self {
            program,
            parameters: &launch.config.parameters,
            ast,
            steps,
            writers,
            origins: FxHashMap::default(),
            origin_outputs: FxHashMap::default(),
            built_maps: Vec::new(),
        };
        provenance.find_origins();
        provenance.find_built_maps();
        provenance
    }

    pub fn steps_at(&self, index: usize) -> &[Pc] {
        &self.steps[index]
    }

    pub fn origin(&self, wait: Pc) -> Option<usize> {
        self.origins.get(&wait).copied()
    }

    pub fn origin_output(&self, index: usize) -> Option<Reg> {
        self.origin_outputs.get(&index).copied()
    }

    /// Whether a call is to a function whose body is in another file.
    pub fn calls_outside(&self, call: &Instruction) -> bool {
        let is_named = |name| call.operands.contains(&Operand::Name(name, 0));
        let mut callees =
            self.ast.functions.iter().filter(|function| is_named(function.name)).peekable();
        callees.peek().is_some() && callees.all(|function| function.body.is_none())
    }

    /// The value of a register that only ever holds one literal or one address.
    pub fn fixed_value(&self, mut register: Reg) -> Option<Initial> {
        for _ in 0..MOVES {
            if self.program.registers[register.index()].is_fixed {
                return Some(self.program.registers[register.index()].initial);
            }
            let &[only] = self.writers.get(&register)?.as_slice() else { return None };
            match &self.program.steps[only].op {
                Op::Compute(compute)
                    if compute.is_move && self.program.steps[only].data.len() == 1 =>
                {
                    register = compute.operands[0]
                }
                _ => return None,
            }
        }
        None
    }

    /// The registers that those in `open` are computed from anywhere, and themselves. It goes no
    /// further back than `is_end`.
    fn sources(&self, mut open: Vec<Reg>, is_end: impl Fn(Reg) -> bool) -> FxHashSet<Reg> {
        let mut found = FxHashSet::default();
        while let Some(register) = open.pop() {
            if found.insert(register) && !is_end(register) {
                let steps = self
                    .writers
                    .get(&register)
                    .into_iter()
                    .flatten()
                    .map(|&pc| &self.program.steps[pc]);
                open.extend(
                    steps
                        .filter(|step| matches!(step.op, Op::Compute(_) | Op::Warp { .. }))
                        .flat_map(|step| &step.data),
                );
            }
        }
        found
    }

    /// The writes that can flow into `registers` at the step `user`. Paths matter: compilers start
    /// a loop's counter and its sum of loaded data from one register.
    fn writes_behind(
        &self,
        user: Pc,
        registers: [Reg; 2],
        predecessors: &[Vec<Pc>],
    ) -> Vec<(Pc, Reg)> {
        let mut open = Vec::from(registers.map(|register| (user, register)));
        let mut seen = FxHashSet::default();
        let mut writes = Vec::new();
        while let Some((pc, register)) = open.pop() {
            if !self.writers.contains_key(&register) || !seen.insert((pc, register)) {
                continue;
            }
            for &before in &predecessors[pc] {
                let step = &self.program.steps[before];
                let is_written = step.outputs.contains(&register);
                writes.extend(is_written.then_some((before, register)));
                if is_written && matches!(step.op, Op::Compute(_) | Op::Warp { .. }) {
                    open.extend(step.data.iter().map(|&input| (before, input)));
                }
                open.extend((!is_written || step.guard.is_some()).then_some((before, register)));
            }
        }
        writes
    }

    fn find_origins(&mut self) {
        let steps = &self.program.steps;
        let mut predecessors = vec![Vec::new(); steps.len()];
        for (pc, step) in steps.iter().enumerate() {
            step.successors(pc).into_iter().for_each(|next| predecessors[next].push(pc));
        }
        let function_of = |pc: Pc| {
            let at = self.program.listing.instructions[steps[pc].instruction].span.start;
            self.ast.functions.iter().position(|function| function.span.contains(&at))
        };
        let mut found = Vec::new();
        for (wait, step) in steps.iter().enumerate() {
            let Op::Mbarrier(op) = step.op else { continue };
            let MbarrierAction::Wait(PhaseWait { phase, .. }) = op.action else { continue };
            let writes =
                self.writes_behind(wait, [op.address.base, phase], &predecessors).into_iter();
            let loads = writes.filter(|&(pc, _)| {
                matches!(steps[pc].op, Op::Load(_))
                    && steps[pc].reach.meets(Reach::SHARED)
                    && function_of(pc) == function_of(wait)
            });
            // The nearest before the wait, or else the last of a loop's earlier round.
            found.extend(
                loads
                    .max_by_key(|&(pc, output)| (pc < wait, pc, output.0))
                    .map(|load| (wait, load)),
            );
        }
        for (wait, (load, output)) in found {
            self.origins.insert(wait, steps[load].instruction);
            self.origin_outputs.insert(steps[load].instruction, output);
        }
    }

    /// A map has the fields that were last replaced, in the order of the text, before it is
    /// published.
    fn find_built_maps(&mut self) {
        let mut map = Bytes::zeroed(MAP_BYTES);
        for step in &self.program.steps {
            match step.op {
                Op::ReplaceInMap { field, .. } => {
                    let (value, taint) = match self.fixed_value(step.data[0]) {
                        Some(Initial::Constant(value)) => (value, Taint::KNOWN),
                        _ => (0, Taint::UNMODELLED),
                    };
                    map.write(field.offset as u64, &value.to_le_bytes()[..field.bytes], taint);
                }
                Op::PublishMap { to, .. } => self.built_maps.push((to.base, map.clone())),
                _ => {}
            }
        }
    }

    /// What a copy through `map` moves. A device cannot read that from the map, whose encoding is
    /// opaque.
    pub fn tile(&self, map: Address, rank: usize) -> Result<Tile, String> {
        let is_published = |register| self.built_maps.iter().any(|&(to, _)| to == register);
        let sources = self.sources(vec![map.base], is_published);
        let read = |bytes: &Bytes, start: u64| {
            let mut reader = Reader::new(rank, |field: Field| {
                bytes.read_number(start.wrapping_add(field.offset as u64), field.bytes)
            });
            let tile = reader.tile();
            (reader.taint.is_known() && tile.is_plausible()).then_some(tile)
        };
        let passed = sources
            .iter()
            .map(|source| &self.program.registers[source.index()])
            .filter_map(|register| match register.initial {
                Initial::Constant(address) if register.reach.meets(Reach::CONSTANT) => Some(read(
                    self.parameters,
                    address.wrapping_sub(CONSTANTS).wrapping_add_signed(map.offset),
                )),
                _ => None,
            });
        let built = self.built_maps.iter().filter(|(to, _)| sources.contains(to));
        let mut tiles: Vec<_> = passed.chain(built.map(|(_, bytes)| read(bytes, 0))).collect();
        if tiles.is_empty() {
            tiles.extend(self.built_maps.iter().map(|(_, bytes)| read(bytes, 0)));
        }
        tiles.dedup();
        match tiles.as_slice() {
            [Some(tile)] => Ok(tile.clone()),
            _ => Err("the recorder cannot tell the box of this tensor map; pass the map as \
                      an argument or a field of type `tensormap`"
                .into()),
        }
    }
}
