//! Tenstorrent's `profile_log_device.csv`, and the streaming profiler's zone CSV, which has its
//! columns.
//!
//! ```text
//! ARCH: blackhole, CHIP_FREQ[MHz]: 1350
//! PCIe slot, core_x, core_y, RISC processor type, timer_id, time[cycles since reset], data, ...
//! 0,1,2,BRISC,31418,5000,0,...,BRISC-KERNEL,ZONE_START,...
//! ```
//!
//! The later columns in that row are `zone name` and `type`.

use trace_formats::{Frame, MemoryTrace, Site};

use super::markers::{Core, Marker, Markers, Target};
use super::table::{self, Cell, Column};
use crate::Error;

pub const COLUMNS: [Column; 12] = [
    Column::required(&["PCIe slot"]),
    Column::required(&["core_x"]),
    Column::required(&["core_y"]),
    Column::required(&["RISC processor type"]),
    Column::required(&["timer_id"]),
    Column::required(&["time[cycles since reset]"]),
    Column::required(&["data", "stat value"]),
    Column::optional(&["run host ID"]),
    Column::required(&["zone name"]),
    Column::required(&["type", "zone phase"]),
    Column::optional(&["source line"]),
    Column::optional(&["source file"]),
];

/// The `timer_id` of a NoC event, whose type is the low byte of its data.
const NOC_EVENT: u64 = 12345;
const NOC_TYPES: [(u64, &str); 11] = [
    (6, "READ_BARRIER_START"),
    (7, "READ_BARRIER_END"),
    (8, "READ_BARRIER_WITH_TRID"),
    (20, "WRITE_BARRIER_START"),
    (21, "WRITE_BARRIER_END"),
    (22, "WRITE_BARRIER_WITH_TRID"),
    (23, "WRITE_FLUSH"),
    (24, "WRITE_FLUSH_WITH_TRID"),
    (25, "FULL_BARRIER"),
    (26, "ATOMIC_BARRIER"),
    (28, "SEMAPHORE_WAIT"),
];

/// Earlier releases of tt-metal have the destination's x in that byte, which is -1 for a barrier.
const EARLIER_BARRIER: u64 = 0xff;

pub fn read(text: &str) -> Result<MemoryTrace, Error> {
    let mut markers = Markers::default();
    let title = table::read(text, &COLUMNS, |cells| {
        let [device, x, y, processor, id, cycle, data, run, zone, kind, line, file] = cells;
        let device = device.number()?;
        let tile = (x.number()?, y.number()?);
        let run = run.number_or_zero()?;
        if processor.text.is_empty() {
            return Err(processor.error("expected a name such as BRISC"));
        }
        let line =
            u32::try_from(line.number_or_zero()?).map_err(|_| line.error("that is too large"))?;
        let site = |text: &str| super::site(text, (line > 0).then(|| Frame::new(file.text, line)));
        let marker = match &*kind.text.to_ascii_uppercase() {
            "ZONE_START" | "BEGIN" | "ZONE_END" | "END" if zone.text.is_empty() => {
                return Err(zone.error("a zone needs its name"));
            }
            "ZONE_START" | "BEGIN" => Marker::Start(markers.name(site(zone.text))),
            "ZONE_END" | "END" => Marker::End(markers.name(site(zone.text))),
            "ZONE_TOTAL" | "SUM" => Marker::Sum(
                markers.name(site(&format!("{}, summed over a launch", zone.text))),
                data.number()?,
            ),
            "TS_DATA" | "TS_DATA_16B" if zone.text.is_empty() => {
                data_marker(&mut markers, id.number()?, data)?
            }
            other if other.starts_with("TS_") => Marker::Other,
            _ => {
                return Err(
                    kind.error("expected ZONE_START, ZONE_END, ZONE_TOTAL, TS_DATA or TS_EVENT")
                );
            }
        };
        markers.push(
            Core { device, tile, processor: processor.text.into(), run },
            cycle.number()?,
            marker,
        )
    })?;
    let megahertz = setting(title, "CHIP_FREQ[MHz]").and_then(|text| text.parse::<f64>().ok());
    let hertz =
        megahertz.map(|megahertz| (megahertz * 1e6).round() as u64).filter(|&hertz| hertz > 0);
    let mut header = super::header("Tenstorrent's device profiler", hertz);
    header.target = setting(title, "ARCH").map(Into::into);
    markers.into_trace(header)
}

fn data_marker(markers: &mut Markers, id: u64, data: Cell) -> Result<Marker, Error> {
    let mut name = |text: &str| markers.name(Site::new(text));
    Ok(match id {
        1000 => Marker::Signal(name("SYNC-CB-PUSH"), Target::Buffer(data.number()?)),
        1010 => Marker::Signal(name("SYNC-CB-POP"), Target::Buffer(data.number()?)),
        1003 => Marker::Signal(name("SYNC-SEM-SET"), Target::Semaphore(data.number()?)),
        1004 => Marker::RemoteSignal(name("SYNC-SEM-SET-REMOTE"), data.number()?),
        1007 => Marker::Key(Target::Semaphore(data.number()?)),
        1008 | 1009 => Marker::Key(Target::Buffer(data.number()?)),
        NOC_EVENT => {
            let code = data.number()? & 0xff;
            markers.has_earlier_noc_events |= code == EARLIER_BARRIER;
            NOC_TYPES
                .iter()
                .find(|(known, _)| *known == code)
                .map_or(Marker::Other, |(_, it)| markers.noc_event(it))
        }
        _ => Marker::Other,
    })
}

/// The word after `key:` in the line above the header.
fn setting<'a>(title: &'a str, key: &str) -> Option<&'a str> {
    let start =
        title.to_ascii_lowercase().find(&format!("{}:", key.to_ascii_lowercase()))? + key.len() + 1;
    let word = title[start..]
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.')
        .next();
    word.filter(|word| !word.is_empty())
}
