//! Runs a kernel or a program under a recorder, saves what it launched, and checks that.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use trace_check::Verdict;
use trace_collector::instrument::record_on_gpu;
use trace_collector::{TtsimCapture, describe_io_error};
use trace_formats::TraceWriter;

use super::instrument::Probing;
use crate::checking::Checking;
use crate::interrupt::{self, Again};
use crate::overwrite::Sort;
use crate::{output, progress};

const TICK: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Record {
    /// PTX to instrument, and to run with its launch file on the first NVIDIA GPU
    #[arg(value_name = "KERNEL", required_unless_present = "command")]
    #[arg(conflicts_with_all = ["command", "ttsim"])]
    input: Option<PathBuf>,
    /// A tt-metal or ttnn program with its arguments. It runs on ttsim, and prints to standard
    /// error
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["sync_only", "records"])]
    command: Vec<OsString>,
    /// Where to save the recording [default: run.trace.zst, or launch.tthost.zst for a command]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// ttsim's library, with soc_descriptor.yaml beside it [default: $TT_METAL_SIMULATOR]
    #[arg(long, value_name = "FILE")]
    ttsim: Option<PathBuf>,
    /// Take the kernel or the program to hang once the device has been waited for this long
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    probing: Probing,
    #[command(flatten)]
    checking: Checking,
}

impl Record {
    pub fn run(self) -> Result<Verdict> {
        let recordings = match &self.input {
            Some(kernel) => vec![self.record_kernel(kernel)?],
            None => self.record_command()?,
        };
        recordings.iter().for_each(|path| output::note(&format!("saved {}", path.display())));
        self.checking.run(&recordings)
    }

    fn record_kernel(&self, path: &Path) -> Result<PathBuf> {
        let options = self.checking.launch()?;
        let trace = self.save.clone().unwrap_or("run.trace.zst".into());
        if output::is_stdout(&trace) {
            bail!("name a file with `--save`, because the trace is read back to be checked");
        }
        self.checking.guard(&[path.into()], Some((&trace, Sort::CollectedTrace)))?;
        let kernel = self.probing.instrument(path, &options, None)?;
        let stop = interrupt::stop_flag(Again::Exit)?;
        let run = || record_on_gpu(&kernel, self.timeout, &stop);
        let (dumps, ending) =
            progress::showing(|| "running; Ctrl-C collects what is there".into(), run)?;
        stop.store(true, Relaxed);
        ending.iter().for_each(|ending| output::note(ending));
        output::write(&trace, |out| {
            let mut writer = TraceWriter::new(out, dumps.header())?;
            if dumps.write(&mut writer)?.lost > 0 {
                output::note(
                    "records were lost; if a ring was full, raise `--records` or use `--sync-only`",
                );
            }
            writer.finish().map(drop)
        })?;
        Ok(trace)
    }

    fn record_command(&self) -> Result<Vec<PathBuf>> {
        let named = || {
            std::env::var_os("TT_METAL_SIMULATOR")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        let ttsim = self.ttsim.clone().or_else(named);
        let ttsim =
            ttsim.context("name ttsim's library with `--ttsim FILE` or in TT_METAL_SIMULATOR")?;
        let save = self.save.as_deref().unwrap_or("launch.tthost.zst".as_ref());
        self.checking.guard(std::slice::from_ref(&ttsim), Some((save, Sort::Recording)))?;
        let capture = TtsimCapture::new(&ttsim, save)?;
        let mut command = Command::new(&self.command[0]);
        let program = Path::new(&self.command[0]).display();
        capture.prepare(command.args(&self.command[1..]).stdout(io::stderr()), self.timeout);
        let status = run_until_interrupted(&mut command);
        let status = status
            .map_err(|error| anyhow!("cannot run {program}: {}", describe_io_error(&error)))?;
        if !status.success() {
            output::note(&format!(
                "{program} did not finish ({status}); only what it had launched can be checked"
            ));
        }
        Ok(capture.save(status.success())?)
    }
}

/// The first Ctrl-C ends the program and not this process.
fn run_until_interrupted(command: &mut Command) -> io::Result<ExitStatus> {
    let is_over = interrupt::stop_flag(Again::Exit)?;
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

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number above 0")
}
