//! A PTX file as the device sees it: entries that are decoded once, for any launch.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use trace_device::global::{Facts, Tracking};
use trace_device::run::{Machine, RunOptions, Stores};
use trace_device::{Contents, DeviceMemory, Dispatch, LaunchConfig, Module, Needs, Purpose};
use trace_formats::{Checkable, Header, Sink, Site, Vocabulary};
use trace_sim::{Error, Sources};

use crate::analysis::{self, LaunchPlan, cooperation};
use crate::decode::{Variables, decode};
use crate::lines::Lines;
use crate::machine::Cluster;
use crate::program::{Initial, LaunchValue, Op, Program, PtxFile, TryCancel};
use crate::syntax::{self, Ast, Function};

/// The most dynamic shared memory that a launch may ask for. Devices have less than half of it.
pub(crate) const MOST_DYNAMIC_SHARED_BYTES: u32 = 1 << 19;
/// The workspace of `grid.sync()`, of which only the second word is used.
const WORKSPACE_BYTES: u64 = 64;

/// Decodes every entry of `text`, and gives its `.global` and `.const` variables their addresses in
/// `memory`. `path` is where the text came from. It is no part of the stable API.
#[doc(hidden)]
pub fn load_module(text: &str, path: &Path, memory: &mut DeviceMemory) -> Result<Module, Error> {
    let load = |memory: &mut DeviceMemory| {
        let parsed = ParsedFile::new(text, path)?;
        let mut variables = Variables::new(&parsed.ast, memory);
        let listed = variables.allocate_all().map_err(|error| parsed.lines.error(error))?;
        let mut module = Module { kernels: Vec::new(), variables: listed };
        for function in parsed.ast.entries() {
            let (entry, with_its_own) = parsed.decode(function, variables)?;
            variables = with_its_own;
            module.kernels.push(Arc::new(entry));
        }
        Ok(module)
    };
    load(memory).map_err(|error: Error| error.in_file(path))
}

/// A file whose entries are ready to be decoded.
pub(crate) struct ParsedFile<'a> {
    pub ast: Ast<'a>,
    lines: Lines<'a>,
    file: Arc<PtxFile>,
}

impl<'a> ParsedFile<'a> {
    pub fn new(text: &'a str, path: &Path) -> Result<Self, Error> {
        let lines = Lines::new(text);
        let ast = syntax::parse(text).map_err(|error| lines.error(error))?;
        let file = PtxFile {
            text: text.into(),
            path: path.display().to_string(),
            target: ast.target.map(String::from),
            sources: Sources::beside(path),
        };
        Ok(Self { ast, lines, file: Arc::new(file) })
    }

    /// Decodes one entry, and hands the variables back for the next.
    pub fn decode<'m>(
        &'m self,
        function: &'m Function<'a>,
        variables: Variables<'m, 'a>,
    ) -> Result<(Entry, Variables<'m, 'a>), Error> {
        let decoded = decode(function, &self.file, &self.lines, variables);
        let (mut program, variables) = decoded.map_err(|error| self.lines.error(error))?;
        analysis::annotate(&mut program);
        let needs = needs(function, &program);
        Ok((Entry { name: function.name.into(), program, needs }, variables))
    }
}

fn needs(entry: &Function, program: &Program) -> Needs {
    let sizes = |name| {
        let sizes = entry.directive(name)?;
        Some([0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&size| size.min(1 << 16) as u32)))
    };
    let most = sizes("reqntid").or_else(|| sizes("maxntid"));
    Needs {
        shared_bytes: program.static_shared_bytes,
        local_bytes: program.local_bytes,
        most_threads: most.map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul)),
        cluster: sizes("reqnctapercluster"),
    }
}

/// One `.entry`.
pub(crate) struct Entry {
    name: String,
    pub program: Program,
    needs: Needs,
}

impl trace_device::Kernel for Entry {
    fn name(&self) -> &str {
        &self.name
    }

    fn parameters(&self) -> &[Range<u32>] {
        &self.program.parameters
    }

    fn needs(&self) -> Needs {
        self.needs
    }

    fn site(&self, instruction: u32) -> Option<Site> {
        Some(self.program.listing.site(instruction as usize))
    }

    fn dispatch(
        self: Arc<Self>,
        config: &LaunchConfig,
        memory: &mut DeviceMemory,
    ) -> Result<Box<dyn Dispatch>, String> {
        if config.shared_bytes > MOST_DYNAMIC_SHARED_BYTES {
            return Err(format!(
                "a CTA may have {MOST_DYNAMIC_SHARED_BYTES} bytes of dynamic shared memory at most"
            ));
        }
        let mut initial_values = self.program.registers.iter().map(|register| register.initial);
        let needs_workspace = initial_values
            .any(|it| matches!(it, Initial::OfLaunch(LaunchValue::GridWorkspace { .. })));
        let allocate = || {
            let name = "the workspace of grid.sync()";
            memory.allocate(name, WORKSPACE_BYTES, Contents::zero(), Purpose::Module)
        };
        Ok(Box::new(Dispatched {
            workspace: needs_workspace.then(allocate).flatten(),
            entry: self,
            config: config.clone(),
            memory: memory.clone(),
            plans: Default::default(),
            facts: OnceLock::new(),
        }))
    }
}

/// One launch of an entry.
struct Dispatched {
    entry: Arc<Entry>,
    config: LaunchConfig,
    /// As the launch finds it.
    memory: DeviceMemory,
    workspace: Option<u64>,
    /// For each [`Stores`] and [`Tracking`], since those decide which values are computed.
    plans: [[OnceLock<LaunchPlan>; 3]; 2],
    facts: OnceLock<Facts>,
}

impl Dispatched {
    fn plan_of_run(&self, options: &RunOptions) -> &LaunchPlan {
        let Self { entry, config, memory, workspace, .. } = self;
        let plan = || LaunchPlan::new(&entry.program, config, memory, *workspace, options);
        self.plans[options.stores as usize][options.tracking as usize].get_or_init(plan)
    }

    /// The plan of a check's runs.
    fn plan(&self, tracking: Tracking) -> &LaunchPlan {
        self.plan_of_run(&RunOptions { stores: Stores::ReadBack, tracking, ..Default::default() })
    }
}

impl Dispatch for Dispatched {
    fn describe(&self, header: &mut Header) {
        // The plans for groups that run alone agree on all of this.
        let made = self.plans[Stores::ReadBack as usize][Tracking::Summary as usize].get();
        let plan = made.unwrap_or_else(|| self.plan(Tracking::None));
        let LaunchPlan { program, facts, .. } = plan;
        let file = &program.listing.file;
        header.producer = concat!("trace-sim-ptx ", env!("CARGO_PKG_VERSION")).into();
        header.target.clone_from(&file.target);
        header.file = Some(file.path.clone());
        let vocabulary = &mut header.vocabulary;
        vocabulary.barrier = Some("bar.sync".into());
        vocabulary.group_barrier = Some("barrier.cluster.arrive; barrier.cluster.wait".into());
        vocabulary.lane_barrier = Some("bar.warp.sync".into());
        vocabulary.proxy_fence = Some("fence.proxy.async".into());
        let is_judged = |it: &str| it == Program::ORDER_OF_LAUNCHES && self.memory.is_lasting();
        header
            .unchecked
            .extend(program.unchecked.iter().filter(|it| !is_judged(it)).map(|&it| it.into()));
        let sets_registers =
            program.steps.iter().any(|it| matches!(it.op, Op::SetRegisters { .. }));
        if sets_registers && plan.entry_registers.is_none() {
            header.unchecked.push("`setmaxnreg`, since no directive bounds the registers".into());
        }
        header.checkable = Some(checkable(program));
        let variables = program.shared_variables.iter().take(trace_formats::Variable::MOST);
        header.variables = Vec::from_iter(variables.map(|it| {
            let bytes = it.bytes.len() as u32;
            let mut variable =
                trace_formats::Variable::new(&*it.name, "shared memory", it.bytes.start, bytes);
            variable.dimensions.clone_from(&it.dimensions);
            variable
        }));
        header.assumptions.extend(facts.allocates.then(|| "`malloc` never fails".into()));
        let assumes_cooperative = self.workspace.is_some() && !self.config.is_cooperative;
        header.assumptions.extend(assumes_cooperative.then(|| "the launch is cooperative".into()));
        if facts.cancels_clusters {
            let most = TryCancel::SUCCESSES;
            let assumption = format!("each cluster takes over the work of up to {most} others");
            header.assumptions.push(assumption);
        }
    }

    fn global_facts(&self) -> Option<&Facts> {
        Some(self.facts.get_or_init(|| cooperation::facts(self.plan(Tracking::Summary))))
    }

    fn takes_over_groups(&self) -> bool {
        self.plan(Tracking::Summary).facts.cancels_clusters
    }

    fn describe_global(&self, vocabulary: &mut Vocabulary) {
        vocabulary.release = Some("fence.acq_rel.gpu".into());
        vocabulary.acquire.clone_from(&vocabulary.release);
        vocabulary.device_scope = Some(".gpu".into());
    }

    fn forget_writes(&self, memory: &mut DeviceMemory) {
        let plan = self.plan(Tracking::Summary);
        plan.allocations.forget(plan.facts.written_buffers, memory);
    }

    fn machine<'a>(
        &'a self,
        index: u64,
        options: &'a RunOptions,
        _: &DeviceMemory,
        sink: &'a mut dyn Sink,
    ) -> Box<dyn Machine + 'a> {
        Box::new(Cluster::new(self.plan_of_run(options), index, options, sink))
    }
}

/// The instructions that can touch checked memory or synchronise, in the order of the file.
fn checkable(program: &Program) -> Vec<Checkable> {
    let steps = program.steps.iter().filter(|step| step.is_checkable);
    let listed = steps.map(|step| &program.listing.instructions[step.instruction]);
    let mut all: Vec<_> = listed.map(|it| Checkable::new(it.id, it.line)).collect();
    all.sort_unstable();
    all.dedup();
    all
}
