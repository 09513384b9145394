//! One kernel of a file with its launch, ready to run.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use trace_formats::{Header, Sink, Site};
use trace_sim::{Error, Global, Launch, LaunchFile, Outcome, Run, Schedule, Simulator, Sources};

use crate::abi::{self, Abi};
use crate::flow::{self, Regions};
use crate::isa::Op;
use crate::machine::{self, Flags};
use crate::program::Program;
use crate::target::Target;
use crate::text::{Descriptor, KernelInfo, Locations, Module, Symbol};

/// More than any target has, so that a compiled kernel that could not be launched can still be
/// checked.
const MAX_DYNAMIC_LDS_BYTES: u32 = 1 << 20;
const STAND_IN_STEPS: u64 = 1 << 21;
/// Matrix kernels drop stand-ins early: they are long, and nearly all their work is on unknown
/// values.
const MATRIX_STAND_IN_STEPS: u64 = 100_000;

/// An AMDGCN kernel and its launch.
pub struct Kernel {
    pub(crate) target: Target,
    pub(crate) launch: Launch,
    pub(crate) program: Program,
    pub(crate) entry: usize,
    pub(crate) abi: Abi,
    pub(crate) global: Global,
    pub(crate) lds_bytes: u32,
    pub(crate) regions: Regions,
    /// The steps after which stand-ins are dropped, unless stores have been seen to overlap.
    pub(crate) stand_in_steps: u64,
    pub(crate) has_returning_atomics: bool,
    /// Whether workgroup 0 polls anything.
    polls: OnceLock<bool>,
    file: String,
    locations: Locations,
    sources: Sources,
}

impl Kernel {
    /// Reads the kernel that `launch` names from `text`. `path` is the file's name in reports, and
    /// source files are looked for beside it.
    pub fn load(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        Module::parse(&trace_formats::decode(text.as_bytes()))
            .and_then(|module| Self::build(module, path, launch))
            .map_err(|error| error.in_file(path))
    }

    fn build(module: Module, path: &Path, file: &LaunchFile) -> Result<Self, Error> {
        if module.descriptors.is_empty() {
            return Err(Error::new(
                "the file has no `.amdhsa_kernel` block; give the compiler's whole assembly",
            ));
        }
        let names: Vec<_> = module.descriptors.iter().map(|descriptor| descriptor.name).collect();
        let descriptor = &module.descriptors[file.choose_kernel(&names)?];
        let fault = |problem: String| Error::at(descriptor.line, 1, problem);
        let Some(&Symbol::Code(entry)) = module.symbols.get(descriptor.name) else {
            return Err(fault(format!(
                "the kernel `{}` has no label in the code",
                descriptor.name
            )));
        };
        let info = module.metadata.iter().find(|info| info.name == descriptor.name).cloned();
        let info = info.unwrap_or_else(|| abi::natural_layout(file));
        if info
            .arguments
            .iter()
            .any(|a| u64::from(a.offset) + u64::from(a.bytes) > abi::MAX_ARGUMENT_BYTES)
        {
            return Err(fault("a kernel's arguments may take 64 KiB at most".into()));
        }
        let target = target(&module, descriptor, &info)?;
        let fixed_bytes = module.field(descriptor, "group_segment_fixed_size").unwrap_or(0);
        let Some(spare_bytes) = target.max_lds_bytes().checked_sub(fixed_bytes) else {
            return Err(fault(format!(
                "the kernel has {fixed_bytes} bytes of LDS, more than {} has",
                target.name
            )));
        };

        // Older compilers put a trap before a kernel that needs its arguments preloaded. The
        // hardware skips it.
        let preloads = module
            .field(descriptor, "user_sgpr_kernarg_preload_length")
            .is_some_and(|length| length > 0);
        let is_guard = |text: &str| text.starts_with("s_trap") || text == "s_endpgm";
        let entry = entry
            + usize::from(
                preloads && module.statements.get(entry).is_some_and(|first| is_guard(first.text)),
            );
        let mut signature = abi::signature(descriptor.name, &info);
        let reaches_lds = |text: &str| {
            text.starts_with("ds_") || text.contains("lds") || text.contains("shared_base")
        };
        if module.statements.iter().any(|statement| reaches_lds(statement.text)) {
            signature.assumed_shared_bytes = spare_bytes;
        }
        // Triton compiles for exactly the number of threads that it gives as the most.
        if module.locations.are_python() && file.block.is_none() {
            signature.block = signature.block.or(info.max_threads.map(|threads| [threads, 1, 1]));
        }
        let launch = file.resolve(&signature)?;
        if launch.shared_bytes > MAX_DYNAMIC_LDS_BYTES {
            return Err(file.error(
                "shared_bytes",
                format!("`shared_bytes` may be {MAX_DYNAMIC_LDS_BYTES} at most"),
            ));
        }
        let lds_bytes = fixed_bytes + launch.shared_bytes;

        let mut global = Global::new(&launch);
        let abi = Abi::new((&module, descriptor, &info), &launch, lds_bytes, &mut global);
        let program = Program::link(&module, &target, &mut global)?;
        Ok(Self {
            stand_in_steps: if program.any(|op| matches!(op, Op::Matrix(_))) {
                MATRIX_STAND_IN_STEPS
            } else {
                STAND_IN_STEPS
            },
            has_returning_atomics: program
                .any(|op| op.transfer().is_some_and(|t| t.is_returning_atomic())),
            regions: Regions::default(),
            polls: OnceLock::new(),
            file: path.display().to_string(),
            sources: Sources::beside(path),
            locations: module.locations,
            target,
            launch,
            program,
            entry,
            abi,
            global,
            lds_bytes,
        })
    }

    pub(crate) fn site(&self, index: usize) -> Site {
        let Some(instruction) = self.program.instructions.get(index) else {
            return Site::new("the end of the code");
        };
        let mut site = Site::new(&*instruction.text);
        site.line = Some(instruction.line);
        let chain = self.locations.chain(instruction.location);
        site.source = chain.iter().map(|(file, line)| self.sources.frame(file, *line)).collect();
        site
    }

    fn flags(&self, group: u64, run: &Run) -> Flags {
        let polls = || {
            flow::may_poll(&self.program) && !machine::survey(self, 0, run.step_limit).is_empty()
        };
        if *self.polls.get_or_init(polls) {
            machine::survey(self, group, run.step_limit)
        } else {
            Flags::default()
        }
    }
}

fn target(module: &Module, descriptor: &Descriptor, info: &KernelInfo) -> Result<Target, Error> {
    let (id, line) =
        module.target.ok_or_else(|| Error::new("the file has no `.amdgcn_target` directive"))?;
    let mut target = Target::parse(id).map_err(|problem| Error::at(line, 1, problem))?;
    match (module.field(descriptor, "wavefront_size32"), info.lanes) {
        (Some(0), _) | (None, Some(64)) => target.lanes = 64,
        _ => {}
    }
    Ok(target)
}

impl Simulator for Kernel {
    fn header(&self, schedule: &Schedule) -> Header {
        let mut header = self.launch.header("trace-analyze AMDGCN simulator", schedule);
        header.target = Some(self.target.name.clone());
        header.file = Some(self.file.clone());
        let split = self.target.generation >= 12;
        header.vocabulary.barrier =
            Some(if split { "s_barrier_signal -1; s_barrier_wait -1" } else { "s_barrier" }.into());
        header
    }

    fn group_count(&self) -> u64 {
        self.launch.group_count()
    }

    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome> {
        machine::run(self, index, run, self.flags(index, run), sink).map(|(outcome, _)| outcome)
    }

    fn run_group_for_buffer(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        dump: &mut Vec<u8>,
    ) -> io::Result<()> {
        machine::run(self, index, run, self.flags(index, run), sink)?.1.add_debug_buffer_to(dump);
        Ok(())
    }
}
