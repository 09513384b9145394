//! The `trace-analyze` command. It parses arguments and prints; the libraries do the work.

mod commands;
mod destinations;
mod interrupt;
mod kernel_options;
mod output;
mod overwrite;
mod progress;

use std::process::ExitCode;

use clap::Parser;
use trace_check::Verdict;

const EXAMPLES: &str = "\
Examples:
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

fn main() -> ExitCode {
    let cli = Cli::parse();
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
