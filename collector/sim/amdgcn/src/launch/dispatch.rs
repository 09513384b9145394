//! One kernel of a module, and one launch of it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use trace_device::flow::Pc;
use trace_device::global::{Facts, Tracking};
use trace_device::run::{Machine, RunOptions};
use trace_device::timing::{Exposure, Margin};
use trace_device::{DeviceMemory, Discard, Dispatch, LaunchConfig, Needs};
use trace_formats::{Checkable, Header, Sink, Site, Vocabulary};

use super::abi::{self, Start};
use super::descriptor::Descriptor;
use crate::arch::caches::residency;
use crate::code::ArgumentMetadata;
use crate::isa::Op;
use crate::isa::control::Control;
use crate::machine::{Setup, WorkgroupMachine};
use crate::program::{BranchRegions, Program, Spins, may_poll, products_decide, tails};
use crate::state::value::{Products, Scalar32};
use crate::state::workgroup::Shape;

const STAND_IN_STEPS: u64 = 1 << 21;
/// Matrix kernels drop stand-ins early: they are long, and nearly all their work is on unknown
/// values.
const MATRIX_STAND_IN_STEPS: u64 = 100_000;

/// A kernel, for any launch.
pub struct Entry {
    pub(super) descriptor: Descriptor,
    /// Its first instruction.
    pub(super) first: Pc,
    parameters: Vec<Range<u32>>,
    pub program: Arc<Program>,
    /// Those of `program`, which the file's kernels share.
    regions: Arc<BranchRegions>,
    /// It is worked out at the first launch, since a library has many kernels that never run.
    reach: OnceLock<Reach>,
    /// See [`products_decide`].
    products_decide: OnceLock<bool>,
    /// See [`Setup::stand_in_steps`].
    pub stand_in_steps: u64,
}

/// The code that one kernel can come to.
struct Reach {
    /// Its barriers, and its instructions that can touch LDS if there is any.
    checkable: Vec<Pc>,
    may_poll: bool,
    may_poll_in_cohort: bool,
    may_poll_lds: bool,
    vector_registers: usize,
    /// See [`Facts::lines`].
    global_lines: Vec<(u32, u32)>,
    /// See [`Facts::tails`].
    tails: Vec<Vec<u32>>,
}

impl Entry {
    /// More than any target has, so that a compiled kernel that could not be launched can still be
    /// checked.
    pub const MAX_DYNAMIC_LDS_BYTES: u32 = 1 << 20;

    pub fn new(
        descriptor: Descriptor,
        program: Arc<Program>,
        regions: Arc<BranchRegions>,
    ) -> Result<Self, String> {
        let misplaced =
            || format!("the kernel `{}` does not start at an instruction", descriptor.name);
        let first = program.listing.pc_at(descriptor.address).ok_or_else(misplaced)?;
        // Older compilers put a trap before a kernel that needs its arguments preloaded. The
        // hardware skips it.
        let ends = matches!(
            program.instructions.get(first).map(|it| &it.op),
            Some(Op::Control(Control::End | Control::Trap))
        );
        Ok(Self {
            first: first + usize::from(ends && !descriptor.preloaded_words.is_empty()),
            parameters: descriptor.parameters(),
            stand_in_steps: if program.has_matrices {
                MATRIX_STAND_IN_STEPS
            } else {
                STAND_IN_STEPS
            },
            reach: OnceLock::new(),
            products_decide: OnceLock::new(),
            descriptor,
            program,
            regions,
        })
    }

    pub(super) fn set_arguments(&mut self, arguments: Vec<ArgumentMetadata>) {
        self.descriptor.arguments = arguments;
        self.parameters = self.descriptor.parameters();
    }

    /// Whether its workgroups need a dry run to find their flags.
    pub fn may_poll(&self) -> bool {
        self.reach().may_poll
    }

    /// A program reads the results. A kernel file has a use only for those that decide something.
    fn products(&self, memory: &DeviceMemory) -> Products {
        let decide = || *self.products_decide.get_or_init(|| products_decide(&self.program));
        if memory.is_lasting() {
            Products::All
        } else if self.program.has_matrices && memory.has_stated_data() && decide() {
            Products::OfKnown
        } else {
            Products::None
        }
    }

    fn reach(&self) -> &Reach {
        self.reach.get_or_init(|| {
            let mut reachable = self.program.reachable(self.first);
            let may_poll_in_cohort = may_poll(&self.program, &reachable, Spins::Unmarked);
            let may_poll_lds =
                may_poll_in_cohort && may_poll(&self.program, &reachable, Spins::InLds);
            let may_poll = may_poll(&self.program, &reachable, Spins::All);
            let vector_registers = self.program.vector_registers(&reachable);
            let tails = tails(&self.program, &self.regions, &reachable);
            let Program { instructions, listing, .. } = &*self.program;
            let global = reachable.iter().filter(|&&pc| instructions[pc].op.is_surely_global());
            let global_lines =
                global.map(|&pc| (pc as u32, listing.instructions[pc].line)).collect();
            reachable.retain(|&pc| {
                let op = &self.program.instructions[pc].op;
                op.is_checked() || op.is_flat()
            });
            Reach {
                checkable: reachable,
                may_poll,
                may_poll_in_cohort,
                may_poll_lds,
                vector_registers,
                global_lines,
                tails,
            }
        })
    }
}

impl trace_device::Kernel for Entry {
    fn name(&self) -> &str {
        &self.descriptor.name
    }

    fn parameters(&self) -> &[Range<u32>] {
        &self.parameters
    }

    fn needs(&self) -> Needs {
        self.descriptor.needs
    }

    fn site(&self, instruction: u32) -> Option<Site> {
        let listing = &self.program.listing;
        listing.instructions.get(instruction as Pc).map(|_| listing.site(instruction as Pc))
    }

    fn dispatch(
        self: Arc<Self>,
        config: &LaunchConfig,
        memory: &mut DeviceMemory,
    ) -> Result<Box<dyn Dispatch>, String> {
        if config.cluster != [1; 3] && !self.descriptor.target.features.is_cdna5 {
            return Err(format!("{} has no clusters", self.descriptor.target.name));
        } else if config.shared_bytes > Self::MAX_DYNAMIC_LDS_BYTES {
            return Err(format!(
                "dynamic LDS may be {} bytes at most",
                Self::MAX_DYNAMIC_LDS_BYTES
            ));
        }
        let user_registers = abi::place_arguments(&self.descriptor, config, memory)?;
        Ok(Box::new(Dispatched {
            entry: self,
            config: config.clone(),
            user_registers,
            facts: OnceLock::new(),
        }))
    }
}

/// What all workgroups of a launch share.
struct Dispatched {
    entry: Arc<Entry>,
    config: LaunchConfig,
    user_registers: Vec<Scalar32>,
    facts: OnceLock<Facts>,
}

impl Dispatched {
    fn workgroup<'a>(
        &'a self,
        index: u64,
        options: &'a RunOptions,
        memory: &DeviceMemory,
        sink: &'a mut dyn Sink,
    ) -> WorkgroupMachine<'a> {
        let entry = &*self.entry;
        let reach = entry.reach();
        let is_in_cohort = options.tracking == Tracking::Cohort;
        let setup = Setup {
            program: &entry.program,
            regions: &entry.regions,
            entry: entry.first,
            shape: self.shape(),
            caches: entry.descriptor.caches,
            may_poll: if is_in_cohort { reach.may_poll_in_cohort } else { entry.may_poll() },
            looks_past_waits: is_in_cohort && reach.may_poll_lds,
            // Only stand-ins can tell two stores of one value from a race.
            stand_in_steps: if is_in_cohort { u64::MAX } else { entry.stand_in_steps },
            products: entry.products(memory),
        };
        let position @ [x, y, z] = self.config.group_position(index);
        let start = Start {
            descriptor: &entry.descriptor,
            config: &self.config,
            user_registers: &self.user_registers,
            first: entry.first,
            vectors: reach.vector_registers,
        };
        let waves = start.waves(position);
        let kind = if setup.shape.members > 1 { "cluster" } else { "workgroup" };
        let name = format!("{kind} ({x}, {y}, {z})");
        WorkgroupMachine::new(setup, name, waves, options, sink)
    }

    fn shape(&self) -> Shape {
        let descriptor = &self.entry.descriptor;
        Shape {
            members: self.config.blocks_in_group() as usize,
            waves: self.config.threads().div_ceil(descriptor.target.lanes) as usize,
            lds_bytes: self.lds_bytes(),
            named_barriers: descriptor.named_barriers,
        }
    }

    fn lds_bytes(&self) -> u32 {
        self.entry.descriptor.static_lds_bytes + self.config.shared_bytes
    }
}

impl Dispatch for Dispatched {
    fn describe(&self, header: &mut Header) {
        let Program { target, listing, instructions, .. } = &*self.entry.program;
        header.producer = "trace-analyze AMDGCN simulator".into();
        header.target = Some(target.name.clone());
        header.file = Some(listing.file.clone());
        let is_split = target.generation >= 12;
        let barrier = if is_split { "s_barrier_signal -1; s_barrier_wait -1" } else { "s_barrier" };
        header.vocabulary.barrier = Some(barrier.into());
        let checkable = self.entry.reach().checkable.iter();
        let checkable =
            checkable.filter(|&&pc| self.lds_bytes() > 0 || !instructions[pc].op.is_flat());
        let listed = |&pc: &Pc| Checkable::new(pc as u32, listing.instructions[pc].line);
        header.checkable = Some(checkable.map(listed).collect());
    }

    fn global_facts(&self) -> Option<&Facts> {
        Some(self.facts.get_or_init(|| {
            let target = &self.entry.descriptor.target;
            let waves = self.config.threads().div_ceil(target.lanes);
            Facts {
                agents: waves as usize * self.shape().members,
                memories: self.shape().members,
                residency: residency(
                    target,
                    waves.into(),
                    self.lds_bytes(),
                    self.entry.descriptor.vector_registers,
                ),
                lines: self.entry.reach().global_lines.clone(),
                tails: self.entry.reach().tails.clone(),
            }
        }))
    }

    fn describe_global(&self, vocabulary: &mut Vocabulary) {
        self.entry.descriptor.caches.family.describe(vocabulary);
    }

    fn machine<'a>(
        &'a self,
        index: u64,
        options: &'a RunOptions,
        memory: &DeviceMemory,
        sink: &'a mut dyn Sink,
    ) -> Box<dyn Machine + 'a> {
        Box::new(self.workgroup(index, options, memory, sink))
    }

    fn margins(
        &self,
        index: u64,
        options: &RunOptions,
        memory: &mut DeviceMemory,
        exposures: &[Exposure],
    ) -> Vec<Option<Margin>> {
        self.workgroup(index, options, memory, &mut Discard).margins(
            self.config.neighbours(),
            memory,
            exposures,
        )
    }
}
