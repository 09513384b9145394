//! A kernel with its launch: the crate's whole interface.

use std::io;
use std::path::Path;

use trace_formats::{Header, Sink, Site};
use trace_sim::{
    Error, Global, Launch, LaunchFile, Outcome, Parameter, ParameterKind, Run, Schedule,
};
use trace_sim::{Signature, Simulator, Sources};

use crate::decode::decode;
use crate::lines::Lines;
use crate::machine::{self, STOLEN_CLUSTERS};
use crate::program::Program;
use crate::syntax::{self, Function, Module, StateSpace, Variable};

/// The most dynamic shared memory that a launch may ask for. Devices have less than half of it.
const DYNAMIC_SHARED_BYTES: u32 = 1 << 19;
/// A longer list of registers is cut short in a site's text.
const LISTED_REGISTERS: usize = 8;

/// One entry of a PTX file, decoded for one launch.
pub struct Kernel {
    pub(crate) program: Program,
    pub(crate) launch: Launch,
    text: String,
    file: String,
    target: Option<String>,
    sources: Sources,
}

impl Kernel {
    /// Decodes the entry of `text` that `launch` names. `path` is where the text came from: errors
    /// and traces name it, and source files are looked for beside it.
    pub fn load(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        Self::decode(text, path, launch).map_err(|error| error.in_file(path))
    }

    fn decode(text: &str, path: &Path, file: &LaunchFile) -> Result<Self, Error> {
        let lines = Lines::new(text);
        let module = syntax::parse(text).map_err(|error| lines.error(error))?;
        let entries: Vec<_> = module
            .functions
            .iter()
            .filter(|entry| entry.is_entry && entry.body.is_some())
            .collect();
        let entry = entries
            [file.choose_kernel(&entries.iter().map(|entry| entry.name).collect::<Vec<_>>())?];
        let launch = file.resolve(&signature(&module, entry))?;
        if launch.shared_bytes > DYNAMIC_SHARED_BYTES {
            return Err(file.error(
                "shared_bytes",
                format!("`shared_bytes` may be {DYNAMIC_SHARED_BYTES} at most"),
            ));
        }
        Ok(Self {
            program: decode(&module, entry, &launch, &lines).map_err(|error| lines.error(error))?,
            launch,
            text: text.into(),
            file: path.display().to_string(),
            target: module.target.map(String::from),
            sources: Sources::beside(path),
        })
    }

    /// The launch, with everything that the launch file left out filled in.
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// Runs a group as [`run_group`](Simulator::run_group) does, and returns global memory as it
    /// stands at the end, or when the group hangs. [`Launch::address`] gives each buffer's place.
    pub fn run_to_memory(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Global> {
        machine::run(self, index, run, true, sink).map(|(_, global)| global)
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The instruction at an entry of the program's places, as it is written.
    pub(crate) fn instruction_text(&self, place: usize) -> &str {
        &self.text[self.program.places[place].span.clone()]
    }

    /// The site of an entry of the program's places.
    pub(crate) fn site(&self, place: usize) -> Site {
        let place = &self.program.places[place];
        let lines = &self.program.source_lines;
        let mut site = Site::new(shorten(&self.text[place.span.clone()]));
        site.line = Some(place.line);
        for line in std::iter::successors(place.source, |&line| lines[line].inlined_at)
            .map(|line| &lines[line])
        {
            let mut frame = self.sources.frame(&line.file, line.line);
            frame.function.clone_from(&line.function);
            site.source.push(frame);
        }
        site.source.reverse();
        site
    }
}

impl Simulator for Kernel {
    fn header(&self, schedule: &Schedule) -> Header {
        let mut header =
            self.launch.header(concat!("trace-sim-ptx ", env!("CARGO_PKG_VERSION")), schedule);
        header.target.clone_from(&self.target);
        header.file = Some(self.file.clone());
        header.vocabulary.barrier = Some("bar.sync".into());
        header.vocabulary.group_barrier =
            Some("barrier.cluster.arrive; barrier.cluster.wait".into());
        header.vocabulary.lane_barrier = Some("bar.warp.sync".into());
        header.vocabulary.proxy_fence = Some("fence.proxy.async".into());
        let facts = &self.program.facts;
        header.unchecked.extend(facts.has_wgmma.then(|| "a missing `wgmma.fence`".into()));
        header
            .unchecked
            .extend(facts.has_tensor_memory.then(|| "a missing `tcgen05.fence`".into()));
        header
            .unchecked
            .extend(facts.publishes_maps.then(|| "a missing `fence.proxy.tensormap`".into()));
        if facts.cancels_clusters {
            header.assumptions.push(format!(
                "each cluster takes over the work of up to {STOLEN_CLUSTERS} others"
            ));
        }
        header
    }

    fn group_count(&self) -> u64 {
        self.launch.group_count()
    }

    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome> {
        machine::run(self, index, run, false, sink).map(|(outcome, _)| outcome)
    }

    fn run_group_for_buffer(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        dump: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.run_to_memory(index, run, sink)?.add_debug_buffer_to(dump);
        Ok(())
    }
}

fn signature(module: &Module, entry: &Function) -> Signature {
    let sizes = |name| {
        let sizes = entry.directive(name)?;
        Some(
            [0, 1, 2]
                .map(|axis| sizes.get(axis).map_or(1, |&size| size.min(u32::MAX.into()) as u32)),
        )
    };
    let mut signature = Signature::new(entry.name);
    signature.parameters =
        entry.parameters.iter().map(|variable| parameter(entry, variable)).collect();
    signature.block = sizes("reqntid");
    signature.cluster = sizes("reqnctapercluster");
    signature.max_threads =
        sizes("maxntid").map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul));
    if module
        .variables
        .iter()
        .any(|variable| variable.space == StateSpace::Shared && variable.is_extern)
    {
        signature.assumed_shared_bytes =
            1024 * most_shared_kibibytes(module.target.unwrap_or_default());
    }
    signature
}

fn parameter(entry: &Function, variable: &Variable) -> Parameter {
    // Triton marks every pointer. NVRTC marks none, and there 64 bits are most often a pointer.
    let marks_pointers = entry.parameters.iter().any(|parameter| parameter.is_pointer);
    let kind = match variable.element {
        _ if variable.elements != 1 => ParameterKind::Opaque,
        "f16" | "f32" | "f64" => ParameterKind::Float,
        "u64" | "b64" if variable.is_pointer || !marks_pointers => ParameterKind::Pointer,
        _ => ParameterKind::Integer,
    };
    Parameter::new(variable.name, kind, variable.bytes().min(u32::MAX.into()) as u32)
}

/// The shared memory that one CTA can have.
fn most_shared_kibibytes(target: &str) -> u32 {
    match target.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(90) {
        ..70 => 48,
        70..75 => 96,
        75 => 64,
        80 | 87 => 163,
        81..90 | 120.. => 99,
        _ => 227,
    }
}

/// An instruction on one line, without its semicolon and with no long list of registers.
fn shorten(instruction: &str) -> String {
    let code = instruction.lines().map(|line| line.split("//").next().unwrap_or_default());
    let text = code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let shorten_list = |part: &str| match part.split_once(',').zip(part.rsplit_once(',')) {
        Some(((first, _), (_, last)))
            if part.ends_with('}') && part.matches(',').count() >= LISTED_REGISTERS =>
        {
            format!("{first}, ...,{last}")
        }
        _ => part.into(),
    };
    text.trim_end_matches([';', ' ']).split_inclusive(['{', '}']).map(shorten_list).collect()
}
