//! Runs a program under a recorder, saves what it launched, and checks that.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use signal_hook::consts::{SIGINT, SIGTERM};
use trace_check::Verdict;
use trace_collector::{TtsimCapture, describe_io_error};

use super::check::Checking;
use crate::output;

const TICK: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Record {
    /// A tt-metal or ttnn program with its arguments. It runs on ttsim, and prints to standard error
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Where to save the recording
    #[arg(long, value_name = "FILE", default_value = "launch.tthost.zst")]
    save: PathBuf,
    /// ttsim's library, with soc_descriptor.yaml beside it [default: $TT_METAL_SIMULATOR]
    #[arg(long, value_name = "FILE")]
    ttsim: Option<PathBuf>,
    /// Take the program to hang once it has waited this long for the device
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    checking: Checking,
}

impl Record {
    pub fn run(self) -> Result<Verdict> {
        let recordings = self.record_command()?;
        recordings.iter().for_each(|path| output::note(&format!("saved {}", path.display())));
        self.checking.run(&recordings)
    }

    fn record_command(&self) -> Result<Vec<PathBuf>> {
        let named =
            || std::env::var_os("TT_METAL_SIMULATOR").filter(|path| !path.is_empty()).map(PathBuf::from);
        let ttsim = self.ttsim.clone().or_else(named);
        let ttsim = ttsim.context("name ttsim's library with `--ttsim FILE` or in TT_METAL_SIMULATOR")?;
        let capture = TtsimCapture::new(&ttsim, &self.save)?;
        let (mut command, program) = (Command::new(&self.command[0]), Path::new(&self.command[0]).display());
        capture.prepare(command.args(&self.command[1..]).stdout(io::stderr()), self.timeout);
        let status = run_until_interrupted(&mut command);
        let status =
            status.map_err(|error| anyhow!("cannot run {program}: {}", describe_io_error(&error)))?;
        if !status.success() {
            output::note(&format!("{program} did not finish ({status}); what it had launched is checked"));
        }
        Ok(capture.save(status.success())?)
    }
}

/// The first Ctrl-C ends the program and not this process. A later one has its usual effect.
fn run_until_interrupted(command: &mut Command) -> io::Result<ExitStatus> {
    let is_over = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_over.clone())?;
        signal_hook::flag::register(signal, is_over.clone())?;
    }
    let status = command.spawn().and_then(|child| wait(child, &is_over));
    is_over.store(true, Relaxed);
    status
}

fn wait(mut child: Child, is_over: &AtomicBool) -> io::Result<ExitStatus> {
    while child.try_wait()?.is_none() && !is_over.load(Relaxed) {
        std::thread::sleep(TICK);
    }
    // Python does not heed an interrupt while tt-metal polls.
    child.kill()?;
    child.wait()
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("expected a number above 0")
}
