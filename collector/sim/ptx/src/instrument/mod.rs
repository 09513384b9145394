//! Rewrites a kernel so that it records itself into a debug buffer. `docs/recording.md` is the
//! manual.
//!
//! Invariant: the kernel's own text stays as it is. Code is only inserted, around each instruction
//! that the simulator's decoder says touches checked memory or synchronises.

mod code;
mod expand;
mod manifest;
mod probe;
mod prologue;
mod provenance;
mod rewrite;
mod ring;

use std::ops::RangeInclusive;

pub use expand::{Expander, Touched};
use trace_formats::buffer::code::control;
use trace_formats::buffer::{Layout, Manifest};
use trace_sim::{Argument, Buffer, Contents, Error, Launch, Schedule, Simulator, Value};

use self::code::PREFIX;
use self::manifest::Tables;
use self::probe::ProbePlan;
use self::prologue::LaunchShape;
use self::provenance::Provenance;
use self::rewrite::{Insertions, Rewriter, splice};
use crate::arithmetic::LANES;
use crate::kernel::Kernel;
use crate::program::ListedInstruction;
use crate::syntax::{self, Ast, Function};

/// The parameter that is added.
const BUFFER: &str = "trace_analyze_buffer";
/// The first target whose lanes can compare their operands.
const OLDEST_TARGET: u32 = 70;
/// Each stretch of chosen groups costs every thread a few instructions.
const MOST_STRETCHES: usize = 256;

/// What an instrumented kernel records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probes {
    /// Accesses as well as synchronisation.
    pub accesses: bool,
    /// The records in each warp's ring: a power of two, from 64 to 2^24.
    pub records: u32,
    /// The position, from 0, of an unused pointer parameter to take the buffer from. With none, one
    /// is appended.
    pub parameter: Option<usize>,
}

impl Default for Probes {
    fn default() -> Self {
        Self { accesses: true, records: 1 << 16, parameter: None }
    }
}

/// A kernel that records itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instrumented {
    /// The whole file.
    pub ptx: String,
    /// What collecting its buffer needs.
    pub manifest: Manifest,
    /// The shape of the buffer, which must be all zero before each launch.
    pub layout: Layout,
    /// The kernel's launch, with the buffer among its arguments.
    pub launch: Launch,
    /// The position of that argument.
    pub parameter: usize,
    /// The instructions that it cannot describe. A warp that reaches one makes the trace
    /// incomplete.
    pub unrecorded: Vec<String>,
}

impl Kernel {
    /// The kernel with code that records `groups`, which are in rising order. It fits any grid and
    /// any scalars, but only the block, the cluster and the tensor maps of this launch.
    pub fn instrument(&self, groups: &[u64], probes: &Probes) -> Result<Instrumented, Error> {
        let ast =
            syntax::parse(self.text()).expect("the text was parsed when the kernel was loaded");
        let entry = ast
            .functions
            .iter()
            .find(|entry| entry.name == self.launch().kernel && entry.body.is_some());
        let entry = entry.expect("the kernel came from this text");
        let shape = self.shape(&ast, groups)?;
        let layout = self.layout(groups.len(), probes)?;
        let mut insertions = Insertions::new();
        let parameter = self.choose_parameter(entry, probes, &mut insertions)?;
        // Probes take registers, and only a bound makes `ptxas` leave enough for the whole block.
        if self.program().bounds.threads.is_none()
            && let Some(brace) = self.text()[entry.span.clone()].find('{')
        {
            let bound = format!(".maxntid {}\n", self.launch().threads());
            insertions.push((entry.span.start + brace, bound));
        }
        let launch_plan = self.plan();
        let provenance = Provenance::new(&launch_plan, &ast);
        let plan = ProbePlan {
            launch: &launch_plan,
            provenance,
            records_accesses: probes.accesses,
            has_clusters: shape.has_clusters,
        };
        let indices = self
            .program()
            .listing
            .instructions
            .iter()
            .enumerate()
            .map(|(index, listed)| (listed.span.start, index))
            .collect();
        let mut rewriter = Rewriter {
            plan: &plan,
            shape,
            layout,
            indices,
            tables: Tables::new(&launch_plan),
            insertions,
        };
        rewriter.rewrite(
            &ast,
            entry,
            entry.parameters.get(parameter).map_or(BUFFER, |variable| variable.name),
        );

        let mut launch = self.launch().clone();
        let buffer =
            Argument::new(BUFFER, Value::Pointer(Buffer::new(layout.bytes(), Contents::zero())));
        launch.args.splice(parameter..launch.args.len().min(parameter + 1), [buffer]);
        let Rewriter { mut tables, insertions, .. } = rewriter;
        let ptx = splice(self.text(), insertions);
        let unrecorded = std::mem::take(&mut tables.unrecorded);
        Ok(Instrumented {
            ptx,
            manifest: tables.finish(layout.manifest_id, self.header(&Schedule::default())),
            layout,
            launch,
            parameter,
            unrecorded,
        })
    }

    fn shape(&self, ast: &Ast, groups: &[u64]) -> Result<LaunchShape, Error> {
        if self.text().contains(&format!("%{PREFIX}")) {
            return Err(Error::new("the kernel is instrumented already"));
        }
        let target = ast.target.unwrap_or_default();
        let generation = ast.compute_capability().unwrap_or(0);
        if generation < OLDEST_TARGET {
            return Err(Error::new(format!(
                "recording needs sm_{OLDEST_TARGET} or later, and the target is `{target}`"
            )));
        }
        if generation < 90 && self.launch().cluster != [1; 3] {
            return Err(Error::new(format!("the launch has clusters, which `{target}` lacks")));
        }
        let number = |group: &u64| u32::try_from(*group).ok().filter(|&number| number < u32::MAX);
        let stretch = |run: &[u64]| Some(number(run.first()?)?..=number(run.last()?)?);
        let stretches: Option<Vec<RangeInclusive<u32>>> =
            groups.chunk_by(|a, b| a + 1 == *b).map(stretch).collect();
        match stretches.filter(|stretches| stretches.len() <= MOST_STRETCHES) {
            Some(groups) => Ok(LaunchShape {
                threads: self.launch().threads(),
                has_clusters: generation >= 90,
                groups,
            }),
            None => Err(Error::new(format!(
                "choose at most {MOST_STRETCHES} ranges of groups, below 2^32 - 1"
            ))),
        }
    }

    fn layout(&self, groups: usize, probes: &Probes) -> Result<Layout, Error> {
        if !probes.records.is_power_of_two() || !(64..=1 << 24).contains(&probes.records) {
            return Err(Error::new(format!(
                "a ring cannot hold {} records; choose a power of two from 64 to 2^24",
                probes.records
            )));
        }
        let threads = self.launch().threads();
        let lanes = LANES as u32;
        let mut layout = Layout::new(threads.div_ceil(lanes), lanes, probes.records);
        layout.flags = control::INDEPENDENT_LANES
            | control::DOMAINS_EXPIRE
            | if probes.accesses { 0 } else { control::LACKS_ACCESSES };
        layout.groups = groups as u32;
        layout.domains = self.launch().cluster.iter().product();
        layout.threads = if threads.is_multiple_of(lanes) { 0 } else { threads };
        layout.tallies = ring::TALLIES;
        layout.clock_bits = 32;
        // Sites and instructions are numbered by the text and the mode.
        let hash = self
            .text()
            .bytes()
            .fold(probes.accesses.into(), |hash, byte| trace_device::mix(hash, byte.into()));
        layout.manifest_id = (hash as u32).max(1);
        Layout::parse(&layout.to_bytes())
            .map_err(|error| Error::new(format!("these groups fit no buffer: {error}")))
    }

    /// The position of the buffer's parameter, which is appended unless the kernel has one to
    /// spare.
    fn choose_parameter(
        &self,
        entry: &Function,
        probes: &Probes,
        insertions: &mut Insertions,
    ) -> Result<usize, Error> {
        let text = self.text();
        let count = entry.parameters.len();
        if let Some(position) = probes.parameter {
            let Some(variable) = entry
                .parameters
                .get(position)
                .filter(|variable| variable.bytes() == 8 && variable.elements == 1)
            else {
                return Err(Error::new(format!(
                    "parameter {position} is not a pointer; the kernel has {count}, counted from 0"
                )));
            };
            let is_used = |listed: &ListedInstruction| {
                text[listed.span.clone()]
                    .split(|c: char| !c.is_alphanumeric() && !"_$".contains(c))
                    .any(|word| word == variable.name)
            };
            return match self.program().listing.instructions.iter().find(|listed| is_used(listed)) {
                Some(listed) => Err(Error::at(
                    listed.line,
                    1,
                    format!("the kernel uses parameter {position}, so it cannot hold the buffer"),
                )),
                None => Ok(position),
            };
        }
        let name = entry.parameters.last().map_or(entry.name, |variable| variable.name);
        let end = name.as_ptr() as usize - text.as_ptr() as usize + name.len();
        let rest = &text[end..];
        let declaration = format!(".param .u64 {BUFFER}");
        let past = |mark: char| end + rest.find(mark).map_or(0, |at| at + 1);
        insertions.push(match (count, rest.trim_start().chars().next()) {
            (0, Some('(')) => (past('('), declaration),
            (0, _) => (end, format!("({declaration})")),
            (_, next) => {
                (if next == Some('[') { past(']') } else { end }, format!(",\n\t{declaration}"))
            }
        });
        Ok(count)
    }
}
