//! The `trace-analyze` command. It parses arguments and prints; the libraries do the work.

mod checking;
mod commands;
mod destinations;
mod edits;
mod interrupt;
mod kernel_options;
mod output;
mod overwrite;
mod progress;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use trace_check::Verdict;

/// With glibc's allocator, a third of the check of a small group is allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  trace-analyze run -- ./app                   check every launch of a CUDA or HIP program
  trace-analyze run.trace.zst                  check a trace
  trace-analyze gemm.amdgcn                    run a kernel in the simulator and check that
  trace-analyze ~/.triton/cache                check everything in a folder
  trace-analyze traces/ --format sarif=out.sarif --format junit=out.xml

Exit status:
  0  clean: everything asked for was checked, and no error was found
  1  at least one error was found
  2  a wrong call, or an input that cannot be read
  3  incomplete: no error was found, but evidence is missing";

/// Finds races, hangs and broken handshakes in GPU and Tenstorrent kernels, with no device.
#[derive(Parser)]
#[command(name = "trace-analyze", version, after_help = EXAMPLES)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<commands::Command>,
    #[command(flatten)]
    check: commands::check::Check,
}

/// With no `--` after it, `run` is the name of an input, unless help is asked for.
fn arguments() -> Vec<OsString> {
    let mut arguments = Vec::from_iter(std::env::args_os());
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let is_command = has("--") || has("-h") || has("--help");
    if arguments.get(1).is_some_and(|first| first == commands::run::NAME) && !is_command {
        arguments.insert(1, "check".into());
    }
    arguments
}

fn main() -> ExitCode {
    let cli = Cli::parse_from(arguments());
    let result = match cli.command {
        Some(command) => command.run(),
        None => cli.check.run(),
    };
    let verdict = result.unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        Verdict::Unreadable
    });
    verdict.exit_status().into()
}
