//! Reads the files that vendors' profilers write.
//!
//! They hold times and no addresses, so they become traces with timings alone: good for stall
//! histograms, and never clean when checked for races.

mod amd;
mod device_log;
mod markers;
mod noc_events;
mod table;

use std::path::Path;

use trace_formats::{Frame, Group, GroupWriter, Header, MemoryTrace, Site, TimeBase, Timing};

use crate::Error;

/// The kinds of profiler file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Profile {
    /// Tenstorrent's `profile_log_device.csv`.
    DeviceLog,
    /// Tenstorrent's `noc_trace_*.json`.
    NocEvents,
    /// AMD thread trace: `code.json`, with the wave files beside it.
    Code,
    /// AMD thread trace: one `se*_sm*_sl*_wv*.json`.
    Wave,
    /// AMD thread trace: `stats_*.csv`.
    Stats,
}

/// Tells a profiler's file from its first lines.
pub(crate) fn recognise(head: &str) -> Option<Profile> {
    let has = |key: &str| {
        head.split(&format!("\"{key}\"")).skip(1).any(|rest| rest.trim_start().starts_with(':'))
    };
    let start: String = head.chars().filter(|c| !c.is_whitespace()).take(16).collect();
    let has_rows = || head.split("\"code\"").skip(1).any(amd::starts_rows);
    if start.starts_with("[{") {
        ["proc", "sx", "timestamp"].into_iter().all(has).then_some(Profile::NocEvents)
    } else if start.starts_with('{') {
        let is_wave = has("wave") && has("num_stitched");
        is_wave.then_some(Profile::Wave).or_else(|| has_rows().then_some(Profile::Code))
    } else if table::has_header(head, &device_log::COLUMNS) {
        Some(Profile::DeviceLog)
    } else {
        table::has_header(head, &amd::COLUMNS).then_some(Profile::Stats)
    }
}

pub(crate) fn read(profile: Profile, text: &str, path: &Path) -> Result<MemoryTrace, Error> {
    match profile {
        Profile::DeviceLog => device_log::read(text),
        Profile::NocEvents => noc_events::read(text),
        Profile::Code => amd::read_code(text, path),
        Profile::Wave => amd::read_wave(text, path),
        Profile::Stats => amd::read_stats(text),
    }
}

fn header(producer: &str, hertz: Option<u64>) -> Header {
    let mut header = Header::new(producer);
    let knows = &mut header.knows;
    knows.synchronisation = false;
    knows.accesses = false;
    knows.completions = false;
    header.gaps.push(format!(
        "this is a profile from {producer}: it holds times, and none of the addresses and counts \
         that a check \
         needs; `trace-analyze stalls` shows what it does hold"
    ));
    header.time.insert(TimeBase::default()).hertz = hertz;
    header
}

fn site(text: &str, source: Option<Frame>) -> Site {
    let mut site = Site::new(text);
    site.source.extend(source);
    site
}

fn trace(
    header: Header,
    groups: impl IntoIterator<Item = (Group, Vec<Timing>)>,
) -> Result<MemoryTrace, Error> {
    let mut trace = MemoryTrace::new(header);
    for (group, timings) in groups {
        let mut writer = GroupWriter::new(&mut trace, group);
        timings.into_iter().for_each(|timing| writer.timing(timing));
        writer.finish().map_err(|error| Error::new(error.to_string()))?;
    }
    Ok(trace)
}
