//! A program as one launch runs it.

use std::ops::Range;
use std::sync::Arc;

use trace_device::flow::RegionCache;
use trace_device::global::Tracking;
use trace_device::run::{RunOptions, Stores};
use trace_device::{DeviceMemory, LaunchConfig, Taint};
use trace_formats::Promise;

use super::reach::{self, Allocations};
use super::{Facts, RegionEffects, annotate_global, demand, evaluations, retry, warpgroups};
use crate::arithmetic::BitFlow;
use crate::program::{Demand, Initial, LaunchValue, Op, Pc, Program, Reach};

/// Nothing asks for a greater alignment than this, which is that of a swizzled tile.
const GREATEST_ALIGNMENT: u32 = 1024;

/// What all clusters of a launch share.
///
/// Invariant: no register of its program starts as [`Initial::OfLaunch`].
pub(crate) struct LaunchPlan {
    /// A copy of the entry's, with the launch's values and what follows from them filled in.
    pub program: Program,
    pub config: LaunchConfig,
    pub facts: Facts,
    pub allocations: Allocations,
    /// The dynamic part of shared memory, which is its last.
    pub dynamic_shared: Range<u32>,
    /// A cluster can take over the work of others. Where all run, or their global accesses are
    /// compared, each does only its own.
    pub may_cancel: bool,
    /// The registers of each thread at its start, if `setmaxnreg` has an effect.
    pub entry_registers: Option<u32>,
    regions: RegionCache<Option<RegionEffects>>,
}

impl LaunchPlan {
    /// `workspace` is the address that `grid.sync()` finds, if the launch has one.
    pub fn new(
        program: &Program,
        config: &LaunchConfig,
        memory: &DeviceMemory,
        workspace: Option<u64>,
        options: &RunOptions,
    ) -> Self {
        let tracking = options.tracking;
        let computes_launch = options.computes_launch();
        let mut program = program.clone();
        let mut allocations = Allocations::default();
        for register in &mut program.registers {
            if let Initial::OfLaunch(value) = register.initial {
                register.initial = initial(value, config, workspace);
                let address = pointer(value, config, workspace);
                let reach = |address| allocations.reach_of(address, memory);
                register.reach = address.map_or(Reach::NONE, reach);
            }
        }
        reach::propagate(&mut program.steps, &program.registers);
        let is_for_cohort = tracking == Tracking::Cohort;
        for step in &mut program.steps {
            step.is_global = tracking != Tracking::None && step.may_touch_global();
            if matches!(step.op, Op::GlobalProxyFence) {
                step.op = if is_for_cohort { Op::ProxyFence(Promise::All) } else { Op::Nothing };
            }
        }
        if is_for_cohort || computes_launch {
            annotate_global(&mut program);
        }
        let Program { steps, registers, .. } = &mut program;
        if options.stores == Stores::ReadBack && !memory.is_lasting() {
            evaluations::keep_if_deciding(steps, registers.len(), tracking, memory);
        } else if !computes_launch {
            evaluations::drop_signals(steps);
        }
        let mut facts = demand::propagate(steps, registers.len(), tracking);
        for pc in 0..steps.len() {
            steps[pc].is_bare_retry = retry::is_bare_retry(steps, registers, pc);
            facts.add(&steps[pc], registers);
        }
        facts.shares_wgmma_waits = facts.has_mbarriers || warpgroups::acts_on_a_wait_alone(steps);
        let polls_global = facts.polled.meets(Reach::GLOBAL);
        for step in steps {
            step.is_checkable = facts.is_checkable(step);
            let mixes = matches!(&step.op, Op::Compute(it) if it.bit_flow == BitFlow::Mixes);
            step.keeps_bits = polls_global && !mixes && step.demand.includes(Demand::STEERS);
        }
        let start = match config.shared_bytes {
            0 => program.static_shared_bytes,
            _ => dynamic_start(&program),
        };
        Self {
            may_cancel: tracking == Tracking::None && !computes_launch,
            entry_registers: program.entry_registers(),
            program,
            config: config.clone(),
            facts,
            allocations,
            dynamic_shared: start..start + config.shared_bytes,
            regions: RegionCache::default(),
        }
    }

    /// The CTAs of one cluster.
    pub fn ctas(&self) -> usize {
        self.config.cluster.iter().product::<u32>() as usize
    }

    /// What may happen between `branch` and its join, unless something there must be followed.
    pub fn region(&self, branch: Pc) -> Arc<Option<RegionEffects>> {
        self.regions.get(branch, || RegionEffects::new(&self.program, branch, self.facts.polled))
    }
}

/// The first offset past the static variables that is aligned just as dynamic memory is on a
/// device.
fn dynamic_start(program: &Program) -> u32 {
    let ends = program.shared_variables.iter().map(|it| it.start_on_device + it.bytes.len() as u32);
    let alignment = program.dynamic_alignment.clamp(16, GREATEST_ALIGNMENT);
    let on_device = ends.max().unwrap_or(0).next_multiple_of(alignment);
    let end = program.static_shared_bytes;
    end + on_device.wrapping_sub(end) % GREATEST_ALIGNMENT
}

fn parameter(config: &LaunchConfig, offset: u64, bytes: u32) -> Option<u64> {
    let (value, taint) = config.parameters.read_number(offset, bytes as usize);
    taint.is_known().then_some(value)
}

fn initial(value: LaunchValue, config: &LaunchConfig, workspace: Option<u64>) -> Initial {
    let ctas: u32 = config.cluster.iter().product();
    let size = match value {
        LaunchValue::Parameter { offset, bytes, .. } => {
            return match config.parameters.read_number(offset, bytes as usize) {
                (bits, Taint::KNOWN) => Initial::Constant(bits),
                (bits, taint) => Initial::StandIn(bits, taint),
            };
        }
        LaunchValue::Variable { start, offset } => {
            return Initial::Constant(start.wrapping_add_signed(offset));
        }
        LaunchValue::GridWorkspace { shift } => match workspace {
            Some(address) => (address >> shift) as u32,
            None => return Initial::Unknown,
        },
        LaunchValue::BlockSize(axis) => config.block[axis],
        LaunchValue::GridSize(axis) => config.grid[axis],
        LaunchValue::Clusters(axis) => config.group_grid()[axis],
        LaunchValue::ClusterSize(axis) => config.cluster[axis],
        LaunchValue::CtasInCluster => ctas,
        LaunchValue::HasClusters => (ctas > 1).into(),
        LaunchValue::DynamicSharedBytes => config.shared_bytes,
    };
    Initial::Constant(size.into())
}

/// The address that a value may be, or be a part of.
fn pointer(value: LaunchValue, config: &LaunchConfig, workspace: Option<u64>) -> Option<u64> {
    match value {
        LaunchValue::Variable { start, .. } => Some(start),
        LaunchValue::GridWorkspace { .. } => workspace,
        LaunchValue::Parameter { pointer_offset: Some(offset), .. } => {
            parameter(config, offset.into(), 8)
        }
        // Any 8 bytes of a structure may be a pointer, but 0 is more often a number.
        LaunchValue::Parameter { offset, bytes: 8, .. } => {
            parameter(config, offset, 8).filter(|&address| address != 0)
        }
        _ => None,
    }
}
