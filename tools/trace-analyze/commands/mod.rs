//! The subcommands, one in each file. Each has its own arguments and a `run` whose verdict is the
//! exit status.

pub mod check;
mod collect;
mod completions;
mod dump;
mod explain;
mod header;
mod instrument;
mod kernels;
mod launch_file;
mod man;
mod record;
pub mod run;
mod serve;
mod simulate;
mod stalls;

use trace_check::Verdict;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check traces, kernels, dumps or folders; the same as naming no command
    Check(Box<check::Check>),
    /// Run a CUDA or HIP program with no GPU, and check every launch
    Run(Box<run::Run>),
    /// Run a kernel once under one schedule, and save every event as a trace
    Simulate(simulate::Simulate),
    /// Turn dumps of a debug buffer or a profiler's file into a trace, or follow a buffer that is
    /// being written
    Collect(collect::Collect),
    /// Run a PTX kernel on a GPU or a tt-metal program on ttsim, save the record, and check it
    Record(Box<record::Record>),
    /// Show where a run waits and for whom, as ranked histograms
    Stalls(Box<stalls::Stalls>),
    /// List the kernels of a file, or disassemble those of an AMD binary
    Kernels(kernels::Kernels),
    /// Print a launch file to fill in, with the values that a check would assume
    LaunchFile(launch_file::LaunchFile),
    /// Rewrite a PTX kernel so that it records itself into a debug buffer
    Instrument(instrument::Instrument),
    /// Print the recorder header for kernels, or the code that reads their buffer
    Header(header::Header),
    /// Print a trace in the text form, which is also an input
    Dump(dump::Dump),
    /// Say what a kind of finding means, with a flawed and a fixed example
    Explain(explain::Explain),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Print the manual page
    Man(man::Man),
    /// The device of the Python package, which starts it
    #[command(name = "serve-python", hide = true)]
    Serve(Box<serve::Serve>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Verdict> {
        match self {
            Self::Check(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Simulate(command) => command.run(),
            Self::Collect(command) => command.run(),
            Self::Record(command) => command.run(),
            Self::Stalls(command) => command.run(),
            Self::Kernels(command) => command.run(),
            Self::LaunchFile(command) => command.run(),
            Self::Instrument(command) => command.run(),
            Self::Header(command) => command.run(),
            Self::Dump(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
            Self::Serve(command) => command.run(),
        }
    }
}
