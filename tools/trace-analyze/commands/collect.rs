//! `collect`: debug buffers or a profiler's file, saved as a trace and not judged.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use signal_hook::consts::{SIGINT, SIGTERM};
use trace_check::Verdict;
use trace_collector::buffer::{Dumps, Follower, Summary};
use trace_formats::{Header, Sink, TraceWriter};

use crate::{output, progress};

#[derive(clap::Args)]
pub struct Collect {
    /// Dumps of one run, raw or as a debugger's hex text, or one profiler's file; - is standard
    /// input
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
}

impl Collect {
    pub fn run(self) -> Result<Verdict> {
        output::keep_apart(&self.output, self.inputs.iter().chain(&self.manifest))?;
        output::keep_off_terminal(&self.output)?;
        if let [path] = &self.inputs[..]
            && trace_collector::is_from_another_tool(path)
        {
            let source = trace_check::trace_of(path, &Default::default())?;
            let copy = |sink: &mut dyn Sink| {
                trace_formats::copy(&*source, sink).map(|()| Summary::default())
            };
            return self.save(source.header(), "collecting", copy).map(|_| Verdict::Clean);
        }
        let summary = if self.follow {
            let [path] = &self.inputs[..] else { bail!("`--follow` takes one buffer") };
            let stop = stop_on_signal()?;
            let follower = Follower::open(path, self.manifest.as_deref(), &stop)?;
            self.save(follower.header(), "following; Ctrl-C finishes the trace", |sink| {
                follower.write(sink, &stop)
            })?
        } else {
            let dumps = Dumps::open(&self.inputs, self.manifest.as_deref())?;
            dumps.header().gaps.iter().for_each(|gap| output::note(gap));
            self.save(dumps.header(), "collecting", |sink| dumps.write(sink))?
        };
        tell(&summary);
        Ok(Verdict::Clean)
    }

    fn save(
        &self,
        header: &Header,
        status: &str,
        fill: impl FnOnce(&mut dyn Sink) -> io::Result<Summary>,
    ) -> Result<Summary> {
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

/// A flag that Ctrl-C or `kill` sets. A second signal is no more urgent, since `timeout` sends two.
fn stop_on_signal() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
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
