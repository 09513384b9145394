//! `collect`: debug buffers, a text trace or a profiler's file, saved as a trace and not judged.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use trace_check::Verdict;
use trace_collector::Recording;
use trace_collector::buffer::{Follower, PreviousRun, Summary};
use trace_formats::{Header, Sink, TraceWriter};

use super::record::seconds;
use crate::interrupt::{self, Again};
use crate::overwrite::{self, Sort};
use crate::{output, progress};

/// The pause between two looks at a file that is waited for.
const POLL: Duration = Duration::from_millis(2);

#[derive(clap::Args)]
pub struct Collect {
    /// Dumps of one run, raw or as a debugger's hex text, or one text trace or profiler's file;
    /// - is standard input
    #[arg(value_name = "DUMP", required = true)]
    inputs: Vec<PathBuf>,
    /// The trace to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "run.trace.zst")]
    output: PathBuf,
    /// The buffer's names and sites [default: those in it, or NAME.manifest.json beside it]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Map the file and drain it while it is written, until every agent exits or Ctrl-C
    #[arg(long)]
    follow: bool,
    /// Wait for the file to appear
    #[arg(long, requires = "follow")]
    wait: bool,
    /// Pass over the run that the file holds, if any, and wait for the next
    #[arg(long, requires = "follow")]
    new_run: bool,
    /// Stop this long after the start, as Ctrl-C does
    #[arg(long, value_name = "SECONDS", requires = "follow", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl Collect {
    pub fn run(self) -> Result<Verdict> {
        output::keep_off_terminal(&self.output)?;
        let summary = if self.follow { self.follow()? } else { self.convert()? };
        tell(&summary);
        Ok(Verdict::Clean)
    }

    fn convert(&self) -> Result<Summary> {
        match Recording::open(&self.inputs, self.manifest.as_deref())? {
            Recording::Dumps(dumps) => {
                dumps.header().gaps.iter().for_each(|gap| output::note(gap));
                self.save(dumps.header(), "collecting", |sink| dumps.write(sink))
            }
            Recording::Trace(source) => {
                let mut header = source.header().clone();
                // The sites' lines count in the input, and not in the trace that is written.
                header.file.get_or_insert_with(|| self.inputs[0].display().to_string());
                self.save(&header, "collecting", |sink| {
                    trace_formats::copy(&*source, sink).map(|()| Summary::default())
                })
            }
            _ => bail!("this kind of input cannot be collected"),
        }
    }

    fn follow(&self) -> Result<Summary> {
        let [path] = &self.inputs[..] else { bail!("`--follow` takes one buffer") };
        let stop = interrupt::stop_flag(Again::Ignore)?;
        let timer = self.timeout.map(|timeout| {
            let stop = Arc::clone(&stop);
            thread::Builder::new().spawn(move || {
                thread::sleep(timeout);
                stop.store(true, Relaxed);
            })
        });
        timer.transpose()?;
        self.wait_for_run(path, &stop)?;
        let follower = Follower::open(path, self.manifest.as_deref(), &stop)?;
        let status = "following; Ctrl-C finishes the trace";
        let summary = self.save(follower.header(), status, |sink| follower.write(sink, &stop))?;
        if stop.load(Relaxed) {
            output::note("following was stopped; the trace holds the run so far");
        }
        Ok(summary)
    }

    /// Waits as the options ask, or warns of a run that is over.
    fn wait_for_run(&self, path: &Path, stop: &AtomicBool) -> Result<()> {
        let name = path.display();
        let wait_for = |what: &str, is_there: &dyn Fn() -> bool| {
            if !is_there() {
                output::note(&format!("{name}: waiting for {what}"));
            }
            while !is_there() {
                ensure!(!stop.load(Relaxed), "{name}: stopped while waiting for {what}");
                thread::sleep(POLL);
            }
            Ok(())
        };
        match PreviousRun::in_file(path) {
            Some(previous) if self.new_run => wait_for("a new run", &|| previous.is_gone())?,
            Some(previous) if previous.has_ended() => output::note(&format!(
                "warning: {name}: the run had ended before it was followed, so it may be an old \
                 one; `--new-run` waits for the next"
            )),
            _ => {}
        }
        if self.wait || self.new_run {
            wait_for("the file", &|| path.exists())?;
        }
        Ok(())
    }

    fn save(
        &self,
        header: &Header,
        status: &str,
        fill: impl FnOnce(&mut dyn Sink) -> io::Result<Summary>,
    ) -> Result<Summary> {
        let inputs = self.inputs.iter().chain(&self.manifest);
        overwrite::guard(&[(&self.output, Sort::of_trace(header))], inputs)?;
        let mut summary = Summary::default();
        let write = |out: &mut dyn io::Write| {
            let mut writer = TraceWriter::new(out, header)?;
            summary = fill(&mut writer)?;
            writer.finish().map(drop)
        };
        progress::showing(|| status.into(), || output::write(&self.output, write))?;
        Ok(summary)
    }
}

fn tell(summary: &Summary) {
    const LISTED: usize = 5;
    summary.problems.iter().take(LISTED).for_each(|problem| output::note(problem));
    if summary.problems.len() > LISTED {
        output::note(&format!(
            "{} more agents cannot be followed",
            summary.problems.len() - LISTED
        ));
    }
    if summary.lost > 0 {
        let Summary { records, lost, .. } = summary;
        output::note(&format!(
            "{records} records were read and {lost} are lost, so the trace cannot be clean"
        ));
    }
}
