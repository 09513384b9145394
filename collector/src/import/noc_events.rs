//! Tenstorrent's `noc_trace_dev*_ID*.json`: an array of zone markers and NoC events.
//!
//! ```text
//! [{"proc": "BRISC", "sx": 1, "sy": 2, "timestamp": 5000, "type": "READ_BARRIER_START"}, ...]
//! ```

use serde::Deserialize;
use trace_formats::{MemoryTrace, Site};

use super::markers::{Core, Marker, Markers};
use crate::Error;

#[derive(Deserialize)]
struct NocEvent {
    proc: String,
    sx: u64,
    sy: u64,
    timestamp: u64,
    src_device_id: Option<u64>,
    #[serde(default)]
    run_host_id: u64,
    zone: Option<String>,
    zone_phase: Option<ZonePhase>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
enum ZonePhase {
    #[serde(rename = "ZONE_START", alias = "begin")]
    Start,
    #[serde(rename = "ZONE_END", alias = "end")]
    End,
    #[serde(other)]
    Other,
}

pub fn read(text: &str) -> Result<MemoryTrace, Error> {
    let entries: Vec<NocEvent> = trace_sim::from_json(text)?;
    // Some releases name the device only in events, and not in zone markers.
    let usual_device = entries.iter().find_map(|entry| entry.src_device_id).unwrap_or(0);
    let mut markers = Markers::default();
    for (index, entry) in entries.into_iter().enumerate() {
        let marker = match (entry.zone, entry.zone_phase, entry.kind) {
            (Some(zone), Some(ZonePhase::Start), _) => Marker::Start(markers.name(Site::new(zone))),
            (Some(zone), Some(ZonePhase::End), _) => Marker::End(markers.name(Site::new(zone))),
            (_, _, Some(kind)) => markers.noc_event(&kind),
            (Some(_), Some(ZonePhase::Other), _) => Marker::Other,
            _ => {
                return Err(Error::new(format!(
                    "entry {} has no `type`, and no `zone` with a `zone_phase`",
                    index + 1
                )));
            }
        };
        let device = entry.src_device_id.unwrap_or(usual_device);
        let tile = (entry.sx, entry.sy);
        markers.push(
            Core { device, tile, processor: entry.proc, run: entry.run_host_id },
            entry.timestamp,
            marker,
        )?;
    }
    markers.into_trace(super::header("Tenstorrent's NoC event profiler", None))
}
