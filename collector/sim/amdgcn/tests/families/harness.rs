//! Wraps a few instructions in a kernel, runs it, and answers questions about the run.
//!
//! Code has ` | ` or a new line between its instructions. It starts with these registers:
//!
//! | Register | Holds |
//! |---|---|
//! | `v0`, `v1` | The thread's number, and four times that |
//! | `v2`, `v3`, `s2`, `s3` | [`OLD`] |
//! | `s[4:5]` | A buffer that holds [`input`] |
//! | `s[6:7]` | A buffer of unknown contents |

use std::ops::Range;

use trace_formats::{Access, AccessKind, AgentId, Batch, Event, Group, MemoryTrace, Op, SiteId};
use trace_formats::{Source, Step};
use trace_sim::{LaunchFile, Run, Simulator};
use trace_sim_amdgcn::Kernel;

pub use crate::ranges::{merged, strided};

/// What a destination holds before it is written.
pub const OLD: u32 = 0x7777_7777;

/// What word `index` of the buffer at `s[4:5]` holds, for the first 320.
pub fn input(index: u32) -> u32 {
    1000 + index
}

/// A processor and a size of wave.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub name: &'static str,
    pub generation: u32,
    pub lanes: u32,
}

pub const GFX900: Target = Target { name: "gfx900", generation: 9, lanes: 64 };
pub const GFX90A: Target = Target { name: "gfx90a", ..GFX900 };
pub const GFX942: Target = Target { name: "gfx942", ..GFX900 };
pub const GFX950: Target = Target { name: "gfx950", ..GFX900 };
pub const GFX1030: Target = Target { name: "gfx1030", generation: 10, lanes: 32 };
pub const GFX1100: Target = Target { name: "gfx1100", generation: 11, lanes: 32 };
pub const GFX1201: Target = Target { name: "gfx1201", generation: 12, lanes: 32 };
pub const GFX1250: Target = Target { name: "gfx1250", ..GFX1201 };

/// Each generation in each size of wave.
pub const EVERY: [Target; 7] =
    [GFX942, GFX1030, GFX1030.wave64(), GFX1100, GFX1100.wave64(), GFX1201, GFX1201.wave64()];

impl Target {
    pub const fn wave64(self) -> Self {
        Self { lanes: 64, ..self }
    }

    /// One of two spellings: that before gfx11, or that from it on.
    pub fn spell<'a>(self, older: &'a str, newer: &'a str) -> &'a str {
        if self.generation < 11 { older } else { newer }
    }

    /// The register that holds a whole mask of lanes, such as `vcc` or `vcc_lo`.
    pub fn mask(self, name: &str) -> String {
        if self.lanes == 64 { name.into() } else { format!("{name}_lo") }
    }

    /// Waits for every load.
    pub fn wait(self) -> &'static str {
        match self.generation {
            12 => "s_wait_loadcnt_dscnt 0x0 | s_wait_kmcnt 0x0",
            _ => "s_waitcnt vmcnt(0) lgkmcnt(0)",
        }
    }

    pub fn barrier(self) -> &'static str {
        match self.generation {
            12 => "s_barrier_signal -1 | s_barrier_wait -1",
            _ => "s_barrier",
        }
    }

    fn text(self, code: &str) -> String {
        let Self { name, lanes, .. } = self;
        let load = self.spell("s_load_dwordx4", "s_load_b128");
        let wait = self.wait();
        let size = match self.generation {
            9 => String::new(),
            _ => format!(".amdhsa_wavefront_size32 {}", u32::from(lanes == 32)),
        };
        let text = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--{name}\"
            test:
            {load} s[4:7], s[0:1], 0x0 | {wait} | v_lshlrev_b32 v1, 2, v0
            s_mov_b32 s2, {OLD} | s_mov_b32 s3, s2 | v_mov_b32 v2, s2 | v_mov_b32 v3, s2
            {code}
            s_endpgm
            .amdhsa_kernel test
            .amdhsa_user_sgpr_kernarg_segment_ptr 1 | .amdhsa_private_segment_fixed_size 256
            {size}
            .end_amdhsa_kernel\n"
        );
        text.replace(" | ", "\n")
    }

    #[track_caller]
    pub fn try_run(self, waves: u32, code: &str) -> Ran {
        let values: Vec<_> = (0..320).map(input).collect();
        let launch = format!(
            r#"{{"grid": [1], "block": [{}], "shared_bytes": 32768, "args": [
                {{"type": "ptr", "element": "u32", "values": {values:?}}},
                {{"type": "ptr", "bytes": 65536}}]}}"#,
            waves * self.lanes
        );
        let launch = LaunchFile::parse(&launch).unwrap();
        let kernel = Kernel::load(&self.text(code), "test.s".as_ref(), &launch).unwrap();
        let run = Run::default();
        let mut trace = MemoryTrace::new(kernel.header(&run.schedule));
        kernel.run_group(0, &run, &mut trace).unwrap();
        let waves = (0..waves).map(|wave| read_stream(&trace, wave)).collect();
        Ran { group: trace.group(0).unwrap(), waves }
    }

    /// Runs `code`, which the simulator must be able to follow to its end.
    #[track_caller]
    pub fn run_waves(self, waves: u32, code: &str) -> Ran {
        let ran = self.try_run(waves, code);
        assert_eq!(ran.stop(), None, "{self:?}: {code}");
        ran
    }

    #[track_caller]
    pub fn run(self, code: &str) -> Ran {
        self.run_waves(1, code)
    }

    /// What each thread has in a 32-bit register after `code`, or `None` if that is unknown. A
    /// trace holds no values, so the register is used as the address of a read. An error says
    /// what else went wrong.
    pub fn values(
        self,
        waves: u32,
        code: &str,
        register: &str,
    ) -> Result<Option<Vec<u32>>, String> {
        let copy = match register {
            "scc" => "s_cselect_b32 s90, 1, 0".into(),
            _ if register.starts_with('v') && !register.starts_with("vcc") => String::new(),
            _ => format!("s_mov_b32 s90, {register}"),
        };
        let source = if copy.is_empty() { register } else { "s90" };
        let probe = format!("{} v101, v100", self.spell("ds_read_u8", "ds_load_u8"));
        let all_lanes = format!("s_mov_b{} {}, -1", self.lanes, self.mask("exec"));
        let wait = self.wait();
        let ran = self.try_run(
            waves,
            &format!("{code} | {wait} | {copy} | {all_lanes} | v_mov_b32 v100, {source} | {probe}"),
        );
        match ran.stop() {
            Some((instruction, _)) if instruction.contains(&probe) => return Ok(None),
            Some((instruction, reason)) => return Err(format!("{instruction}: {reason}")),
            None => {}
        }
        let accesses = (0..waves as usize).flat_map(|wave| ran.accesses(wave, &probe));
        let values: Vec<_> = accesses.flat_map(addresses).collect();
        if values.len() != (waves * self.lanes) as usize {
            return Err(format!("{} threads reached the end", values.len()));
        }
        Ok(Some(values))
    }

    /// After `code`, each lane of one wave has `expected` of its number in `register`.
    #[track_caller]
    pub fn expect_in(self, register: &str, code: &str, expected: impl Fn(u32) -> u32) {
        let expected = (0..self.lanes).map(expected).collect();
        assert_eq!(self.values(1, code, register), Ok(Some(expected)), "{self:?}: {code}");
    }

    /// The same for `v2`.
    #[track_caller]
    pub fn expect(self, code: &str, expected: impl Fn(u32) -> u32) {
        self.expect_in("v2", code, expected);
    }

    #[track_caller]
    pub fn expect_unknown(self, register: &str, code: &str) {
        assert_eq!(self.values(1, code, register), Ok(None), "{self:?}: {code}");
    }
}

enum Entry {
    Access(Access),
    Event(Event),
}

/// A wave's events, and its accesses to LDS.
fn read_stream(trace: &MemoryTrace, wave: u32) -> Vec<Entry> {
    let memories = trace.group(0).unwrap().memories;
    let mut stream = trace.stream(0, AgentId(wave));
    let mut batch = Batch::default();
    let mut defined: Vec<Access> = Vec::new();
    let mut entries = Vec::new();
    while stream.next_batch(&mut batch).unwrap() {
        defined.extend_from_slice(batch.definitions());
        while let Some(step) = batch.next_step().unwrap() {
            let access = |index: usize| Entry::Access(defined[index].clone());
            match step {
                Step::Accesses(ids) => entries.extend(ids.iter().map(|&id| access(id as usize))),
                Step::Store(id, _) => entries.push(access(id.index())),
                Step::Event(event, _) => entries.push(Entry::Event(*event)),
                _ => {}
            }
        }
    }
    entries.retain(|entry| match entry {
        Entry::Access(access) => memories[access.memory.index()].name == "LDS",
        Entry::Event(_) => true,
    });
    entries
}

/// What a run left. An instruction is named by any part of its text.
pub struct Ran {
    group: Group,
    waves: Vec<Vec<Entry>>,
}

impl Ran {
    fn text(&self, site: SiteId) -> &str {
        &self.group.sites[site.index()].text
    }

    pub fn events(&self, wave: usize, instruction: &str) -> Vec<Event> {
        let event = |entry: &Entry| match entry {
            Entry::Event(event) if self.text(event.site).contains(instruction) => Some(*event),
            _ => None,
        };
        self.waves[wave].iter().filter_map(event).collect()
    }

    pub fn ops(&self, wave: usize, instruction: &str) -> Vec<Op> {
        self.events(wave, instruction).iter().map(|event| event.op).collect()
    }

    /// The instruction past which a wave could not be followed, and why.
    pub fn stop(&self) -> Option<(&str, &str)> {
        let mut events = (0..self.waves.len()).flat_map(|wave| self.events(wave, ""));
        events.find_map(|event| match event.op {
            Op::Unknown { reason } => {
                Some((self.text(event.site), self.group.texts[reason.index()].as_str()))
            }
            _ => None,
        })
    }

    pub fn accesses(&self, wave: usize, instruction: &str) -> Vec<&Access> {
        let accesses = self.waves[wave].iter().filter_map(|entry| match entry {
            Entry::Access(access) => Some(access),
            Entry::Event(_) => None,
        });
        accesses.filter(|access| self.text(access.site).contains(instruction)).collect()
    }

    fn bytes(&self, instruction: &str, kind: AccessKind) -> Vec<Range<u32>> {
        let accesses = self.accesses(0, instruction).into_iter();
        merged(accesses.filter(|access| access.kind == kind).flat_map(|access| {
            let sizes = access.footprint.spans().iter().map(|span| span.bytes);
            addresses(access).into_iter().zip(sizes)
        }))
    }

    /// The bytes of LDS that an instruction reads in wave 0.
    pub fn reads(&self, instruction: &str) -> Vec<Range<u32>> {
        self.bytes(instruction, AccessKind::Read)
    }

    pub fn writes(&self, instruction: &str) -> Vec<Range<u32>> {
        self.bytes(instruction, AccessKind::Write)
    }

    /// How many accesses of wave 0 are not proved complete when it first arrives at the barrier.
    #[track_caller]
    pub fn in_flight_at_barrier(&self) -> u32 {
        let mut in_flight = vec![0; self.group.queues.len()];
        for entry in &self.waves[0] {
            match entry {
                Entry::Access(Access { queue: Some(queue), .. }) => in_flight[queue.index()] += 1,
                Entry::Event(Event { op: Op::Drain { queue, pending }, .. }) => {
                    in_flight[queue.index()] = in_flight[queue.index()].min(*pending);
                }
                Entry::Event(Event { op: Op::Meet { .. } | Op::Arrive { .. }, .. }) => {
                    return in_flight.iter().sum();
                }
                _ => {}
            }
        }
        panic!("the wave never arrives");
    }

    /// The registers that wave 0 touches while a load owns them.
    pub fn hazards(&self) -> Vec<&str> {
        let register = |op| match op {
            Op::TouchRegister { register, .. } => Some(self.group.texts[register.index()].as_str()),
            _ => None,
        };
        self.ops(0, "").into_iter().filter_map(register).collect()
    }
}

fn addresses(access: &Access) -> Vec<u32> {
    access.footprint.spans().iter().map(|span| access.base.wrapping_add(span.offset)).collect()
}

/// The name of `count` vector registers from `first`.
pub fn registers(first: u32, count: u32) -> String {
    if count == 1 { format!("v{first}") } else { format!("v[{first}:{}]", first + count - 1) }
}
