//! Small kernels, and what they record.

mod arithmetic;
mod clauses;
mod coverage;
mod device;
mod input;
mod memory;
mod metadata;
mod polling;
mod synchronisation;
mod unknowns;

use std::path::Path;

use trace_formats::{Access, AgentId, Batch, Event, Group, MemoryTrace, Op, Source, Step};
use trace_sim::{Error, LaunchFile, Run, Simulator};

use crate::Kernel;

/// The kernel gets `data`, which is unknown, and `table`, which counts 10, 11, ... It has `s[0:1]`
/// point at them.
const ARGS: &str = r#"[{"name": "data", "type": "ptr", "bytes": 65536},
    {"name": "table", "type": "ptr", "element": "i32", "bytes": 4096,
     "values": [10, 11, 12, 13], "fill": 0}]"#;

/// `code` is instructions with `|` between them. The first is on line 3.
pub fn text(target: &str, code: &str) -> String {
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\nk:\n{}\ns_endpgm\n.amdhsa_kernel k\n\
         .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.end_amdhsa_kernel\n",
        code.replace(" | ", "\n")
    )
}

fn launch_file(threads: u32) -> LaunchFile {
    let sizes = format!(r#""grid": [1], "block": [{threads}], "shared_bytes": 4096"#);
    LaunchFile::parse(&format!(r#"{{{sizes}, "args": {ARGS}}}"#)).unwrap()
}

pub fn load(text: &str, threads: u32) -> Result<Kernel, Error> {
    Kernel::load(text, Path::new("k.s"), &launch_file(threads))
}

/// The settings of a property test that always tries the same cases.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases, ..Default::default() }
}

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Access(Access),
    Event(Event),
}

struct Trace {
    group: Group,
    streams: Vec<Vec<Entry>>,
    /// The digests of each wave's stores, one after another.
    digests: Vec<Vec<u32>>,
}

impl Trace {
    fn of(kernel: &Kernel, run: &Run) -> Self {
        let mut source = MemoryTrace::new(kernel.header(&run.schedule));
        kernel.run_group(0, run, &mut source).unwrap();
        Self::read(&source)
    }

    fn read(source: &MemoryTrace) -> Self {
        let mut trace =
            Self { group: source.group(0).unwrap(), streams: Vec::new(), digests: Vec::new() };
        for agent in 0..trace.group.agents.len() {
            let mut stream = source.stream(0, AgentId(agent as u32));
            let mut batch = Batch::default();
            let mut defined = Vec::new();
            let mut entries = Vec::new();
            let mut digests = Vec::new();
            while stream.next_batch(&mut batch).unwrap() {
                defined.extend(batch.definitions().iter().cloned().map(Entry::Access));
                while let Some(step) = batch.next_step().unwrap() {
                    match step {
                        Step::Accesses(ids) => {
                            entries.extend(ids.iter().map(|&id| defined[id as usize].clone()))
                        }
                        Step::Store(id, more) => {
                            entries.push(defined[id.index()].clone());
                            digests.extend(more);
                        }
                        Step::Event(event, _) => entries.push(Entry::Event(*event)),
                        other => panic!("{other:?}"),
                    }
                }
            }
            trace.streams.push(entries);
            trace.digests.push(digests);
        }
        trace
    }

    fn new(target: &str, threads: u32, code: &str) -> Self {
        Self::of(&load(&text(target, code), threads).unwrap(), &Run::default())
    }

    /// Runs one whole wave.
    fn wave(target: &str, code: &str) -> Self {
        Self::new(target, if target.starts_with("gfx9") { 64 } else { 32 }, code)
    }

    fn events(&self, wave: usize) -> Vec<Event> {
        self.streams[wave]
            .iter()
            .filter_map(|entry| if let Entry::Event(event) = entry { Some(*event) } else { None })
            .collect()
    }

    fn ops(&self, wave: usize) -> Vec<Op> {
        self.events(wave).iter().map(|event| event.op).collect()
    }

    fn accesses(&self, wave: usize) -> Vec<&Access> {
        self.streams[wave]
            .iter()
            .filter_map(|entry| if let Entry::Access(access) = entry { Some(access) } else { None })
            .collect()
    }

    /// Why wave 0 could not be followed.
    fn stop(&self) -> Option<&str> {
        let reason = self
            .ops(0)
            .into_iter()
            .find_map(|op| if let Op::Unknown { reason } = op { Some(reason) } else { None });
        reason.map(|reason| self.group.texts[reason.index()].as_str())
    }
}

fn addresses(access: &Access) -> Vec<u32> {
    access.footprint.spans().iter().map(|span| access.base.wrapping_add(span.offset)).collect()
}

/// What each lane has in `v1` after `code`, or why that is not known. `v0` starts as the lane's
/// number.
fn v1(target: &str, code: &str) -> Result<Vec<u32>, String> {
    let trace = Trace::wave(target, &format!("{code} | ds_read_u8 v99, v1"));
    trace.stop().map_or_else(
        || Ok(addresses(trace.accesses(0).last().unwrap())),
        |reason| Err(reason.into()),
    )
}

#[track_caller]
fn assert_lanes(target: &str, code: &str, expected: impl Fn(u32) -> u32) {
    let found = v1(target, code).unwrap_or_else(|reason| panic!("{code}: {reason}"));
    assert_eq!(found, (0..found.len() as u32).map(expected).collect::<Vec<_>>(), "{code}");
}

/// Puts `data` in `s[4:5]` and `table` in `s[6:7]`, and `4 * lane` in `v2`.
const POINTERS: &str =
    "s_load_dwordx4 s[4:7], s[0:1], 0x0 | v_lshlrev_b32 v2, 2, v0 | s_waitcnt lgkmcnt(0)";
