//! Reads tt-metal's `watcher.log` for a first diagnosis of a hang.
//!
//! A dump shows each core's last waypoint and no events, so it cannot prove a hang or rule out a
//! race. The trace is therefore empty, and the diagnosis stands among the reasons why it is
//! incomplete.

use std::collections::BTreeMap;

use trace_formats::{Group, GroupWriter, Header, MemoryTrace};

use crate::Error;

const CORES: [&str; 5] =
    ["BRISC", "NCRISC", "unpack core (TRISC0)", "math core (TRISC1)", "pack core (TRISC2)"];
/// The cores in the order in which data usually passes them: reader, compute, writer.
const PIPELINE: [usize; 5] = [1, 2, 3, 4, 0];
const TILES_NAMED: usize = 3;
const RESERVE: &str = "CRBW";
const WAITS: [(&str, &str); 9] = [
    ("CWFW", "cb_wait_front"),
    (RESERVE, "cb_reserve_back"),
    ("NSW", "noc_semaphore_wait"),
    ("NSMW", "noc_semaphore_wait_min"),
    ("NRBW", "noc_async_read_barrier"),
    ("NBTW", "noc_async_read_barrier_with_trid"),
    ("NWBW", "noc_async_write_barrier"),
    ("NWFW", "noc_async_writes_flushed"),
    ("NABW", "noc_async_atomic_barrier"),
];

#[derive(Debug, Default)]
struct Dump<'a> {
    /// Such as `#3 at 90.944s`.
    title: &'a str,
    tiles: Vec<TileState<'a>>,
    kernels: BTreeMap<&'a str, &'a str>,
    /// The watcher's own complaints.
    faults: Vec<&'a str>,
    is_complete: bool,
}

#[derive(Debug, PartialEq, Eq)]
struct TileState<'a> {
    name: String,
    waypoints: Vec<&'a str>,
    /// Whether each core has been told to go, and has not reported back.
    running: Vec<bool>,
    /// Each unequal buffer's number, and its received and acked counts.
    buffers: Vec<(u32, u32, u32)>,
    kernel_ids: Vec<&'a str>,
}

pub(crate) fn is_log(head: &str) -> bool {
    let starts = |line: &str| line.starts_with("Dump #") || line.trim() == "Legend:";
    let names_cores = head.contains("specifies waypoint for") || head.contains(" rmsg:");
    names_cores
        && ["At ", "Dump #", "-----"].iter().any(|it| head.starts_with(it))
        && head.lines().any(starts)
}

pub(crate) fn read(text: &str) -> Result<MemoryTrace, Error> {
    let dumps = parse(text)?;
    // A watcher that finds a fault stops in the middle of its dump.
    let last = dumps.iter().rposition(|dump| dump.is_complete || !dump.faults.is_empty());
    let last = last.ok_or_else(|| Error::new("the watcher log has no complete dump"))?;
    let mut header = Header::new("tt-metal watcher");
    header.gaps = diagnose(&dumps[last], last.checked_sub(1).map(|before| &dumps[before]));
    header
        .unchecked
        .push("races, Tensix semaphores and history; `trace-analyze record` gets those".into());
    let mut trace = MemoryTrace::new(header);
    GroupWriter::new(&mut trace, Group::new("the last dump"))
        .finish()
        .expect("an empty group is valid");
    Ok(trace)
}

fn parse(text: &str) -> Result<Vec<Dump<'_>>, Error> {
    let mut dumps: Vec<Dump> = Vec::new();
    let mut lines = (1..).zip(text.lines().map(str::trim)).peekable();
    while let Some((number, line)) = lines.next() {
        if let Some(title) = line.strip_prefix("Dump ").filter(|title| !title.contains("completed"))
        {
            dumps.push(Dump { title, ..Dump::default() });
        }
        let Some(dump) = dumps.last_mut() else { continue };
        if line.starts_with("Dump ") {
            dump.is_complete = line.contains("completed");
        } else if ["tripped", "tried to", "detected"].iter().any(|words| line.contains(words)) {
            dump.faults.push(line);
        } else if line.starts_with("Device ") && line.contains(" rmsg:") && lines.peek().is_some() {
            let wrong = || Error::at(number, 1, "expected a core, its waypoints, and then `rmsg:`");
            dump.tiles.extend(
                Some(parse_tile(line).ok_or_else(wrong)?).filter(|_| line.contains(" worker ")),
            );
            dump.tiles.pop_if(|tile| !tile.running.contains(&true) && tile.buffers.is_empty());
        } else if let (Some(ids), Some(tile)) = (line.strip_prefix("k_ids:"), dump.tiles.last_mut())
        {
            if tile.kernel_ids.is_empty() {
                tile.kernel_ids = ids.split('|').map(str::trim).collect();
            }
        } else if let Some((id, path)) =
            line.strip_prefix("k_id[").and_then(|rest| rest.split_once("]:"))
        {
            dump.kernels.insert(id.trim(), path.trim());
        }
    }
    Ok(dumps)
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// Reads `Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): CWFW, W, ... rmsg:H1G|BNT ...
/// smsg:DDDG`.
fn parse_tile(line: &str) -> Option<TileState<'_>> {
    let (place, rest) = line.split_once("):")?;
    let (waypoints, messages) = rest.split_once("rmsg:")?;
    let name = match numbers(place).collect::<Vec<_>>()[..] {
        [0, .., x, y] => format!("({x},{y})"),
        [device, .., x, y] => format!("({x},{y}) of device {device}"),
        _ => return None,
    };
    let (run, enabled) = messages.split_once('|')?;
    let others = messages.split_once("smsg:").and_then(|(_, rest)| rest.split_whitespace().next());
    let brisc = run.ends_with('G') && enabled.starts_with('B');
    let running = [brisc]
        .into_iter()
        .chain(others.unwrap_or_default().chars().map(|state| state == 'G'))
        .collect();
    let counts = |text| {
        let mut numbers = numbers(text);
        Some((numbers.next()?, numbers.next()?, numbers.next()?))
    };
    let buffers = messages.split("cb[").skip(1).map(counts).collect::<Option<_>>()?;
    Some(TileState {
        name,
        waypoints: waypoints.split(',').map(str::trim).collect(),
        running,
        buffers,
        kernel_ids: vec![],
    })
}

impl TileState<'_> {
    /// What a core is doing, unless it has finished its kernel.
    fn state(&self, core: usize) -> Option<String> {
        let waypoint =
            *self.waypoints.get(core).filter(|_| self.running.get(core) == Some(&true))?;
        let call = WAITS.iter().find(|(known, _)| *known == waypoint);
        Some(match (call, waypoint, core) {
            (Some((_, call)), ..) => format!("waits in {call} ({waypoint})"),
            (_, "D" | "NTW", ..2) | (_, "W", _) => return None,
            (_, "D", _) => "has run its kernel, but its Tensix thread has not finished, \
                            as when it is stuck in a SEMWAIT or for Src data"
                .into(),
            _ if waypoint.ends_with('W') => format!("waits at {waypoint}"),
            (.., 2) => {
                format!(
                    "is past {waypoint}, and may be in cb_wait_front, which shows no waypoint here"
                )
            }
            (.., 4) => {
                format!(
                    "is past {waypoint}, and may be in cb_reserve_back, which shows no waypoint \
                     here"
                )
            }
            _ => format!("is past {waypoint}"),
        })
    }

    /// The running core that is furthest upstream and is not held up from downstream.
    fn suspect(&self) -> Option<usize> {
        PIPELINE
            .into_iter()
            .find(|&core| self.state(core).is_some() && self.waypoints[core] != RESERVE)
    }
}

fn diagnose(dump: &Dump, before: Option<&Dump>) -> Vec<String> {
    // Suspects sort first, then buffers, then the other cores. Tiles in the same state share a
    // line.
    let mut facts: BTreeMap<(usize, String), Vec<&str>> = BTreeMap::new();
    for tile in &dump.tiles {
        for (stage, core) in PIPELINE.into_iter().enumerate() {
            let Some(state) = tile.state(core) else { continue };
            let kernel = tile.kernel_ids.get(core).and_then(|id| dump.kernels.get(id));
            let kernel = kernel.map(|path| format!(" in {path}")).unwrap_or_default();
            let (rank, lead) = if tile.suspect() == Some(core) {
                (0, "look here first: ")
            } else {
                (2 + stage, "")
            };
            facts
                .entry((rank, format!("{lead}{}{kernel} {state}", CORES[core])))
                .or_default()
                .push(&tile.name);
        }
        for (number, received, acked) in &tile.buffers {
            let fact = format!(
                "circular buffer {number} is unequal: {received} pages pushed, {acked} popped"
            );
            facts.entry((1, fact)).or_default().push(&tile.name);
        }
    }
    let mut lines = vec![summary(dump, before)];
    lines.extend(dump.faults.iter().map(|fault| format!("the watcher says: {fault}")));
    lines.extend(
        facts.into_iter().map(|((_, fact), tiles)| format!("{}: {fact}", tile_list(&tiles))),
    );
    lines
}

fn summary(dump: &Dump, before: Option<&Dump>) -> String {
    let state = match before {
        _ if dump.tiles.is_empty() => "no worker is running a kernel".into(),
        Some(before) if before.tiles == dump.tiles => {
            format!("nothing has moved since dump {}", before.title)
        }
        _ => "kernels are running, and no earlier dump shows the same state".into(),
    };
    let buffers = match dump.tiles.iter().all(|tile| tile.buffers.is_empty()) {
        true => "; it lists no unequal buffer, which needs TT_METAL_WATCHER_DUMP_ALL=1",
        false => "",
    };
    format!("a watcher log holds only snapshots; in dump {}, {state}{buffers}", dump.title)
}

fn tile_list(tiles: &[&str]) -> String {
    match tiles.len() {
        1 => format!("tile {}", tiles[0]),
        ..=TILES_NAMED => format!("tiles {}", tiles.join(", ")),
        count => {
            format!("tiles {} and {} more", tiles[..TILES_NAMED].join(", "), count - TILES_NAMED)
        }
    }
}
