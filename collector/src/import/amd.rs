//! AMD thread trace, as `rocprofv3 --att` decodes it.
//!
//! `code.json` and the stats CSV hold totals for each instruction. Wave files hold each execution,
//! and name instructions by their index in `code.json`. No file says which waves share a workgroup,
//! so nobody can be named as the last to reach a barrier.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use trace_formats::{
    Activity, Agent, Frame, Group, Header, MemoryTrace, Object, ObjectKind, Queue, Site, Timing,
};
use trace_formats::{SiteId, limits};

use super::Profile;
use super::table::{self, Column};
use crate::detect::Kind;
use crate::{Error, describe_io_error, read_text};

pub const COLUMNS: [Column; 7] = [
    Column::optional(&["Vaddr"]),
    Column::required(&["Instruction"]),
    Column::required(&["Hitcount"]),
    Column::required(&["Latency"]),
    Column::required(&["Stall"]),
    Column::optional(&["Idle"]),
    Column::optional(&["Source"]),
];

/// A row of `code.json` or of the stats CSV.
struct Instruction {
    index: u64,
    site: Site,
    hits: u64,
    /// Its latency, which includes its stall, and the idle time before it.
    cycles: u64,
    stall: u64,
}

/// Time, category, stall, duration and index.
type Execution = (u64, i64, u64, i64, u64);

#[derive(Deserialize)]
struct CodeFile {
    code: Vec<Vec<Value>>,
}

#[derive(Deserialize)]
struct WaveFile {
    num_insts: Option<u64>,
    num_stitched: Option<u64>,
    wave: Wave,
}

#[derive(Deserialize)]
struct Wave {
    begin: u64,
    end: u64,
    /// Null if it ran none.
    instructions: Option<Vec<Execution>>,
}

/// Whether the text after a `"code"` key opens a list of rows that start with a string.
pub fn starts_rows(text: &str) -> bool {
    text.chars().filter(|c| !c.is_whitespace()).take(4).eq(":[[\"".chars())
}

/// Two instructions may read alike, so the address is part of the text.
fn site(text: &str, address: u64, source: &str) -> Site {
    // Inlined code has a chain of places, with the innermost first.
    let frame = |place: &str| {
        let (file, line) = place.trim().rsplit_once(':')?;
        Some(Frame::new(file, line.parse().ok()?))
    };
    let mut site =
        Site::new(if address == 0 { text.into() } else { format!("{text} ; {address:#x}") });
    site.source = source.rsplit("->").filter_map(frame).collect();
    site
}

pub fn read_stats(text: &str) -> Result<MemoryTrace, Error> {
    let mut code = Vec::new();
    table::read(text, &COLUMNS, |[address, text, hits, latency, stall, idle, source]| {
        if text.text.is_empty() {
            return Err(text.error("expected an instruction"));
        }
        code.push(Instruction {
            index: code.len() as u64,
            site: site(text.text, address.number_or_zero()?, source.text),
            hits: hits.number()?,
            cycles: latency.number()?.saturating_add(idle.number_or_zero()?),
            stall: stall.number()?,
        });
        Ok(())
    })?;
    if code.is_empty() {
        return Err(Error::new("the table has a header and no rows"));
    }
    totals(&code, "AMD thread trace (stats CSV)")
}

/// Takes the wave files beside `path`, or where there are none, its own totals.
pub fn read_code(text: &str, path: &Path) -> Result<MemoryTrace, Error> {
    let code = instructions(text)?;
    let files = wave_files(path).map_err(|error| Error::new(describe_io_error(&error)))?;
    if files.is_empty() {
        return totals(&code, "AMD thread trace (code.json)");
    }
    let mut waves = Waves::new(&code);
    for file in files {
        waves
            .add(&read_text(&file, Kind::Profile(Profile::Wave).most_bytes())?, &file)
            .map_err(|error| error.in_file(&file))?;
    }
    waves.finish("AMD thread trace (wave files)")
}

pub fn read_wave(text: &str, path: &Path) -> Result<MemoryTrace, Error> {
    let code_path = path.with_file_name("code.json");
    if !code_path.is_file() {
        return Err(Error::new(
            "a wave file names its instructions by number, so it needs code.json beside it",
        ));
    }
    let code = instructions(&read_text(&code_path, Kind::Profile(Profile::Code).most_bytes())?)
        .map_err(|error| error.in_file(&code_path))?;
    let mut waves = Waves::new(&code);
    waves.add(text, path)?;
    waves.finish("AMD thread trace (one wave file)")
}

fn wave_files(code: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !code.is_file() {
        return Ok(Vec::new());
    }
    let folder = code.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut files = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.replace(|c: char| c.is_ascii_digit(), "").eq_ignore_ascii_case("se_sm_sl_wv.json")
    });
    files.sort();
    Ok(files)
}

fn instructions(text: &str) -> Result<Vec<Instruction>, Error> {
    let instruction = |row: &[Value]| {
        let number = |column: usize| row.get(column)?.as_u64();
        Some(Instruction {
            index: number(2)?,
            site: site(row.first()?.as_str()?.trim(), number(5)?, row.get(3)?.as_str()?),
            hits: number(6)?,
            cycles: number(7)?.saturating_add(number(9)?),
            stall: number(8)?,
        })
    };
    let rows = trace_sim::from_json::<CodeFile>(text)?.code;
    let expected =
        "[instruction, 0, index, source, code object, address, hits, latency, stall, idle]";
    let wrong = |index: usize| Error::new(format!("row {} of `code` is not {expected}", index + 1));
    rows.iter()
        .enumerate()
        .map(|(index, row)| instruction(row).ok_or_else(|| wrong(index)))
        .collect()
}

fn header(producer: &str, code: &[Instruction]) -> Header {
    let mut header = super::header(producer, None);
    let mut kernels =
        code.iter().filter_map(|it| it.site.text.strip_prefix(';')?.split_whitespace().next());
    header.kernel = kernels.next().filter(|_| kernels.next().is_none()).map(Into::into);
    header
}

fn totals(code: &[Instruction], producer: &str) -> Result<MemoryTrace, Error> {
    let mut group = Group::new("dispatch");
    let agent = group.add_agent(Agent::new("all traced waves", 1));
    let run = group.add_site(Site::new("run"));
    let cycles = code.iter().fold(0, |sum, it| it.cycles.saturating_add(sum));
    let mut timings = vec![Timing::new(agent, run, Activity::Run, 0, Some(cycles))];
    for instruction in code.iter().filter(|it| it.stall > 0) {
        let too_many =
            |_| Error::new(format!("`{}` has more than 2^32 hits", instruction.site.text));
        let activity = Activity::Total { count: instruction.hits.try_into().map_err(too_many)? };
        timings.push(Timing::new(
            agent,
            group.add_site(instruction.site.clone()),
            activity,
            0,
            Some(instruction.stall),
        ));
    }
    super::trace(header(producer, code), [(group, timings)])
}

/// Gathers wave files into groups, an agent for each.
struct Waves<'a> {
    code: &'a [Instruction],
    /// The tables that every group starts with.
    tables: Group,
    activities: HashMap<u64, (SiteId, Activity)>,
    groups: Vec<(Group, Vec<Timing>)>,
    unstitched: u64,
}

impl<'a> Waves<'a> {
    fn new(code: &'a [Instruction]) -> Self {
        let mut tables = Group::default();
        tables.add_site(Site::new("run"));
        let barrier = tables
            .add_object(Object::new("workgroup barrier", ObjectKind::Barrier { members: vec![] }));
        let mut activities = HashMap::new();
        let mut queues = HashMap::new();
        for Instruction { index, site, .. } in code {
            let activity = match counters(&site.text) {
                Some(name) => Activity::Drain(
                    *queues
                        .entry(name)
                        .or_insert_with_key(|name| tables.add_queue(Queue::new(name))),
                ),
                None if site.text.starts_with("s_barrier") && !site.text.contains("signal") => {
                    Activity::Wait(barrier)
                }
                None => Activity::Stall,
            };
            let site = match is_unresolved(site) {
                true => Site::new("instructions that the decoder could not resolve"),
                false => site.clone(),
            };
            activities.insert(*index, (tables.add_site(site), activity));
        }
        Self { code, tables, activities, groups: Vec::new(), unstitched: 0 }
    }

    fn add(&mut self, text: &str, path: &Path) -> Result<(), Error> {
        let WaveFile { num_insts, num_stitched, wave } = trace_sim::from_json(text)?;
        let executions = wave.instructions.unwrap_or_default();
        let unresolved = self.code.first().filter(|it| is_unresolved(&it.site)).map(|it| it.index);
        let is_short = num_insts.zip(num_stitched).is_some_and(|(all, known)| known < all);
        self.unstitched +=
            u64::from(is_short || executions.iter().any(|it| Some(it.4) == unresolved));
        if self.groups.last().is_none_or(|(group, _)| group.agents.len() == limits::AGENTS) {
            let mut group = self.tables.clone();
            group.name = format!("waves from {}", self.groups.len() * limits::AGENTS);
            self.groups.push((group, Vec::new()));
        }
        let (group, timings) = self.groups.last_mut().expect("there is a group with room");
        let agent =
            group.add_agent(Agent::new(path.file_stem().unwrap_or_default().to_string_lossy(), 1));
        timings.push(Timing::new(
            agent,
            SiteId(0),
            Activity::Run,
            wave.begin,
            wave.end.checked_sub(wave.begin),
        ));
        for (time, _, stall, _, index) in executions {
            let absent = || {
                Error::new(format!(
                    "code.json has no instruction {index}; is it from this dispatch?"
                ))
            };
            let &(site, activity) = self.activities.get(&index).ok_or_else(absent)?;
            // A wait counts even when it takes no time. Another instruction counts when it stalls.
            if stall > 0 || activity != Activity::Stall {
                timings.push(Timing::new(agent, site, activity, time, Some(stall)));
            }
        }
        Ok(())
    }

    fn finish(self, producer: &str) -> Result<MemoryTrace, Error> {
        let mut header = header(producer, self.code);
        if self.unstitched > 0 {
            let waves = self.unstitched;
            header.assumptions.push(format!(
                "the decoder could not follow every instruction of {waves} of the waves"
            ));
        }
        super::trace(header, self.groups)
    }
}

/// An instruction with no address gets the index 0, which is that of the comment naming a kernel.
fn is_unresolved(site: &Site) -> bool {
    site.text.starts_with(';')
}

/// What a wait instruction waits on, such as `vmcnt+lgkmcnt`.
fn counters(text: &str) -> Option<String> {
    let rest = text.strip_prefix("s_wait")?;
    let words = rest.strip_prefix("cnt").unwrap_or(rest).split(|c: char| !c.is_ascii_alphabetic());
    let counters: Vec<_> = words.filter(|word| word.ends_with("cnt")).collect();
    (!counters.is_empty()).then(|| counters.join("+"))
}
